"""The `cpu` device: numpy arrays and numpy calls."""

from tensorweb.backends.interface import Backend


def create() -> Backend:
    # Sharing memory with numpy needs only `storage`, so the kernels wait until they are used.
    from tensorweb.backends.cpu.backend import CpuBackend

    return CpuBackend()
