"""Questions about the devices, and the settings that hold for the whole program."""

from __future__ import annotations

from typing import Any

from tensorweb.backends.dispatch import derived_bytes
from tensorweb.backends.interface import backend_of
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU, WASM, WEBGL, Device, DeviceLike
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import DeviceError
from tensorweb.ops.classes import TensorType, typed_class
from tensorweb.ops.creation import device_or_default
from tensorweb.ops.pointwise import forget_calls


def info() -> dict[str, dict[str, Any]]:
    """For each device: whether it is there, what it uses, and why anything is off."""
    facts: dict[str, dict[str, Any]] = {}
    for device in (CPU, WASM, WEBGL):
        try:
            facts[device.type] = {"available": True, **backend_of(device).info()}
        except DeviceError as error:
            facts[device.type] = {"available": False, "reason": str(error)}
    return facts


def available_devices() -> list[str]:
    """The names of the devices that work here."""
    return [name for name, facts in info().items() if facts["available"]]


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes that live tensors hold on a device. Packed copies of weights do not count."""
    chosen = device_or_default(device)
    return backend_of(chosen).allocated_bytes() - derived_bytes(chosen)


def get_default_device() -> Device:
    return defaults.device


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where new tensors go. None goes back to `wasm` in Pyodide and `cpu` elsewhere."""
    chosen = type(defaults)().device if device is None else Device(device)
    backend_of(chosen)  # a missing device is refused here, and not at each later creation
    defaults.device = chosen


def get_default_dtype() -> DType:
    return defaults.dtype


def set_default_dtype(dtype: DType) -> None:
    if not (isinstance(dtype, DType) and dtype.is_floating_point):
        raise TypeError("only floating-point types are supported as the default type")
    defaults.dtype = dtype
    forget_calls()


def set_default_tensor_type(t: TensorType | str) -> None:
    """Take the default dtype, and whether the default device is `webgl`, from a typed class."""
    kind = typed_class(t) if isinstance(t, str) else t
    set_default_dtype(kind.dtype)
    if kind.is_cuda != (defaults.device is WEBGL):
        set_default_device(WEBGL if kind.is_cuda else None)
