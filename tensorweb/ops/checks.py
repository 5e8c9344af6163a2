"""Refusing bad values in tensors, in eager code and in compiled programs alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.backends.faults import size_for_error
from tensorweb.backends.interface import backend_of
from tensorweb.core import dtypes
from tensorweb.core.devices import WEBGL
from tensorweb.ops.places import Places, take_at
from tensorweb.tensor import Tensor


def require(condition: Any, message: str) -> None:
    """Raise unless a Python condition holds."""
    if not condition:
        raise RuntimeError(message)


def require_all(
    condition: Tensor | bool,
    message: str,
    error: type[Exception] = RuntimeError,
    *,
    details: Callable[[], str] = str,
    waits: bool = True,
) -> None:
    """Raise unless a condition holds everywhere. The message is fixed, and `details` add to it.

    Python cannot read a condition when a compiled program replays, so there the device checks it,
    and gives the message alone. `webgl` does so too, unless the check `waits` for the GPU.
    """
    watcher = dispatch.watcher()
    if isinstance(condition, Tensor):
        condition = condition.all()
        if watcher.records or (condition.device is WEBGL and not waits):
            axis = condition.expand(size_for_error(error, message))
            index = condition.to(dtypes.int32) - 1
            watcher.keep(take_at("Check", axis, Places((), (None,)), [index]))
            if waits:
                backend_of(condition.device).synchronize()
            return
    if not condition:
        raise error(message + details())
