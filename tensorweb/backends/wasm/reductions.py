"""Reduce: vectors run along the reduced axes or across the kept ones, whichever reads faster.

Either way, a unit of work gathers the totals for a strip of outputs in scratch, and then puts
them through the tail.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import Any

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm import folds, loops
from tensorweb.backends.wasm.casts import cast_lanes
from tensorweb.backends.wasm.folds import Fold, Reader
from tensorweb.backends.wasm.formulas import (
    POSITION,
    best_unroll,
    formula_cost,
    operands_read,
    tail_operands,
)
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planned, planner
from tensorweb.backends.wasm.loops import Axis, Operands
from tensorweb.backends.wasm.rows import (
    Cursor,
    Four,
    RowFormulas,
    Stream,
    along,
    cursors_at,
    groups_along,
    streams_of,
)
from tensorweb.backends.wasm.values import Value
from tensorweb.core.dtypes import DType, bool_
from tensorweb.core.layout import MAX_RANK, Layout, layout_of
from tensorweb.core.shapes import dense_strides, divide_up, memory_order
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import Expr, operand

_STRIP = 1024  # outputs
_TOTALS_BYTES = 8 * (_STRIP + 4)  # of their values, and again of their indices
_ROWS_AT_ONCE = 8  # across: few enough for the cache's ways, whatever their stride
_UNIT_NANOSECONDS = 4_000
_WORTH_SPLITTING = 100_000  # nanoseconds in one unit
_PARTS = 16


def _folded_term(kernel: kernels.Reduce) -> Expr:
    """The formula `before`, but an extreme of widened bools is found in bools, which stop early."""
    term = kernel.before
    is_widened_bool = term.op == "cast" and term.args[0].dtype is bool_
    return term.args[0] if is_widened_bool and kernel.combine in ("min", "max") else term


@generator
def _reduce(
    k: KernelBuilder,
    kernel: kernels.Reduce,
    sources: tuple[Stream, ...],
    results: tuple[Stream, ...],
    across: bool,
) -> None:
    """Sources are what `before` reads, then any index. Results are the output and the tail's."""
    combine, term = kernel.combine, _folded_term(kernel)
    dtype, read, is_arg = term.dtype, operands_read(term), combine.startswith("arg")
    unroll = min(best_unroll(term), 2 if is_arg or dtype.itemsize == 8 else 4)

    def reader(cursors: list[Cursor]) -> Reader:
        before, indices = RowFormulas(k, [term], zip(read, cursors)), cursors[len(read) :]
        return lambda group: [
            (*values, *[index.load(four) for index in indices])
            for four, values in zip(group, before.together(group))
        ]

    def totals_of(fold: Fold) -> list[Cursor]:
        places = k.scratch, k.scratch + _TOTALS_BYTES
        return [Cursor(k, Stream(kind), place) for kind, place in zip(fold.dtypes, places)]

    def fold_along(width: Value, starts: Sequence[Value]) -> None:
        totals = totals_of(Fold.total(k, combine, dtype))
        for places in loops.stepping(k, width, starts, "column_steps"):
            total = folds.fold_span(k, combine, dtype, sources, places, reader, unroll)
            for cursor, lanes in zip(totals, total.state):
                cursor.store(Four(0, 1), lanes)
                cursor.advance(1)

    def fold_across(width: Value, starts: Sequence[Value]) -> None:
        total = Fold.total(k, combine, dtype)
        totals = totals_of(total)
        for _ in k.range(0, width, 4):
            for cursor, lanes in zip(totals, total.state):
                cursor.store(Four(), lanes)
                cursor.advance(4)
        column_steps = loops.steps_in(k, "column_steps", len(starts))
        for depth, places, steps in folds.span_rows(k, starts, _ROWS_AT_ONCE):
            tops, totals = cursors_at(k, sources, places, column_steps), totals_of(total)
            for group in groups_along(k, width, tops + totals, unroll):
                cursors = cursors_at(k, sources, [top.address for top in tops], column_steps)
                running = [Fold(k, combine, dtype) for _ in group]
                for _ in k.range(0, depth):
                    for fold, state in zip(running, reader(cursors)(group)):
                        fold.add(state, Four())
                    for cursor, step in zip(cursors, steps):
                        cursor.address += step
                for fold, four in zip(running, group):
                    total.set(tuple(cursor.load(Four(four.ahead)) for cursor in totals))
                    total.merge(fold)
                    for cursor, lanes in zip(totals, total.state):
                        cursor.store(Four(four.ahead), lanes)

    def strip(_: Value, width: Value, *starts: Value) -> None:
        count = len(sources)
        (fold_across if across else fold_along)(width, starts[:count])
        steps = loops.steps_in(k, "column_steps", len(starts))
        cursors = cursors_at(k, results, starts[count:], steps[count:])
        tail = RowFormulas(k, [kernel.tail], zip(tail_operands(kernel.tail), cursors[1:]))
        total = totals_of(Fold.total(k, combine, dtype))[-1]
        assert total.dtype
        for four in along(k, width, [total, *cursors]):
            result = cast_lanes(k, total.load(Four()), total.dtype, kernels.reduced_dtype(kernel))
            cursors[0].store(four, tail(four, {0: result})[0])

    arrays = loops.addresses(k, [*read, *[POSITION] * is_arg], 1)
    arrays += [k.array(0), *loops.addresses(k, tail_operands(kernel.tail), kernel.arity)]
    loops.each_tile(k, arrays, strip)


