"""Map: formulas over strided arrays, in tiles of rows and columns with vectors along the rows."""

from __future__ import annotations

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import POSITION, Formulas, formula_cost, operands_read
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import FIXED, STRIDED, Axis, Cursor
from tensorweb.backends.wasm.values import I32, Value
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import dense_strides
from tensorweb.formula.expression import Expr

_TILE = 4096  # elements
_CROSSED_COLUMNS = 32  # where an input runs across the rows, few enough that its lines stay cached
_SHORT_ROW = 4
_CHEAP = 0.3  # nanoseconds for an element, below which the loop itself is worth unrolling


@generator
def _map(
    k: KernelBuilder,
    formulas: tuple[Expr, ...],
    dtypes: tuple[DType | None, ...],
    modes: tuple[str, ...],
) -> None:
    """The cursors are the outputs, then the operands that are read."""
    written, read = len(formulas), operands_read(*formulas)
    unroll = 4 if formula_cost(*formulas) < _CHEAP and STRIDED not in modes else 1

    @k.function(I32, I32, *[I32] * len(dtypes))
    def tile(rows: Value, columns: Value, *starts: Value) -> None:
        row_steps, steps = (
            [k.load(I32, k.table(name), 4 * number) for number in range(len(starts))]
            for name in ("row_steps", "column_steps")
        )
        for _ in k.range(0, rows):
            cursors = [
                Cursor(k, *parts) for parts in zip(dtypes, modes, starts, steps, strict=True)
            ]
            inputs = dict(zip(read, cursors[written:], strict=True))
            fixed = {n: inputs.pop(n).load() for n in read if inputs[n].mode == FIXED}
            compute = Formulas(k, *formulas, fixed=fixed)
            for ahead, count in loops.along(k, columns, cursors, unroll):
                results = compute({n: cursor.load(ahead, count) for n, cursor in inputs.items()})
                for cursor, lanes in zip(cursors, results, strict=False):
                    cursor.store(lanes, ahead, count)
            for start, step in zip(starts, row_steps, strict=True):
                start += step

    arrays = [*map(k.array, range(written))]
    arrays += [k.value(I32, 0) if n == POSITION else k.array(written + n) for n in read]
    for unit in k.range(k.begin, k.end):
        left = [k.argument("rows"), k.argument("columns")]
        rows, columns, *starts = loops.locate(k, "tiles", unit, left + arrays)
        tile(
            k.min(rows, k.argument("tile_rows")),
            k.min(columns, k.argument("tile_columns")),
            *starts,
        )


def _choose_tile(axes: list[Axis], sizes: list[int]) -> tuple[Axis, Axis, int]:
    """Take the axes of the rows and of the columns out of a nest. Also gives a tile's width."""
    columns = axes.pop()
    if not axes:
        return Axis(1, columns.steps), columns, _TILE
    if columns.size < _SHORT_ROW and (longest := max(axes)).size > 2 * _SHORT_ROW:
        axes.remove(longest)
        return columns, longest, _TILE // 16
    for number, size in enumerate(sizes):
        for axis in axes:
            if size and abs(axis.steps[number]) == size < abs(columns.steps[number]):
                axes.remove(axis)
                return axis, columns, _CROSSED_COLUMNS if axis.size > 8 else _TILE // 16
    rows = axes[-1] if axes[-1].size * columns.size >= 32 else max(axes)
    axes.remove(rows)
    return rows, columns, _TILE


@planner(kernels.Map)
def _plan_map(kernel: kernels.Map, outputs: Layouts, inputs: Layouts) -> Launch:
    shape = outputs[0].shape
    used = [
        *outputs,
        *(None if n == POSITION else inputs[n] for n in operands_read(*kernel.formulas)),
    ]
    dtypes = tuple([layout and layout.dtype for layout in used])
    strides = [loops.byte_strides(layout) if layout else dense_strides(shape) for layout in used]
    axes = loops.merged_axes(shape, strides, outputs[0].order)
    if outputs[0].size == 1:
        axes = [Axis(1, tuple([dtype.itemsize if dtype else 1 for dtype in dtypes]))]
    rows, columns, width = _choose_tile(axes, [dtype.itemsize if dtype else 0 for dtype in dtypes])
    width = min(width, columns.size)
    height = min(rows.size, _TILE // width)

    # Two counters move along with the arrays: the rows and the columns that are left.
    tiles = [Axis(axis.size, (0, 0, *axis.steps)) for axis in axes]
    tiles.append(Axis(rows.size, (-1, 0, *rows.steps)).blocks(height))
    tiles.append(Axis(columns.size, (0, -1, *columns.steps)).blocks(width))
    modes = tuple(map(loops.stepping, columns.steps, dtypes))
    return _map(kernel.formulas, dtypes, modes).bind(
        outputs + inputs,
        units=loops.turns(tiles),
        cost=height * (width + 8) * (formula_cost(*kernel.formulas) + 0.2 * modes.count(STRIDED)),
        tiles=loops.axes_table(tiles),
        rows=rows.size,
        columns=columns.size,
        tile_rows=height,
        tile_columns=width,
        row_steps=rows.steps,
        column_steps=columns.steps,
    )
