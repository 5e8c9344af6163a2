"""Gather and Scatter, with every index checked. A row that has one index moves as vectors."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import Formulas
from tensorweb.backends.wasm.lanes import copy_element, load_lanes, store_lanes
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, Operands
from tensorweb.backends.wasm.rows import Stream, along, cursors_at, streams_of
from tensorweb.backends.wasm.values import I64, U64, Value
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import cast

_TILE = 2048  # elements
_CROSSED_WIDTH = 16  # few enough that the lines of far-apart rows stay cached
_GET = "get"  # stands for Gather among Scatter's `combine`s
_PLAIN_MOVES = (_GET, "set")


class _Indexer:
    """Turns indices into an offset, or reports one that is out of range and leaves the function."""

    def __init__(self, k: KernelBuilder, kinds: Sequence[DType], wraps: bool) -> None:
        self._builder, self._kinds, self._wraps = k, kinds, wraps
        self._sizes = loops.steps_in(k, "indexed_sizes", len(kinds))
        self._steps = loops.steps_in(k, "indexed_steps", len(kinds))

    def indexed(self, address: Value, places: Sequence[Value]) -> Value:
        k = self._builder
        for kind, place, size, step in zip(self._kinds, places, self._sizes, self._steps):
            given = k.load(I64, place, how="load" if kind is dtypes.int64 else "load32_s")
            limit = k.op("i64.extend_i32_u", size)
            index = given + (limit & given >> 63) if self._wraps else given
            with k.when(index.view(U64) >= limit):
                k.report_bad_index(given, size)
                k.leave()
            address = address + k.op("i32.wrap_i64", index) * step
        return address


@generator
def _move(
    k: KernelBuilder,
    combine: str,
    wraps: bool,
    dtype: DType,
    kinds: tuple[DType, ...],
    row: tuple[Stream, ...] | None,
) -> None:
    """The arrays are the indexed one, the plain one, and the indices. `row` has the first two."""
    target, source = (1, 0) if combine == _GET else (0, 1)

    def tile(rows: Value, columns: Value, *starts: Value) -> None:
        indexer = _Indexer(k, kinds, wraps)
        formula = None
        if combine not in _PLAIN_MOVES:
            formula = Formulas(k, cast(kernels.combined(combine, dtype), dtype))

        def move_row(places: Sequence[Value], streams: tuple[Stream, ...]) -> None:
            ends = indexer.indexed(places[0], places[2:]), places[1]
            cursors = cursors_at(k, streams, ends, loops.steps_in(k, "column_steps", 2))
            for four in along(k, columns, cursors, unroll=4):
                lanes = cursors[source].load(four)
                if formula:
                    (lanes,) = formula({0: cursors[target].load(four), 1: lanes})
                cursors[target].store(four, lanes)

        def move_element(places: Sequence[Value]) -> None:
            ends = indexer.indexed(places[0], places[2:]), places[1]
            if formula:
                loaded = {n: load_lanes(k, dtype, end, stride=0) for n, end in enumerate(ends)}
                store_lanes(k, dtype, ends[target], formula(loaded)[0], count=1)
            else:
                copy_element(k, dtype, ends[target], ends[source])

        for places in loops.stepping(k, rows, starts, "row_steps"):
            if row:
                move_row(places, row)
            else:
                for element in loops.stepping(k, columns, places, "column_steps"):
                    move_element(element)

    loops.each_tile(k, [k.array(n) for n in (target, source, *range(2, 2 + len(kinds)))], tile)


def _axis_with_one_index(axes: Sequence[Axis], inner: Axis, itemsize: int) -> Axis | None:
    """An outer axis that makes quicker rows than the innermost, as one check covers each."""
    for axis in reversed(axes):
        if axis.size >= _CROSSED_WIDTH and axis.steps[0] and not any(axis.steps[2:]):
            is_adjacent = abs(axis.steps[0]) == itemsize
            if inner.size < 4 or (is_adjacent and any(inner.steps[2:])):
                return axis
    return None


@planner(kernels.Gather)
@planner(kernels.Scatter)
def _plan_move(
    kernel: kernels.Gather | kernels.Scatter, outputs: Layouts, inputs: Layouts
) -> Launch:
    combine = kernel.combine if isinstance(kernel, kernels.Scatter) else _GET
    indexed, plain = (inputs[0], outputs[0]) if combine == _GET else (outputs[0], inputs[0])
    dtype, count = plain.dtype, kernel.indexed
    if combine in _PLAIN_MOVES:  # values that only move need no code of their own
        dtype = dtypes.BY_NAME[f"uint{8 * dtype.itemsize}"]
    steps = loops.byte_strides(indexed)
    arrays = Operands([dtype], [steps[count:]]) + Operands.of([plain, *inputs[1:]])

    # Where a Scatter sets one place twice the last position wins, so it keeps to their order.
    axes = loops.merged_axes(
        plain.shape, arrays.strides, range(plain.rank) if combine == "set" else plain.order
    )
    columns, width = axes.pop(), _TILE
    if combine != "set" and (better := _axis_with_one_index(axes, columns, dtype.itemsize)):
        axes.remove(better)
        axes.append(columns)
        columns, width = better, _CROSSED_WIDTH * (16 if columns.size < 4 else 1)
    rows = axes.pop() if combine == "set" and axes else loops.take_rows(axes, columns)
    width = min(columns.size, width)
    height = min(rows.size, _TILE // width)
    collides = combine != _GET and not columns.steps[0]
    is_row = columns.size >= 4 and not any(columns.steps[2:]) and not collides
    row = streams_of([dtype] * 2, columns.steps[:2]) if is_row else None
    return _move(combine, kernel.wraps, dtype, arrays.dtypes[2:], row).bind(
        outputs + inputs,
        cost=height * (5 + width * (0.2 if is_row else 1)),
        parallel=combine == _GET,
        indexed_sizes=indexed.shape[:count],
        indexed_steps=steps[:count],
        **loops.tiling(axes, rows, columns, height, width),
    )
