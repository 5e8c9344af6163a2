"""Factorisations. A singular vector or eigenvector may have the opposite sign to PyTorch's."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.autograd.tape import needs_grad, record, record_joint
from tensorweb.linalg.host import LinAlgError, check_matrix, identity_like, on_host
from tensorweb.linalg.systems import solve_triangular
from tensorweb.ops.complex_tensor import ComplexTensor
from tensorweb.ops.joining import cat
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor


def _or_zeros(grads: list[Any], *results: Tensor) -> list[Tensor]:
    return [x.new_zeros(x.shape) if grad is None else grad for grad, x in zip(grads, results)]


def _cholesky_gradient(grad: Tensor, L: Tensor) -> Tensor:
    lower = (L.mT @ grad).tril()
    middle = (lower + lower.tril(-1).mT) / 2
    return solve_triangular(L, solve_triangular(L.mT, middle, upper=True), upper=False, left=False)


def _cholesky_with_faults(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors, and for each the order of the first minor that is not positive, or else 0."""
    faults = np.zeros(A.shape[:-2], np.int32)
    try:
        if not np.isnan(A).any():
            return np.linalg.cholesky(A), faults
    except np.linalg.LinAlgError:
        pass  # numpy does not say where, so go column by column
    L = np.zeros_like(A)
    for at in range(A.shape[-1]):
        column = A[..., at:, at] - np.matvec(L[..., at:, :at], L[..., at, :at])
        faults[(faults == 0) & ~(column[..., 0] > 0)] = at + 1
        L[..., at:, at] = column / np.sqrt(column[..., :1])
    return L, faults


def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    check_matrix("cholesky", A, square=True)
    A = A.mT if upper else A
    L, faults = on_host("cholesky", _cholesky_with_faults, A)
    if check_errors and faults.any():
        raise LinAlgError(
            "linalg.cholesky: the input is not positive-definite "
            f"(the leading minor of order {int(faults.max())} is not positive-definite)."
        )
    record("LinalgCholeskyExBackward0", L, (A, _cholesky_gradient, L))
    return named("linalg_cholesky_ex", L=L.mT if upper else L, info=faults)


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    return cholesky_ex(A, upper=upper, check_errors=True).L


def _qr_gradient(grads: list[Any], needed: list[bool], Q: Tensor, R: Tensor) -> list[Tensor]:
    side = min(R.shape[-2:])
    if Q.shape[-1] != side:
        raise RuntimeError("linalg.qr of this mode and shape has no gradient: use mode='reduced'")
    grad_q, grad_r = _or_zeros(grads, Q, R)
    # The columns past the square part of R are Q.mT times those of A, and shape no other result.
    (square, rest), (grad_square, grad_rest) = (x.tensor_split([side], -1) for x in (R, grad_r))
    grad_q = grad_q + Q @ rest @ grad_rest.mT
    lower = (square @ grad_square.mT - grad_q.mT @ Q).tril()
    scaled = grad_q + Q @ (lower + lower.tril(-1).mT)
    first = solve_triangular(square.mT, scaled, upper=False, left=False)
    return [cat([first, Q @ grad_rest], -1)]


