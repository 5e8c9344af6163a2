"""Handing batches of matrices to numpy's LAPACK routines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.ops.launch import through_host
from tensorweb.ops.matrices import eye
from tensorweb.tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix is singular, is not positive-definite, or cannot be factorised."""


def check_matrix(name: str, A: Tensor, square: bool = False) -> None:
    if not isinstance(A, Tensor):
        raise TypeError(f"linalg.{name}: A must be a Tensor, not {type(A).__name__}")
    if A.ndim < 2 or (square and A.shape[-1] != A.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise RuntimeError(f"linalg.{name}: A must be batches of {kind}, not {list(A.shape)}")


def on_host(name: str, function: Callable[..., Any], A: Tensor, *more: Tensor) -> Any:
    """What a numpy function gives, computed in float64 and rounded to the operands' dtype."""
    check_matrix(name, A)
    if A.dtype not in (dtypes.float32, dtypes.float64) or any(x.dtype is not A.dtype for x in more):
        found = " and ".join(str(x.dtype) for x in (A, *more))
        raise RuntimeError(f"linalg.{name}: Expected all float32 or all float64, but got {found}")

    def rounded(values: Any) -> np.ndarray:
        return values.astype(A.dtype.numpy) if values.dtype.kind == "f" else values

    @np.errstate(all="ignore")
    def compute(*arrays: np.ndarray) -> Any:
        try:
            result = function(*[array.astype(np.float64) for array in arrays])
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"linalg.{name}: {str(error).lower()}") from None
        return [*map(rounded, result)] if isinstance(result, tuple) else rounded(result)

    return through_host(f"linalg.{name}", compute, A, *more)


def identity_like(A: Tensor) -> Tensor:
    return eye(A.shape[-1], dtype=A.dtype, device=A.device)
