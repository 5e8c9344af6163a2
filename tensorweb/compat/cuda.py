"""`torch.cuda` and `torch.accelerator`, where the one GPU is the `webgl` device."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from tensorweb import runtime
from tensorweb.backends.interface import backend_of
from tensorweb.compat import amp as _amp
from tensorweb.core.devices import WEBGL, Device, DeviceLike
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.core.names import nothing_more
from tensorweb.ops.generator import manual_seed

__getattr__ = nothing_more(__name__)

__all__ = ["OutOfMemoryError"]
__path__: list[str] = []  # lets `import torch.cuda.amp` look inside

manual_seed_all = manual_seed  # one generator serves every device

amp = SimpleNamespace(
    autocast=partial(_amp.autocast, "cuda"), GradScaler=partial(_amp.GradScaler, "cuda")
)


def is_available() -> bool:
    """Whether WebGL runs on hardware. A software renderer is slower than `wasm`."""
    try:
        return backend_of(WEBGL).info()["hardware"]
    except DeviceError:
        return False


def device_count() -> int:
    return int(is_available())


def current_device() -> int:
    return 0


def set_device(device: DeviceLike) -> None:
    if Device(device) is not WEBGL:
        raise ValueError(f"Expected a cuda device, but got: {device}")


def current_accelerator(check_available: bool = False) -> Device | None:
    return WEBGL if is_available() else None


def get_device_name(device: Any = None) -> str:
    return backend_of(WEBGL).info()["renderer"]


def is_bf16_supported() -> bool:
    return False


def synchronize(device: Any = None) -> None:
    backend_of(WEBGL).synchronize()


def memory_allocated(device: Any = None) -> int:
    return runtime.memory_allocated(WEBGL)


def empty_cache() -> None:
    """Give the GPU back the textures that wait in the pool."""
    with suppress(DeviceError):
        webgl: Any = backend_of(WEBGL)
        webgl.release_idle()