def qr(A: Tensor, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr expects the mode 'reduced', 'complete' or 'r', not '{mode}'")
    wanted: Any = "reduced" if mode == "r" else mode
    Q, R = on_host("qr", lambda values: np.linalg.qr(values, wanted), A)
    record_joint("LinalgQrBackward0", (Q, R), (A,), _qr_gradient, (Q, R))
    return named("linalg_qr", Q=Q[..., :0].flatten() if mode == "r" else Q, R=R)


def _over_gaps(numerator: Tensor, values: Tensor) -> Tensor:
    """Element (i, j) divided by `values[j] - values[i]`, and 0 on the diagonal."""
    identity = identity_like(numerator)
    return numerator * (1 - identity) / (values.unsqueeze(-2) - values.unsqueeze(-1) + identity)


def _eigh_gradient(grads: list[Any], needed: list[bool], L: Tensor, V: Tensor) -> list[Tensor]:
    inner = _or_zeros(grads, L)[0].diag_embed()
    if grads[1] is not None:
        turn = V.mT @ grads[1]
        inner = inner + _over_gaps((turn - turn.mT) / 2, L)
    return [V @ inner @ V.mT]


def eigh(A: Tensor, UPLO: str = "L") -> Any:
    check_matrix("eigh", A, square=True)
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"Expected UPLO argument to be 'L' or 'U', but got {UPLO}")
    L, V = on_host("eigh", lambda values: np.linalg.eigh(values, UPLO), A)  # type: ignore[call-overload]
    record_joint("LinalgEighBackward0", (L, V), (A,), _eigh_gradient, (L, V))
    return named("linalg_eigh", eigenvalues=L, eigenvectors=V)


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    return eigh(A, UPLO).eigenvalues


def _refuse(*_: Any) -> Any:
    raise NotImplementedError(
        "linalg.eig has only the first derivatives of its eigenvalues: for a symmetric A, use eigh"
    )


def _eig_gradient(grads: list[Any], needed: list[bool], pairs: Tensor) -> list[Tensor]:
    def compute(vectors: np.ndarray, grad: np.ndarray) -> np.ndarray:
        adjoint = (vectors @ [1, 1j]).conj().mT
        return np.linalg.solve(adjoint, (grad @ [1, 1j])[..., None] * adjoint).real

    if grads[1] is not None:
        _refuse()
    result = on_host("eig", compute, pairs, grads[0])
    return [record("Error", result, (pairs, _refuse), (grads[0], _refuse))]


def eig(A: Tensor) -> Any:
    """The complex eigenvalues and eigenvectors of any real matrix."""
    check_matrix("eig", A, square=True)

    def compute(values: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.stack([x.real, x.imag], -1) for x in np.linalg.eig(values))

    pairs = on_host("eig", compute, A)
    record_joint("LinalgEigBackward0", pairs, (A,), _eig_gradient, pairs[1:])
    L, V = map(ComplexTensor, pairs)
    return named("linalg_eig", eigenvalues=L, eigenvectors=V)


def eigvals(A: Tensor) -> Tensor:
    return eig(A).eigenvalues


def _svd_gradient(
    grads: list[Any], needed: list[bool], U: Tensor, S: Tensor, Vh: Tensor
) -> list[Tensor]:
    side = S.shape[-1]
    grad_u, grad_s, grad_vh = _or_zeros(grads, U, S, Vh)
    U, V, grad_u, grad_v = (x[..., :side] for x in (U, Vh.mT, grad_u, grad_vh.mT))
    if grads[0] is None and grads[2] is None:
        return [U * grad_s.unsqueeze(-2) @ V.mT]
    turn_u, turn_v, row = U.mT @ grad_u, V.mT @ grad_v, S.unsqueeze(-2)
    turns = (turn_u - turn_u.mT) * row + row.mT * (turn_v - turn_v.mT)
    left = U @ (_over_gaps(turns, S * S) + grad_s.diag_embed())
    # The longer side's vectors can also leave the space that they span.
    if U.shape[-2] > side:
        left = left + (grad_u - U @ turn_u) / row
    if V.shape[-2] > side:
        return [left @ V.mT + U @ ((grad_v - V @ turn_v) / row).mT]
    return [left @ V.mT]


def svd(A: Tensor, full_matrices: bool = True) -> Any:
    U, S, Vh = results = on_host("svd", lambda values: np.linalg.svd(values, full_matrices), A)
    record_joint("LinalgSvdBackward0", results, (A,), _svd_gradient, results)
    return named("linalg_svd", U=U, S=S, Vh=Vh)


def svdvals(A: Tensor) -> Tensor:
    return svd(A, full_matrices=False).S if needs_grad(A) else on_host("svd", np.linalg.svdvals, A)
