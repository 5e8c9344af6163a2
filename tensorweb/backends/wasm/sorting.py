"""Sort: each line becomes unsigned keys with their indices, which are sorted a byte at a time."""

from __future__ import annotations

from typing import NamedTuple

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.lanes import copy_element
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planned, planner
from tensorweb.backends.wasm.loops import Operands
from tensorweb.backends.wasm.rows import Cursor, Four, RowFormulas, Stream, along, streams_of
from tensorweb.backends.wasm.values import I32, I32X4, U32, U64, Type, Value
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import layout_of
from tensorweb.core.shapes import divide_up
from tensorweb.core.storage import Array
from tensorweb.formula.expression import Expr, bitcast

_LONGEST_BY_INSERTION = 40
_MOST_SCRATCH = 1 << 20
_COUNTS_BYTES = 4 * 256
_UNIT = 512  # elements


class _SortWithRoom(NamedTuple):
    """A sort whose lines are too long for scratch. Its third output is room to work in."""

    axis: int
    descending: bool


def _key(dtype: DType, descending: bool) -> Expr:
    """Unsigned, so that its highest byte sorts like the others."""
    key = kernels.sort_key(dtype, descending)
    unsigned = dtypes.uint64 if dtype.itemsize == 8 else dtypes.uint32
    return bitcast(key ^ key.dtype.limits()[0], unsigned)


class _Line:
    """Keys in one half of the room, and after them their indices. The other half is spare."""

    def __init__(self, k: KernelBuilder, kind: Type, room: Value, length: Value) -> None:
        self._builder, self._kind, self.length = k, kind, length
        self._counts = room
        self._keys_bytes = (length + 4) * kind.lane_bytes
        self.keys = k.variable(room + _COUNTS_BYTES)
        self._spare = k.variable(self.keys + self._keys_bytes + length * 4)

    def key(self, number: Value) -> Value:
        return self._builder.load(self._kind, self.keys + number * self._kind.lane_bytes)

    def index(self, number: Value) -> Value:
        return self._builder.load(I32, self.keys + self._keys_bytes + number * 4)

    def put(self, half: Value, number: Value, key: Value, index: Value) -> None:
        self._builder.store(half + number * self._kind.lane_bytes, key)
        self._builder.store(half + self._keys_bytes + number * 4, index)

    def sort_by_insertion(self) -> None:
        k = self._builder
        for number in k.range(0, self.length):
            key, place = self.key(number), k.variable(number)
            with k.loop(lambda: (place > 0) & (self.key(place - 1) > key)):  # noqa: B023
                self.put(self.keys, place, self.key(place - 1), self.index(place - 1))
                place -= 1
            self.put(self.keys, place, key, number)

    def sort_by_bytes(self) -> None:
        k, first = self._builder, self.key(self._builder.value(I32, 0))
        differing = k.variable(0, self._kind)
        for number in k.range(0, self.length):
            key = self.key(number)
            differing.set(differing | key ^ first)
            self.put(self.keys, number, key, number)
        for byte in k.range(0, self._kind.lane_bytes):
            with k.when((differing & 255).ne(0)):
                self._distribute(byte)
            differing.set(differing >> 8)

    def _distribute(self, byte: Value) -> None:
        """Move the keys to the spare half in the order of one byte, and change halves."""
        k, size = self._builder, self._kind.lane_bytes

        def counter(number: Value) -> Value:
            return self._counts + k.load(I32, self.keys + byte + number * size, how="load8_u") * 4

        for offset in k.range(0, _COUNTS_BYTES, 16):
            k.store(self._counts + offset, k.value(I32X4, 0))
        for number in k.range(0, self.length):
            place = counter(number)
            k.store(place, k.load(I32, place) + 1)
        before = k.variable(0)
        for offset in k.range(0, _COUNTS_BYTES, 4):
            count = k.load(I32, self._counts + offset)
            k.store(self._counts + offset, before)
            before += count
        for number in k.range(0, self.length):
            place = counter(number)
            rank = k.load(I32, place)
            k.store(place, rank + 1)
            self.put(self._spare, rank, self.key(number), self.index(number))
        filled = k.variable(self._spare)
        self._spare.set(self.keys)
        self.keys.set(filled)


@generator
def _sort(k: KernelBuilder, stream: Stream, descending: bool, has_room: bool) -> None:
    """A tile's rows are the sorted axis. The arrays are the values, the indices and the input."""
    dtype = stream.dtype
    assert dtype
    key = _key(dtype, descending)

    @k.function(I32, I32, I32, I32)
    def sort_line(length: Value, values: Value, indices: Value, source: Value) -> None:
        room = k.array(2) if has_room else k.scratch
        line = _Line(k, U64 if key.dtype.itemsize == 8 else U32, room, length)
        step = loops.steps_in(k, "row_steps", 3)[2]
        cursors = [Cursor(k, stream, source, step), Cursor(k, Stream(key.dtype), line.keys)]
        keys = RowFormulas(k, [key], [(0, cursors[0])])
        for four in along(k, length, cursors):
            cursors[1].store(Four(), keys(four)[0])
        with k.when(length <= _LONGEST_BY_INSERTION):
            line.sort_by_insertion()
        with k.otherwise():
            line.sort_by_bytes()
        number = k.variable(0)
        for value_at, index_at in loops.stepping(k, length, [values, indices], "row_steps"):
            index = line.index(number)
            copy_element(k, dtype, value_at, source + index * step)
            k.store(index_at, k.op("i64.extend_i32_u", index))
            number += 1

    def tile(length: Value, lines: Value, *starts: Value) -> None:
        for places in loops.stepping(k, lines, starts, "column_steps"):
            sort_line(length, *places)

    loops.each_tile(k, [k.array(0), k.array(1), k.array(2 + has_room)], tile)


@planner(kernels.Sort)
@planner(_SortWithRoom)
def _plan_sort(
    kernel: kernels.Sort | _SortWithRoom, outputs: Layouts, inputs: Layouts
) -> Launch | Recipe:
    (source,), has_room = inputs, isinstance(kernel, _SortWithRoom)
    arrays = Operands.of([*outputs[:2], source])
    (line,), others = loops.split_axes(source, arrays.strides, [kernel.axis])
    room_bytes = _COUNTS_BYTES + 2 * (line.size + 4) * (max(source.dtype.itemsize, 4) + 4)
    if room_bytes > _MOST_SCRATCH and not has_room:
        room = layout_of(source.device, dtypes.int64, (room_bytes // 8,))
        plan = planned(_SortWithRoom(*kernel), (*outputs, room), inputs)

        def steps(values: Array, indices: Array, source: Array) -> None:
            dispatch.launch(plan, values, indices, dispatch.allocate(room), source)

        return Recipe(steps)
    lines = others.pop()
    width = min(lines.size, divide_up(_UNIT, line.size))
    return _sort(streams_of(arrays.dtypes, line.steps)[2], kernel.descending, has_room).bind(
        outputs + inputs,
        cost=width * line.size * 12,
        scratch=0 if has_room else room_bytes,
        parallel=not has_room,
        **loops.tiling(others, line, lines, line.size, width),
    )
