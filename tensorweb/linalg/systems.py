"""Inverses, determinants, and the solutions of linear systems."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.autograd.tape import record
from tensorweb.core.shapes import broadcast_shapes
from tensorweb.linalg.host import check_matrix, identity_like, on_host
from tensorweb.ops.queries import finfo
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor


def inv(A: Tensor) -> Tensor:
    check_matrix("inv", A, square=True)
    inverse = on_host("inv", np.linalg.inv, A)
    return record(
        "LinalgInvExBackward0", inverse, (A, lambda grad, Y: -Y.mT @ grad @ Y.mT, inverse)
    )


def _substitute(T: np.ndarray, X: np.ndarray, upper: bool) -> None:
    """Overwrite right-hand sides with their solutions, half of the unknowns at a time."""
    if T.shape[-1] < 2:
        X /= T.diagonal(0, -2, -1)[..., None]
        return
    half = T.shape[-1] // 2
    first, second = (slice(half), slice(half, None))[:: -1 if upper else 1]
    _substitute(T[..., first, first], X[..., first, :], upper)
    X[..., second, :] -= T[..., second, first] @ X[..., first, :]
    _substitute(T[..., second, second], X[..., second, :], upper)


def solve_columns(A: Tensor, B: Tensor, upper: bool | None = None) -> Tensor:
    """X in `A @ X = B`, where B is no vector. A is triangular unless `upper` is None."""
    if B.ndim < 2 or A.shape[-1] != B.shape[-2]:
        raise RuntimeError(f"linalg.solve: Incompatible shapes {list(A.shape)} and {list(B.shape)}")
    if A.ndim == 2 < B.ndim:  # one factorisation and one gradient serve the whole batch
        columns = B.movedim(-2, 0)
        flat = solve_columns(A, columns.flatten(1), upper)
        return flat.view(columns.shape).movedim(0, -2).contiguous()
    shape = broadcast_shapes(A.shape[:-2], B.shape[:-2]) + B.shape[-2:]

    def substituted(T: np.ndarray, sides: np.ndarray) -> np.ndarray:
        X = np.broadcast_to(sides, shape).copy()
        _substitute(T, X, bool(upper))
        return X

    def for_sides(grad: Tensor, A: Tensor) -> Tensor:
        return solve_columns(A.mT, grad, None if upper is None else not upper)

    X = on_host("solve", np.linalg.solve if upper is None else substituted, A, B)
    for_matrix = A, lambda grad, A, X: -for_sides(grad, A) @ X.mT, A, X
    return record("LinalgSolveExBackward0", X, for_matrix, (B, for_sides, A))


def is_vector(A: Tensor, B: Tensor) -> bool:
    return B.ndim == 1 or B.shape == A.shape[:-1]


def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """X in `A @ X = B`, or in `X @ A = B` unless `left`."""
    check_matrix("solve", A, square=True)
    if not left:
        return solve_columns(A.mT, B.mT).mT
    return solve_columns(A, B.unsqueeze(-1)).squeeze(-1) if is_vector(A, B) else solve_columns(A, B)


def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    check_matrix("solve_triangular", A, square=True)
    triangle = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    if unitriangular:
        triangle = triangle + identity_like(A)
    if left:
        return solve_columns(triangle, B, upper)
    return solve_columns(triangle.mT, B.mT, not upper).mT


def _det_gradient(grad: Tensor, A: Tensor, value: Tensor) -> Tensor:
    """As in PyTorch, a singular matrix gets zeros."""
    invertible = A.where((value != 0)[..., None, None], identity_like(A))
    return (grad * value)[..., None, None] * inv(invertible).mT


def det(A: Tensor) -> Tensor:
    check_matrix("det", A, square=True)
    value = on_host("det", np.linalg.det, A)
    return record("LinalgDetBackward0", value, (A, _det_gradient, A, value))


def slogdet(A: Tensor) -> Any:
    check_matrix("slogdet", A, square=True)
    sign, size = on_host("slogdet", np.linalg.slogdet, A)
    record("LinalgSlogdetBackward0", sign, (A, lambda grad: None))
    record(
        "LinalgSlogdetBackward0", size, (A, lambda grad, A: grad[..., None, None] * inv(A).mT, A)
    )
    return named("linalg_slogdet", sign=sign, logabsdet=size)


def tolerances(A: Tensor, atol: Any, rtol: Any) -> tuple[Tensor, Tensor]:
    """The absolute and relative size below which a singular value counts as 0, for each matrix."""
    absolute = A.new_tensor(0 if atol is None else atol)
    if rtol is None:
        rtol = (absolute <= 0) * (finfo(A.dtype).eps * max(A.shape[-2:]))
    return absolute, A.new_tensor(rtol)


def is_significant(values: Any, atol: Any, rtol: Any) -> Any:
    """Which singular values count, in numpy."""
    largest = values.max(-1, keepdims=True, initial=0)
    return values > np.maximum(atol[..., None], rtol[..., None] * largest)


def _pseudoinverse(A: np.ndarray, atol: np.ndarray, rtol: np.ndarray) -> np.ndarray:
    U, S, Vh = np.linalg.svd(A, full_matrices=False)
    return (Vh.mT * np.where(is_significant(S, atol, rtol), 1 / S, 0)[..., None, :]) @ U.mT


def _pinv_gradient(grad: Tensor, A: Tensor, P: Tensor) -> Tensor:
    """Golub and Pereyra's formula, in an order that makes no square of the longer side."""
    if A.shape[-2] > A.shape[-1]:
        return _pinv_gradient(grad.mT, A.mT, P.mT).mT
    left = grad.mT - A @ P @ grad.mT
    right = grad.mT - grad.mT @ P @ A
    return -(P.mT @ grad) @ P.mT + left @ P @ P.mT + P.mT @ P @ right


def symmetric(A: Tensor) -> Tensor:
    """The matrix that A's lower triangle stands for, outside the graph."""
    return A.detach().tril() + A.detach().tril(-1).mT


def pinv(
    A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    check_matrix("pinv", A, square=hermitian)
    limits = tolerances(A, atol, rtol if rcond is None else rcond)
    P = on_host("pinv", _pseudoinverse, symmetric(A) if hermitian else A, *limits)
    return record("LinalgPinvBackward0", P, (A, _pinv_gradient, A, P))
