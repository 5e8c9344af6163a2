"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorweb as tw
from tensorweb.core.shapes import Shape
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import Ints, listed, operator, single
from tensorweb.ops.reducer import count_along
from tensorweb.tensor import Tensor

# From a tensor, its axes, and whether they stay.
Reduction = Callable[[Tensor, Shape, bool], Tensor]


def _extreme(name: str, side: int) -> Reduction:
    def reduce(x: Tensor, axes: Shape, keep: bool) -> Tensor:
        if count_along(x, axes):
            return getattr(x, name)(axes, keep)
        return tw.full_like(x.sum(axes, keep), x.dtype.limits()[side], dtype=x.dtype)

    return reduce


def _mean(x: Tensor, axes: Shape, keep: bool) -> Tensor:
    if x.dtype.is_floating_point:
        return x.mean(axes, keep)
    return x.sum(axes, keep).div(count_along(x, axes), rounding_mode="trunc")


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": tw.sum,
    "ReduceProd": tw.prod,
    "ReduceMean": _mean,
    "ReduceMax": _extreme("amax", 0),
    "ReduceMin": _extreme("amin", 1),
    "ReduceL1": lambda x, *how: x.abs().sum(*how),
    "ReduceL2": lambda x, *how: widened(x).square().sum(*how).sqrt(),
    "ReduceSumSquare": lambda x, *how: widened(x).square().sum(*how),
    "ReduceLogSum": lambda x, *how: widened(x).sum(*how).log(),
    "ReduceLogSumExp": tw.logsumexp,
}


def _register(name: str, reduction: Reduction) -> None:
    @operator(name, reads="axes")
    def reduce(
        data: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        axes = listed(axes)
        if not axes and (noop_with_empty_axes or not data.ndim):
            # What comes before and after the combining still applies, as the squares do.
            return reduction(data.unsqueeze(0), (0,), False).to(data.dtype)
        return reduction(data, tuple(axes or range(data.ndim)), bool(keepdims)).to(data.dtype)


def _register_position(name: str, find: Callable[..., Tensor]) -> None:
    @operator(name)
    def position(
        data: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        if not select_last_index:
            return find(data, axis, bool(keepdims))
        return data.shape[axis] - 1 - find(data.flip(axis), axis, bool(keepdims))


def _register_running(name: str, accumulate: Callable[..., Tensor], start: int) -> None:
    @operator(name, reads="axis")
    def running(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = single(axis)
        x = x.flip(axis) if reverse else x
        if exclusive and x.shape[axis]:
            first = tw.full_like(x.narrow(axis, 0, 1), start)
            x = tw.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
        totals = accumulate(x, axis).to(x.dtype)
        return totals.flip(axis) if reverse else totals


for _name, _reduction in _REDUCTIONS.items():
    _register(_name, _reduction)
_register_position("ArgMax", tw.argmax)
_register_position("ArgMin", tw.argmin)
_register_running("CumSum", tw.cumsum, 0)
_register_running("CumProd", tw.cumprod, 1)


@operator("LogCumSumExp")
def running_log_sum(x: Tensor, *, axis: int = 0) -> Tensor:
    return x.logcumsumexp(axis)
