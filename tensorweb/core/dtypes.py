"""Element types, and the rules by which they combine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

Number = bool | int | float

BOOLEAN, INTEGER, FLOATING, COMPLEX = range(4)
_CATEGORIES = {"b": BOOLEAN, "i": INTEGER, "u": INTEGER, "f": FLOATING, "c": COMPLEX}


class DType:
    """An element type. There is one instance of each, so `is` compares them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.numpy: np.dtype[Any] = np.dtype(name)
        self.itemsize = self.numpy.itemsize
        self.category = _CATEGORIES[self.numpy.kind]
        self.is_floating_point = self.category == FLOATING
        self.is_signed = self.numpy.kind in "ifc"
        self.is_complex = self.category == COMPLEX
        # Narrow types are only stored; arithmetic on them happens in this type.
        self.compute = self
        if self.itemsize < 4 and self.category != BOOLEAN:
            self.compute = BY_NAME["float32" if self.is_floating_point else "int32"]
        if not self.is_complex:
            BY_NAME[name] = self

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy, (self.name,)

    def to_real(self) -> DType:
        return from_numpy(np.finfo(self.numpy).dtype) if self.is_complex else self

    def limits(self) -> tuple[Number, Number]:
        """The least and greatest values, which for floats are the infinities."""
        if self.category == INTEGER:
            info = np.iinfo(self.numpy)
            return int(info.min), int(info.max)
        return (-np.inf, np.inf) if self.is_floating_point else (False, True)

    def convert(self, value: Number) -> Number:
        """The Python number that this type holds in place of `value`. Integers wrap."""
        if self.category == BOOLEAN:
            return bool(value)
        if self.category == INTEGER:
            bits = 8 * self.itemsize
            least = -(1 << bits - 1) if self.is_signed else 0
            return (int(value) - least) % (1 << bits) + least
        with np.errstate(over="ignore"):
            return float(self.numpy.type(value))


_NO_BFLOAT16 = "No device here has bfloat16: use float32, or float16 to save memory."


class _BFloat16(DType):
    """Programs name it in tables and for `autocast`, which works. Any use for a tensor raises."""

    def __init__(self) -> None:
        self.name = "bfloat16"

    def __reduce__(self) -> Any:
        return self.name

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError if name.startswith("_") else NotImplementedError)(_NO_BFLOAT16)


BY_NAME: dict[str, DType] = {}

bfloat16 = _BFloat16()

bool_ = DType("bool")
int32, int64, int16, int8 = (DType(f"int{bits}") for bits in (32, 64, 16, 8))
uint32, uint64, uint16, uint8 = (DType(f"uint{bits}") for bits in (32, 64, 16, 8))
float32, float64, float16 = (DType(f"float{bits}") for bits in (32, 64, 16))

# For indices and class labels. PyTorch often insists on int64, but in Pyodide numpy's default
# integer is int32, and programs that make their labels with numpy must still run.
INDICES = (int64, int32)

# No device stores these: a complex tensor is a pair of real ones.
complex64, complex128 = DType("complex64"), DType("complex128")
COMPLEX_OF = {float32: complex64, float64: complex128}

_BY_NUMPY = {dtype.numpy: dtype for dtype in (*BY_NAME.values(), *COMPLEX_OF.values())}


def from_numpy(numpy_dtype: Any) -> DType:
    """The dtype that matches a numpy dtype or its name."""
    try:
        return _BY_NUMPY[np.dtype(numpy_dtype)]
    except KeyError:
        raise TypeError(
            f"can't convert np.ndarray of type {numpy_dtype}. "
            f"The only supported types are: {', '.join(BY_NAME)}."
        ) from None


def promote_types(first: DType, second: DType) -> DType:
    """PyTorch's common type: the higher category wins, and among floats or integers, the wider."""
    if first.category != second.category and min(first.category, second.category) < FLOATING:
        return first if first.category > second.category else second
    if first.is_signed != second.is_signed and uint64 in (first, second):
        raise RuntimeError(f"Promotion of {first} and {second} is not supported; cast one of them")
    return from_numpy(np.promote_types(first.numpy, second.numpy))


def common_type(*tiers: Iterable[DType]) -> DType:
    """Promote tiers of operands, where a later tier only counts if its category is higher.

    PyTorch's tiers are tensors with dimensions, 0-d tensors, and Python numbers.
    """
    result: DType | None = None
    for tier in tiers:
        best: DType | None = None
        for dtype in tier:
            best = dtype if best is None else promote_types(best, dtype)
        if best is not None and (result is None or best.category > result.category):
            result = best
    assert result is not None
    return result


_BY_PYTHON_TYPE = {bool: bool_, int: int64, float: float64, complex: complex128}


def as_dtype(dtype: Any) -> Any:
    """What a `dtype=` argument means: a dtype, None, or the dtype for a Python type."""
    if dtype is None or type(dtype) is DType:
        return dtype
    if dtype not in _BY_PYTHON_TYPE:
        if dtype is bfloat16:
            raise NotImplementedError(_NO_BFLOAT16)
        raise TypeError(f"argument 'dtype' must be a dtype such as float32, not {dtype!r}")
    return _BY_PYTHON_TYPE[dtype]
