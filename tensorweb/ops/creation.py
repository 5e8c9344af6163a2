"""Making tensors from data, and from a shape and a value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.cpu.storage import share
from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU, Device, DeviceLike
from tensorweb.core.dtypes import DType, Number, as_dtype
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import integers
from tensorweb.ops.conversion import MemoryFormat, layout_like, preserve_format
from tensorweb.ops.launch import complex_module, from_host, seen_as
from tensorweb.ops.pointwise import as_number, result_type
from tensorweb.ops.registry import publish
from tensorweb.ops.writes import filled
from tensorweb.tensor import Arrangement, Tensor, new, strided


def device_or_default(device: DeviceLike | None) -> Device:
    return defaults.device if device is None else Device(device)


def create(
    make: Callable[[Layout], Tensor],
    shape: Any,
    default_dtype: DType | None = None,
    /,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    layout: Arrangement | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Make a tensor under the options that every creation function takes."""
    dtype = as_dtype(dtype) or default_dtype or defaults.dtype
    wanted = layout_of(device_or_default(device), dtype, integers([shape]))
    wanted = wanted if memory_format is None else memory_format.applied_to(wanted)
    return _finish(make(wanted), layout, requires_grad)


def _finish(result: Tensor, layout: Arrangement | None, requires_grad: bool) -> Tensor:
    if layout not in (None, strided):
        raise NotImplementedError(f"this makes strided tensors, not {layout}: use to_sparse()")
    return result.requires_grad_() if requires_grad else result


def create_like(
    make: Callable[[Layout], Tensor],
    input: Tensor,
    /,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    layout: Arrangement | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    place = None if device is None else Device(device)
    target = layout_like(input._layout, memory_format, as_dtype(dtype), place)
    return _finish(make(target), layout, requires_grad)


def inherited(tensor: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a new tensor, whose dtype and device are by default those of another."""
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": tensor.dtype, "device": tensor.device} | given


def _publish_family(name: str, make: Callable[[Layout], Tensor]) -> Callable[..., Tensor]:
    """Publish `name`, `name_like` and `Tensor.new_name`, and return the first."""

    def plain(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
        if options and getattr(options.get("dtype"), "is_complex", False):
            return complex_module().from_real_part(plain, *sizes, size=size, **options)
        return create(make, integers(sizes) if size is None else size, **options)

    def like(input: Tensor, **options: Any) -> Tensor:
        return create_like(make, input, **options)

    def method(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
        return plain(*sizes, **inherited(self, options))

    plain.__name__, like.__name__ = name, f"{name}_like"
    publish(method=False)(plain)
    publish(method=False)(like)
    setattr(Tensor, f"new_{name}", method)
    return plain


empty = _publish_family("empty", new)
zeros = _publish_family("zeros", lambda layout: filled(layout, 0))
_publish_family("ones", lambda layout: filled(layout, 1))


@publish(method=False)
def full(size: Any, fill_value: Number, **options: Any) -> Tensor:
    value = as_number(fill_value)
    return create(lambda layout: filled(layout, value), size, result_type(value), **options)


@publish(method=False)
def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    return create_like(lambda layout: filled(layout, as_number(fill_value)), input, **options)


@publish(function=False)
def new_full(self: Tensor, size: Any, fill_value: Number, **options: Any) -> Tensor:
    return full(size, fill_value, **inherited(self, options))


def _dtypes_in(data: Any, found: set[DType]) -> Any:
    """Nested data with its tensors read. The dtypes that its items stand for go into `found`."""
    if isinstance(data, Tensor):
        # In a list, a tensor of one element stands for a number.
        data = dispatch.download(data.view(()) if data.numel() == 1 else data)
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtypes.from_numpy(data.dtype))
    elif isinstance(data, (int, float, complex)):
        found.add(defaults.dtype_of(type(data)))
    elif data is None:
        raise RuntimeError("Could not infer dtype of NoneType")
    elif isinstance(data, (str, bytes, dict)) or not hasattr(data, "__getitem__"):
        raise TypeError(f"a tensor cannot be made from {type(data).__name__}")
    else:
        kinds = set(map(type, data))
        if kinds <= {bool, int, float}:
            found.update(map(defaults.dtype_of, kinds))
        elif all(issubclass(kind, np.number) for kind in kinds):
            found.update(map(dtypes.from_numpy, kinds))
        else:
            return [_dtypes_in(item, found) for item in data]
    return data


@publish(method=False)
def tensor(data: Any, dtype: DType | None = None, **options: Any) -> Tensor:
    """A copy of a number, a nested sequence, a numpy array or a tensor."""
    if isinstance(data, Tensor):
        return create_like(
            lambda layout: new(layout).copy_(data.detach()), data, dtype=dtype, **options
        )
    found: set[DType] = set()
    plain = _dtypes_in(data, found)
    dtype = as_dtype(dtype) or dtypes.common_type(found or [defaults.dtype])
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(plain, dtype.numpy)
        except OverflowError as error:
            raise RuntimeError(f"value cannot be converted to {dtype} without overflow") from error
    if dtype.is_complex:
        return complex_module().from_values(values, **options)
    return create(lambda layout: from_host(values, layout.device), values.shape, dtype, **options)


@publish(function=False)
def new_tensor(self: Tensor, data: Any, **options: Any) -> Tensor:
    return tensor(data, **inherited(self, options))


@publish(method=False)
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A `cpu` tensor that shares the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    if ndarray.dtype.kind == "c":
        pairs = from_numpy(ndarray[..., None].view(ndarray.real.dtype))
        return complex_module().view_as_complex(pairs)
    array = share(ndarray)
    dispatch.watcher().expose(array)
    return seen_as(array, array._layout)


@publish(method=False)
def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """Like `tensor`, but without a copy where none is needed."""
    if isinstance(data, np.ndarray) and device_or_default(device) is CPU:
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype, device=device)


@publish(method=False)
def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    result = as_tensor(obj, dtype, device)
    if copy is False and result is not obj:
        raise ValueError("only a tensor with the right dtype and device is sure to need no copy")
    result = result.clone() if copy else result
    return result.requires_grad_() if requires_grad else result


@publish(method=False)
def scalar_tensor(value: Number, **options: Any) -> Tensor:
    return create(lambda layout: filled(layout, as_number(value)), (), **options)


@publish(method=False)
def empty_strided(size: Any, stride: Any, **options: Any) -> Tensor:
    if len(size) != len(stride) or min(stride, default=0) < 0:
        raise RuntimeError(f"empty_strided needs a stride of 0 or more for each of {list(size)}")
    return create(lambda layout: new(layout.restrided(size, integers([stride]))), size, **options)


@publish(method=False)
def frombuffer(
    buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A `cpu` tensor on a buffer's memory, or on a copy of it if that cannot be written."""
    values = np.frombuffer(buffer, dtype.numpy, count, offset)
    return from_numpy(values).requires_grad_(requires_grad)
