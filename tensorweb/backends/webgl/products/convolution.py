"""Convolution, as a product of its image and its weights.

The image, the weights and the output are all seen with the axes
`(batch, group, made, channel, *positions, *taps)`, where `made` is a channel of the output.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorweb.backends import kernels
from tensorweb.backends.axes import grouped
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.webgl.products.factors import Factor
from tensorweb.backends.webgl.products.matmul import emit_matmul
from tensorweb.backends.webgl.products.merging import Results, emit_product
from tensorweb.backends.webgl.products.operands import (
    ProductEmitter,
    Ready,
    aligned,
    aligner,
    fits,
    plan_ready,
    with_weights,
)
from tensorweb.backends.webgl.products.tiles import TINY
from tensorweb.backends.webgl.products.windows import windows_of
from tensorweb.backends.webgl.products.winograd import plan_winograd
from tensorweb.backends.webgl.routine import Emitter, Routine
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import merge_axes, round_up

BATCH, GROUP, MADE, CHANNEL = range(4)

_NARROW = 4  # the rows of a tile run across the batch if an output is narrower than this


class Axes:
    """The axes of one convolution, and each of its arrays as seen with them.

    An array that is to be a factor is first aligned along one of the axes `lanes`.
    """

    def __init__(
        self, routine: Routine, window: Window, groups: int, weights: View, output: View
    ) -> None:
        self._routine = routine
        self.window = window
        self.groups = groups
        (batch, made, *counts), rank = output.shape, len(window.size)
        self.shape = (batch, groups, made // groups, weights.shape[1], *counts, *window.size)
        self.positions = tuple(range(4, 4 + rank))
        self.taps = tuple(range(4 + rank, 4 + 2 * rank))
        # With few channels in each group, lanes run across the groups.
        self.is_depthwise = self.shape[MADE] < min(groups, 4) and self.shape[CHANNEL] < 4

    def _seen(self, view: View, axes: Sequence[int], lanes: Sequence[int]) -> View:
        view = grouped(view, axes.index(GROUP), self.groups)
        if prod(self.shape) <= TINY:
            return view
        return aligned(self._routine, view, *[axes.index(axis) for axis in lanes])

    def output(self, view: View, *lanes: int) -> View:
        axes = (BATCH, GROUP, MADE, *self.positions)
        return self._seen(view, axes, lanes).spread(self.shape, axes)

    def weights(self, view: View, *lanes: int) -> View:
        axes = (GROUP, MADE, CHANNEL, *self.taps)
        return self._seen(view, axes, lanes).spread(self.shape, axes)

    def image(self, view: View, *lanes: int) -> Factor:
        axes = (BATCH, GROUP, CHANNEL, *self.positions, *self.taps)
        counts = [self.shape[axis] for axis in self.positions]
        factor = windows_of(self._seen(view, axes, lanes), self.window, counts)
        return factor.with_views([each.spread(self.shape, axes) for each in factor.views])


def _emit_convolution(
    routine: Routine, kernel: Any, results: Results, image: View, weights: View
) -> None:
    window = kernel.window
    axes = Axes(routine, window, kernel.groups, weights, results.output)
    if not axes.is_depthwise and _emit_pointwise(routine, axes, results, image, weights):
        return
    if axes.is_depthwise:
        outer, lane = MADE, GROUP
        factors = [axes.image(image, GROUP), Factor(axes.weights(weights, GROUP))]
    else:
        outer, lane = GROUP, MADE
        factors = [axes.image(image, CHANNEL), Factor(axes.weights(weights, MADE, CHANNEL))]
    pixels, (batch, *_, width) = (BATCH, *axes.positions), results.output.shape
    if width < min(batch, _NARROW):
        pixels = (*axes.positions, BATCH)
    elif window.size[-1] > 1:
        factors[0] = factors[0]._replace(slide=(window.stride[-1], window.dilation[-1]))
    results = results._replace(views=[axes.output(view) for view in results.views])
    emit_product(routine, results, factors, (outer, *pixels, lane), (*axes.taps, CHANNEL))


def _emit_pointwise(
    routine: Routine, axes: Axes, results: Results, image: View, weights: View
) -> bool:
    """A 1×1 convolution as a Matmul, whose lanes can run along pixels. False if it is not one."""
    window, output = axes.window, results.output
    if prod(window.size + window.stride) > 1 or any(window.padding):
        return False
    views = [image, *results.views]
    pixels, steps = merge_axes(output.shape[2:], *[view.strides[2:] for view in views])
    if image.shape[2:] != output.shape[2:] or len(pixels) != 1 or output.strides[1] == 1:
        return False
    planes = [
        grouped(view.restrided((*view.shape[:2], *pixels), view.strides[:2] + step), 1, axes.groups)
        for view, step in zip(views, steps, strict=True)
    ]
    matrices = axes.weights(weights).along((BATCH, GROUP, MADE, CHANNEL))
    emit_matmul(routine, None, results._replace(views=planes[1:]), matrices, planes[0])
    return True


def can_tile(factor: Layout, size: int, channels: int, groups: int, limits: Limits) -> bool:
    """Whether tiles take the dtype, and can hold so many results with their lanes rounded up."""
    lanes = groups if groups == channels else channels // groups
    return factor.dtype.is_floating_point and fits(size // lanes * round_up(lanes, 4), limits)


def plan_with_weights(
    emit: ProductEmitter, kernel: Any, inputs: Layouts, output: Layout, limits: Limits
) -> Emitter | Recipe:
    """The weights are kept with the channels of the convolution's `output` innermost."""
    weights, ready = inputs[1], Ready(emit, kernel)
    is_tiny = output.size * prod(weights.shape[1:]) <= TINY
    is_matrix = prod(weights.shape[2:]) == 1 and weights.shape[1] % 4 == 0
    align = aligner(weights, 0, limits)
    if align is None or is_tiny or is_matrix or weights.shape[0] < 3:
        return plan_ready(ready)
    return with_weights(ready, inputs, align)


def plan_convolution(
    kernel: kernels.Convolution, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe | None:
    (output,) = outputs
    if not can_tile(inputs[0], output.size, output.shape[1], kernel.groups, limits):
        return None
    if winograd := plan_winograd(kernel, outputs, inputs, limits):
        return winograd
    return plan_with_weights(_emit_convolution, kernel, inputs, output, limits)
