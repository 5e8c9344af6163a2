"""Sums and softmax over the axes of a sparse tensor."""

from __future__ import annotations

from math import inf, prod

from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import wrap_axes
from tensorweb.ops.reducer import Dims
from tensorweb.sparse.coo import SparseTensor, grouped, offers, summed
from tensorweb.tensor import Tensor


def _sum(input: SparseTensor, dim: Dims, dtype: DType | None) -> SparseTensor:
    axes, rank = wrap_axes(dim, input.ndim), input.sparse_dim()
    if not input.dtype.is_floating_point:
        input = input.coalesce()  # repeated places add up in the tensor's own, narrower dtype
    dense_axes = [axis - rank + 1 for axis in axes if axis >= rank]
    values = input._carrier.unsqueeze(-1).sum([*dense_axes, -1], dtype=dtype)
    indices = input._indices()[[axis for axis in range(rank) if axis not in axes]]
    shape = [size for axis, size in enumerate(input.shape) if axis not in axes]
    if not len(indices):
        return SparseTensor(indices.new_empty(0, 1), values.sum(0, True, dtype=dtype), shape)
    return SparseTensor(indices, values, shape).coalesce()


def sum(input: SparseTensor, dim: Dims = None, dtype: DType | None = None) -> Tensor:
    """The sum over some axes, which is dense once no sparse dim is left."""
    result = _sum(input, dim, dtype)
    return result if result.sparse_dim() else result.to_dense()


@offers("sum")
def _sum_method(
    input: SparseTensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`Tensor.sum`, which stays sparse whenever it is given dims."""
    result = _sum(input, dim, dtype)
    for axis in wrap_axes(dim, input.ndim) if keepdim else ():
        result = result.unsqueeze(axis)
    return result.to_dense() if dim is None else result


@offers()
def mean(
    input: SparseTensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    count = prod(input.shape[axis] for axis in wrap_axes(dim, input.ndim))
    return _sum_method(input, dim, keepdim, dtype=dtype) / float(count)


@offers("any")
def _any(input: SparseTensor) -> Tensor:
    return input.coalesce().values().any()


@offers()
def norm(input: SparseTensor, p: float | str = "fro") -> Tensor:
    if isinstance(p, str) != (p == "fro") or (not isinstance(p, str) and p < 0):
        raise NotImplementedError(f"the norm {p!r} needs a dense tensor: use to_dense()")
    return input.coalesce().values().norm(p)


def log_softmax(input: SparseTensor, dim: int, dtype: DType | None = None) -> SparseTensor:
    """Along an axis, over the stored values alone: the others count as minus infinity."""
    whole = input.to(dtype=dtype).coalesce()
    axis, rank, values = whole._axis(dim), whole.sparse_dim(), whole.values()
    if axis >= rank:
        return whole._with(values.log_softmax(axis - rank + 1))
    rows, groups = grouped(whole.indices()[[other for other in range(rank) if other != axis]])
    peaks = values.new_full((rows.shape[1], *values.shape[1:]), -inf)
    shifted = values - peaks.index_reduce_(0, groups, values.detach(), "amax")[groups]
    return whole._with(shifted - summed(shifted.exp(), groups, len(peaks)).log()[groups])


def softmax(input: SparseTensor, dim: int, dtype: DType | None = None) -> SparseTensor:
    logarithms = log_softmax(input, dim, dtype)
    return logarithms._with(logarithms.values().exp())
