"""Copies, changes of device and dtype, and values on their way to numpy and Python."""

from __future__ import annotations

from collections.abc import Awaitable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorweb.autograd.tape import needs_grad, record, unchanged
from tensorweb.backends import dispatch
from tensorweb.backends.cpu.storage import viewer
from tensorweb.backends.interface import backend_of
from tensorweb.backends.kernels import Map, copy_kernel
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WEBGL, Device
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, channels_last_order, dense_strides
from tensorweb.formula.expression import bitcast, operand
from tensorweb.ops.launch import Producer, complex_module, compute, copier, through_host
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor, new, wrap


class MemoryFormat:
    """An order of axes in memory."""

    def __init__(self, name: str, rank: int | None = None) -> None:
        self.name = name
        self.rank = rank  # of the tensors that it suits, if it puts channels last

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def order(self, rank: int) -> Shape:
        return channels_last_order(rank) if self.rank else tuple(range(rank))

    def describes(self, layout: Layout) -> bool:
        """Whether a layout has its axes in this order, and is not simply contiguous."""
        is_in_order = layout.rank == self.rank and layout.order == self.order(layout.rank)
        return is_in_order and not layout.is_contiguous

    def applied_to(self, layout: Layout) -> Layout:
        if self is preserve_format:
            return layout.packed()
        if self.rank not in (None, layout.rank):
            raise RuntimeError(f"required rank {self.rank} tensor to use {self.name} format")
        return layout.restrided(layout.shape, dense_strides(layout.shape, self.order(layout.rank)))


preserve_format = MemoryFormat("preserve_format")
contiguous_format = MemoryFormat("contiguous_format")
channels_last = MemoryFormat("channels_last", 4)
channels_last_3d = MemoryFormat("channels_last_3d", 5)


@lru_cache(maxsize=4096)
def layout_like(
    source: Layout, form: MemoryFormat, dtype: DType | None, device: Device | None
) -> Layout:
    """The dense layout of a copy, which keeps whatever is None."""
    return form.applied_to(source).packed(dtype, device)


@lru_cache(maxsize=4096)
def _copier(
    source: Layout, form: MemoryFormat, dtype: DType | None, device: Device | None
) -> Producer:
    """What makes a dense copy, on any device."""
    target = layout_like(source, form, dtype, device)
    if target.device is source.device:
        return copier(source, target)
    if not target.size:
        return lambda tensor: new(target)
    return lambda tensor: wrap(dispatch.transfer(tensor, target), target)


@publish()
def clone(input: Tensor, *, memory_format: MemoryFormat = preserve_format) -> Tensor:
    result = _copier(input._layout, memory_format, None, None)(input)
    return record("CloneBackward0", result, (input, unchanged)) if input._tracked else result


@attach
def is_contiguous(self: Tensor, memory_format: MemoryFormat = contiguous_format) -> bool:
    layout = self._layout
    if memory_format.rank is None:
        return layout.is_contiguous
    return layout.rank == memory_format.rank and layout.is_dense_in(
        memory_format.order(layout.rank)
    )


@attach
def contiguous(self: Tensor, memory_format: MemoryFormat = contiguous_format) -> Tensor:
    return self if is_contiguous(self, memory_format) else clone(self, memory_format=memory_format)


def parse_target(args: tuple[Any, ...], device: Any, dtype: Any) -> tuple[Device | None, Any]:
    """The device and dtype that the arguments of a `to` call name."""
    for argument in args:
        if isinstance(argument, Tensor):
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, (DType, type)):
            dtype = argument
        elif argument is not None and not isinstance(argument, bool):
            device = argument
    return None if device is None else Device(device), dtypes.as_dtype(dtype)


