"""Reads and writes the safetensors format, with the interface of `safetensors.torch`.

A file is the header's length in eight bytes, a JSON header, and the tensors' bytes end to end.
The whole header is checked against the file's real size before anything is allocated.
"""

import io
import json
import os
from collections.abc import Mapping
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tensorweb.core.devices import DeviceLike
from tensorweb.core.errors import FileFormatError
from tensorweb.core.layout import MAX_RANK
from tensorweb.ops.creation import as_tensor
from tensorweb.serialization.files import (
    HEAD_BYTES,
    SAFETENSORS,
    FilePath,
    opened,
    refusal,
    reject_stand_in,
    replacing,
    widen_bfloat16,
)
from tensorweb.tensor import Tensor

MAX_HEADER_BYTES = 100_000_000
METADATA_KEY = "__metadata__"

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_STORED_AS = _DTYPES | {"BF16": np.dtype("uint16")}


class _Entry(NamedTuple):
    start: int
    end: int
    name: str
    code: str
    shape: list[int]


class _Malformed(Exception):
    """The reason why a header is wrong; the reader adds the file's name."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise _Malformed(f"its header has {key!r} twice")
        result[key] = value
    return result


def _are_counts(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int and item >= 0 for item in value)


def _is_metadata(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(text, str) for pair in value.items() for text in pair
    )


def _parse_entry(name: str, fields: Any) -> _Entry:
    if not isinstance(fields, dict):
        raise _Malformed(f"{name!r} is not described by an object")
    code, shape, offsets = map(fields.get, ("dtype", "shape", "data_offsets"))
    if not isinstance(code, str) or code not in _STORED_AS:
        raise _Malformed(f"{name!r} has dtype {code!r:.40}; convert it to F32, F16 or BF16")
    if not _are_counts(shape) or len(fields["shape"]) > MAX_RANK:
        raise _Malformed(f"the shape of {name!r} is not a list of at most {MAX_RANK} sizes")
    if not _are_counts(offsets) or len(fields["data_offsets"]) != 2:
        raise _Malformed(f"the data_offsets of {name!r} are not a start and an end")
    start, end = fields["data_offsets"]
    entry = _Entry(start, end, name, code, fields["shape"])
    # An empty tensor has no bytes to bound its other sizes, which numpy must still index.
    if prod(filter(None, entry.shape)) > np.iinfo(np.intp).max // 8 and 0 in entry.shape:
        raise _Malformed(f"the shape of {name!r} is too large")
    if prod(entry.shape) * _STORED_AS[code].itemsize != end - start:
        raise _Malformed(f"the shape and dtype of {name!r} do not fit its {end - start} bytes")
    return entry


def _parse_header(file: BinaryIO, size: int) -> tuple[list[_Entry], dict[str, str]]:
    length = int.from_bytes(file.read(8), "little")
    if length > MAX_HEADER_BYTES:
        raise _Malformed(f"it does not start with a header of at most {MAX_HEADER_BYTES} bytes")
    if 8 + length > size:
        raise _Malformed(f"it is cut off inside its header, after {size} bytes")
    try:
        header = json.loads(file.read(length).decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _Malformed(f"its header is not JSON ({error})") from None
    if not isinstance(header, dict):
        raise _Malformed("its header is not a JSON object")
    metadata = header.pop(METADATA_KEY, None)
    if metadata is not None and not _is_metadata(metadata):
        raise _Malformed("its metadata does not map text to text")

    entries = sorted(_parse_entry(name, fields) for name, fields in header.items())
    position = 0
    for entry in entries:
        if entry.start != position:
            fault = "follows a hole" if entry.start > position else "overlaps another tensor"
            raise _Malformed(f"{entry.name!r} {fault}")
        position = entry.end
    expected = 8 + length + position
    if size < expected:
        raise _Malformed(f"it is cut off after {size} of {expected} bytes")
    if size > expected:
        raise _Malformed(f"it has {size - expected} bytes that belong to no tensor")
    return entries, metadata or {}


def read_header(file: BinaryIO, name: str) -> tuple[list[_Entry], dict[str, str]]:
    """The tensors in the file's order, and the metadata. The file is left at the first tensor."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(HEAD_BYTES)
    reject_stand_in(head, name)
    file.seek(0)
    try:
        return _parse_header(file, size)
    except _Malformed as reason:
        raise refusal(name, SAFETENSORS, head, str(reason)) from None


