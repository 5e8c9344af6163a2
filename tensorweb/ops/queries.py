"""Questions about tensors and dtypes that need none of a tensor's values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.core.defaults import defaults
from tensorweb.core.dtypes import INTEGER, DType, as_dtype
from tensorweb.ops.pointwise import result_type
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor

publish(method=False)(result_type)


@publish(method=False)
def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


@publish(method=False)
def numel(input: Tensor) -> int:
    return input.numel()


@publish(method=False)
def detach(input: Tensor) -> Tensor:
    return input.detach()


@publish()
def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


@publish()
def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


@publish()
def is_signed(input: Tensor) -> bool:
    return input.dtype.is_signed


@publish()
def is_same_size(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape


@publish()
def is_nonzero(input: Tensor) -> bool:
    return bool(input)


@publish()
def get_device(input: Tensor) -> int:
    return 0 if input.is_cuda else -1


@publish(method=False)
def can_cast(from_: DType, to: DType) -> bool:
    return from_.category <= to.category


class finfo:
    """The limits of a floating dtype."""

    def __init__(self, type: DType | None = None) -> None:
        dtype = (as_dtype(type) or defaults.dtype).to_real()
        if not dtype.is_floating_point:
            raise TypeError(f"finfo() requires a floating point type. Use iinfo for {dtype}")
        facts = np.finfo(dtype.numpy)
        self.dtype, self.bits = dtype.name, facts.bits
        self.min, self.max, self.eps = float(facts.min), float(facts.max), float(facts.eps)
        self.tiny = self.smallest_normal = float(facts.tiny)
        self.resolution = 10.0**-facts.precision

    def __repr__(self) -> str:
        names = "resolution", "min", "max", "eps", "smallest_normal", "tiny"
        limits = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"finfo({limits}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: DType) -> None:
        type = as_dtype(type)
        if type.category != INTEGER:
            raise TypeError(f"iinfo() requires an integer type, not {type}")
        self.dtype, self.bits = type.name, 8 * type.itemsize
        self.min, self.max = type.limits()

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
