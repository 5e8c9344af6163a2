"""The linear algebra that PyTorch also offers as top-level functions and as methods."""

from __future__ import annotations

from math import nan
from typing import Any

from tensorweb.linalg import factors
from tensorweb.linalg.host import identity_like
from tensorweb.linalg.products import matrix_exp, matrix_power
from tensorweb.linalg.systems import det, inv, pinv, slogdet, solve_columns
from tensorweb.ops.creation import empty
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor

_SPARE_VECTORS = 10  # beyond the q that are asked for, which makes those more accurate

for _function in (det, slogdet, matrix_power, matrix_exp):
    publish()(_function)


@publish()
def inverse(input: Tensor) -> Tensor:
    return inv(input)


@publish()
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    return pinv(input, rcond)


@publish()
def logdet(input: Tensor) -> Tensor:
    sign, size = slogdet(input)
    return size.masked_fill(sign < 0, nan)


@publish()
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Any:
    U, S, Vh = factors.svd(input, full_matrices=not (some and compute_uv))
    if not compute_uv:
        U, Vh = U.new_zeros(U.shape), Vh.new_zeros(Vh.shape)
    return named("svd", U=U, S=S, V=Vh.mT.contiguous())


@publish()
def qr(input: Tensor, some: bool = True) -> Any:
    Q, R = factors.qr(input, "reduced" if some else "complete")
    return named("qr", Q=Q, R=R)


@publish()
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    return factors.cholesky(input, upper=upper)


@publish()
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    L = input2.mT if upper else input2
    L = L - L.detach().triu(1)  # as in PyTorch, the triangle that is not read gets a gradient too
    return solve_columns(L.mT, solve_columns(L, input, upper=False), upper=True)


@publish()
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(identity_like(input), input, upper)


@publish(method=False)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> Any:
    """The first q singular vectors and values of `A - M`, exactly if the matrix is narrow.

    Otherwise they are those of its projection on a random subspace, which `niter` rounds of
    multiplication turn towards the leading vectors (Halko, Martinsson and Tropp, 2011).
    """
    q, (height, width) = q or 6, A.shape[-2:]
    if min(height, width) <= 4 * (q + _SPARE_VECTORS):
        return tuple(part[..., :q] for part in svd(A.to_dense() if M is None else A.to_dense() - M))

    def forward(X: Tensor) -> Tensor:
        return factors.qr(A @ X if M is None else A @ X - M @ X).Q

    def backward(Y: Tensor) -> Tensor:
        if M is None:
            return A.mT @ Y
        return A.mT @ Y - M.mT @ (Y if M.shape[-2] == height else Y.sum(-2, keepdim=True))

    start = empty(width, q + _SPARE_VECTORS, dtype=A.dtype, device=A.device).normal_()
    basis = forward(start)
    for _ in range(2 if niter is None else niter):
        basis = forward(factors.qr(backward(basis)).Q)
    V, S, U = svd(backward(basis))
    return basis @ U[..., :q], S[..., :q], V[..., :q]


@publish(method=False)
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> Any:
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True).to_dense() if center else None)
