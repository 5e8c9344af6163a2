"""Running a kernel on tensors: choosing the device, and making the result. No autograd here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.dispatch import watch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Kernel, copy_kernel
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WASM, WEBGL, Device
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.storage import Array
from tensorweb.tensor import Tensor, new, wrap

Producer = Callable[..., Tensor]

_blank = object.__new__


def common_device(*layouts: Layout) -> Device:
    """Where an operation runs. `cpu` and `wasm` mix freely, and `webgl` only with 0-d tensors."""
    devices = {layout.device for layout in layouts}
    if WEBGL not in devices:
        return WASM if WASM in devices else CPU
    for layout in layouts:
        if layout.device is not WEBGL and layout.rank:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"webgl and {layout.device}! Move one with .to()."
            )
    return WEBGL


def move(tensor: Tensor, device: Device) -> Tensor:
    """An operand on the device of its operation, where a 0-d float64 tensor counts as a number."""
    if device is WEBGL and tensor.dtype is dtypes.float64:
        tensor = tensor.to(dtypes.float32)
    return tensor.to(device)


def together(*tensors: Any) -> Sequence[Any]:
    """The tensors, moved to their common device if they are not on one. None stays None."""
    device = tensors[0]._layout.device
    for tensor in tensors:
        if tensor is not None and tensor._layout.device is not device:
            device = common_device(*[each._layout for each in tensors if each is not None])
            return [None if each is None else move(each, device) for each in tensors]
    return tensors


def seen_as(array: Array, layout: Layout, shift: int = 0) -> Tensor:
    """An array's memory in another layout, outside the graph. It must stay inside the storage."""
    return wrap(array._storage, layout, array._offset + shift)


def producer(plan: Plan | None, layout: Layout | None = None) -> Producer:
    """What runs a plan on `(*inputs, *scalars)` into a new tensor, with the least Python there is.

    Operations cache one for each combination of layouts. The result has the planned layout, unless
    another view of the same memory is given.
    """
    assert plan is not None
    layout = layout or plan.outputs[0]
    allocate, launch = dispatch.allocator_for(layout), plan.launch

    def produce(*operands: Any) -> Tensor:
        if watch.current is not None:
            result = new(layout)
            dispatch.launch(plan, result, *operands)
            return result
        result = _blank(Tensor)
        result._storage = allocate()
        result._layout = layout
        result._offset = 0
        launch(result, *operands)
        return result

    return produce


def tuned_producer_for(kernel: Kernel, output: Layout, *inputs: Layout) -> Producer | None:
    """The producer of a tuned kernel's result, or None if the device declines it."""
    plan = dispatch.plan_for(kernel, (output,), inputs)
    return None if plan is None else producer(plan)


def producer_for(kernel: Kernel, output: Layout, *inputs: Layout) -> Producer:
    """The producer of the result of a kernel from one of the five families."""
    return producer(dispatch.plan_for(kernel, (output,), inputs))


def copier(source: Layout, target: Layout) -> Producer:
    """The producer of a copy on the same device."""
    return producer_for(copy_kernel(source.dtype, target.dtype), target, source)


_cached_producer = lru_cache(maxsize=4096, typed=True)(tuned_producer_for)


def compute_tuned(
    kernel: Kernel, layout: Layout, inputs: Sequence[Array], scalars: Sequence[Number] = ()
) -> Tensor | None:
    """The result of a tuned kernel, or None if the device declines it."""
    produce = _cached_producer(kernel, layout, *[array._layout for array in inputs])
    return None if produce is None else produce(*inputs, *scalars)


def compute(
    kernel: Kernel, layout: Layout, inputs: Sequence[Array], scalars: Sequence[Number] = ()
) -> Tensor:
    """The result of a kernel from one of the five families."""
    result = compute_tuned(kernel, layout, inputs, scalars)
    assert result is not None
    return result


def from_host(values: np.ndarray, device: Device) -> Tensor:
    """A contiguous tensor with a copy of a numpy array."""
    layout = layout_of(device, dtypes.from_numpy(values.dtype), values.shape)
    return wrap(dispatch.upload(values, device), layout) if layout.size else new(layout)


def through_host(name: str, function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Compute with numpy what no kernel can, and put the array or arrays on the tensors' device.

    The docs list the operations that do this, and `tw.profile()` shows each trip.
    """
    device = common_device(*[tensor._layout for tensor in tensors])
    dispatch.watcher().host_trip(name)
    result = function(*map(dispatch.download, tensors))
    if isinstance(result, (tuple, list)):
        return tuple(from_host(np.asarray(part), device) for part in result)
    return from_host(np.asarray(result), device)


def complex_module() -> Any:
    """`ops.complex_tensor`, which is built on the other families and imported on first use."""
    return import_module("tensorweb.ops.complex_tensor")
