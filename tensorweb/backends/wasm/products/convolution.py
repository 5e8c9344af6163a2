"""Convolution: a Product on a view of the windows, unless a special method is quicker."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from tensorweb.backends import kernels
from tensorweb.backends.axes import grouped, with_unit_axes
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.wasm.launch import planner
from tensorweb.backends.wasm.products import images, staging
from tensorweb.backends.wasm.products.blocks import PACKED, Product
from tensorweb.backends.wasm.products.matmul import plan_matmul
from tensorweb.backends.wasm.products.sliding import plan_depthwise
from tensorweb.backends.wasm.products.winograd import plan_winograd
from tensorweb.core.layout import Layout
from tensorweb.formula.expression import Expr

_FEW_PIXELS = 4
_LEAST_PLANE = 16


class GroupedConvolution(NamedTuple):
    """A Convolution with weights `[groups, O / groups, C / groups, *size]` and any padding."""

    window: Window
    tail: Expr
    arity: int = 2


def _plan_pointwise(
    window: Window, tail: Expr, results: Layouts, image: Layout, weights: Layout
) -> Launch | Recipe | None:
    """A 1×1 convolution as a Matmul, where vectors should not run along the output's channels."""
    output, (groups, made, channels, *size) = results[0], weights.shape
    if prod(size) > 1 or any(window.padding) or image.shape[2:] != output.shape[2:]:
        return None
    batch, pixels = output.shape[0], prod(output.shape[2:])
    is_planar = pixels >= _LEAST_PLANE and not images.is_channels_last(output)
    if max(window.stride) > 1 or not (is_planar or batch * pixels <= _FEW_PIXELS):
        return None
    planes = [
        each.reshaped((batch, groups, each.shape[1] // groups, pixels))
        for each in (image, *results)
    ]
    if None in planes:
        return None
    left, output, *further = [staging.transposed(plane) for plane in planes if plane]
    right = weights.restrided((batch, groups, made, channels), (0, *weights.strides[:3]))
    right = staging.transposed(right)
    return plan_matmul(kernels.Matmul(tail), (output,), (left, right, *further))


def _plan_filter(
    window: Window, tail: Expr, results: Layouts, image: Layout, weights: Layout
) -> Recipe | None:
    """Filters on a signal, or on each colour of a picture: too few channels to fill a vector."""
    counts, (groups, _, channels, *_) = results[0].shape[2:], weights.shape
    if channels > 1 or results[0].shape[1] >= 4 or window.stride[-1] > 1:
        return None
    if not images.has_view_of_windows(results[0], window):
        return None
    source = images.padded(image, window, counts, channels_last=False)
    shape, still = (*results[0].shape, *window.size), (0,) * len(counts)
    windows = images.windows_of(source.layout, window, counts).broadcast(shape)
    filter_step = weights.strides[0 if groups > 1 else 1]
    taps = weights.restrided(shape, (0, filter_step, *still, *weights.strides[3:]))
    output, *further = [with_unit_axes(each, len(counts)) for each in results]
    factors = [source.seen_as(windows), staging.as_given(taps)]
    return staging.summed_product(range(image.rank, len(shape)), tail, output, factors, further)


def _plan_product(
    window: Window, tail: Expr, results: Layouts, image: Layout, weights: Layout
) -> Recipe:
    groups, counts = weights.shape[0], results[0].shape[2:]
    spatial = range(3, 3 + len(counts))
    source = images.padded(image, window, counts, channels_last=True)
    corners = grouped(images.sampled(source.layout, counts, window.stride), 1, groups)
    taps = images.sampled(source.layout, window.size, window.dilation)
    left = source.seen_as(corners.permuted([1, 0, *spatial, 2]))
    right = staging.packed(weights.permuted([0, *spatial, 2, 1]), batch_rank=1, keep=True)
    output, *further = [grouped(each, 1, groups).permuted([1, 0, *spatial, 2]) for each in results]
    product = Product(PACKED, 1, False, tail, outer_depth=(taps.shape[2:], taps.strides[2:]))
    return staging.recipe(product, output, [left, right], further)


@planner(GroupedConvolution)
def _plan_grouped(kernel: GroupedConvolution, outputs: Layouts, inputs: Layouts) -> Launch | Recipe:
    """Each method gets the window, the tail, the arrays that the tail touches, and the factors."""
    task = kernel.window, kernel.tail, outputs + inputs[2:], inputs[0], inputs[1]
    return (
        _plan_filter(*task)
        or plan_depthwise(*task)
        or plan_winograd(*task)
        or _plan_pointwise(*task)
        or _plan_product(*task)
    )


@planner(kernels.Convolution)
def _plan_convolution(
    kernel: kernels.Convolution, outputs: Layouts, inputs: Layouts
) -> Launch | Recipe:
    image, weights, *further = inputs
    inputs = (image, grouped(weights, 0, kernel.groups), *further)
    return _plan_grouped(GroupedConvolution(kernel.window, kernel.tail), outputs, inputs)
