"""The page's WebAssembly engine as Python sees it: one memory, a table of kernels, and threads."""

from __future__ import annotations

import os
from functools import cache
from itertools import count
from struct import pack, unpack
from typing import Any

import numpy as np

from tensorweb.backends.faults import index_error
from tensorweb.backends.wasm import scheduler
from tensorweb.backends.wasm.assembler import MOST_PAGES, PAGE_BYTES
from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.heap import Heap, WasmStorage, aligned
from tensorweb.backends.wasm.values import F32X4
from tensorweb.core.bridge import IN_PYODIDE, load_bridge
from tensorweb.core.errors import DeviceError

_NOT_ISOLATED = (
    "the page is not cross-origin isolated: serve it with the headers "
    "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp"
)


def words(*numbers: int) -> bytes:
    """Numbers as 32-bit words. They wrap, so negative strides and high addresses both fit."""
    return pack(f"{len(numbers)}I", *[number & 0xFFFFFFFF for number in numbers])


def _pointer_to(data: Any) -> int:
    return (data if type(data) is np.ndarray else np.frombuffer(data, np.uint8)).ctypes.data


class Machine:
    """What all kernels share. Get it from `machine`."""

    def __init__(self) -> None:
        if not IN_PYODIDE:
            raise DeviceError("The wasm device exists only in Pyodide. Use 'cpu' here.")
        self.engine = load_bridge("wasm")(MOST_PAGES, bytearray(1))
        self.shared = bool(self.engine.shared)
        self.heap = Heap(scheduler.RESERVED_BYTES, self.engine.pages * PAGE_BYTES, self.engine.grow)
        self.threads = 1  # in use
        self.workers = 0  # ever started
        self.off: dict[str, str] = {}  # why a feature is not in use
        self.free_slots: list[int] = []
        self.kernels = 0  # the slots of the table, in use or free
        self._serials = count(1)
        self._copy = self.engine.copy
        self._scratch: list[WasmStorage] = []
        self._provided = 0, 1  # bytes of scratch, for so many threads
        self.can_start_workers = self.shared

        if not self._accepts("add", 2):
            raise DeviceError("wasm needs WebAssembly SIMD: update the browser, or use 'cpu'")
        wanted = os.environ.get("TENSORWEB_RELAXED_SIMD") != "0"
        self.relaxed = wanted and self._accepts("relaxed_madd", 3)
        if not self.relaxed:
            why = "this browser lacks it" if wanted else "TENSORWEB_RELAXED_SIMD is 0"
            self.off["relaxed SIMD"] = why
        self.off["threads"] = (
            "start_threads() has not been awaited" if self.shared else _NOT_ISOLATED
        )
        module = self.keep(scheduler.scheduler_module(self.shared))
        self.engine.start(module.address, module.size)

    def _accepts(self, op: str, arity: int) -> bool:
        """Whether the browser knows an instruction on float vectors."""
        k = Builder(self.shared, relaxed=True)
        k.function(*[F32X4] * arity)(lambda first, *others: first.apply(op, *others))
        module = self.keep(k.assemble())
        return bool(self.engine.validate(module.address, module.size))

    def write(self, address: int, data: Any) -> None:
        """Copy a flat buffer of bytes into the memory."""
        self._copy(address, _pointer_to(data), len(data), True)

    def read(self, address: int, target: Any) -> None:
        self._copy(address, _pointer_to(target), len(target), False)

    def keep(self, data: bytes) -> WasmStorage:
        """A block of the back end's own that holds these bytes."""
        block = self.heap.reserve(len(data))
        block.size = len(data)
        self.write(block.address, data)
        return block

    def install(self, module: WasmStorage) -> tuple[tuple[int, ...], Any]:
        """Compile a kernel. Gives the words that name it in a launch, and its `launch` export."""
        if not self.free_slots:
            self.kernels += 1  # first, so that an interrupt cannot give two kernels one slot
            self.free_slots.append(self.kernels - 1)
        identity = self.free_slots.pop(), next(self._serials), module.address, module.size
        return identity, self.engine.install(*identity)

    def provide(self, scratch_bytes: int = 0) -> None:
        """Make sure that each thread has so much scratch."""
        size, threads = max(aligned(scratch_bytes), self._provided[0]), self.workers + 1
        if (size, threads) != self._provided:
            # The old block stays until the scheduler knows the new one, in case of an interrupt.
            self._scratch.append(self.heap.reserve(size * threads))
            self.write(scheduler.SCRATCH, words(self._scratch[-1].address, size))
            self._provided = size, threads
            del self._scratch[:-1]

    def employ(self, threads: int, why_not_more: str) -> None:
        self.threads = threads
        self.engine.employ(threads - 1)
        self.off.pop("threads", None)
        if why_not_more:
            self.off["threads"] = why_not_more

    def dismiss_workers(self, why: str) -> None:
        """Go on with one thread for good. A worker that is told to stop may linger."""
        self.can_start_workers = False
        self.employ(1, why)
        self.engine.stopWorkers()

    def failure(self) -> Exception:
        """The error of the launch that has just given a status."""
        report = bytearray(16)
        self.read(scheduler.STATUS, report)
        status, size, index = unpack("iiq", report)
        if status == scheduler.BAD_INDEX_FOUND:
            return index_error(size, index)
        self.dismiss_workers("a worker died; reload the page to get threads again")
        return DeviceError(
            "A wasm worker thread died, so the result of this operation is incomplete. "
            "Run it again: work goes on with one thread until the page is reloaded."
        )


@cache
def machine() -> Machine:
    return Machine()