@attach
def to(
    self: Tensor,
    *args: Any,
    device: Any = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """This tensor on another device or in another dtype; itself if nothing changes."""
    device, dtype = parse_target(args, device, dtype)
    if dtype is not None and dtype.is_complex:
        return complex_module().to(self, device, dtype)
    layout = self._layout
    same = device in (None, layout.device) and dtype in (None, layout.dtype)
    if (
        same
        and not copy
        and (memory_format is preserve_format or is_contiguous(self, memory_format))
    ):
        return self
    result = _copier(layout, memory_format, dtype, device)(self)
    return record("ToCopyBackward0", result, (self, unchanged)) if self._tracked else result


def reinterpreted(source: Tensor, dtype: DType) -> Tensor:
    """The same bytes as another dtype. A storage has one dtype, so this is a mirror of them."""
    if dtype is source.dtype:
        return source.detach()
    result, original = _bytes_as(source, dtype), source._storage
    result._storage.original = original
    if original.mirrors is None:
        original.mirrors = WeakKeyDictionary()
    original.mirrors[result._storage] = source._layout, source._offset
    return result


@attach
def _refresh_mirrors(self: Tensor) -> None:
    dispatch.watcher().unrepeatable("it writes to a tensor while a view(dtype) of it is in use")
    for storage, place in list(self._storage.mirrors.items()):
        fresh = _bytes_as(wrap(self._storage, *place), storage.dtype)
        mirror = wrap(storage, fresh._layout)
        dispatch.run(copy_kernel(storage.dtype, storage.dtype), (mirror,), (fresh,))
        mirror._count_write()


def _bytes_as(source: Tensor, dtype: DType) -> Tensor:
    layout = source._layout
    if dtype.itemsize == layout.dtype.itemsize >= 4:
        kernel = Map((bitcast(operand(0, layout.dtype), dtype),))
        return compute(kernel, layout.packed(dtype), (source,))
    if dtype.itemsize == layout.dtype.itemsize or (
        layout.rank and not layout.shape[-1] * layout.dtype.itemsize % dtype.itemsize
    ):
        return through_host("view(dtype)", lambda values: values.view(dtype.numpy), source)
    raise RuntimeError(f"the last dimension of {layout} does not divide into {dtype} values")


@attach
def apply_(self: Tensor, callable: Any) -> Tensor:
    """Replace each element by what a Python function makes of it."""
    if needs_grad(self):
        raise RuntimeError("Can't call apply_() on a tensor that requires grad: detach() it first")
    each = np.vectorize(callable, [self.dtype.numpy])
    return self.copy_(through_host("apply_", each, self))


@attach
def pin_memory(self: Tensor) -> Tensor:
    """This tensor: no device here reads pinned memory any faster."""
    return self


def _attach_shorthand(name: str, target: DType | Device) -> None:
    def convert(self: Tensor, *args: Any, **options: Any) -> Tensor:
        return self.to(target, *args, **options)

    setattr(Tensor, name, convert)


for _name, _target in {
    "cpu": CPU,
    "cuda": WEBGL,
    "bool": dtypes.bool_,
    "byte": dtypes.uint8,
    "char": dtypes.int8,
    "short": dtypes.int16,
    "int": dtypes.int32,
    "long": dtypes.int64,
    "half": dtypes.float16,
    "float": dtypes.float32,
    "double": dtypes.float64,
    "cfloat": dtypes.complex64,
    "cdouble": dtypes.complex128,
}.items():
    _attach_shorthand(_name, _target)  # type: ignore[arg-type]


@attach
def numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    """The values as a numpy array: a view on `cpu`, and a writable copy on other devices."""
    if not force and needs_grad(self):
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
        )
    if self._layout.device is not CPU:
        return dispatch.download(self)
    dispatch.watcher().expose(self)
    return viewer(self._layout)(self)


@attach
def numpy_async(self: Tensor, *, force: bool = False) -> Awaitable[np.ndarray]:
    """`await` what `numpy()` would give now. The page stays responsive while a GPU catches up."""
    layout, pending = self._layout, None
    can_wait = layout.device is not CPU and layout.size and dispatch.watch.current is None
    if can_wait and (force or not needs_grad(self)):
        pending = backend_of(layout.device).start_download(contiguous(self.detach()))
    values = numpy(self, force=force) if pending is None else None

    async def result() -> Any:
        return values if pending is None else (await pending).reshape(layout.shape)

    return result()


@attach
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(numpy(self), dtype=dtype, copy=copy)


@attach
def tolist(self: Tensor) -> Any:
    return dispatch.download(self).tolist()


@attach
def item(self: Tensor) -> Number:
    if self._layout.size != 1:
        raise RuntimeError(f"a Tensor with {self.numel()} elements cannot be converted to Scalar")
    return dispatch.download(self).item()


@attach
def __bool__(self: Tensor) -> bool:
    if self._layout.size != 1:
        amount = "more than one value" if self._layout.size else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(item(self))


def _only_element(tensor: Tensor) -> Number:
    if tensor._layout.size != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    return item(tensor)


@attach
def __float__(self: Tensor) -> float:
    return float(_only_element(self))


@attach
def __int__(self: Tensor) -> int:
    return int(_only_element(self))


@attach
def __index__(self: Tensor) -> int:
    if self._layout.size != 1 or self.dtype.is_floating_point:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(item(self))
