"""The two gradients of a convolution: its product again, summed over other axes."""

from __future__ import annotations

from math import prod
from typing import Any

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.axes import grouped
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.products.convolution import (
    BATCH,
    CHANNEL,
    GROUP,
    MADE,
    Axes,
    can_tile,
    plan_with_weights,
)
from tensorweb.backends.webgl.products.factors import Factor
from tensorweb.backends.webgl.products.merging import Results, emit_product
from tensorweb.backends.webgl.products.operands import (
    Ready,
    plan_ready,
    with_weights,
)
from tensorweb.backends.webgl.products.windows import MOST_TAPS, emit_overlaps
from tensorweb.backends.webgl.routine import Emitter, Routine
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View
from tensorweb.core import dtypes
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import operand, widen


def plan_input_gradient(
    kernel: kernels.ConvolutionInputGradient, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe | None:
    if mirrored := _plan_mirrored(kernel, outputs, inputs):
        return mirrored
    gradient, channels = inputs[0], outputs[0].shape[1]
    shares = gradient.size // gradient.shape[1] * channels * prod(kernel.window.size)
    if prod(kernel.window.size) > MOST_TAPS:
        return None
    if not can_tile(gradient, shares, channels, kernel.groups, limits):
        return None
    return plan_with_weights(_emit_input_gradient, kernel, inputs, gradient, limits)


def _plan_mirrored(
    kernel: kernels.ConvolutionInputGradient, outputs: Layouts, inputs: Layouts
) -> Recipe | None:
    """With stride 1, it is a convolution whose weights are flipped, and swap their channels."""
    (gradient, weights, *further), window, groups = inputs, kernel.window, kernel.groups
    if max(window.stride) > 1:
        return None
    (made, channels, *size), (made_step, channel_step, *steps) = weights.shape, weights.strides
    made //= groups
    flipped = weights.restrided(
        (groups, channels, made, *size),
        (made * made_step, channel_step, made_step, *[-step for step in steps]),
    )
    last_tap = sum((count - 1) * step for count, step in zip(size, steps, strict=True))
    shape = (groups * channels, made, *size)
    in_place = flipped.reshaped(shape)
    mirrored = in_place or weights.restrided(shape)
    axes = zip(window.spans, window.padding, strict=True)
    window = window._replace(padding=tuple(span - 1 - before for span, before in axes))
    forward = kernels.Convolution(window, groups, kernel.tail)
    if dispatch.plan_for(forward, outputs, (gradient, mirrored, *further)) is None:
        return None

    def prepare(given: Array) -> Array:
        source = view_of(given._storage, flipped, given._offset + last_tap)
        if in_place is None:
            source = dispatch.copy_as(source, flipped.restrided(flipped.shape))
        return view_of(source._storage, mirrored, source._offset)

    return with_weights(forward, inputs, prepare)


def _emit_input_gradient(
    routine: Routine, kernel: Any, results: Results, gradient: View, weights: View
) -> None:
    """Each window gets a share for each tap, and each pixel adds up those that fall on it."""
    window, groups = kernel.window, kernel.groups
    axes = Axes(routine, window, groups, weights, gradient)
    results = results._replace(views=[grouped(view, 1, groups) for view in results.views])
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
        kept = (*axes.taps, GROUP, BATCH, *axes.positions, CHANNEL)
        emit_product(
            routine, Results(term, [products]), [*map(Factor, factors)], kept, (None, MADE)
        )
    emit_overlaps(routine, results, window, term, shares)


def plan_weight_gradient(
    kernel: kernels.ConvolutionWeightGradient, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | None:
    (weights,) = outputs
    if not can_tile(inputs[0], weights.size, weights.shape[0], kernel.groups, limits):
        return None
    return plan_ready(Ready(_emit_weight_gradient, kernel))


def _emit_weight_gradient(
    routine: Routine, kernel: Any, results: Results, gradient: View, image: View
) -> None:
    """The gradient takes the role of the weights, and the sums run over pixels."""
    window = kernel.window
    axes = Axes(routine, window, kernel.groups, results.output, gradient)
    results = results._replace(views=[axes.weights(view) for view in results.views])
    outer, lane = (MADE, GROUP) if axes.is_depthwise else (GROUP, MADE)
    if axes.shape[CHANNEL] >= 4:
        windows, kept = axes.image(image, CHANNEL), (outer, *axes.taps, CHANNEL, lane)
    else:  # too few channels to be the rows of a tile
        windows = axes.image(image, *[GROUP] * axes.is_depthwise)
        kept = (outer, CHANNEL, *axes.taps, lane)
        if window.size[-1] > 1:
            windows = windows._replace(slide=(window.dilation[-1], window.stride[-1]))
    factors = [windows, Factor(axes.output(gradient, lane))]
    emit_product(routine, results, factors, kept, (BATCH, *axes.positions, None))
