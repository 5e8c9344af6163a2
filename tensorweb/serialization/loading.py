"""`tw.load`: reads the files that `torch.save` writes, as long as they hold only data."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WEBGL, Device
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.core.layout import layout_of
from tensorweb.core.shapes import Size
from tensorweb.core.storage import check_bounds
from tensorweb.nn.parameter import Parameter
from tensorweb.ops.creation import device_or_default
from tensorweb.ops.launch import complex_module, from_host
from tensorweb.serialization.files import (
    CHECKPOINT,
    HEAD_BYTES,
    opened,
    refusal,
    reject_stand_in,
    widen_bfloat16,
)
from tensorweb.serialization.saving import STORAGE_CLASSES
from tensorweb.serialization.unpickling import (
    Refused,
    Stateful,
    checked_dtype,
    checked_key,
    unpickle,
)
from tensorweb.tensor import Tensor, wrap

MOST_EXPANSION = 100  # of a compressed file; PyTorch compresses nothing

_OLD_FORMAT = 0x1950A86A20F9469CFC6C  # the first pickle of a file from before PyTorch 1.6
_BFLOAT16 = "bfloat16"
_STORED_AS = {_BFLOAT16: "uint16", "bool": "uint8", "complex64": "float32", "complex128": "float64"}
_DEFAULTS = {"dict": dict, "list": list, "int": int, "long": int, "float": float}


class _Kind(NamedTuple):
    """A storage class in a pickle."""

    dtype: str


class _Stored(NamedTuple):
    """A storage in a pickle: where its bytes are, and how to read them."""

    key: str
    dtype: str
    location: str


class _NumpyType(Stateful):
    def __init__(self, code: str, *flags: Any) -> None:
        self.value = checked_dtype(np.dtype(str.__str__(code)))

    def complete(self, state: Any) -> None:
        if state[1] == ">":
            raise ValueError("a numpy array is big-endian")


class _NumpyArray(Stateful):
    def __init__(self, *placeholders: Any) -> None:
        pass

    def complete(self, state: Any) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = _array(data, dtype, shape, "F" if is_fortran else "C")


def _values(dtype: Any, data: Any) -> np.ndarray:
    if not isinstance(dtype, np.dtype):
        raise ValueError("a numpy value has no dtype")
    return np.frombuffer(data, dtype).copy()


def _array(data: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    return _values(dtype, data).reshape(shape, order=order)


def _keys(items: Iterable[Any]) -> Iterable[Any]:
    return map(checked_key, items)


def _parameter(data: Any, requires_grad: Any, *hooks_and_attributes: Any) -> Parameter:
    if not isinstance(data, Tensor):
        raise ValueError("a parameter holds no tensor")
    return Parameter(data, requires_grad is True)


def _sparse(layout: Any, parts: Any) -> Any:
    from tensorweb.sparse import sparse_coo_tensor

    if layout != "torch.sparse_coo":
        raise ValueError(f"it holds a {layout!s:.40} tensor: save its to_sparse_coo() instead")
    return sparse_coo_tensor(*parts[:3])


def _default_dict(kind: Any = None) -> defaultdict[Any, Any]:
    return defaultdict(_DEFAULTS.get(checked_key(kind)))


_DATA: dict[str, Any] = {
    "collections.OrderedDict": lambda pairs=(): OrderedDict((checked_key(k), v) for k, v in pairs),
    "collections.Counter": lambda counts: Counter(dict.copy(counts)),
    "collections.defaultdict": _default_dict,
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin1"),
    "torch.Size": lambda sizes: Size(map(int.__index__, sizes)),
    "torch.device": lambda name, index=None: CPU if name != "cuda" else WEBGL,
    "torch.serialization._get_layout": str.__str__,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, kind, args, state: rebuild(*args),
    "torch.Tensor": None,
    "torch.bfloat16": _BFLOAT16,
    "torch.BFloat16Storage": _Kind(_BFLOAT16),
    "torch.storage.UntypedStorage": _Kind("uint8"),
    "numpy.dtype": _NumpyType,
    "numpy.ndarray": None,
    **{f"torch.{name}": dtype for name, dtype in dtypes.BY_NAME.items()},
    **{f"torch.{kind}": _Kind(name) for name, kind in STORAGE_CLASSES.items()},
}
for _module in ("builtins", "__builtin__"):
    _DATA[f"{_module}.set"] = lambda items=(): set(_keys(items))
    _DATA[f"{_module}.bytes"] = lambda: b""
    _DATA[f"{_module}.bytearray"] = lambda data=b"": bytearray(memoryview(data))
    _DATA[f"{_module}.complex"] = lambda real, imag: complex(real, imag)
    _DATA |= {f"{_module}.{kind}": kind for kind in _DEFAULTS}
for _module in ("numpy.core", "numpy._core"):
    _DATA[f"{_module}.multiarray.scalar"] = lambda dtype, data: _values(dtype, data)[0]
    _DATA[f"{_module}.multiarray._reconstruct"] = _NumpyArray
    _DATA[f"{_module}.numeric._frombuffer"] = _array


class _Loader:
    """Rebuilds tensors on the bytes that `read` gives for each storage's key."""

    def __init__(self, read: Callable[[str], bytes], map_location: Any) -> None:
        self.read = read
        self.map_location = map_location
        self.storages: dict[str, tuple[str, Tensor]] = {}
        self.bare_storages = 0  # those that the pickle has named, less those that became tensors

    def unpickled(self, data: bytes, size: int) -> Any:
        self.bare_storages = 0
        value = unpickle(io.BytesIO(data), size, self.names, self.stored)
        if self.bare_storages > 0:
            raise ValueError("it holds a storage without a tensor: save the tensor instead")
        return value

    @property
    def names(self) -> dict[str, Any]:
        """Not kept, because the methods would make a cycle that holds every tensor."""
        return _DATA | {
            "torch._utils._rebuild_tensor": self.tensor,
            "torch._utils._rebuild_tensor_v2": self.tensor,
            "torch._utils._rebuild_tensor_v3": self.typed_tensor,
        }

    def stored(self, identity: Any) -> _Stored:
        label, kind, key, location = identity[:4]
        if label != "storage" or type(kind) is not _Kind or type(key) is not str:
            raise ValueError("it refers to something other than a storage")
        self.bare_storages += 1
        return _Stored(key, kind.dtype, str.__str__(location))

    def placed(self, values: np.ndarray, location: str) -> Tensor:
        wanted = self.map_location
        if callable(wanted):
            # A flat tensor stands in for PyTorch's storage: both have `cuda`, `cpu` and `to`.
            moved = wanted(from_host(values, CPU), location)
            wanted = None if moved is None else moved.device
        elif isinstance(wanted, dict):
            wanted = wanted.get(location)
        return from_host(values, device_or_default(wanted))

    def flat(self, stored: _Stored) -> Tensor:
        if stored.key not in self.storages:
            name = stored.dtype
            values = np.frombuffer(self.read(stored.key), _STORED_AS.get(name, name))
            if name in ("bool", _BFLOAT16):
                values = values != 0 if name == "bool" else widen_bfloat16(values)
            self.storages[stored.key] = name, self.placed(values, stored.location)
        name, flat = self.storages[stored.key]
        if name != stored.dtype:
            raise ValueError("one storage has two dtypes")
        return flat

    def tensor(self, stored: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> Tensor:
        numbers = (offset, *shape, *strides)
        if type(stored) is not _Stored or len(shape) != len(strides):
            raise ValueError("a tensor has no storage, or not one stride for each size")
        if not all(type(number) is int and 0 <= number < 2**31 for number in numbers):
            raise ValueError("a tensor's sizes, strides and offset must be counts below 2**31")
        self.bare_storages -= 1
        flat, is_complex = self.flat(stored), stored.dtype.startswith("complex")
        if is_complex:
            offset, shape, strides = 2 * offset, (*shape, 2), (*[2 * s for s in strides], 1)
        layout = layout_of(flat.device, flat.dtype, tuple(shape), tuple(strides))
        check_bounds(flat._storage, layout, offset)
        tensor = wrap(flat._storage, layout, offset if prod(shape) else 0)
        marks = rest[2] if len(rest) > 2 and type(rest[2]) is dict else {}  # work left for later
        if marks.get("neg"):
            tensor = -tensor
        if is_complex:
            tensor = complex_module().ComplexTensor(tensor)
            tensor = tensor.conj() if marks.get("conj") else tensor
        return tensor.requires_grad_(bool(rest) and rest[0] is True)

    def typed_tensor(self, stored: Any, *parts: Any) -> Tensor:
        dtype = parts[5]
        name = _BFLOAT16 if dtype is _BFLOAT16 else dtypes.BY_NAME[dtype.name].name
        return self.tensor(_Stored._replace(stored, dtype=name), *parts[:4])


def _load_archive(file: Any, size: int, map_location: Any) -> Any:
    archive = zipfile.ZipFile(file)
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "constants.pkl" in entries:
        raise Refused("a TorchScript program")
    if "data.pkl" not in entries:
        raise ValueError("it is a zip file without a data.pkl in one folder; unpack it first")
    if sum(entry.file_size for entry in entries.values()) > MOST_EXPANSION * size:
        raise ValueError(f"it unpacks to over {MOST_EXPANSION} times its size")
    if "byteorder" in entries and archive.read(entries["byteorder"]) != b"little":
        raise ValueError("it was written on a big-endian machine")
    loader = _Loader(lambda key: archive.read(entries[f"data/{key}"]), map_location)
    data = archive.read(entries["data.pkl"])
    return loader.unpickled(data, len(data))


def _load_old(file: Any, size: int, map_location: Any) -> Any:
    """The storages follow the pickle that refers to them, so that is read twice."""
    spans: dict[str, tuple[int, int]] = {}
    widths: dict[str, int] = {}

    def read(key: str) -> bytes:
        file.seek(spans[key][0])
        return file.read(spans[key][1])

    loader = _Loader(read, map_location)

    def note_width(identity: Any) -> None:
        stored = loader.stored(identity)
        widths[stored.key] = 2 if stored.dtype == _BFLOAT16 else np.dtype(stored.dtype).itemsize

    skipping = {
        name: (lambda *_: None) if "_rebuild" in name else value
        for name, value in loader.names.items()
    }
    if unpickle(file, size, {}, note_width) != _OLD_FORMAT:
        raise ValueError("it is a plain pickle, which torch.save did not write")
    for _ in ("the version", "facts about the machine"):
        unpickle(file, size, {}, note_width)
    start = file.tell()
    unpickle(file, size, skipping, note_width)
    end = file.tell()
    for key in unpickle(file, size, {}, note_width):
        length = int.from_bytes(file.read(8), "little") * widths[checked_key(key)]
        spans[key] = file.tell(), length
        if file.tell() + length > size:
            raise EOFError
        file.seek(length, os.SEEK_CUR)
    file.seek(start)
    return loader.unpickled(file.read(end - start), size)


def _why_refused(what: str) -> str:
    if what.startswith(("torch.float", "torch.complex", "torch.Q", "torch._utils._rebuild")):
        return (
            f"it holds a kind of tensor that tensorweb lacks ({what}). Save plain ones, such as "
            "those from .float() or .dequantize()."
        )
    return (
        f"it holds {what}, which only running code could rebuild. Save tensors and plain values, "
        "such as model.state_dict(), and not the objects themselves."
    )


def _load(file: Any, name: str, map_location: Any) -> Any:
    start = file.tell()
    size = file.seek(0, os.SEEK_END)
    file.seek(start)
    head = file.read(HEAD_BYTES)
    file.seek(start)
    reject_stand_in(head, name)
    try:
        if head.startswith(b"PK\3\4"):
            return _load_archive(file, size, map_location)
        if head.startswith(b"\x80") and head[8:9] != b"{":
            return _load_old(file, size, map_location)
        raise ValueError("torch.save did not write it")
    except (OutOfMemoryError, DeviceError):
        raise
    except Refused as error:
        reason = _why_refused(f"{error!s:.200}")
    except (zipfile.BadZipFile, zlib.error, EOFError):
        reason = "it is cut off or damaged"
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RuntimeError,
        OverflowError,
        OSError,
    ) as error:
        reason = (
            f"{error!s:.300}" if type(error) is ValueError else f"it is damaged ({error!r:.300})"
        )
    raise refusal(name, CHECKPOINT, head, reason)


def load(
    f: Any, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """What `torch.save` or `tw.save` wrote to a path or a binary file.

    Tensors go to `map_location` or the default device, and bfloat16 becomes float32. No code from
    the file ever runs, whatever `weights_only` says: a file that needs that is refused.
    """
    if map_location is not None and not (callable(map_location) or isinstance(map_location, dict)):
        map_location = Device(map_location)
    if not isinstance(f, (str, os.PathLike)):
        if not hasattr(f, "seek"):
            raise TypeError(
                f"load() takes a path or a seekable file, not a {type(f).__name__}: wrap bytes in "
                "io.BytesIO"
            )
        return _load(f, "the data", map_location)
    with opened(f) as file:
        return _load(file, os.fspath(f), map_location)
