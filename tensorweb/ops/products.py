"""The relatives of `matmul`: fixed ranks, added terms, and products of vectors."""

from __future__ import annotations

from math import prod
from typing import Any

from tensorweb.core.dtypes import Number
from tensorweb.core.shapes import integers
from tensorweb.ops.axes import broadcast_tensors
from tensorweb.ops.matmul import matmul, product
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor


def _check_ranks(name: str, *operands: tuple[Tensor, int]) -> None:
    for tensor, rank in operands:
        if tensor._layout.rank != rank:
            wanted = " and ".join(f"{rank}D" for _, rank in operands)
            shapes = " and ".join(str(list(tensor.shape)) for tensor, _ in operands)
            raise RuntimeError(f"{name}() expects {wanted} tensors, but got shapes {shapes}")


def _check_batches(name: str, first: Tensor, second: Tensor) -> None:
    _check_ranks(name, (first, 3), (second, 3))
    if len(first) != len(second):
        raise RuntimeError(f"{name}() got batches of sizes {len(first)} and {len(second)}")


@publish()
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_ranks("mm", (input, 2), (mat2, 2))
    return product(input, mat2)


@publish()
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    _check_batches("bmm", input, mat2)
    return product(input, mat2)


@publish()
def mv(input: Tensor, vec: Tensor) -> Tensor:
    _check_ranks("mv", (input, 2), (vec, 1))
    return matmul(input, vec)


@publish("vdot")
def dot(input: Tensor, other: Tensor) -> Tensor:
    _check_ranks("dot", (input, 1), (other, 1))
    return matmul(input, other)


@publish("ger")
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    _check_ranks("outer", (input, 1), (vec2, 1))
    return input.unsqueeze(1) * vec2


@attach
def __rmatmul__(self: Tensor, other: Any) -> Tensor:
    return matmul(other, self) if isinstance(other, Tensor) else NotImplemented


def _scaled_sum(term: Tensor, beta: Number, result: Tensor, alpha: Number) -> Tensor:
    """`beta * term + alpha * result`, where a beta of 0 leaves out even a term that is NaN."""
    term = term.expand(result.shape)
    if beta == 0:
        term = term.masked_fill(term.new_ones(()).bool(), 0)
    return (term if beta == 1 else term * beta).add(result, alpha=alpha).to(result.dtype)


def _added(term: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number) -> Tensor:
    if not a.dtype.is_floating_point:
        beta, alpha = int(beta), int(alpha)
    if beta == alpha == 1:
        return product(a, b, term)
    return _scaled_sum(term, beta, product(a, b), alpha).contiguous()


@publish(in_place=True)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _check_ranks("addmm", (mat1, 2), (mat2, 2))
    return _added(input, mat1, mat2, beta, alpha)


@publish(in_place=True)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _check_batches("baddbmm", batch1, batch2)
    return _added(input, batch1, batch2, beta, alpha)


@publish(in_place=True)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _check_batches("addbmm", batch1, batch2)
    return _added(input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


@publish(in_place=True)
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    _check_ranks("addmv", (mat, 2), (vec, 1))
    return _added(input, vec.unsqueeze(0), mat.t(), beta, alpha).squeeze(0)


@publish(in_place=True)
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    return _scaled_sum(input, beta, outer(vec1, vec2), alpha).contiguous()


@publish(method=False)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` axes of a and the first of b, or over two lists of axes."""
    dims = dims.tolist() if hasattr(dims, "tolist") else dims
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot expects 0 <= dims <= the ranks, but got dims={dims}")
        dims = tuple(range(-dims, 0)), tuple(range(dims))
    left, right = ([x._axis(dim) for dim in integers([axes])] for x, axes in zip((a, b), dims))
    if len(left) != len(right):
        raise RuntimeError("both dimension lists should have same length")
    for first, second in zip(left, right):
        if b.shape[second] == 1:
            a = a.sum(first, keepdim=True, dtype=a.dtype)
        elif a.shape[first] == 1:
            b = b.sum(second, keepdim=True, dtype=b.dtype)
        elif a.shape[first] != b.shape[second]:
            raise RuntimeError(
                f"contracted dimensions need to match, but first has size {a.shape[first]} in dim "
                f"{first} and second has size {b.shape[second]} in dim {second}"
            )
    a = a.movedim(left, tuple(range(-len(left), 0)))
    b = b.movedim(right, tuple(range(len(right))))
    rows, inner, columns = (
        a.shape[: a.ndim - len(left)],
        b.shape[: len(right)],
        b.shape[len(right) :],
    )
    flat = product(a.reshape(prod(rows), prod(inner)), b.reshape(prod(inner), prod(columns)))
    return flat.view(rows + columns)


@publish()
def inner(input: Tensor, other: Tensor) -> Tensor:
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"inner() needs equal last dimensions: {input.shape} and {other.shape}")
    return tensordot(input, other, ([-1], [-1]))


@publish()
def kron(input: Tensor, other: Tensor) -> Tensor:
    rank = max(input.ndim, other.ndim)
    outer_sizes, inner_sizes = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    blocks = input.view([size for length in outer_sizes for size in (length, 1)])
    within = other.view([size for length in inner_sizes for size in (1, length)])
    return (blocks * within).reshape([a * b for a, b in zip(outer_sizes, inner_sizes)]).contiguous()


@publish()
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along an axis of size 3, which is by default the first."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        raise RuntimeError(f"cross: inputs need equal ranks, and length 3 in dimension {dim}")
    a, b = broadcast_tensors(input, other)
    return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim)
