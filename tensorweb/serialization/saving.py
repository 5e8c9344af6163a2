"""`tw.save`: writes PyTorch's checkpoint format, a zip of one pickle and each storage's bytes."""

from __future__ import annotations

import os
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.core.devices import WEBGL, Device
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Size
from tensorweb.core.storage import Array, Storage, view_of
from tensorweb.nn.parameter import Parameter
from tensorweb.ops.conversion import contiguous_format
from tensorweb.serialization.files import replacing
from tensorweb.serialization.unpickling import checked_dtype, checked_key
from tensorweb.tensor import Tensor

# The dtypes that PyTorch names by a storage class. The others are stored as bytes.
STORAGE_CLASSES = {
    "bool": "BoolStorage",
    "uint8": "ByteStorage",
    "int8": "CharStorage",
    "int16": "ShortStorage",
    "int32": "IntStorage",
    "int64": "LongStorage",
    "float16": "HalfStorage",
    "float32": "FloatStorage",
    "float64": "DoubleStorage",
    "complex64": "ComplexFloatStorage",
    "complex128": "ComplexDoubleStorage",
}

_PROTOCOL = 2


class _Code(bytes):
    """Instructions of a pickle, which push one value."""


def _name(path: str) -> _Code:
    module, _, name = path.rpartition(".")
    return _Code(pickle.GLOBAL + f"{module}\n{name}\n".encode())


class _Pickler:
    """Python's pickler can only name what it can import, and PyTorch is not here."""

    def __init__(self) -> None:
        self.storages: dict[Storage, tuple[str, Array]] = {}

    def each(self, values: Iterable[Any]) -> bytes:
        return pickle.MARK + b"".join(map(self.code, values))

    def call(self, path: str, *arguments: Any) -> _Code:
        return _Code(_name(path) + self.code(arguments) + pickle.REDUCE)

    def code(self, value: Any) -> bytes:
        if isinstance(value, (np.number, np.bool_)):
            value = value.item()
        if isinstance(value, str):
            value = str.__str__(value)  # the plain text of a subclass, such as `torch.__version__`
        if type(value) is np.ndarray:
            checked_dtype(value.dtype)
        if type(value) is _Code:
            return value
        if type(value) in (
            type(None),
            bool,
            int,
            float,
            complex,
            str,
            bytes,
            bytearray,
            np.ndarray,
        ):
            return pickle.dumps(value, _PROTOCOL)[2:-1]
        if isinstance(value, Tensor):
            return self.tensor(value)
        if isinstance(value, Size):
            return self.call("torch.Size", tuple(value))
        if isinstance(value, DType):
            return _name(repr(value))
        if isinstance(value, Device):
            return self.call("torch.device", "cuda" if value is WEBGL else "cpu")
        if isinstance(value, Counter):
            return self.call("collections.Counter", dict(value))
        if isinstance(value, dict):
            ordered = isinstance(value, OrderedDict)
            empty = self.call("collections.OrderedDict") if ordered else pickle.EMPTY_DICT
            return (
                empty
                + self.each(part for key in value for part in (checked_key(key), value[key]))
                + pickle.SETITEMS
            )
        if isinstance(value, list):
            return pickle.EMPTY_LIST + self.each(value) + pickle.APPENDS
        if isinstance(value, tuple):
            return self.each(value) + pickle.TUPLE
        if isinstance(value, set):
            return self.call("builtins.set", list(map(checked_key, value)))
        raise TypeError(
            f"tw.save writes tensors and plain values, not a {type(value).__name__}, which only "
            "running code could load. For a model or an optimiser, save its state_dict()."
        )

    def tensor(self, tensor: Tensor) -> _Code:
        no_hooks: OrderedDict[Any, Any] = OrderedDict()
        if isinstance(tensor, Parameter):
            fields = tensor.detach(), tensor.requires_grad, no_hooks
            return self.call("torch._utils._rebuild_parameter", *fields)
        if tensor.is_sparse:
            layout = self.call("torch.serialization._get_layout", "torch.sparse_coo")
            contents = tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()
            return self.call("torch._utils._rebuild_sparse_tensor", layout, contents)

        dtype, values, parts = tensor.dtype, tensor, 1
        if dtype.is_complex:  # its pairs may lie anywhere in a storage of real numbers
            values, parts = tensor._carrier.detach().clone(memory_format=contiguous_format), 2
        storage, strides = values._storage, values._layout.strides[: tensor.ndim]
        flat = view_of(storage, values._layout.restrided((storage.size,)))
        key, _ = self.storages.setdefault(storage, (str(len(self.storages)), flat))
        kind = STORAGE_CLASSES.get(dtype.name)
        size = storage.size // parts * (1 if kind else dtype.itemsize)
        identity = "storage", _name(f"torch.{kind or 'storage.UntypedStorage'}"), key, "cpu", size
        stored = _Code(self.code(identity) + pickle.BINPERSID)
        strides = tuple(step // parts for step in strides)
        view = stored, values._offset, tuple(tensor.shape), strides, tensor.requires_grad
        if kind:
            return self.call("torch._utils._rebuild_tensor_v2", *view, no_hooks)
        return self.call("torch._utils._rebuild_tensor_v3", *view, no_hooks, dtype)


def _write(file: Any, data: bytes, storages: Iterable[tuple[str, Array]]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {"data.pkl": data, "byteorder": b"little", "version": b"3\n"}.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)
        for key, flat in storages:
            values = dispatch.download(flat).view(np.uint8)
            archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), values.data)


def save(obj: Any, f: Any) -> None:
    """Write tensors and plain values, in any nesting, to a path or a binary file.

    Desktop `torch.load` reads the file, with the tensors on its CPU. If saving to a path fails, the
    file that was there stays as it was.
    """
    pickler = _Pickler()
    data = pickle.PROTO + bytes([_PROTOCOL]) + pickler.code(obj) + pickle.STOP
    if not isinstance(f, (str, os.PathLike)):
        _write(f, data, pickler.storages.values())
        return
    with replacing(f) as file:
        _write(file, data, pickler.storages.values())
