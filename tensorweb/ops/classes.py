"""Tensor as a Python class: constructors, the typed classes, subclasses, copies and pickles."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.autograd.variable import Variable
from tensorweb.backends import dispatch
from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import WEBGL, Device, DeviceLike
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Size
from tensorweb.core.storage import Array
from tensorweb.ops.creation import device_or_default, tensor, zeros
from tensorweb.ops.launch import from_host, seen_as
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor

_TYPE_NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
}

# Any other attribute of a tensor is the user's, and goes with it into a copy.
_OWN_ATTRIBUTES = {*Array.__annotations__, *vars(Variable)}


def _construct(arguments: tuple[Any, ...], dtype: DType, device: DeviceLike | None) -> Tensor:
    """What `FloatTensor(2, 3)`, `FloatTensor([2, 3])` and their like give."""
    data = arguments[0] if arguments else 0
    if len(arguments) > 1 or isinstance(data, (int, np.integer, Size)):
        return zeros(*arguments or (0,), dtype=dtype, device=device)
    if isinstance(data, float):
        raise TypeError("new(): data must be a sequence (got float). Use tensor() for a number.")
    if not isinstance(data, Tensor):
        return tensor(data, dtype, device=device)
    if data.dtype is not dtype:
        raise TypeError(f"expected a tensor of {dtype} (got {data.dtype}). Convert it with .to().")
    return data.to(device=device).view_as(data)


def _new(cls: type[Tensor], *arguments: Any, device: DeviceLike | None = None) -> Tensor:
    is_alias = len(arguments) == 1 and isinstance(arguments[0], Tensor)
    result = _construct(arguments, arguments[0].dtype if is_alias else defaults.dtype, device)
    result.__class__ = cls
    return result


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    leaf = data.detach()
    leaf.__class__ = cls
    return leaf.requires_grad_(require_grad)


def _check_subclass(cls: type[Tensor]) -> None:
    for hook in ("__torch_function__", "__torch_dispatch__"):
        if hook in vars(cls):
            raise NotImplementedError(f"tensorweb never calls {hook}: override methods instead")


Tensor.__new__ = staticmethod(_new)  # type: ignore[assignment]
Tensor.__init_subclass__ = classmethod(_check_subclass)  # type: ignore[assignment]
Tensor._make_subclass = staticmethod(_make_subclass)  # type: ignore[attr-defined]


@attach
def as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    alias = self.view_as(self)
    alias.__class__ = cls
    return alias


@attach
def new(self: Tensor, *arguments: Any, device: DeviceLike | None = None) -> Tensor:
    return _construct(arguments, self.dtype, device or self.device)


class TensorType(type):
    """The kind of `FloatTensor`: calling one makes a tensor, and `isinstance` checks the dtype."""

    dtype: DType
    is_cuda: bool

    def __call__(cls, *arguments: Any, device: DeviceLike | None = None) -> Tensor:
        return _construct(arguments, cls.dtype, WEBGL if cls.is_cuda else device)

    def __instancecheck__(cls, value: Any) -> bool:
        if not isinstance(value, Tensor) or value.dtype is not cls.dtype:
            return False
        return cls.device_for(value) is value.device

    def device_for(cls, value: Tensor) -> Device:
        """The types without `cuda` in their name stand for the host and the default device."""
        return WEBGL if cls.is_cuda else defaults.device if value.is_cuda else value.device


def _typed_classes(module: str, is_cuda: bool) -> dict[str, TensorType]:
    return {
        name: TensorType(name, (), {"dtype": dtype, "is_cuda": is_cuda, "__module__": module})
        for dtype, name in _TYPE_NAMES.items()
    }


TYPED_CLASSES = _typed_classes("torch", False)
CUDA_TYPED_CLASSES = _typed_classes("torch.cuda", True)


def typed_class(path: str) -> TensorType:
    """The class with a name such as "torch.cuda.FloatTensor"."""
    module, _, name = path.rpartition(".")
    classes = {"torch": TYPED_CLASSES, "torch.cuda": CUDA_TYPED_CLASSES}.get(module, {})
    if name not in classes:
        raise ValueError(f"invalid type: '{path}'")
    return classes[name]


def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of this tensor's type, or the tensor in a dtype, a typed class or one so named."""
    if dtype is None:
        name = _TYPE_NAMES.get(self.dtype, f"{self.dtype.name.title()}Tensor")
        return f"torch.{'cuda.' * self.is_cuda}{name}"
    dtype = typed_class(dtype) if isinstance(dtype, str) else dtype
    if isinstance(dtype, TensorType):
        return self.to(dtype.device_for(self), dtype.dtype)
    return self.to(dtype=defaults.dtype if dtype is Tensor else dtype)


Tensor.type = _type  # type: ignore[attr-defined]


@publish(method=False)
def typename(obj: Any) -> str:
    return obj.type() if isinstance(obj, Tensor) else type(obj).__qualname__


@attach
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return self.to(other.device, other.dtype)


def extras(tensor: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name not in _OWN_ATTRIBUTES}


@attach
def __copy__(self: Tensor) -> Tensor:
    copy = _make_subclass(type(self), self, self.requires_grad)
    vars(copy).update(extras(self))
    return copy


@attach
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """A copy with its gradient. Tensors copied together share memory as the originals do."""
    from copy import deepcopy

    if not self.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy "
            "protocol. Use detach() or clone() on a computed tensor."
        )
    storage = self._storage
    if id(storage) not in memo:
        memory = seen_as(self, self._layout.restrided((storage.size,)), -self._offset)
        memo[id(storage)] = memory.clone()
    values = seen_as(memo[id(storage)], self._layout, self._offset)
    copy = memo[id(self)] = _make_subclass(type(self), values, self.requires_grad)
    copy._grad = deepcopy(self._grad, memo)
    vars(copy).update(deepcopy(extras(self), memo))
    return copy


def _unpickle(cls: type[Tensor], values: np.ndarray, device: Device | None, grad: bool) -> Tensor:
    return _make_subclass(cls, from_host(values, device_or_default(device)), grad)


@attach
def __reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    # A tensor on the default device goes to the reader's, so a page's pickles load on a desktop.
    device = None if self.device is defaults.device else self.device
    arguments = type(self), dispatch.download(self), device, self.requires_grad
    return _unpickle, arguments, extras(self)
