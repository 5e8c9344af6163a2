"""Map: formulas over strided arrays, in tiles of rows and columns with vectors along the rows."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import formula_cost, operands_read
from tensorweb.backends.wasm.lanes import store_lanes, transposed
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, Operands
from tensorweb.backends.wasm.rows import (
    STRIDED,
    Cursor,
    RowFormulas,
    Stream,
    along,
    cursors_at,
    streams_of,
)
from tensorweb.backends.wasm.values import Value
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr

_TILE = 4096  # elements
_SQUARE = 64  # the side of a tile in which some input runs down the columns
_SHORT_ROW = 4
_CHEAP = 0.3  # nanoseconds for an element, below which the loop itself is worth unrolling
_STAGE_BYTES = 8 * _SQUARE * _SQUARE


def _stage(
    k: KernelBuilder, dtype: DType, source: Value, step: Value, size: Sequence[Value], stage: Value
) -> None:
    """Copy a tile whose columns are adjacent elements into a square in which its rows are."""
    rows, columns = size
    pitch, last = _SQUARE * dtype.itemsize, columns - 1
    for column in k.range(0, columns, 4):
        sources = [
            Cursor(k, Stream(dtype), source + k.min(column + n, last) * step) for n in range(4)
        ]
        target = k.variable(stage + column * dtype.itemsize)
        for four in along(k, rows, sources):
            for row, lanes in enumerate(transposed([cursor.load(four) for cursor in sources])):
                store_lanes(k, dtype, target, lanes, row * pitch)
            target += 4 * pitch


@generator
def _map(
    k: KernelBuilder,
    formulas: tuple[Expr, ...],
    streams: tuple[Stream, ...],
    staged: tuple[int, ...],
) -> None:
    """The streams are the outputs, then the operands that are read. Some come through a stage."""
    written, read = len(formulas), operands_read(*formulas)
    is_cheap = formula_cost(*formulas) < _CHEAP and all(mode != STRIDED for _, mode in streams)

    def tile(rows: Value, columns: Value, *corners: Value) -> None:
        starts = list(corners)
        steps = loops.steps_in(k, "column_steps", len(streams))
        for slot, number in enumerate(staged):
            dtype, starts[number] = streams[number].dtype, k.scratch + slot * _STAGE_BYTES
            assert dtype
            _stage(k, dtype, corners[number], steps[number], (rows, columns), starts[number])
        for places in loops.stepping(k, rows, starts, "staged_row_steps"):
            cursors = cursors_at(k, streams, places, steps)
            compute = RowFormulas(k, formulas, zip(read, cursors[written:]))
            for four in along(k, columns, cursors, unroll=4 if is_cheap else 1):
                for cursor, lanes in zip(cursors, compute(four)):
                    cursor.store(four, lanes)

    loops.each_tile(k, [*map(k.array, range(written)), *loops.addresses(k, read, written)], tile)


def _choose_tile(axes: list[Axis], sizes: Sequence[int]) -> tuple[Axis, Axis, int]:
    """Take the axes of the rows and of the columns out of a nest. Also gives a tile's width."""
    columns = axes.pop()
    if axes and columns.size < _SHORT_ROW and (longest := max(axes)).size > 2 * _SHORT_ROW:
        axes.remove(longest)
        return columns, longest, _TILE // 16
    for number, size in enumerate(sizes):
        for axis in axes:
            if size and axis.steps[number] == size < abs(columns.steps[number]):
                axes.remove(axis)
                return axis, columns, _SQUARE if axis.size >= _SHORT_ROW else _TILE // 16
    return loops.take_rows(axes, columns), columns, _TILE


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
    for number, size in enumerate(sizes):
        if (
            number >= written
            and width == _SQUARE
            and 0 < row_steps[number] == size < abs(steps[number])
        ):
            staged.append(number)
            row_steps[number], steps[number] = _SQUARE * size, size
    width = min(width, columns.size)
    height = min(rows.size, _SQUARE if staged else _TILE // width)
    streams = streams_of(arrays.dtypes, steps)
    slow = len(staged) + sum(mode == STRIDED for _, mode in streams)
    return _map(kernel.formulas, streams, tuple(staged)).bind(
        outputs + inputs,
        cost=height * (width + 8) * (formula_cost(*kernel.formulas) + 0.2 * slow),
        scratch=len(staged) * _STAGE_BYTES,
        staged_row_steps=row_steps,
        **loops.tiling(axes, rows, columns, height, width),
    )
