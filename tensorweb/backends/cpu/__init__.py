"""The `cpu` device: numpy arrays and numpy calls."""

from tensorweb.backends.cpu.backend import CpuBackend as create

__all__ = ["create"]
