"""Powers and chains of matrices, which run on the device."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, isfinite, log2

from tensorweb.core import dtypes
from tensorweb.linalg.host import check_matrix, identity_like
from tensorweb.linalg.systems import inv
from tensorweb.ops import matrices
from tensorweb.ops.matmul import matmul
from tensorweb.tensor import Tensor

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_exp",
    "matrix_power",
    "multi_dot",
    "vander",
    "vecdot",
]


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    return input.cross(other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return A.diagonal(offset, dim1, dim2)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    return (x.conj() * y).sum(dim)


def vander(x: Tensor, N: int | None = None) -> Tensor:
    x = x if x.ndim else x.view(1)
    if (x.shape[-1] if N is None else N) < 2:
        raise RuntimeError("N must be greater than 1.")
    return matrices.vander(x, N, increasing=True)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of a chain of matrices, whose ends may be vectors, in a cheap order."""
    if len(tensors) < 2:
        raise RuntimeError(f"multi_dot(): expected at least 2 tensors but got {len(tensors)}")
    chain = list(tensors)
    if any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise RuntimeError("multi_dot(): the first and last must be 1D or 2D, and the others 2D")
    while len(chain) > 1:
        # Removing the longest inner dimension first keeps it out of all later products.
        at = max(range(1, len(chain)), key=lambda at: len(chain[at]))
        chain[at - 1 : at + 1] = [chain[at - 1] @ chain[at]]
    return chain[0]


def matrix_power(input: Tensor, n: int) -> Tensor:
    check_matrix("matrix_power", input, square=True)
    base, result = inv(input) if n < 0 else input, input.clone().copy_(identity_like(input))
    for bit in f"{abs(n):b}" if n else "":
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


def matrix_exp(A: Tensor) -> Tensor:
    """A Taylor series of the matrix scaled down, squared back up. The identity is added last."""
    check_matrix("matrix_exp", A, square=True)
    if not A.numel():
        return A.clone()
    wide = A.to(A.dtype.compute)
    size = wide.detach().abs().sum(-1).nan_to_num(0, 0).max().item()
    halvings = max(ceil(log2(size)) + 1, 0) if size and isfinite(size) else 0
    small = wide * 0.5**halvings
    excess = small * 0
    for order in range(16 if A.dtype is dtypes.float64 else 9, 0, -1):
        excess = (small + small @ excess) / order
    for _ in range(halvings):
        excess = 2 * excess + excess @ excess
    return (excess + identity_like(wide)).to(A.dtype)
