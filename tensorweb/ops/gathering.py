"""Reading and writing along one axis, at the places that an index tensor lists."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from operator import index as as_integer
from typing import Any

import numpy as np

from tensorweb.autograd.tape import needs_grad, record_joint
from tensorweb.backends.kernels import identity_of
from tensorweb.core import dtypes
from tensorweb.core.dtypes import Number
from tensorweb.core.shapes import broadcast_shapes, wrap_axis
from tensorweb.ops.joining import repeated
from tensorweb.ops.launch import through_host
from tensorweb.ops.masking import where
from tensorweb.ops.places import Places, put_at, take_at
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor

_COMBINE = {"sum": "sum", "mean": "sum", "prod": "prod", "amin": "min", "amax": "max"}


def _with_copying_form(write: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Attach the method `name_`, and publish `name`, which writes into a copy."""

    def copying(input: Tensor, *args: Any, **options: Any) -> Tensor:
        return write(input.clone(), *args, **options)

    update_wrapper(copying, write).__name__ = write.__name__.removesuffix("_")
    publish()(copying)
    return attach(write)


def _lifted(tensor: Tensor) -> Tensor:
    """These operations treat a 0-d tensor as a vector of one element."""
    return tensor if tensor._layout.rank else tensor.view(1)


def _axes(rank: int, axis: int) -> tuple[int | None, ...]:
    return (*range(axis), None, *range(axis + 1, rank))


def _each_element(input: Tensor, dim: int, index: Tensor, wraps: bool = False) -> Places:
    """The places of gather and scatter, where each position has an index of its own."""
    rank, shape = input._layout.rank or 1, index._layout.shape or (1,)
    axis = wrap_axis(dim, rank)
    if len(shape) != rank:
        raise RuntimeError("Index tensor must have the same number of dimensions as input tensor")
    return Places(shape, _axes(rank, axis), wraps)


def _whole_slices(input: Tensor, dim: int, index: Tensor) -> tuple[Places, list[Tensor]]:
    """The places of the `index_` operations, where each index picks a slice."""
    shape = input._layout.shape or (1,)
    axis, count = wrap_axis(dim, len(shape)), index._layout.size
    if index.ndim > 1:
        raise IndexError(f"Index is supposed to be a vector, but has shape {list(index.shape)}")
    places = Places((*shape[:axis], count, *shape[axis + 1 :]), _axes(len(shape), axis))
    return places, [index.view(count, *[1] * (len(shape) - axis - 1))]


@publish()
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if sparse_grad:
        raise NotImplementedError("gradients are always dense: leave out sparse_grad")
    if not index.numel() and index.ndim != input.ndim:
        return input.reshape(-1)[:0].view(index.shape)
    result = take_at("GatherBackward0", _lifted(input), _each_element(input, dim, index), (index,))
    return result if index.ndim else result.view(())


@publish()
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Like `gather`, but the other axes broadcast."""
    if dim is None:
        input, indices, dim = input.reshape(-1), indices.reshape(-1), 0
    axis = _each_element(input, dim, indices).axes.index(None)
    source, index = _lifted(input), _lifted(indices)
    shape = list(
        broadcast_shapes(*[(*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in (source, index)])
    )
    shape[axis] = -1
    source, index = source.expand(shape), index.expand(shape)
    result = take_at("GatherBackward0", source, _each_element(source, axis, index, True), (index,))
    return result if indices.ndim else result.view(())


@publish()
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    result = take_at("IndexSelectBackward0", _lifted(input), *_whole_slices(input, dim, index))
    return result if input.ndim else result.view(())


@publish()
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at row-major positions."""
    places = Places(index._layout.shape, (None,), wraps=True)
    return take_at("TakeBackward0", input.reshape(-1), places, (index,))


@_with_copying_form
def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    if index.numel() != source.numel():
        raise IndexError("put_(): Expected source and index to have the same number of elements")
    flat = self.reshape(-1)
    places, combine = Places((index.numel(),), (None,), wraps=True), "sum" if accumulate else "set"
    put_at(flat, places, (index.reshape(-1),), source.reshape(-1), combine, "PutBackward0")
    return self if flat._storage is self._storage else self.copy_(flat.view(self.shape))


def _scattered(
    target: Tensor, dim: int, index: Tensor, src: Any
) -> tuple[Places, list[Tensor], Tensor]:
    """The places, indices and values of a scatter."""
    if not index.numel():
        index = index.view((0,) * (target.ndim or 1))
    places = _each_element(target, dim, index)
    if not isinstance(src, Tensor) or not index.numel():
        number = 0 if isinstance(src, Tensor) else src
        return places, [index], filled(target._layout.restrided(()), number)
    src = _lifted(src)
    if src.shape != places.shape:
        if src.ndim != len(places.shape) or any(a > b for a, b in zip(places.shape, src.shape)):
            raise RuntimeError(
                f"Expected index {list(index.shape)} to have the same number of dimensions as src "
                f"{list(src.shape)}, and to be no larger"
            )
        src = src[tuple(map(slice, places.shape))]
    return places, [index], src


@_with_copying_form
def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    operands = _scattered(self, dim, index, value if src is None else src)
    if reduce is None:
        put_at(_lifted(self), *operands, "set", "ScatterBackward0")
    elif reduce in ("add", "multiply"):
        _reduce_at(_lifted(self), *operands, "sum" if reduce == "add" else "prod", True)
    else:
        raise RuntimeError("reduce argument must be either add or multiply.")
    return self


@_with_copying_form
def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    put_at(_lifted(self), *_scattered(self, dim, index, src), "sum", "ScatterAddBackward0")
    return self


