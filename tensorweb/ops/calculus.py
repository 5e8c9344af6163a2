"""Differences, numerical derivatives and numerical integrals of sampled values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorweb.core.dtypes import bool_
from tensorweb.core.shapes import wrap_axes, wrap_axis
from tensorweb.ops.arithmetic import add
from tensorweb.ops.checks import require
from tensorweb.ops.joining import cat
from tensorweb.ops.pointwise import floating
from tensorweb.ops.registry import publish
from tensorweb.ops.scans import cumsum, pairs_along
from tensorweb.tensor import Tensor


@publish()
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if not input.ndim or n < 0:
        raise RuntimeError("diff expects a tensor with dimensions, and n of 0 or more")
    axis = wrap_axis(dim, input.ndim)
    parts = [part for part in (prepend, input, append) if part is not None]
    if n and len(parts) > 1:
        input = cat(parts, axis)
    for _ in range(n):
        earlier, later = pairs_along(input, axis, 1)
        input = later ^ earlier if input.dtype is bool_ else later - earlier
    return input if n else input.clone()


def _trapezoids(y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """The area over each interval, and the axis of the intervals, counted from the end."""
    if x is not None and dx is not None:
        raise TypeError("give either x or dx, not both")
    axis = y._axis(dim) - y.ndim
    heights = add(*pairs_along(y, axis, 1))
    if x is None:
        return heights / 2 * (1 if dx is None else dx), axis
    if x.ndim == 1:
        if len(x) != y.shape[axis]:
            raise RuntimeError("There must be one `x` value for each sample point")
        x = x.reshape(len(x), *[1] * (-axis - 1))
    return heights * diff(x.reshape(*[1] * (y.ndim - x.ndim), *x.shape), dim=dim) / 2, axis


@publish("trapz", method=False)
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    areas, axis = _trapezoids(y, x, dx, dim)
    return areas.sum(axis)


@publish(method=False)
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    return cumsum(*_trapezoids(y, x, dx, dim))


def _derivative(input: Tensor, spacing: Any, axis: int, edge_order: int) -> Tensor:
    """The slope at each point of the parabola through it and its neighbours."""
    values = input.movedim(axis, -1)
    count = values.shape[-1]
    require(count > edge_order, "gradient needs edge_order + 1 or more points along each dim")
    if isinstance(spacing, Tensor) and spacing.ndim:
        require(spacing.shape == (count,), "gradient needs one coordinate for each point")
        steps = diff(spacing).to(floating(spacing.dtype))
    else:
        steps = values.new_ones(count - 1, dtype=floating(values.dtype)) * spacing
    slopes = diff(values) / steps
    before, after = pairs_along(steps, 0, 1)
    bends = diff(slopes) / (before + after)
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[:1], last + bends[..., -1:] * steps[-1:]
    return cat([first, slopes[..., :-1] + bends * before, last], -1).movedim(-1, axis).contiguous()


@publish(method=False)
def gradient(
    input: Tensor,
    *,
    spacing: Any = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    require(edge_order in (1, 2), "gradient only supports edge_order=1 and edge_order=2")
    require(input.dtype.is_signed, f"gradient does not support {input.dtype}")
    axes = wrap_axes(dim, input.ndim)
    if isinstance(dim, Sequence):
        axes = tuple(wrap_axis(axis, input.ndim) for axis in dim)
    spacing = 1 if spacing is None else spacing
    spacings = spacing if isinstance(spacing, Sequence) else [spacing] * len(axes)
    require(len(spacings) == len(axes), "gradient expects one spacing for each dim")
    return tuple(_derivative(input, *pair, edge_order) for pair in zip(spacings, axes))
