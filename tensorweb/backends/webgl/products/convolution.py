"""Convolution and its two gradients, as products that differ in which axes they sum.

The image, the weights and the output are all seen with the axes
`(batch, group, made, channel, *positions, *taps)`, where `made` is a channel of the output.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.webgl.products.matmul import emit_matmul
from tensorweb.backends.webgl.products.merging import Results, emit_product
from tensorweb.backends.webgl.products.operands import (
    ProductEmitter,
    Ready,
    aligned,
    fits,
    kept_aligned,
    plan_ready,
    with_weights,
)
from tensorweb.backends.webgl.products.tiles import TINY, Factor
from tensorweb.backends.webgl.products.windows import emit_overlaps, windows_of
from tensorweb.backends.webgl.products.winograd import plan_winograd
from tensorweb.backends.webgl.routine import Emitter, Routine
from tensorweb.backends.webgl.textures import Limits, divide_up
from tensorweb.backends.webgl.views import View
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import merge_axes
from tensorweb.core.storage import view_of
from tensorweb.formula.expression import operand, widen

BATCH, GROUP, MADE, CHANNEL = range(4)


def _grouped(view: View, axis: int, groups: int) -> View:
    """One axis as two: the groups, and what lies in each."""
    shape, strides = list(view.shape), list(view.strides)
    shape[axis : axis + 1] = groups, shape[axis] // groups
    strides.insert(axis, strides[axis] * shape[axis + 1])
    return view.restrided(shape, strides)


class _Axes:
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
        view = _grouped(view, axes.index(GROUP), self.groups)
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
    axes = _Axes(routine, window, kernel.groups, weights, results.output)
    if not axes.is_depthwise and _emit_pointwise(routine, axes, results, image, weights):
        return
    if axes.is_depthwise:
        outer, lane = MADE, GROUP
        factors = [axes.image(image, GROUP), Factor(axes.weights(weights, GROUP))]
    else:
        outer, lane = GROUP, MADE
        factors = [axes.image(image, CHANNEL), Factor(axes.weights(weights, MADE, CHANNEL))]
    if window.size[-1] > 1:
        factors[0] = factors[0]._replace(slide=(window.stride[-1], window.dilation[-1]))
    results = results._replace(views=[axes.output(view) for view in results.views])
    kept = (outer, BATCH, *axes.positions, lane)
    emit_product(routine, results, factors, kept, (*axes.taps, CHANNEL))


def _emit_pointwise(
    routine: Routine, axes: _Axes, results: Results, image: View, weights: View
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
        _grouped(
            view.restrided((*view.shape[:2], *pixels), view.strides[:2] + step), 1, axes.groups
        )
        for view, step in zip(views, steps, strict=True)
    ]
    matrices = axes.weights(weights).along((BATCH, GROUP, MADE, CHANNEL))
    emit_matmul(routine, None, results._replace(views=planes[1:]), matrices, planes[0])
    return True


def _emit_input_gradient(
    routine: Routine, kernel: Any, results: Results, gradient: View, weights: View
) -> None:
    """Each window gets a share for each tap, and each pixel adds up those that fall on it."""
    window, groups = kernel.window, kernel.groups
    axes = _Axes(routine, window, groups, weights, gradient)
    results = results._replace(views=[_grouped(view, 1, groups) for view in results.views])
    seen = (BATCH, GROUP, CHANNEL, *axes.positions, *axes.taps)
    if axes.shape[MADE] == 1:
        shares = [axes.output(gradient).along(seen), axes.weights(weights).along(seen)]
        term = widen(operand(0, gradient.dtype)) * widen(operand(1, weights.dtype))
    else:
        shape = (*axes.shape[:MADE], 1, *axes.shape[CHANNEL:])
        order = (MADE, BATCH, *axes.positions, *axes.taps, GROUP, CHANNEL)
        products = routine.scratch(dtypes.float32, shape, order)
        shares, term = [products.along(seen)], operand(0, dtypes.float32)
        factors = [axes.output(gradient, MADE), axes.weights(weights, CHANNEL, MADE)]
        factors = [view.spread((*axes.shape, 1), range(len(shape))) for view in factors]
        kept = (*axes.taps, GROUP, BATCH, *axes.positions, CHANNEL)
        summed = (len(shape), MADE)
        emit_product(routine, Results(term, [products]), [*map(Factor, factors)], kept, summed)
    emit_overlaps(routine, results, window, term, shares)


def _emit_weight_gradient(
    routine: Routine, kernel: Any, results: Results, gradient: View, image: View
) -> None:
    window = kernel.window
    axes = _Axes(routine, window, kernel.groups, results.output, gradient)
    results = results._replace(views=[axes.weights(view) for view in results.views])
    outer, lane = (MADE, GROUP) if axes.is_depthwise else (GROUP, MADE)
    pixels, unit = (BATCH, *axes.positions), len(axes.shape)
    if axes.shape[CHANNEL] >= 4:
        windows = axes.image(image, CHANNEL)
        kept, summed = (outer, *axes.taps, CHANNEL, lane), (*pixels[:-1], unit, pixels[-1])
    else:
        # Too few channels to be rows. The roles swap: the gradient slides over the image.
        windows = axes.image(image, *[GROUP] * axes.is_depthwise)
        if window.size[-1] > 1:
            windows = windows._replace(slide=(window.dilation[-1], window.stride[-1]))
        kept, summed = (outer, CHANNEL, *axes.taps, lane), (*pixels, unit)
    factors = [
        each.with_views([view.spread((*axes.shape, 1), range(unit)) for view in each.views])
        for each in (windows, Factor(axes.output(gradient, lane)))
    ]
    emit_product(routine, results, factors, kept, summed)


def _can_tile(factor: Layout, size: int, channels: int, groups: int, limits: Limits) -> bool:
    """Whether tiles take the dtype, and can hold so many results with their lanes rounded up."""
    lanes = groups if groups == channels else channels // groups
    return factor.dtype.is_floating_point and fits(size // lanes * 4 * divide_up(lanes, 4), limits)


def _plan_with_weights(
    emit: ProductEmitter, kernel: Any, inputs: Layouts, output: Layout, limits: Limits
) -> Emitter | Recipe:
    """The weights are kept with the channels of the convolution's `output` innermost."""
    weights, ready = inputs[1], Ready(emit, kernel)
    is_tiny = output.size * prod(weights.shape[1:]) <= TINY
    is_matrix = prod(weights.shape[2:]) == 1 and weights.shape[1] % 4 == 0
    if is_tiny or is_matrix or weights.shape[0] < 3:
        return plan_ready(ready)
    return with_weights(ready, inputs, lambda weights: kept_aligned(weights, 0, limits))


