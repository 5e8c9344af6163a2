"""PyTorch's switches for things that always hold here."""

from __future__ import annotations

from types import SimpleNamespace

from tensorweb.backends.interface import backend_of
from tensorweb.core.devices import WASM
from tensorweb.core.errors import DeviceError

mps = xpu = SimpleNamespace(is_available=lambda: False)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every kernel is deterministic."""


def set_float32_matmul_precision(precision: str) -> None:
    """Allows less precision, which no kernel takes up."""


def get_num_threads() -> int:
    try:
        return backend_of(WASM).info()["threads"]
    except DeviceError:
        return 1


def set_num_threads(count: int) -> None:
    if count != get_num_threads():
        raise RuntimeError(f"Threads start asynchronously: use `await tw.start_threads({count})`")
