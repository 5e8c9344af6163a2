"""Rearranging and joining sparse tensors, which is arithmetic on their indices."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

from tensorweb.core.shapes import integers, wrap_axis
from tensorweb.ops import joining
from tensorweb.ops.padding import constant_pad_nd
from tensorweb.ops.parts import wrap_index
from tensorweb.ops.ranges import arange
from tensorweb.ops.views import inferred
from tensorweb.sparse.coo import SparseTensor, offers
from tensorweb.tensor import Tensor


@offers()
def permute(input: SparseTensor, *order: Any) -> SparseTensor:
    axes, rank = [input._axis(dim) for dim in integers(order)], input.sparse_dim()
    if sorted(axes) != list(range(input.ndim)) or any(axis >= rank for axis in axes[:rank]):
        raise RuntimeError(f"{axes} is not an order that keeps the sparse dims before the dense")
    values = input._carrier.permute(0, *[axis - rank + 1 for axis in axes[rank:]])
    return SparseTensor(input._indices()[axes[:rank]], values, [input.shape[a] for a in axes])


@offers()
def transpose(input: SparseTensor, dim0: int, dim1: int) -> SparseTensor:
    axes = list(range(input.ndim))
    first, second = input._axis(dim0), input._axis(dim1)
    axes[first], axes[second] = second, first
    return permute(input, axes)


@offers()
def t(input: SparseTensor) -> SparseTensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return transpose(input, 0, -1)


SparseTensor.T = property(lambda self: permute(self, *reversed(range(self.ndim))))  # type: ignore[attr-defined]
SparseTensor.mT = property(lambda self: transpose(self, -2, -1))  # type: ignore[attr-defined]


@offers()
def unsqueeze(input: SparseTensor, dim: int) -> SparseTensor:
    axis, rank = wrap_axis(dim, input.ndim + 1), input.sparse_dim()
    indices, values = input._indices(), input._carrier
    if axis > rank:
        values = values.unsqueeze(axis - rank + 1)
    else:
        indices = joining.cat([indices[:axis], indices.new_zeros(1, len(values)), indices[axis:]])
    shape = (*input.shape[:axis], 1, *input.shape[axis:])
    return SparseTensor(indices, values, shape, input.is_coalesced())


@offers()
def reshape(input: SparseTensor, *sizes: Any) -> SparseTensor:
    """Trailing dims stay dense if they hold the same elements as before. Else all become sparse."""
    shape = inferred(integers(sizes), input.numel())
    if input.numel() >= 2**63:
        raise RuntimeError(f"reshape cannot count the places of {list(input.shape)} in 64 bits")
    values, block = input._carrier, input._carrier.shape[1:].numel()
    flat = input._indices().new_zeros(len(values))
    for index, size in zip(input._indices(), input.shape):
        flat = flat * size + index
    rank = next((at for at in range(len(shape), -1, -1) if prod(shape[at:]) == block), None)
    if rank is None:
        flat = (flat.unsqueeze(1) * block + arange(block, device=flat.device)).flatten()
        rank = len(shape)
    rows = [flat // max(prod(shape[at + 1 : rank]), 1) % max(shape[at], 1) for at in range(rank)]
    indices = joining.stack(rows) if rows else flat.new_empty(0, len(flat))
    return SparseTensor(
        indices, values.reshape(len(flat), *shape[rank:]), shape, input.is_coalesced()
    )


@offers(method=False)
def cat(tensors: Sequence[SparseTensor], dim: int = 0) -> SparseTensor:
    first, axis = tensors[0], tensors[0]._axis(dim)
    if not all(isinstance(piece, SparseTensor) for piece in tensors):
        raise RuntimeError("cat cannot join sparse and dense tensors: convert some of them")
    if len({(x.sparse_dim(), x.ndim, x.shape[:axis] + x.shape[axis + 1 :]) for x in tensors}) > 1:
        raise RuntimeError(f"sparse tensors must have equal sparse dims, and sizes but in {axis}")
    *starts, length = accumulate([piece.shape[axis] for piece in tensors], initial=0)
    indices, values = [], []
    for piece, start in zip(tensors, starts):
        index, value = piece._indices(), piece._carrier
        if axis < first.sparse_dim():
            index = index.clone()
            index[axis] += start
        else:
            widths = (0, 0) * (first.ndim - axis - 1) + (start, length - start - piece.shape[axis])
            value = constant_pad_nd(value, widths)
        indices.append(index)
        values.append(value)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return SparseTensor(joining.cat(indices, 1), joining.cat(values), shape)


@offers(method=False)
def stack(tensors: Sequence[SparseTensor], dim: int = 0) -> SparseTensor:
    return cat([piece.unsqueeze(dim) for piece in tensors], dim)


@offers()
def select(input: SparseTensor, dim: int, index: int) -> Tensor:
    """The slice at one index, which is dense once no sparse dim is left."""
    axis, rank = input._axis(dim), input.sparse_dim()
    place = wrap_index(index, axis, input.shape[axis])
    indices, shape = input._indices(), input.shape[:axis] + input.shape[axis + 1 :]
    if axis >= rank:
        values = input._carrier.select(axis - rank + 1, place)
        return SparseTensor(indices, values, shape, input.is_coalesced())
    (kept,) = (indices[axis] == place).nonzero(as_tuple=True)
    others = joining.cat([indices[:axis], indices[axis + 1 :]])[:, kept]
    result = SparseTensor(others, input._carrier[kept], shape, input.is_coalesced())
    return result if rank > 1 else result.to_dense()


@offers()
def __getitem__(input: Tensor, key: Any) -> Tensor:
    items = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(item, int) for item in items):
        raise NotImplementedError("a sparse tensor takes only integer indices: use to_dense()")
    for item in items:
        input = input.select(0, item)
    return input
