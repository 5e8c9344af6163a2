"""Operators that read or write at places that a tensor of indices gives."""

from __future__ import annotations

from math import prod
from typing import Any

import tensorweb as tw
from tensorweb.core.shapes import wrap_axis
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import operator, single
from tensorweb.tensor import Tensor

_REDUCTIONS = {
    "none": None,
    "add": "sum",
    "mul": "prod",
    "max": "amax",
    "min": "amin",
    "mean": "mean",
}


def places(x: Tensor, axis: int) -> Tensor:
    """Each element's index along an axis, shaped to broadcast against `x`."""
    axis = wrap_axis(axis, x.ndim)
    return tw.arange(x.shape[axis], device=x.device).reshape(-1, *[1] * (x.ndim - axis - 1))


def _from_start(indices: Tensor, size: int) -> Tensor:
    return tw.where(indices < 0, indices + size, indices).long()


def _scattered(data: Tensor, axis: int, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return data.scatter(axis, indices, updates)
    combine = _REDUCTIONS[reduction]
    return widened(data).scatter_reduce(axis, indices, widened(updates), combine).to(data.dtype)


@operator("GatherElements")
def gather_elements(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return data.gather(axis, _from_start(indices, data.shape[axis]))


@operator("ScatterElements Scatter", reduction=_REDUCTIONS)
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(data, axis, _from_start(indices, data.shape[axis]), updates, reduction)


@operator("GatherND")
def gather_slices(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if indices.ndim == 1:  # brackets would read 0-d indices on the host
        return gather_slices(data, indices[None])[0]
    if not indices.shape[-1]:
        kept, rest = data.shape[:batch_dims], data.shape[batch_dims:]
        spread = data.reshape(*kept, *[1] * (indices.ndim - 1 - batch_dims), *rest)
        return spread.expand(*indices.shape[:-1], *rest)
    columns = indices.unbind(-1)
    return data[(*[places(columns[0], axis) for axis in range(batch_dims)], *columns)]


@operator("ScatterND", reduction=_REDUCTIONS)
def scatter_slices(
    data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    if indices.ndim == 1:
        indices, updates = indices[None], updates[None]
    depth = indices.shape[-1]
    if depth and reduction in ("none", "add"):
        return data.index_put(indices.unbind(-1), updates, accumulate=reduction == "add")
    rows = data.reshape(prod(data.shape[:depth]), prod(data.shape[depth:]))
    # Looking the row numbers up checks each index against its own axis.
    numbers = gather_slices(places(rows, 0).reshape(data.shape[:depth]), indices).reshape(-1, 1)
    updates = updates.reshape(len(numbers), rows.shape[1])
    return _scattered(rows, 0, numbers.expand(updates.shape), updates, reduction).view(data.shape)


@operator("TensorScatter", mode=("linear", "circular"))
def write_to_cache(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    where = places(update, axis)
    if starts is not None:
        where = where + starts.reshape(-1, *[1] * (update.ndim - 1))
    if mode == "circular":
        where = where % cache.shape[axis]
    return cache.scatter(axis, where.expand(update.shape), update)


@operator("OneHot", reads="depth")
def one_hot(indices: Tensor, depth: Any, values: Tensor, *, axis: int = -1) -> Tensor:
    count = int(single(depth))
    marks = _from_start(indices.long(), count).unsqueeze(-1)
    hot = tw.where(marks == tw.arange(count, device=indices.device), values[1], values[0])
    return hot.movedim(-1, axis)


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    times, ends = places(x, time_axis), lengths.long().reshape(places(x, batch_axis).shape)
    return x.gather(time_axis, tw.where(times < ends, ends - 1 - times, times).expand(x.shape))


@operator("TopK", reads="k")
def top_k(
    x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    return tuple(x.topk(single(k), axis, bool(largest)))  # ties go to the lower index
