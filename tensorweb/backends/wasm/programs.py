"""Compiled programs, laid out in memory so that the scheduler replays one in a single call.

Each step has its own copy of its launch's block. A replay brings a few words: the address of an
arena for the temporaries, those of the external buffers, and the scalars that vary. A list of
fixes copies them into the blocks. The arena is borrowed for the replay, so idle programs hold none.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import unpack
from typing import Any

from tensorweb.backends.interface import Program
from tensorweb.backends.wasm.heap import Gaps, aligned
from tensorweb.backends.wasm.launch import scalar_converter, scalar_type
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


class LinkedProgram:
    def __init__(self, program: Program) -> None:
        self._machine = machine()
        self._run = self._machine.engine.replay
        temporaries, arena_bytes = _place_temporaries(program)
        self._arena = self._machine.heap.allocator(dtypes.uint8, arena_bytes, counted=False)
        self._bindings = [step.plan.launch.binding for step in program.steps]  # type: ignore[attr-defined]
        # For each scalar that varies, by its number and dtype: its first word among a replay's.
        self._varying: dict[tuple[int, DType], int] = {}
        brought = 1 + program.external

        image = bytearray(PROGRAM_HEADER_BYTES)
        starts: list[int] = []
        fixes: list[tuple[int, int, int]] = []  # a place in the image, a word's number, an addend
        for step, binding in zip(program.steps, self._bindings):
            start = len(image)
            starts.append(start)
            image += binding.block
            for number, field in binding.code.arrays.items():
                buffer, offset = step.places[number]
                offset *= (step.plan.outputs + step.plan.inputs)[number].dtype.itemsize
                if buffer in temporaries:
                    fixes.append((start + field, 0, temporaries[buffer] + offset))
                else:
                    fixes.append((start + field, 1 + buffer, offset))
            for leaf, field in binding.code.scalars.items():
                number, at = step.scalars[leaf.value], start + field
                size = scalar_type(leaf.dtype).lane_bytes
                if number < len(program.constants):
                    image[at : at + size] = words(
                        *_scalar_words(program.constants[number], leaf.dtype)
                    )
                    continue
                key = number - len(program.constants), leaf.dtype
                if key not in self._varying:
                    self._varying[key] = brought
                    brought += size // 4
                fixes += [(at + 4 * n, self._varying[key] + n, 0) for n in range(size // 4)]

        self._block = self._machine.heap.reserve(
            len(image) + 4 * (3 * len(fixes) + len(starts) + brought)
        )
        base = self._block.address
        fixes_at = base + len(image)
        steps_at = fixes_at + 12 * len(fixes)
        self._brought_at = steps_at + 4 * len(starts)
        image[:PROGRAM_HEADER_BYTES] = words(fixes_at, len(fixes), steps_at, len(starts))
        for place, word, addend in fixes:
            image += words(base + place, self._brought_at + 4 * word, addend)
        image += words(*[base + start for start in starts])
        self._machine.write(base, image)

    def replay(self, external: Sequence[Any], varying: Sequence[Number]) -> None:
        arena = self._arena()
        brought = [storage.address for storage in external]
        for number, dtype in self._varying:
            brought += _scalar_words(varying[number], dtype)
        if self._run(self._block.address, self._brought_at, arena.address, *brought):
            raise self._machine.failure()
