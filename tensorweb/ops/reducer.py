"""Reductions from formulas, planned once for each combination of layouts. No autograd here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Reduce
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import layout_of
from tensorweb.core.shapes import Shape, broadcast_shapes
from tensorweb.formula.expression import Expr, cast, operand, scalar, widen
from tensorweb.ops.launch import Producer, producer
from tensorweb.tensor import Tensor

Dims = int | Sequence[int] | None


def _unchanged(value: Expr) -> Expr:
    return value


class Reducer:
    """One launch that gives `after(combine(before(*inputs)), *extras)`.

    The inputs share a device, broadcast together and are cast to `dtype`, which is also the
    result's unless `result` names another. The extras are tensors shaped like the result with its
    axes kept, and then numbers.

    >>> mean_square = Reducer("sum", lambda x: x * x, lambda total, count: total / count)
    """

    def __init__(
        self,
        combine: str,
        before: Callable[..., Expr] = _unchanged,
        after: Callable[..., Expr] = _unchanged,
        result: DType | None = None,
    ) -> None:
        self.combine = combine
        self.before = before
        self.after = after
        self.result = result

    def __call__(
        self, inputs: Sequence[Tensor], axes: Shape, keepdim: bool, dtype: DType, *extras: Any
    ) -> Tensor:
        layouts = [x._layout if isinstance(x, Tensor) else None for x in (*inputs, *extras)]
        return _plan(self, axes, keepdim, dtype, len(inputs), *layouts)(*inputs, *extras)


@lru_cache(maxsize=4096)
def _plan(
    reducer: Reducer, axes: Shape, keepdim: bool, dtype: DType, arity: int, *layouts: Any
) -> Producer:
    shape = broadcast_shapes(*[layout.shape for layout in layouts[:arity]])
    sources = [layout.broadcast(shape) for layout in layouts[:arity]]
    further = [layout for layout in layouts[arity:] if layout is not None]
    before = reducer.before(
        *[widen(cast(operand(number, x.dtype), dtype)) for number, x in enumerate(sources)]
    )
    if before.dtype is dtypes.bool_:
        before = cast(before, dtypes.int32)
    total = operand(0, dtypes.int64 if reducer.combine.startswith("arg") else before.dtype)
    after = reducer.after(
        total,
        *[cast(operand(number, x.dtype), total.dtype) for number, x in enumerate(further, 1)],
        *[scalar(number, total.dtype) for number in range(layouts.count(None))],
    )
    kernel = Reduce(reducer.combine, axes, arity, before, cast(after, reducer.result or dtype))
    kept = layout_of(sources[0].device, kernel.tail.dtype, kept_shape(shape, axes))
    plan = dispatch.plan_for(kernel, (kept,), (*sources, *further))
    left = [size for axis, size in enumerate(shape) if axis not in axes]
    return producer(plan, kept if keepdim else kept.restrided(left))


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    """The shape of a reduction that keeps its axes, which broadcasts against its input."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def count_along(input: Tensor, axes: Shape) -> int:
    """How many elements go into each result."""
    shape = input._layout.shape
    return prod([shape[axis] for axis in axes])


def check_floating(name: str, dtype: DType) -> DType:
    if not dtype.is_floating_point:
        raise RuntimeError(
            f"{name}(): Input dtype must be a floating point dtype. Got: {dtype}. "
            "Convert the tensor with .float()"
        )
    return dtype


def accumulated(input: Tensor, dtype: DType | None) -> DType:
    """The dtype of a sum or product: integers and booleans add up in int64."""
    own = input._layout.dtype
    return dtype or (own if own.is_floating_point else dtypes.int64)
