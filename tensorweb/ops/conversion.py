"""Copies, and changes of device, dtype and memory format."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorweb.autograd.tape import record, unchanged
from tensorweb.backends import dispatch
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WEBGL, Device
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, channels_last_order, dense_strides
from tensorweb.ops.launch import Producer, complex_module, copier
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor, new, wrap


class MemoryFormat:
    """An order of axes in memory."""

    def __init__(self, name: str, rank: int | None = None) -> None:
        self.name = name
        self.rank = rank  # of the tensors that it suits, if it puts channels last

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name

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
    copy = copy or (len(args) > 2 and args[-1] is True and isinstance(args[-2], bool))
    if (
        same
        and not copy
        and (memory_format is preserve_format or is_contiguous(self, memory_format))
    ):
        return self
    result = _copier(layout, memory_format, dtype, device)(self)
    return record("ToCopyBackward0", result, (self, unchanged)) if self._tracked else result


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
