"""The kinds of Python value that the compiler tells apart."""

from __future__ import annotations

from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.ops.conversion import MemoryFormat
from tensorweb.tensor import Arrangement, Tensor

# Values that never change and lead to nothing else, so that an equal one is as good.
PLAIN_TYPES = {type(None), bool, int, float, complex, str, bytes, range, type(...), DType, Device}
PLAIN_TYPES |= {kind for kind in np.sctypeDict.values() if issubclass(kind, (np.number, np.bool_))}


def is_dense_tensor(value: Any) -> bool:
    """Sparse and complex tensors are not: they hold dense ones as attributes."""
    return type(value) is Tensor or (isinstance(value, Tensor) and "_storage" in vars(value))


def is_constant(value: Any) -> bool:
    """Whether a call that gives this object would give the same one again.

    A class of ours says so of its instances by having `_is_constant`.
    """
    is_name = isinstance(value, (type, ModuleType, Enum, MemoryFormat, Arrangement))
    return is_name or hasattr(type(value), "_is_constant")


def is_same(now: Any, before: Any) -> bool:
    if now is before:
        return True
    return type(now) is type(before) and type(now) in PLAIN_TYPES and repr(now) == repr(before)
