"""Maxima, sums and weighted sums of windows over `[N, C, *spatial]`."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch
from tensorweb.backends.kernels import MaxPoolGradient, Pool, Reduce, Window, plain_tail
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.formula.expression import cast, eq, operand, scalar, where, widen
from tensorweb.formula.floats import isnan
from tensorweb.ops.convolution import Convolution
from tensorweb.ops.launch import Producer, compute, seen_as
from tensorweb.ops.ranges import arange
from tensorweb.ops.reductions import sum_of_products
from tensorweb.ops.windows import (
    has_channels_last,
    image_layout,
    plan_tuned,
    windows,
)
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor, new

_NOWHERE = 2**31 - 1  # the index of padding, which loses to every real one


def _tap_axes(window: Window) -> Shape:
    return tuple(range(2, 2 + len(window.size)))


def _with_taps(layout: Layout) -> Layout:
    """A pooled layout with an axis of size 1 for each axis of the window."""
    count, shape, strides = layout.rank - 2, layout.shape, layout.strides
    return layout.restrided(
        shape[:2] + (1,) * count + shape[2:], strides[:2] + (1,) * count + strides[2:]
    )


@lru_cache(maxsize=1024)
def _plan_pool(
    image: Layout, window: Window, positions: Shape, combine: str
) -> tuple[Pool, Layout, Producer | None]:
    dtype = image.dtype
    tail = plain_tail(dtype)
    if combine == "sum":
        tail = cast(operand(0, dtype.compute) / scalar(0, dtype.compute), dtype)
    kernel = Pool(window, combine, tail)
    layout = image_layout(image, image.shape[:2] + positions, has_channels_last(image))
    return kernel, layout, plan_tuned(kernel, layout, image)


def _pool(image: Tensor, window: Window, positions: Shape, combine: str, *scalars: Any) -> Tensor:
    kernel, layout, produce = _plan_pool(image._layout, window, positions, combine)
    if produce is not None:
        return produce(image, *scalars)
    result = new(layout)
    fill = layout.dtype.limits()[0] if combine == "max" else 0
    plain = Reduce(combine, _tap_axes(window), 1, widen(operand(0, layout.dtype)), kernel.tail)
    patches = windows(image.detach(), window, positions, fill)
    dispatch.run(plain, [seen_as(result, _with_taps(layout))], [patches], scalars)
    return result


@lru_cache(maxsize=1024)
def _as_convolution(image: Layout, window: Window, output: Layout) -> Convolution:
    """A sum of windows is a convolution of each channel with equal weights."""
    channels = image.shape[1]
    dense = image_layout(image, image.shape, has_channels_last(image))
    return Convolution(
        window, channels, dense, image.restrided((channels, 1, *window.size)), output
    )


def sum_pool(image: Tensor, window: Window, positions: Shape, divisor: int = 1) -> Tensor:
    """The sum of each window over `divisor`."""
    layout = image._layout

    def gradient(grad: Tensor) -> Tensor:
        convolution = _as_convolution(layout, window, grad._layout.packed())
        return convolution.transposed(grad, filled(convolution.weight, 1 / divisor))

    result = _pool(image, window, positions, "sum", divisor)
    return record(f"AvgPool{len(positions)}DBackward0", result, (image, gradient))


def mean_pool(image: Tensor, window: Window, positions: Shape, after: Shape | None) -> Tensor:
    """The mean of each window. Padding counts if its width `after` each axis is given.

    What hangs over the end of the padding never counts.
    """
    spatial, counted = image._layout.shape[2:], window
    if after is not None:
        spatial = tuple(map(sum, zip(window.padding, spatial, after)))
        counted = window._replace(padding=(0,) * len(spatial))
    ends = window.extent(positions)
    if not any(counted.padding) and all(end <= length for end, length in zip(ends, spatial)):
        return sum_pool(image, window, positions, prod(window.size))
    counts = sum_pool(image.new_ones(1, 1, *spatial), counted, positions)
    return sum_pool(image, window, positions) / counts


def max_pool(image: Tensor, window: Window, positions: Shape) -> Tensor:
    result = _pool(image, window, positions, "max")
    rule = image, lambda grad, image: _max_pool_gradient(grad, image.detach(), window), image
    return record(f"MaxPool{len(positions)}DWithIndicesBackward0", result, rule)


def max_pool_indices(image: Tensor, window: Window, positions: Shape) -> Tensor:
    """Where in its channel each window's first maximum is, as a row-major index."""
    image, spatial, dtype = image.detach(), image._layout.shape[2:], image.dtype
    places = arange(prod(spatial), dtype=dtypes.int32, device=image.device).view(1, 1, *spatial)
    patches, maxima = (
        windows(image, window, positions, dtype.limits()[0]),
        _pool(image, window, positions, "max"),
    )
    kept = _with_taps(maxima._layout)
    inputs = [
        patches,
        seen_as(maxima, kept).expand(patches.shape),
        windows(places, window, positions, _NOWHERE).expand(patches.shape),
    ]
    value = operand(0, dtype)
    first = where(eq(value, operand(1, dtype)) | isnan(value), operand(2, dtypes.int32), _NOWHERE)
    kernel = Reduce("min", _tap_axes(window), 3, first, cast(operand(0, first.dtype), dtypes.int64))
    return compute(kernel, kept.restrided(kept.shape).packed(dtypes.int64), inputs).view(
        maxima.shape
    )


@lru_cache(maxsize=1024)
def _plan_gradient(grad: Layout, image: Layout, window: Window) -> Producer | None:
    layout = image_layout(image, image.shape, has_channels_last(image))
    return plan_tuned(MaxPoolGradient(window, plain_tail(image.dtype)), layout, grad, image)


def _max_pool_gradient(grad: Tensor, image: Tensor, window: Window) -> Tensor:
    shape = grad._layout.shape

    def winners(image: Tensor) -> Tensor:
        return max_pool_indices(image, window, shape[2:]).flatten(2)

    produce = _plan_gradient(grad._layout, image._layout, window)
    if produce is None:
        zeros = grad.new_zeros(*shape[:2], prod(image.shape[2:]))
        return zeros.scatter_add_(2, winners(image), grad.flatten(2)).view(image.shape)
    rule = grad, lambda outer, image: outer.flatten(2).gather(2, winners(image)).view(shape), image
    return record("MaxPoolBackwardBackward0", produce(grad, image), rule)


def resample(image: Tensor, axis: int, indices: Tensor, weights: Tensor) -> Tensor:
    """Along one axis, `result[i] = sum(weights[:, i] * image[indices[:, i]])`."""
    taps = image.index_select(axis, indices.flatten()).unflatten(axis, indices.shape)
    weights = weights.reshape(*indices.shape, *[1] * (image.ndim - axis - 1))
    return sum_of_products(taps, weights, (axis,)).squeeze(axis)
