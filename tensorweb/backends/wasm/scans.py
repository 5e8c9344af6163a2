"""Scan: running sums and products, strictly in order, and for floats in float64."""

from __future__ import annotations

from itertools import accumulate

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.casts import cast_lanes
from tensorweb.backends.wasm.lanes import (
    Lanes,
    constant_lanes,
    elements,
    from_elements,
    vector_type,
)
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Operands
from tensorweb.backends.wasm.rows import Cursor, Four, Stream, along, cursors_at, streams_of
from tensorweb.backends.wasm.values import Value
from tensorweb.core import dtypes
from tensorweb.core.shapes import divide_up

_STRIP = 256  # lines that advance side by side
_UNIT = 4096  # elements


@generator
def _scan(k: KernelBuilder, combine: str, streams: tuple[Stream, ...], across: bool) -> None:
    """A tile's rows are the scanned axis, and each of its columns is one line."""
    (target, _), (source, _) = streams
    assert target and source
    wide = dtypes.int64 if target.itemsize == 8 else dtypes.int32
    wide = dtypes.float64 if source.is_floating_point else wide
    op, start = ("add", 0) if combine == "sum" else ("mul", 1)

    def joined(first: Value, second: Value) -> Value:
        return first.apply(op, second)

    def read(cursors: list[Cursor], four: Four) -> Lanes:
        return cast_lanes(k, cursors[1].load(four), source, wide)

    def write(cursors: list[Cursor], four: Four, lanes: Lanes) -> None:
        cursors[0].store(four, cast_lanes(k, lanes, wide, target))

    def line_by_line(length: Value, lines: Value, *starts: Value) -> None:
        kind = vector_type(wide)
        for places in loops.stepping(k, lines, starts, "column_steps"):
            cursors = cursors_at(k, streams, places, loops.steps_in(k, "row_steps", 2))
            total = k.variable(start, kind.lane)
            for four in along(k, length, cursors):
                _, *running = accumulate([total, *elements(read(cursors, four))], joined)
                total.set(running[-1])
                write(cursors, four, from_elements(kind, running))

    def side_by_side(length: Value, lines: Value, *starts: Value) -> None:
        totals = Cursor(k, Stream(wide), k.scratch)
        for _ in k.range(0, lines, 4):
            totals.store(Four(), constant_lanes(k, wide, start))
            totals.advance(4)
        for places in loops.stepping(k, length, starts, "row_steps"):
            cursors = cursors_at(k, streams, places, loops.steps_in(k, "column_steps", 2))
            totals.address.set(k.scratch)
            for four in along(k, lines, [*cursors, totals]):
                running = tuple(map(joined, totals.load(Four()), read(cursors, four)))
                totals.store(Four(), running)
                write(cursors, four, running)

    loops.each_tile(k, [k.array(0), k.array(1)], side_by_side if across else line_by_line)


@planner(kernels.Scan)
def _plan_scan(kernel: kernels.Scan, outputs: Layouts, inputs: Layouts) -> Launch:
    arrays = Operands.of(outputs + inputs)
    (line,), others = loops.split_axes(inputs[0], arrays.strides, [kernel.axis])
    lines = others.pop()
    across = lines.size >= 4 and (abs(lines.steps[1]) < abs(line.steps[1]) or line.size < 4)
    width = min(lines.size, _STRIP if across else divide_up(_UNIT, line.size))
    streams = streams_of(arrays.dtypes, (lines if across else line).steps)
    return _scan(kernel.combine, streams, across).bind(
        outputs + inputs,
        cost=width * line.size * 0.6,
        scratch=8 * _STRIP,
        **loops.tiling(others, line, lines, line.size, width),
    )
