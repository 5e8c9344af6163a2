"""The errors that kernels report.

A bad index is the one fault that a kernel can find, and every device gives the size of its axis.
So a check of values is a Gather that misses an axis whose size, just under 2³⁰, names the error.
"""

from __future__ import annotations

from tensorweb.core.errors import OutOfBoundsError

_FIRST_ERROR_SIZE = 2**30 - 2**16
_ERRORS: list[tuple[type[Exception], str]] = []


def size_for_error(error: type[Exception], message: str) -> int:
    if (error, message) not in _ERRORS:
        _ERRORS.append((error, message))
    return _FIRST_ERROR_SIZE + _ERRORS.index((error, message))


def index_error(size: int, index: int | None = None) -> Exception:
    """The error of a Gather or Scatter, with as much detail as the device can give."""
    if 0 <= size - _FIRST_ERROR_SIZE < len(_ERRORS):
        error, message = _ERRORS[size - _FIRST_ERROR_SIZE]
        return error(message)
    which = "an index" if index is None else f"index {index}"
    return OutOfBoundsError(f"{which} is out of bounds for a dimension with size {size}")
