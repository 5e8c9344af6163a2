"""The two gradients of a convolution, as convolutions and as a Product."""

from __future__ import annotations

from itertools import product
from math import gcd, prod
from operator import mul
from typing import Any, NamedTuple

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.axes import grouped
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.wasm.launch import planned, planner
from tensorweb.backends.wasm.products import images, staging
from tensorweb.backends.wasm.products.blocks import PACKED, Product
from tensorweb.backends.wasm.products.convolution import GroupedConvolution
from tensorweb.backends.wasm.products.tiles import panel_width
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array, view_of


class _Phase(NamedTuple):
    """Along one axis, the input positions that lie a whole number of strides apart.

    They all meet the same taps, so their gradient is a convolution of stride 1 with those taps
    reversed: from `last_tap`, by `tap_step`.
    """

    start: int
    length: int
    taps: int
    last_tap: int
    tap_step: int
    padding: int
    dilation: int


def _phases(length: int, size: int, stride: int, padding: int, dilation: int) -> list[_Phase]:
    phases, common = [], gcd(stride, dilation)
    for start in range(min(stride, length)):
        taps = [tap for tap in range(size) if (start + padding - tap * dilation) % stride == 0]
        last = max(taps, default=0)
        before = (last * dilation - start - padding) // stride if taps else 0
        count = len(range(start, length, stride))
        phases.append(
            _Phase(start, count, len(taps), last, -stride // common, before, dilation // common)
        )
    return phases


def _sliced(layout: Layout, starts: Any, counts: Any, steps: Any) -> tuple[Layout, int]:
    """A slice of the last axes: its layout, and how far on it starts."""
    shift = sum(map(mul, layout.strides[-len(starts) :], starts))
    return images.sampled(layout, counts, steps), shift


def _is_wasteful(window: Window, output: Layout, gradient: Layout) -> bool:
    """Whether phases lose to the plain definition: they would not fill a tile, or mostly pad."""
    phases = prod(window.stride)
    is_narrow = phases > 1 and output.shape[1] < panel_width(output.dtype)
    return is_narrow or prod(output.shape[2:]) > 3 * phases * prod(gradient.shape[2:])


@planner(kernels.ConvolutionInputGradient)
def _plan_input_gradient(
    kernel: kernels.ConvolutionInputGradient, outputs: Layouts, inputs: Layouts
) -> Recipe | None:
    (output,), (gradient, weights, *further) = outputs, inputs
    if kernel.groups == 1 and _is_wasteful(kernel.window, output, gradient):
        return None
    weights = grouped(weights, 0, kernel.groups)
    weights = weights.permuted([0, 2, 1, *range(3, weights.rank)])
    phases = list(product(*map(_phases, output.shape[2:], *kernel.window)))
    # Several phases would each turn the gradient for themselves.
    source = images.with_adjacent_channels(gradient) if phases[1:] else staging.as_given(gradient)

    launches = []
    for phase in phases:
        starts, counts, taps, last_taps, tap_steps, padding, dilation = zip(*phase)
        results = [
            _sliced(each, starts, counts, kernel.window.stride) for each in (output, *further)
        ]
        factors = (source.layout, 0), _sliced(weights, last_taps, taps, tap_steps)
        layouts, shifts = zip(results[0], *factors, *results[1:])
        window = Window(taps, (1,) * len(taps), padding, dilation)
        # Where no tap reaches, an empty product leaves just the tail.
        step = GroupedConvolution(window, kernel.tail) if all(taps) else kernels.Matmul(kernel.tail)
        launches.append((planned(step, layouts[:1], layouts[1:]), layouts, shifts))

    def steps(output: Array, gradient: Array, *rest: Any) -> None:
        arrays, scalars = [output, source.make(gradient), *rest], rest[len(inputs) - 1 :]
        for plan, layouts, shifts in launches:
            parts = zip(arrays, layouts, shifts)
            views = [view_of(a._storage, layout, a._offset + shift) for a, layout, shift in parts]
            dispatch.launch(plan, *views, *scalars)

    return Recipe(steps)


def _plan_depthwise_gradient(
    kernel: kernels.ConvolutionWeightGradient, results: Layouts, gradient: Layout, image: Layout
) -> Recipe:
    """A reduction, since each channel's product would have one column."""
    window, counts, across_channels = kernel.window, gradient.shape[2:], kernel.groups >= 8
    source = images.padded(image, window, counts, across_channels)
    windows = images.windows_of(source.layout, window, counts)
    turned = (images.with_adjacent_channels if across_channels else staging.as_given)(gradient)
    repeated = turned.layout.restrided(windows.shape, turned.layout.strides + (0,) * len(counts))
    factors = [turned.seen_as(repeated), source.seen_as(windows)]
    shape = (1, kernel.groups, *[1] * len(counts), *window.size)
    output, *further = filter(None, [each.reshaped(shape) for each in results])
    return staging.summed_product(
        [0, *range(2, gradient.rank)], kernel.tail, output, factors, further
    )


@planner(kernels.ConvolutionWeightGradient)
def _plan_weight_gradient(
    kernel: kernels.ConvolutionWeightGradient, outputs: Layouts, inputs: Layouts
) -> Recipe:
    (output,), (gradient, image, *further) = outputs, inputs
    window, groups, counts = kernel.window, kernel.groups, gradient.shape[2:]
    is_depthwise = groups == gradient.shape[1] == image.shape[1] > 1
    if is_depthwise and images.has_view_of_windows(gradient, window):
        return _plan_depthwise_gradient(kernel, outputs + inputs[2:], gradient, image)

    # A row for each channel and tap; the depth is all the windows of all the images.
    source, spatial = (
        images.padded(image, window, counts, channels_last=False),
        range(3, image.rank + 1),
    )
    taps = grouped(images.sampled(source.layout, window.size, window.dilation), 1, groups)
    corners = images.sampled(source.layout, counts, window.stride)
    left = source.seen_as(taps.restrided(taps.shape[1:], taps.strides[1:]))
    depth = (image.shape[0], *counts), (corners.strides[0], *corners.strides[2:])
    right = staging.packed(grouped(gradient, 1, groups).permuted([1, 0, *spatial, 2]), batch_rank=1)
    output, *further = [
        grouped(each, 0, groups).permuted([0, 2, *spatial, 1]) for each in (output, *further)
    ]
    product = Product(PACKED, 1, True, kernel.tail, outer_depth=depth)
    return staging.recipe(product, output, [right, left], further)
