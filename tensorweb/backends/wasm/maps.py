"""Map: formulas over strided arrays, in tiles of rows and columns with vectors along the rows."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import formula_cost, operands_read
from tensorweb.backends.wasm.lanes import packed, store_lanes, transposed
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, Operands
from tensorweb.backends.wasm.rows import (
    ADJACENT,
    FIXED,
    STRIDED,
    Cursor,
    Four,
    RowFormulas,
    Stream,
    along,
    cursors_at,
    streams_of,
)
from tensorweb.backends.wasm.values import I8X16, Value
from tensorweb.formula.expression import Expr

_TILE = 4096  # elements
_LONGEST_ROW = 8192
_SQUARE = 64  # the side of a tile in which some input runs down the columns
_SHORT_ROW = 4
_STAGE_BYTES = 8 * _SQUARE * _SQUARE


def _stage(
    k: KernelBuilder,
    stream: Stream,
    source: Value,
    steps: Sequence[Value],
    size: Sequence[Value],
    stage: Value,
) -> None:
    """Copy a tile that runs down its columns, as `stream` does, into a square that runs across."""
    (rows, columns), (down, across), dtype = size, steps, stream.dtype
    assert dtype
    pitch, last = _SQUARE * dtype.itemsize, columns - 1
    for column in k.range(0, columns, 4):
        tops = [source + k.min(column + n, last) * across for n in range(4)]
        sources = [Cursor(k, stream, top, down) for top in tops]
        target = k.variable(stage + column * dtype.itemsize)
        for four in along(k, rows, sources):
            for row, lanes in enumerate(transposed([cursor.load(four) for cursor in sources])):
                store_lanes(k, dtype, target, lanes, row * pitch)
            target += 4 * pitch


def _move_bytes(
    k: KernelBuilder, length: Value, cursors: Sequence[Cursor], compute: RowFormulas
) -> Value:
    """Copy or fill most of a row in whole vectors, whatever its dtype. Gives what is left."""
    target, *sources = (cursor for cursor in cursors if cursor.mode == ADJACENT)
    assert target.dtype
    pattern = None if sources else packed(k, target.dtype, compute(Four())[0])
    left, per_line = k.variable(length), 64 // target.dtype.itemsize
    with k.loop(lambda: left >= per_line):
        for offset in range(0, 64, 16):
            vector = k.load(I8X16, sources[0].address, offset) if pattern is None else pattern
            k.store(target.address, vector, offset)
        for cursor in cursors:
            cursor.advance(per_line)
        left -= per_line
    return left


@generator
def _map(
    k: KernelBuilder,
    formulas: tuple[Expr, ...],
    streams: tuple[Stream, ...],
    staged: tuple[tuple[int, Stream], ...],
) -> None:
    """The streams are the outputs, then the operands that are read. Some come through a stage."""
    written, read = len(formulas), operands_read(*formulas)
    modes = [mode for _, mode in streams]
    is_copy = formulas[0].op == "operand" and modes == [ADJACENT, ADJACENT]
    is_plain = written == 1 and (is_copy or modes == [ADJACENT] + [FIXED] * len(read))

    def tile(rows: Value, columns: Value, *corners: Value) -> None:
        starts = list(corners)
        steps = loops.steps_in(k, "column_steps", len(streams))
        for slot, (number, stream) in enumerate(staged):
            starts[number] = k.scratch + slot * _STAGE_BYTES
            both = loops.steps_in(k, "row_steps", number + 1)[number], steps[number]
            _stage(k, stream, corners[number], both, (rows, columns), starts[number])
        for places in loops.stepping(k, rows, starts, "staged_row_steps"):
            cursors = cursors_at(k, streams, places, steps)
            compute = RowFormulas(k, formulas, zip(read, cursors[written:]))
            left = _move_bytes(k, columns, cursors, compute) if is_plain else columns
            compute.store_row(left, cursors[:written], unroll=not is_plain)

    loops.each_tile(k, [*map(k.array, range(written)), *loops.addresses(k, read, written)], tile)


def _runs_down(row_step: int, column_step: int, size: int) -> bool:
    """Whether an array's neighbours in memory lie in a column, and not in a row."""
    return 0 < abs(row_step) <= 4 * size and abs(column_step) > max(abs(row_step), size)


def _choose_tile(axes: list[Axis], sizes: Sequence[int]) -> tuple[Axis, Axis, int]:
    """Take the axes of the rows and of the columns out of a nest. Also gives a tile's width."""
    columns = axes.pop()
    if axes and columns.size < _SHORT_ROW and (longest := max(axes)).size > 2 * _SHORT_ROW:
        axes.remove(longest)
        return columns, longest, _TILE // 16
    for number, size in enumerate(sizes):
        for axis in reversed(axes):
            if _runs_down(axis.steps[number], columns.steps[number], size):
                axes.remove(axis)
                return axis, columns, _SQUARE if axis.size >= _SHORT_ROW else _TILE // 16
    return loops.take_rows(axes, columns), columns, _LONGEST_ROW


@planner(kernels.Map)
def _plan_map(kernel: kernels.Map, outputs: Layouts, inputs: Layouts) -> Launch:
    shape, written = outputs[0].shape, len(outputs)
    arrays = Operands.of(outputs) + Operands.read(inputs, operands_read(*kernel.formulas), shape)
    sizes = [dtype.itemsize if dtype else 0 for dtype in arrays.dtypes]
    axes = loops.merged_axes(shape, arrays.strides, outputs[0].order)
    if outputs[0].size == 1:  # any steps will do, and these share the code of most other shapes
        axes = [Axis(1, tuple([size or 1 for size in sizes]))]
    rows, columns, width = _choose_tile(axes, sizes)

    row_steps, steps = list(rows.steps), list(columns.steps)
    staged = []
    for number, stream in enumerate(streams_of(arrays.dtypes, rows.steps)):
        size = sizes[number]
        if (
            number >= written
            and width == _SQUARE
            and _runs_down(row_steps[number], steps[number], size)
        ):
            staged.append((number, stream))
            row_steps[number], steps[number] = _SQUARE * size, size
    width = min(width, columns.size)
    height = min(rows.size, _SQUARE if staged else max(_TILE // width, 1))
    streams = streams_of(arrays.dtypes, steps)
    slow = len(staged) + sum(mode == STRIDED for _, mode in streams)
    return _map(kernel.formulas, streams, tuple(staged)).bind(
        outputs + inputs,
        cost=height * (width + 8) * (formula_cost(*kernel.formulas) + 0.2 * slow),
        scratch=len(staged) * _STAGE_BYTES,
        staged_row_steps=row_steps,
        **loops.tiling(axes, rows, columns, height, width),
    )
