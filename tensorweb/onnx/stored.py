"""Tensors as a model file stores them, inside itself or in data files beside it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import FileFormatError
from tensorweb.core.layout import MAX_ELEMENTS, MAX_RANK
from tensorweb.core.shapes import divide_up
from tensorweb.onnx.proto import text
from tensorweb.serialization.files import HEAD_BYTES, reject_stand_in, widen_bfloat16

_TYPE_NAMES = """
    undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64
    complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
    float4e2m1 float8e8m0 uint2 int2
""".split()  # noqa: SIM905

# The element types that tensors have, by ONNX's names.
DTYPES: dict[str, DType] = dtypes.BY_NAME | {"float": dtypes.float32, "double": dtypes.float64}

# Types that only weights may have, which are widened as they are read: their bits and new dtype.
WIDENED = {
    "bfloat16": (16, dtypes.float32),
    "int4": (4, dtypes.int8),
    "uint4": (4, dtypes.uint8),
    "int2": (2, dtypes.int8),
    "uint2": (2, dtypes.uint8),
}

# From the name of a data file, as the model gives it, to its path.
Locate = Callable[[str], str]


def type_name(code: int) -> str:
    return _TYPE_NAMES[code] if 0 <= code < len(_TYPE_NAMES) else f"type {code}"


class Stored(NamedTuple):
    """A tensor that is not decoded yet. Only those that a model needs ever are."""

    type: str
    shape: tuple[int, ...]
    content: bytes = b""
    varints: bool = False
    external: dict[str, str] | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def length(self) -> int:
        """In bytes."""
        bits = WIDENED[self.type][0] if self.type in WIDENED else 8 * DTYPES[self.type].itemsize
        return divide_up(self.size * bits, 8)


def from_message(tensor: Any) -> Stored:
    kind, shape = type_name(tensor.data_type), tuple(tensor.dims)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or _span(shape) > MAX_ELEMENTS:
        raise FileFormatError(
            f"the tensor '{text(tensor.name)}' has the shape {list(shape[: MAX_RANK + 1])}; the "
            f"limits are {MAX_RANK} dimensions and {MAX_ELEMENTS:,} elements"
        )
    if tensor.data_location:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        return Stored(kind, shape, external=entries)
    plain = tensor.raw_data or b"".join([*tensor.float_data, *tensor.double_data])
    if plain:
        return Stored(kind, shape, plain)
    varints = b"".join([*tensor.int32_data, *tensor.int64_data, *tensor.uint64_data])
    return Stored(kind, shape, varints, varints=True)


def _span(shape: tuple[int, ...]) -> int:
    """The number of elements, where an empty axis counts as one: strides must fit all the same."""
    return prod(size or 1 for size in shape)


def from_numbers(numbers: Any, kind: str) -> Stored:
    values = np.array(numbers, DTYPES[kind].numpy)
    return Stored(kind, values.shape, values.tobytes())


def decode(name: str, stored: Stored, locate: Locate) -> np.ndarray:
    """The values, perhaps read-only. Nothing is allocated before the bytes are known to exist."""
    bits, dtype = WIDENED.get(stored.type) or (0, DTYPES[stored.type])
    unit = np.dtype(f"u{max(bits // 8, 1) if bits else dtype.itemsize}")
    content: Any = stored.content
    if stored.external is not None:
        content = _read_external(name, stored, locate)
    elif stored.varints:
        content = _decode_varints(np.frombuffer(content, np.uint8), unit).view(np.uint8)
    if len(content) != stored.length:
        raise FileFormatError(
            f"the tensor '{name}' of {stored.type}{list(stored.shape)} needs {stored.length:,} "
            f"bytes, and has {len(content):,}"
        )
    words = np.frombuffer(content, unit)
    if stored.type == "bfloat16":
        words = widen_bfloat16(words)
    elif bits:
        # Each code goes to the top of a byte, so that the shift back extends its sign.
        tops = words[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        words = (tops.view(dtype.numpy) >> (8 - bits)).reshape(-1)[: stored.size]
    elif dtype is dtypes.bool_:
        words = words != 0
    return words.view(dtype.numpy).reshape(stored.shape)


def _decode_varints(content: np.ndarray, unit: np.dtype[Any]) -> np.ndarray:
    """The low bits of protobuf's variable-length integers, which have seven bits to a byte."""
    ends = np.flatnonzero(content < 0x80)
    lengths = np.diff(ends, prepend=-1)
    values = np.zeros(len(ends), unit)
    for back in range(min(int(lengths.max(initial=0)), 10)):
        digits = (content[ends - back] & 0x7F).astype(unit)
        values = np.where(lengths > back, values << 7 | digits, values)
    return values


def data_files(tensors: Mapping[str, Stored]) -> dict[str, int]:
    """The files that the tensors lie in, each with the least size that it can have."""
    sizes: dict[str, int] = {}
    for name, stored in tensors.items():
        if stored.external is not None:
            location, offset = _place(name, stored)
            sizes[location] = max(sizes.get(location, 0), offset + stored.length)
    return sizes


def _place(name: str, stored: Stored) -> tuple[str, int]:
    """A tensor's data file, which must lie inside the model's folder, and its offset there."""
    entries = stored.external or {}
    location, offset = entries.get("location", ""), entries.get("offset", "0")
    parts = location.replace("\\", "/").split("/")
    if not parts[0] or ".." in parts or ":" in location or "\0" in location:
        raise FileFormatError(f"its data file {location!r} is outside the model's folder")
    stated = entries.get("length", "0")
    if not (offset.isdecimal() and len(offset) < 20) or stated not in ("0", str(stored.length)):
        raise FileFormatError(f"the tensor '{name}' has a wrong offset or length in '{location}'")
    return "/".join(parts), int(offset)


def missing(location: str, way_out: str) -> FileNotFoundError:
    return FileNotFoundError(
        f"The model keeps its weights in the data file '{location}', which is missing: {way_out}"
    )


def beside(model: str) -> Locate:
    """Finds data files in a model's folder. Links may also lead to where the model's own does.

    That is how Hugging Face's cache keeps a model's files.
    """
    folder = os.path.realpath(os.path.dirname(model))
    roots = folder, os.path.dirname(os.path.realpath(model))

    def locate(location: str) -> str:
        path = os.path.realpath(os.path.join(folder, location))
        if not any(path.startswith(os.path.join(root, "")) or path == root for root in roots):
            raise FileFormatError(
                f"its data file '{location}' is a link that leads outside the model's folder"
            )
        if not os.path.isfile(path):
            raise missing(location, f"put it beside the model, in {folder}")
        return path

    return locate


def _read_external(name: str, stored: Stored, locate: Locate) -> bytes:
    location, offset = _place(name, stored)
    with open(locate(location), "rb") as file:
        size, end = os.fstat(file.fileno()).st_size, offset + stored.length
        if size:
            reject_stand_in(file.read(HEAD_BYTES), f"its data file '{location}'")
        if end > size:
            raise FileFormatError(
                f"its data file '{location}' is cut off: it has {size:,} bytes, and the tensor "
                f"'{name}' ends at {end:,}"
            )
        file.seek(offset)
        return file.read(stored.length)
