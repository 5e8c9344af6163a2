"""Matrix products with a sparse factor, in memory proportional to its stored values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.ops.counting import searchsorted
from tensorweb.ops.joining import stack
from tensorweb.ops.launch import together
from tensorweb.ops.ranges import arange
from tensorweb.sparse.coo import SparseTensor, offers
from tensorweb.tensor import Tensor

_MOST_TERMS = 2**20  # products of two elements that are held at once


def _in_blocks(width: int, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
    length = max(_MOST_TERMS // max(width, 1), 1)
    return zip(*[column.detach().split(length) for column in columns])


def _spread(dense: Tensor, values: Tensor, rows: Tensor, columns: Tensor, height: int) -> Tensor:
    """The sparse matrix that has `values` at the rows and columns, times a dense one."""
    result, source = dense.new_zeros(height, dense.shape[1]), dense.detach()
    for value, row, column in _in_blocks(dense.shape[1], values, rows, columns):
        result.index_add_(0, row, source.index_select(0, column).mul_(value.unsqueeze(1)))
    for_dense = dense, _spread, values, columns, rows, len(dense)
    return record(
        "SparseAddmmBackward0", result, for_dense, (values, _sampled, dense, rows, columns)
    )


def _sampled(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The elements of `left @ right.T` at the rows and columns."""
    result, a, b = left.new_empty(len(rows)), left.detach(), right.detach()
    for part, row, column in _in_blocks(left.shape[1], result, rows, columns):
        part.copy_(a.index_select(0, row).mul_(b.index_select(0, column)).sum(1))

    def gradient(grad: Tensor, other: Tensor, *places: Any) -> Tensor:
        return _spread(other, grad, *places)

    for_left = left, gradient, right, rows, columns, len(left)
    for_right = right, gradient, left, columns, rows, len(right)
    return record("SparseSampledAddmmBackward0", result, for_left, for_right)


def _sparse_product(left: SparseTensor, right: SparseTensor) -> SparseTensor:
    left, right = left.coalesce(), right.coalesce()
    (rows, inner), (right_rows, columns) = left.indices(), right.indices()
    # Each entry of the left factor meets a run of the right's: those in the matching row.
    first = searchsorted(right_rows, inner)
    counts = searchsorted(right_rows, inner, right=True) - first
    a = counts.repeat_interleave()
    b = arange(len(a), device=a.device) + (first - counts.cumsum(0) + counts)[a]
    indices, values = stack([rows[a], columns[b]]), left.values()[a] * right.values()[b]
    return SparseTensor(indices, values, (len(left), right.shape[1])).coalesce()


@offers("mm")
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, which is sparse if both are."""
    if (input.ndim, mat2.ndim) != (2, 2) or input.shape[1] != len(mat2):
        raise RuntimeError(
            f"shapes {list(input.shape)} and {list(mat2.shape)} cannot be multiplied"
        )
    if input.dtype is not mat2.dtype:
        raise RuntimeError(f"the factors must have one dtype, not {input.dtype} and {mat2.dtype}")
    if any(isinstance(factor, SparseTensor) and factor.dense_dim() for factor in (input, mat2)):
        raise RuntimeError("a sparse factor cannot have dense dimensions")
    if not isinstance(input, SparseTensor):
        return mm(mat2.t(), input.t()).t().contiguous() if mat2.is_sparse else input.mm(mat2)
    if isinstance(mat2, SparseTensor):
        return _sparse_product(input, mat2)
    dense, values, indices = together(mat2, input._carrier, input._indices())
    rows, columns = indices
    return _spread(dense, values, rows, columns, len(input))


@offers("matmul", "mv")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Like `mm`, but the dense factor may be a vector or a batch."""
    if not other.is_sparse:
        columns = other.movedim(-min(other.ndim, 2), 0)
        flat = mm(input, columns.unsqueeze(-1).flatten(1))
        return flat.view(len(flat), *columns.shape[1:]).movedim(0, -min(other.ndim, 2)).contiguous()
    if input.is_sparse:
        return mm(input, other)
    return mm(input.unsqueeze(0).flatten(0, -2), other).view(*input.shape[:-1], other.shape[-1])


SparseTensor.offer_operator("matmul", matmul)


@offers(method=False)
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = mm(mat1, mat2) * alpha
    return product + mat * beta if beta else product
