"""The `wasm` device behind the back ends' interface."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tensorweb.backends import kernels
from tensorweb.backends.cpu.storage import host_array
from tensorweb.backends.interface import Backend, Launch, Layouts, Program, Recipe, Replay
from tensorweb.backends.wasm.launch import PLANNERS
from tensorweb.backends.wasm.machine import machine
from tensorweb.backends.wasm.programs import LinkedProgram
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.storage import Array, Storage

# The module that registers each kernel's planner. It is imported when the kernel is first met.
_MODULES: dict[type, str] = {
    kernels.Map: "maps",
    kernels.Reduce: "reductions",
    kernels.Gather: "indexing",
    kernels.Scatter: "indexing",
    kernels.Softmax: "normalization",
    kernels.Normalize: "normalization",
    kernels.Scan: "scans",
    kernels.Sort: "sorting",
    kernels.Matmul: "products.matmul",
    kernels.Attention: "products.attention",
    kernels.IntegerMatmul: "products.integers",
    kernels.Convolution: "products.convolution",
    kernels.ConvolutionInputGradient: "products.gradients",
    kernels.ConvolutionWeightGradient: "products.gradients",
    kernels.Pool: "products.sliding",
    kernels.MaxPoolGradient: "products.unpooling",
}


class WasmBackend(Backend):
    def __init__(self) -> None:
        self.machine = machine()

    def allocator(self, dtype: DType, size: int) -> Callable[[], Storage]:
        return self.machine.heap.allocator(dtype, size)

    def upload(self, values: np.ndarray) -> Storage:
        storage = self.machine.heap.allocator(dtypes.from_numpy(values.dtype), values.size)()
        self.machine.write(storage.address, values.view(np.uint8))
        return storage

    def download(self, array: Array) -> np.ndarray:
        dtype = array._layout.dtype
        values = host_array(array._layout.size, dtype.numpy)
        address = array._storage.address + array._offset * dtype.itemsize
        self.machine.read(address, values.view(np.uint8))
        return values

    def plan(
        self, kernel: kernels.Kernel, outputs: Layouts, inputs: Layouts
    ) -> Launch | Recipe | None:
        kind = type(kernel)
        if kind not in PLANNERS:
            import_module(f"{__package__}.{_MODULES[kind]}")
        return PLANNERS[kind](kernel, outputs, inputs)

    def allocated_bytes(self) -> int:
        return self.machine.heap.allocated_bytes()

    def link(self, program: Program) -> Replay:
        return LinkedProgram(program).replay

    def info(self) -> dict[str, Any]:
        machine = self.machine
        return {
            "simd": "relaxed" if machine.relaxed else "plain",
            "threads": machine.threads,
            "memory_bytes": machine.heap.size,
            "memory_limit": machine.heap.limit,
            "kernels": machine.kernels - len(machine.free_slots),
            "off": dict(machine.off),
        }