def plan_convolution(
    kernel: kernels.Convolution, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe | None:
    (output,) = outputs
    if not _can_tile(inputs[0], output.size, output.shape[1], kernel.groups, limits):
        return None
    if winograd := plan_winograd(kernel, outputs, inputs, limits):
        return winograd
    return _plan_with_weights(_emit_convolution, kernel, inputs, output, limits)


def _plan_mirrored(
    kernel: kernels.ConvolutionInputGradient, outputs: Layouts, inputs: Layouts
) -> Recipe | None:
    """With stride 1, the input's gradient is a convolution with a flipped view of the weights."""
    (gradient, weights, *further), window, groups = inputs, kernel.window, kernel.groups
    (made, channels, *size), strides = weights.shape, weights.strides
    if max(window.stride) > 1 or not (groups == 1 or (made, channels) == (groups, 1)):
        return None
    swapped = weights.permuted([1, 0]) if groups == 1 else weights.permuted([0, 1])
    flipped = weights.restrided(
        (*swapped.shape, *size), (*swapped.strides, *[-step for step in strides[2:]])
    )
    last_tap = sum((count - 1) * step for count, step in zip(size, strides[2:], strict=True))
    spans = zip(size, window.dilation, window.padding, strict=True)
    window = window._replace(padding=tuple((n - 1) * gap - before for n, gap, before in spans))
    forward = kernels.Convolution(window, groups, kernel.tail)
    if dispatch.plan_for(forward, outputs, (gradient, flipped, *further)) is None:
        return None
    return with_weights(
        forward, inputs, lambda given: view_of(given._storage, flipped, given._offset + last_tap)
    )


def plan_input_gradient(
    kernel: kernels.ConvolutionInputGradient, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe | None:
    if mirrored := _plan_mirrored(kernel, outputs, inputs):
        return mirrored
    gradient, channels = inputs[0], outputs[0].shape[1]
    shares = gradient.size // gradient.shape[1] * channels * prod(kernel.window.size)
    if not _can_tile(gradient, shares, channels, kernel.groups, limits):
        return None
    return _plan_with_weights(_emit_input_gradient, kernel, inputs, gradient, limits)


def plan_weight_gradient(
    kernel: kernels.ConvolutionWeightGradient, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | None:
    (weights,) = outputs
    if not _can_tile(inputs[0], weights.size, weights.shape[0], kernel.groups, limits):
        return None
    return plan_ready(Ready(_emit_weight_gradient, kernel))