@_with_copying_form
def scatter_reduce_(
    self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    _reduce_at(_lifted(self), *_scattered(self, dim, index, src), reduce, include_self)
    return self


def _sliced(
    target: Tensor, dim: int, index: Tensor, source: Tensor
) -> tuple[Places, list[Tensor], Tensor]:
    """The places, indices and values of a write of whole slices."""
    places, indices = _whole_slices(target, dim, index)
    if _lifted(source).shape != places.shape:
        raise RuntimeError(
            f"source must have shape {list(places.shape)}, with a slice of self for each index, "
            f"but has shape {list(source.shape)}"
        )
    return places, indices, source


@_with_copying_form
def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    values = source if alpha == 1 else (source * alpha).to(source.dtype)
    put_at(_lifted(self), *_sliced(self, dim, index, values), "sum", "IndexAddBackward0")
    return self


@_with_copying_form
def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    put_at(_lifted(self), *_sliced(self, dim, index, source), "set", "IndexCopyBackward0")
    return self


@_with_copying_form
def index_fill_(self: Tensor, dim: int, index: Tensor, value: Number | Tensor) -> Tensor:
    if isinstance(value, Tensor):
        # Through a mask, a place that is listed twice counts once in the value's gradient.
        is_filled = index_fill_(self.new_zeros(self.shape, dtype=dtypes.bool_), dim, index, True)
        return self.masked_fill_(is_filled, value)
    places, indices = _whole_slices(self, dim, index)
    values = self.new_full((), value)
    put_at(_lifted(self), places._replace(wraps=True), indices, values, "set", "IndexFillBackward0")
    return self


@_with_copying_form
def index_reduce_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    _reduce_at(_lifted(self), *_sliced(self, dim, index, source), reduce, include_self)
    return self


def _reduce_at(
    target: Tensor,
    places: Places,
    indices: list[Tensor],
    values: Tensor,
    reduce: str,
    include_self: bool,
) -> None:
    """Combine values into their places. Unless `include_self`, what was there takes no part."""
    if reduce not in _COMBINE:
        raise RuntimeError(f"reduce must be one of {', '.join(_COMBINE)}, but got {reduce}")
    combine, result = _COMBINE[reduce], target.clone()
    if not include_self:
        start = identity_of(combine, target.dtype).value
        put_at(result, places, indices, target.new_full((), start))
    if combine == "sum" or not needs_grad(result, values):
        put_at(result, places, indices, values, combine)
    else:
        result = _combined(result, places, indices, values.expand(places.shape), combine)
    if reduce == "mean":
        counts = target.new_full(target.shape, int(include_self))
        counts = put_at(counts, places, indices, target.new_ones(()), "sum").clamp(min=1)
        result = result / counts if target.dtype.is_floating_point else result // counts
    target.copy_(result)


def _combined(
    start: Tensor, places: Places, indices: list[Tensor], values: Tensor, combine: str
) -> Tensor:
    """The prod, min or max of what meets at each place, with its gradients."""

    def backward(grads: list[Tensor], needed: list[bool], *saved: Tensor) -> tuple[Tensor, Tensor]:
        start, values, result, *indices = saved

        def picked(tensor: Tensor) -> Tensor:
            return take_at("GatherBackward0", tensor, places, indices)

        def count(in_start: Tensor, in_values: Tensor) -> Tensor:
            ones = in_start.to(start.dtype)
            return put_at(ones, places, indices, in_values.to(start.dtype), "sum")

        if combine != "prod":
            # Those that tie for the extreme share its gradient.
            wins = start == result, values == picked(result)
            share = grads[0] / count(*wins)
            return share * wins[0], picked(share) * wins[1]

        def others(factor: Tensor, product: Tensor, zeros: Tensor) -> Tensor:
            """The product of the other factors, from that of all which are not zero."""
            is_zero = factor == 0
            return where(zeros == is_zero, product / where(is_zero, 1, factor), 0)

        safe_start, safe_values = (where(factor == 0, 1, factor) for factor in (start, values))
        product = grads[0] * _combined(safe_start, places, indices, safe_values, combine)
        zeros = count(start == 0, values == 0)
        return others(start, product, zeros), others(values, picked(product), picked(zeros))

    result = put_at(start.detach().clone(), places, indices, values.detach(), combine)
    saved = (start, values, result, *indices)
    record_joint("ScatterReduceBackward0", (result,), (start, values), backward, saved)
    return result


@publish()
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each item in turn. Given only the counts, the index of each item that often."""

    def indices(counts: np.ndarray) -> np.ndarray:
        if counts.ndim != 1 or counts.dtype.kind != "i" or counts.min(initial=0) < 0:
            raise RuntimeError("repeats must be a vector of integers, and can not be negative")
        input._layout.restrided((sum(counts.tolist()),))  # refuses too many
        return np.repeat(np.arange(len(counts), dtype=counts.dtype), counts.astype(np.intp))

    if repeats is None:
        result = through_host("repeat_interleave", indices, input)
    else:
        source = input.reshape(-1) if dim is None else input
        axis = source._axis(dim or 0)
        if not isinstance(repeats, Tensor) or repeats.numel() == 1:
            count = as_integer(repeats)
            if count < 0:
                raise RuntimeError("repeats can not be negative")
            counts = tuple(count if other == axis else 1 for other in range(source.ndim))
            result = repeated(source, counts, interleaved=True)
        elif repeats.shape == (source.shape[axis],):
            result = index_select(source, axis, repeat_interleave(repeats))
        else:
            raise RuntimeError("repeats must have the same size as input along dim")
    if output_size not in (None, result.shape[dim or 0]):
        raise RuntimeError(f"output_size is {output_size}, but the result has shape {result.shape}")
    return result
