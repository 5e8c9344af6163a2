"""Sums, means and counts along some axes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, integers, wrap_axes
from tensorweb.formula.expression import Expr, ne, where
from tensorweb.formula.floats import isnan
from tensorweb.ops.arithmetic import mul
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import (
    Dims,
    Reducer,
    accumulated,
    check_floating,
    count_along,
)
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.views import make_view
from tensorweb.tensor import Tensor

_sum = Reducer("sum")
_mean = Reducer("sum", after=lambda total, count: total / count)
_inner = Reducer("sum", lambda a, b: a * b)


@lru_cache(maxsize=4096)
def _repeated(totals: Layout, shape: Shape, axes: Shape) -> Layout:
    if totals.rank == len(shape):
        return totals.broadcast(shape)
    steps = iter(totals.strides)
    return totals.restrided(shape, [0 if a in axes else next(steps) for a in range(len(shape))])


def _spread(grad: Tensor, shape: Shape, axes: Shape) -> Tensor:
    """The view of a sum's gradient that repeats it along the summed axes."""
    layout = grad._layout
    repeated = _repeated(layout, shape, axes)
    return make_view("ExpandBackward0", grad, repeated, 0, sum, axes, layout.rank == len(shape))


@publish()
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    layout = input._layout
    axes = wrap_axes(dim, layout.rank)
    total = _sum((input,), axes, keepdim, accumulated(input, dtype))
    title = "SumBackward0" if dim is None else "SumBackward1"
    return record(title, total, (input, _spread, layout.shape, axes)) if input._tracked else total


@lru_cache(maxsize=4096)
def _broadcast_axes(own: Shape, shape: Shape) -> Shape:
    padded = (1,) * (len(own) - len(shape)) + shape
    if len(padded) != len(own) or [a for a, b in zip(padded, own, strict=True) if a not in (1, b)]:
        raise RuntimeError(f"size {list(shape)} is not expandable to size {list(own)}.")
    return tuple(axis for axis, length in enumerate(own) if padded[axis] != length)


@attach
def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """Undo the broadcasting of a tensor of shape `size`."""
    shape = integers(size)
    axes = _broadcast_axes(self._layout.shape, shape)
    total = sum(self, axes) if axes or not shape else self
    return total if total._layout.shape == shape else total.reshape(shape)


def sum_of_products(first: Tensor, second: Tensor, axes: Shape) -> Tensor:
    """`(first * second).sum(axes, keepdim=True)` in one launch, for one dtype and device."""
    total = _inner((first, second), axes, True, first._layout.dtype)
    return record("SumBackward1", total, (first, mul, second), (second, mul, first))


@publish()
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    shape = input._layout.shape
    axes = wrap_axes(dim, len(shape))
    count = count_along(input, axes)
    return record(
        "MeanBackward0" if dim is None else "MeanBackward1",
        _mean((input,), axes, keepdim, check_floating("mean", dtype or input.dtype), count),
        (input, lambda grad: _spread(grad / count, shape, axes)),
    )


_without_nan = Pointwise("Nansum", lambda x: where(isnan(x), 0, x))


@publish()
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return sum(_without_nan(input), dim, keepdim, dtype=dtype)


@publish()
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    check_floating("nanmean", input.dtype)
    return nansum(input, dim, keepdim, dtype=dtype) / sum(~input.isnan(), dim, keepdim)


def _is_nonzero(x: Expr) -> Expr:
    return ne(x, 0)


_count = Reducer("sum", _is_nonzero, result=dtypes.int64)
_any = Reducer("max", _is_nonzero, lambda greatest: greatest > 0, dtypes.bool_)
_all = Reducer("min", _is_nonzero, _is_nonzero, dtypes.bool_)


@publish()
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return _count((input,), wrap_axes(dim, input.ndim), False, input.dtype)


def _truth(reducer: Reducer, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = () if isinstance(dim, (tuple, list)) and not dim else wrap_axes(dim, input.ndim)
    dtype = input._layout.dtype
    result = reducer((input,), axes, keepdim, dtype)
    return result.to(dtypes.uint8) if dtype is dtypes.uint8 else result


@publish()
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(_any, input, dim, keepdim)


@publish()
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(_all, input, dim, keepdim)
