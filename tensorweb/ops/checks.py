"""Refusing bad values in tensors, in eager code and in compiled programs alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.core import dtypes
from tensorweb.core.devices import WEBGL
from tensorweb.ops.places import Places, take_at
from tensorweb.tensor import Tensor


def require(condition: Any, message: str) -> None:
    """Raise unless a Python condition holds."""
    if not condition:
        raise RuntimeError(message)


def checked(
    value: Tensor,
    condition: Tensor | bool,
    message: str | Callable[[], str],
    error: type[Exception] = RuntimeError,
    waits: bool = True,
) -> Tensor:
    """`value`, if the condition holds everywhere. Go on with the result in place of `value`.

    Python cannot read a condition when a compiled program replays. There the value passes through
    a gather, whose index is out of bounds if the condition fails, and that raises. Unless the
    check `waits` for the GPU, the same holds on `webgl`.
    """
    watcher = dispatch.watcher()
    holds = condition.all() if isinstance(condition, Tensor) else None
    is_deferred = holds is not None and holds.device is WEBGL and not waits
    if not is_deferred and not (condition if holds is None else watcher.peek(holds).all()):
        raise error(message if isinstance(message, str) else message())
    if holds is None or not (watcher.records or is_deferred):
        return value
    places = Places(tuple(value.shape), (None, *range(value.ndim)))
    return take_at("CheckBackward0", value.unsqueeze(0), places, [(~holds).to(dtypes.int32)])
