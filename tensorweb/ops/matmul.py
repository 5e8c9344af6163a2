"""Matrix products."""

from __future__ import annotations

from functools import lru_cache

from tensorweb.autograd.tape import needs_grad, record, unchanged
from tensorweb.backends.kernels import Matmul, plain_tail
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import broadcast_shapes
from tensorweb.formula.expression import Expr, cast, operand, widen
from tensorweb.ops.launch import Producer, producer_for, together
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor


def bias_tail(dtype: DType, is_biased: bool) -> Expr:
    """The tail of a product, which adds its one further input if it has one."""
    if not is_biased:
        return plain_tail(dtype)
    return cast(operand(0, dtype.compute) + widen(operand(1, dtype)), dtype)


@lru_cache(maxsize=4096)
def _plan(a: Layout, b: Layout, bias: Layout | None) -> Producer:
    dtype = a.dtype
    for other in (b, bias or b):
        if other.dtype is not dtype:
            raise RuntimeError(
                f"mat1 and mat2 must have the same dtype, but got {dtype} and {other.dtype}"
            )
    if dtype is dtypes.bool_:
        raise RuntimeError("matmul is not implemented for bool tensors: cast them first")
    (*batch_a, rows, inner), (*batch_b, inner_b, columns) = a.shape, b.shape
    if inner != inner_b:
        raise RuntimeError(
            f"mat1 and mat2 shapes cannot be multiplied ({rows}x{inner} and {inner_b}x{columns})"
        )
    batch = broadcast_shapes(batch_a, batch_b)
    result = a.restrided((*batch, rows, columns))
    inputs = [a.broadcast((*batch, rows, inner)), b.broadcast((*batch, inner, columns))]
    if bias is not None:
        inputs.append(bias.broadcast(result.shape))
    return producer_for(Matmul(bias_tail(dtype, bias is not None)), result, *inputs)


def _is_transposed(layout: Layout) -> bool:
    return layout.strides[-2] == 1 < layout.strides[-1]


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b + bias` in one kernel, where both factors have at least two dimensions."""
    a, b, bias = together(a, b, bias)
    left, right = a._layout, b._layout
    if left.rank > 2 and right.rank == 2 and (bias is None or bias.ndim < 2):
        # One tall product is quicker than a batch, and so is its gradient, which needs no sum.
        return product(a.flatten(0, -2), b, bias).view(*left.shape[:-1], right.shape[1])
    if bias is None:
        result = _plan(left, right, None)(a, b)
    else:
        result = _plan(left, right, bias._layout)(a, b, bias)
    if not needs_grad(a, b, bias):
        return result

    # A transposed factor gets a transposed gradient, which the leaf behind it takes without a copy.
    def left_gradient(grad: Tensor, b: Tensor) -> Tensor:
        if left.rank == 2 < right.rank:  # one wide product, and not a gradient for each of a batch
            grad, b = grad.movedim(-2, 0).flatten(1), b.movedim(-2, 0).flatten(1)
        return product(b, grad.mT).mT if _is_transposed(left) else product(grad, b.mT)

    def right_gradient(grad: Tensor, a: Tensor) -> Tensor:
        return product(grad.mT, a).mT if _is_transposed(right) else product(a.mT, grad)

    title = "BmmBackward0" if result._layout.rank > 2 else "MmBackward0"
    rules = (a, left_gradient, b), (b, right_gradient, a), (bias, unchanged)
    return record(title if bias is None else "AddmmBackward0", result, *rules)


@publish()
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product. Batches broadcast, and a vector counts as one row or one column."""
    if input._layout.rank > 1 < other._layout.rank:
        return product(input, other)
    if not input.ndim or not other.ndim:
        raise RuntimeError(
            "both arguments to matmul need to be at least 1D, "
            f"but they are {input.ndim}D and {other.ndim}D"
        )
    if other.ndim == 1:
        return matmul(input, other.unsqueeze(1)).squeeze(-1)
    return product(input.unsqueeze(0), other).squeeze(-2)


@attach
def __matmul__(self: Tensor, other: Tensor) -> Tensor:
    return matmul(self, other) if isinstance(other, Tensor) else NotImplemented