def _reading_cost(axis: Axis, dtypes: Sequence[DType | None], overhead: float) -> float:
    """Roughly the nanoseconds that an element takes if vectors run along this axis."""
    cost = overhead / axis.size
    for dtype, step in zip(dtypes, axis.steps):
        if dtype and step not in (0, dtype.itemsize):
            cost += 0.3 if abs(step) < 64 else 1
    return cost


@planner(kernels.Reduce)
def _plan_reduce(kernel: kernels.Reduce, outputs: Layouts, inputs: Layouts) -> Launch | Recipe:
    shape, is_arg = inputs[0].shape, kernel.combine.startswith("arg")
    sources = Operands.read(inputs, operands_read(kernel.before), shape)
    order = memory_order(shape, *[layout.strides for layout in inputs[: kernel.arity]])
    if is_arg:
        counted = [size if axis in kernel.axes else 1 for axis, size in enumerate(shape)]
        steps = [step * (axis in kernel.axes) for axis, step in enumerate(dense_strides(counted))]
        sources += Operands([None], [tuple(steps)])
    extras = [inputs[kernel.arity + number - 1] for number in tail_operands(kernel.tail)]
    results = Operands.of([*outputs, *extras])
    # The first winner is found by meeting the elements in order.
    reduced = sorted(kernel.axes) if is_arg else [axis for axis in order if axis in kernel.axes]
    span = loops.merged_axes(shape, sources.strides, reduced)
    kept = loops.merged_axes(
        shape, (sources + results).strides, [a for a in order if a not in reduced]
    )

    depth = loops.turns(span)
    columns = min(reversed(kept), key=lambda axis: _reading_cost(axis, sources.dtypes, 3))
    across_cost = _reading_cost(columns, sources.dtypes, 3) + 0.5 / min(span[-1].size, 8)
    along_cost = _reading_cost(span[-1], sources.dtypes, 8)
    across = across_cost < along_cost and columns.size > 1
    if not across:
        columns = max(kept)
    kept.remove(columns)
    output_cost = depth * (formula_cost(kernel.before) + min(across_cost, along_cost)) + 1
    width = _STRIP if across else ceil(_UNIT_NANOSECONDS / output_cost)
    width = min(width, _STRIP, columns.size)
    tiles = loops.tiling(kept, columns.once(), columns, 1, width)

    is_long = tiles["units"] < _PARTS // 2 and width * output_cost > _WORTH_SPLITTING
    can_split = (
        not is_arg and POSITION not in operands_read(kernel.before) and len(shape) < MAX_RANK
    )
    if is_long and can_split and (axes := [axis for axis in reduced if shape[axis] >= 2 * _PARTS]):
        return _in_parts(kernel, axes[0], outputs[0], inputs)

    count = len(sources.dtypes)
    code = _reduce(
        kernel._replace(axes=()),
        streams_of(sources.dtypes, columns.steps[:count] if across else span[-1].steps),
        streams_of(results.dtypes, columns.steps[count:]),
        across,
    )
    return code.bind(
        outputs + inputs,
        cost=width * output_cost,
        scratch=2 * _TOTALS_BYTES,
        **tiles,
        **folds.spanning(span),
    )


def _in_parts(kernel: kernels.Reduce, axis: int, output: Layout, inputs: Layouts) -> Recipe:
    """Reduce parts of one axis apart, which threads can share, and then their results."""
    dtype, arity = kernel.before.dtype, kernel.arity
    length = divide_up(inputs[0].shape[axis], _PARTS)
    whole, left = divmod(inputs[0].shape[axis], length)
    partials = layout_of(output.device, dtype, (whole + bool(left), *output.shape))

    def stacked(layouts: Layouts, count: int = 1, size: int = 1) -> Layouts:
        """Consecutive parts of the axis, along a new leading one."""
        shape = (count, *layouts[0].shape[:axis], size, *layouts[0].shape[axis + 1 :])
        return tuple(x.restrided(shape, (size * x.strides[axis], *x.strides)) for x in layouts)

    first = kernel._replace(axes=tuple(a + 1 for a in kernel.axes), tail=operand(0, dtype))
    passes = []  # the whole parts, and then a shorter one; each with the count of parts before it
    for done, count, size in (0, whole, length), (whole, 1, left):
        if size:
            results = partials.restrided((count, *output.shape))
            passes.append((done, planned(first, (results,), stacked(inputs[:arity], count, size))))
    target, *extras = stacked((output, *inputs[arity:]))
    second = kernel._replace(axes=(0,), arity=1, before=operand(0, dtype))
    last = planned(second, (target,), (partials, *extras))

    def steps(result: Array, *operands: Any) -> None:
        totals = dispatch.allocate(partials)
        for done, plan in passes:
            parts = [
                view_of(x._storage, layout, x._offset + done * length * layout.strides[axis + 1])
                for x, layout in zip(operands, plan.inputs)
            ]
            place = view_of(totals._storage, plan.outputs[0], done * output.size)
            dispatch.launch(plan, place, *parts, *operands[len(inputs) :])
        dispatch.launch(last, result, totals, *operands[arity:])

    return Recipe(steps)
