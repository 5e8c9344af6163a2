"""The `wasm` device: SIMD kernels that are generated in Python and compiled in the page."""

from tensorweb.backends.wasm.backend import WasmBackend as create

__all__ = ["create"]
