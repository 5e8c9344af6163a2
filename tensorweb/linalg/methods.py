"""The linear algebra that PyTorch also offers as top-level functions and as methods."""

from __future__ import annotations

from math import nan
from typing import Any

from tensorweb.linalg import factors
from tensorweb.linalg.host import identity_like
from tensorweb.linalg.products import matrix_exp, matrix_power
from tensorweb.linalg.systems import det, inv, pinv, slogdet, solve_columns
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor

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
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    L = input2.mT if upper else input2
    L = L - L.detach().triu(1)  # as in PyTorch, the triangle that is not read gets a gradient too
    return solve_columns(L.mT, solve_columns(L, input))


@publish()
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(identity_like(input), input, upper)


@publish(method=False)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> Any:
    """The first q singular vectors and values of `A - M`. They are exact, whatever `niter` is."""
    dense = A.to_dense()
    return tuple(part[..., : q or 6] for part in svd(dense if M is None else dense - M))


@publish(method=False)
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> Any:
    dense = A.to_dense()
    return svd_lowrank(dense, q, niter, dense.mean(-2, keepdim=True) if center else None)
