"""`tw.compile`: record a call's launches, improve them, and replay them while its guards hold."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.core.names import nothing_more

__getattr__ = nothing_more(__name__)


def is_compiling() -> bool:
    """`torch.compiler.is_compiling`: whether the running code is being recorded."""
    return dispatch.watcher().records


def disable(function: Callable[..., Any] | None = None) -> Any:
    """`torch.compiler.disable`: a function that runs in every call, so its callers do too."""
    if function is None:
        return disable

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        dispatch.watcher().unrepeatable("it calls a function under compiler.disable")
        return function(*args, **kwargs)

    return call
