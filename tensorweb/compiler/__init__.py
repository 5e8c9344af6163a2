"""`tw.compile`: record a call's launches, improve them, and replay them while its guards hold."""

from tensorweb.backends import dispatch
from tensorweb.core.names import nothing_more

__getattr__ = nothing_more(__name__)


def is_compiling() -> bool:
    """`torch.compiler.is_compiling`: whether the running code is being recorded."""
    return dispatch.watcher().records
