"""Compiled programs, laid out in memory so that the scheduler replays one in a single call.

Each step has its own copy of its launch's block. A replay brings a few words: the address of an
arena for the temporaries, those of the external buffers, and the scalars that vary. A list of
fixes copies them into the blocks. The arena is borrowed for the replay, so idle programs hold none.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import unpack
from typing import Any

from tensorweb.backends.interface import Program, Step
from tensorweb.backends.wasm.heap import Gaps, WasmStorage, aligned
from tensorweb.backends.wasm.launch import Binding, scalar_converter, scalar_type
from tensorweb.backends.wasm.machine import machine, words
from tensorweb.backends.wasm.scheduler import PROGRAM_HEADER_BYTES
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number


def _place_temporaries(program: Program) -> tuple[dict[int, int], int]:
    """Where each temporary lies in the arena, and the arena's size."""
    sizes = [aligned(buffer.size * buffer.dtype.itemsize or 1) for buffer in program.buffers]
    last_uses = program.last_uses()
    gaps = Gaps()
    gaps.release(0, 2 * sum(sizes) + 1)
    offsets: dict[int, int] = {}
    for number, step in enumerate(program.steps):
        touched = dict.fromkeys(buffer for buffer, _ in step.places if buffer in last_uses)
        for buffer in touched:
            if buffer not in offsets:
                offsets[buffer] = gaps.take(sizes[buffer])
        for buffer in touched:
            if last_uses[buffer] == number:
                gaps.release(offsets[buffer], sizes[buffer])
    return offsets, max((at + sizes[buffer] for buffer, at in offsets.items()), default=0)


def _scalar_words(value: Number, dtype: DType) -> tuple[int, ...]:
    encoded = scalar_type(dtype).encode(scalar_converter(dtype)(value))
    return unpack(f"{len(encoded) // 4}I", encoded)


class _Image:
    """The blocks of a program's steps, before they have a place in memory."""

    def __init__(self, program: Program, temporaries: dict[int, int]) -> None:
        self._program = program
        self._temporaries = temporaries
        self.data = bytearray(PROGRAM_HEADER_BYTES)
        self.starts: list[int] = []
        self.fixes: list[tuple[int, int, int]] = []  # a place here, a brought word, an addend
        # For each scalar that varies, by its number and dtype: the first word that brings it.
        self.varying: dict[tuple[int, DType], int] = {}
        self.brought = 1 + program.external

    def add(self, step: Step, binding: Binding) -> None:
        start, layouts = len(self.data), step.plan.outputs + step.plan.inputs
        self.starts.append(start)
        self.data += binding.block
        for number, field in binding.code.arrays.items():
            buffer, offset = step.places[number]
            offset *= layouts[number].dtype.itemsize
            if buffer in self._temporaries:
                self.fixes.append((start + field, 0, self._temporaries[buffer] + offset))
            else:
                self.fixes.append((start + field, 1 + buffer, offset))
        for leaf, field in binding.code.scalars.items():
            self._add_scalar(start + field, step.scalars[leaf.value], leaf.dtype)

    def _add_scalar(self, place: int, number: int, dtype: DType) -> None:
        constants, size = self._program.constants, scalar_type(dtype).lane_bytes
        if number < len(constants):
            self.data[place : place + size] = words(*_scalar_words(constants[number], dtype))
            return
        key = number - len(constants), dtype
        if key not in self.varying:
            self.varying[key] = self.brought
            self.brought += size // 4
        self.fixes += [(place + 4 * n, self.varying[key] + n, 0) for n in range(size // 4)]

    def install(self) -> tuple[WasmStorage, int]:
        """Write the program into memory. Gives its block, and where a replay's words go."""
        data, fixes, starts = self.data, self.fixes, self.starts
        block = machine().heap.reserve(
            len(data) + 12 * len(fixes) + 4 * (len(starts) + self.brought)
        )
        fixes_at = block.address + len(data)
        steps_at = fixes_at + 12 * len(fixes)
        brought_at = steps_at + 4 * len(starts)
        data[:PROGRAM_HEADER_BYTES] = words(fixes_at, len(fixes), steps_at, len(starts))
        for place, word, addend in fixes:
            data += words(block.address + place, brought_at + 4 * word, addend)
        data += words(*[block.address + start for start in starts])
        machine().write(block.address, data)
        return block, brought_at


class LinkedProgram:
    def __init__(self, program: Program) -> None:
        temporaries, arena_bytes = _place_temporaries(program)
        image = _Image(program, temporaries)
        self._bindings: list[Binding] = []  # which keep the kernels in the table
        for step in program.steps:
            self._bindings.append(step.plan.launch.binding)  # type: ignore[attr-defined]
            image.add(step, self._bindings[-1])
        self._block, self._brought_at = image.install()
        self._varying = image.varying
        self._arena = machine().heap.allocator(dtypes.uint8, arena_bytes, counted=False)
        self._run = machine().engine.replay

    def replay(self, external: Sequence[Any], varying: Sequence[Number]) -> None:
        arena = self._arena()
        brought = [storage.address for storage in external]
        for number, dtype in self._varying:
            brought += _scalar_words(varying[number], dtype)
        if self._run(self._block.address, self._brought_at, arena.address, *brought):
            raise machine().failure()
