"""Norms, ranks, condition numbers and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import integers
from tensorweb.linalg.factors import svdvals
from tensorweb.linalg.host import check_matrix, on_host
from tensorweb.linalg.systems import inv, is_significant, is_vector, pinv, symmetric, tolerances
from tensorweb.ops import norms
from tensorweb.ops.reducer import check_floating
from tensorweb.ops.registry import with_options
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor

vector_norm = with_options(norms.vector_norm)


@with_options
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    check_matrix("matrix_norm", A)
    axes = [A._axis(axis) for axis in integers([dim])]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise RuntimeError(f"linalg.matrix_norm: dim must be two different dims, not {dim}")
    if ord == "fro":
        return vector_norm(A, 2, axes, keepdim, dtype=dtype)
    matrices = A.to(check_floating("linalg.matrix_norm", dtype or A.dtype)).movedim(axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    elif ord in (1, -1, inf, -inf):
        sizes = matrices.abs().sum(-2 if ord in (1, -1) else -1)
    else:
        raise RuntimeError(f"linalg.matrix_norm: Order {ord} not supported.")
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return result[..., None, None].movedim((-2, -1), axes) if keepdim else result


@with_options
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm along one dim, a matrix norm along two, and by default the Euclidean length."""
    axes = tuple(range(input.ndim)) if dim is None else integers([dim])
    if ord is None and (dim is None or len(axes) <= 2):
        return vector_norm(input, 2, dim, keepdim, dtype=dtype)
    if len(axes) == 1 and ord is not None and not isinstance(ord, str):
        return vector_norm(input, ord, axes, keepdim, dtype=dtype)
    return matrix_norm(input, ord or 0, axes, keepdim, dtype=dtype)


def matrix_rank(
    A: Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    check_matrix("matrix_rank", A, square=hermitian)

    def count(values: np.ndarray, *limits: np.ndarray) -> Any:
        return is_significant(np.linalg.svdvals(values), *limits).sum(-1, dtype=np.int64)

    limits = tolerances(A, atol, rtol) if tol is None else tolerances(A, tol, 0)
    return on_host("matrix_rank", count, symmetric(A) if hermitian else A, *limits)


def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    if p not in (None, 2, -2):
        return matrix_norm(A, p) * matrix_norm(inv(A), p)
    values = svdvals(A)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The least-squares solution of least norm. The driver decides which facts come with it."""

    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"linalg.lstsq: driver should be gels, gelsy, gelsd or gelss: {driver}")
    rcond = None if driver == "gels" else rcond
    columns = B.unsqueeze(-1) if is_vector(A, B) else B
    X, rank = pinv(A, rcond) @ columns, matrix_rank(A, rtol=rcond)
    height, width = A.shape[-2:]
    has_residuals = driver not in (None, "gelsy") and height > width and (rank == width).all()
    return named(
        "linalg_lstsq",
        solution=X if columns is B else X.squeeze(-1),
        residuals=(A @ X - columns).square().sum(-2) if has_residuals else X.flatten()[:0],
        rank=rank.new_empty(0) if driver == "gels" else rank,
        singular_values=svdvals(A.detach()) if driver in ("gelsd", "gelss") else A.new_empty(0),
    )