def _read(file: Any, name: str, device: DeviceLike | None) -> dict[str, Tensor]:
    tensors = {}
    for entry in read_header(file, name)[0]:
        raw = np.empty(entry.end - entry.start, np.uint8)
        if file.readinto(raw) != raw.size:
            raise FileFormatError(f"{name} was cut off while it was being read")
        values = raw != 0 if entry.code == "BOOL" else raw.view(_STORED_AS[entry.code])
        if entry.code == "BF16":
            values = widen_bfloat16(values)
        tensors[entry.name] = as_tensor(values.reshape(entry.shape), device=device)
    return tensors


def _write(file: BinaryIO, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None) -> None:
    if metadata is not None and not _is_metadata(metadata):
        raise ValueError("safetensors metadata must be a dict of str to str")
    if not isinstance(tensors, Mapping):
        raise ValueError(f"expected a dict of tensors, but got {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == METADATA_KEY:
            raise ValueError(f"{name!r} cannot name a tensor in a safetensors file")
        if not isinstance(tensor, Tensor):
            raise ValueError(f"{name!r} must be a tensor, but is {type(tensor).__name__}")
        if tensor.is_sparse or tensor.dtype.is_complex:
            raise ValueError(
                f"{name!r} is sparse or complex: save its to_dense() or view_as_real(), or use "
                "tw.save"
            )

    # With the widest types first, every tensor is aligned for readers that map the file.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].element_size())
    header: dict[str, Any] = {} if metadata is None else {METADATA_KEY: metadata}
    position = 0
    for name, tensor in ordered:
        header[name] = {
            "dtype": _CODES[tensor.dtype.numpy],
            "shape": list(tensor.shape),
            "data_offsets": [position, position + tensor.nbytes],
        }
        position += tensor.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"a safetensors header holds at most {MAX_HEADER_BYTES} bytes")
    file.truncate(8 + len(text) + position)  # in a page, a file is copied whenever it grows
    file.write(len(text).to_bytes(8, "little") + text)
    for _, tensor in ordered:
        file.write(tensor.numpy(force=True).ravel().data)


def load_file(filename: FilePath, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """The tensors of a file, by name. bfloat16 becomes float32, which holds it exactly."""
    with opened(filename) as file:
        return _read(file, str(filename), device)


def load(data: bytes, device: DeviceLike | None = None) -> dict[str, Tensor]:
    """Like `load_file`, for a file's content."""
    return _read(io.BytesIO(data), "the data", device)


def load_metadata(filename: FilePath) -> dict[str, str]:
    """The text that was saved with the tensors."""
    with opened(filename) as file:
        return read_header(file, str(filename))[1]


def save_file(
    tensors: Mapping[str, Tensor], filename: FilePath, metadata: dict[str, str] | None = None
) -> None:
    """Writes tensors of any device and strides. If that fails, an earlier file stays as it was."""
    with replacing(filename) as file:
        _write(file, tensors, metadata)


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """Like `save_file`, but returns the content."""
    file = io.BytesIO()
    _write(file, tensors, metadata)
    return file.getvalue()


def _names_by_tensor(model: Any) -> list[tuple[Tensor, list[str]]]:
    """Each tensor of a module's state once, with all the names that are tied to it."""
    groups: dict[int, tuple[Tensor, list[str]]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        groups.setdefault(id(tensor), (tensor, []))[1].append(name)
    return list(groups.values())


def save_model(model: Any, filename: FilePath, metadata: dict[str, str] | None = None) -> None:
    """Writes a module's state, with tied weights stored once."""
    save_file({min(names): tensor for tensor, names in _names_by_tensor(model)}, filename, metadata)


def load_model(
    model: Any, filename: FilePath, strict: bool = True, device: DeviceLike | None = None
) -> Any:
    """Loads a module's state, of which tied weights may be stored under any one of their names.

    Returns the missing and the unexpected names.
    """
    state = load_file(filename, device)
    for _, names in _names_by_tensor(model):
        if stored := [name for name in names if name in state]:
            state |= {name: state[stored[0]] for name in names if name not in state}
    return model.load_state_dict(state, strict=strict)
