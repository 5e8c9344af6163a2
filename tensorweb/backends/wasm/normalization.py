"""Softmax and Normalize: a few passes over each span of elements while it is in the cache.

Both decline rows that are not adjacent in memory, or short and many: reducing across is quicker.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, prod
from struct import pack, unpack
from typing import Any

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import folds, loops
from tensorweb.backends.wasm.folds import Reader, State
from tensorweb.backends.wasm.formulas import Formulas, best_unroll, formula_cost, tail_operands
from tensorweb.backends.wasm.lanes import Lanes
from tensorweb.backends.wasm.launch import Code, KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Operands
from tensorweb.backends.wasm.rows import (
    ADJACENT,
    Cursor,
    Four,
    RowFormulas,
    Stream,
    along,
    streams_of,
)
from tensorweb.backends.wasm.values import F64X2, Value
from tensorweb.core.dtypes import DType, float64
from tensorweb.core.shapes import Shape
from tensorweb.formula.exponential import log, quick_exp
from tensorweb.formula.expression import Expr, cast, operand, sqrt, widen

_LONGEST_SOFTMAX = 1 << 18  # elements, whose exponentials wait in scratch
_SHORT, _MANY = 8, 4096  # elements in a row, and in all
_UNIT_NANOSECONDS = 2_000


class _Span:
    """The elements that are normalised together. Its arrays are the input, output and tail's.

    In its formulas, operand 0 is an element and the next operands are the `statistics` so far.
    """

    def __init__(
        self, k: KernelBuilder, streams: Sequence[Stream], starts: Sequence[Value]
    ) -> None:
        self._builder, self._streams, self._starts = k, streams, starts
        self._statistics: dict[int, Lanes] = {}
        assert streams[0].dtype
        self.element = widen(operand(0, streams[0].dtype))

    def keep(self, lanes: Lanes, dtype: DType) -> Expr:
        """Make a statistic known to later formulas."""
        self._statistics[len(self._statistics) + 1] = lanes
        return operand(len(self._statistics), dtype)

    def compute(self, formula: Expr) -> Expr:
        """A statistic from others."""
        return self.keep(Formulas(self._builder, formula)(self._statistics)[0], formula.dtype)

    def _reader(self, formula: Expr, source: Cursor) -> RowFormulas:
        return RowFormulas(self._builder, [formula], [(0, source)], self._statistics)

    def fold(self, combine: str, formula: Expr, save: bool = False) -> Expr:
        """A statistic of a formula's values. With `save`, they also go to scratch, in order."""
        k = self._builder
        saved = Cursor(k, Stream(formula.dtype), k.scratch)

        def reader(cursors: list[Cursor]) -> Reader:
            compute = self._reader(formula, cursors[0])
            cursors += [saved] * save  # so that the loop moves it on with the others

            def read(group: Sequence[Four]) -> list[State]:
                states = [tuple(results) for results in compute.together(group)]
                if save:
                    for four, (lanes,) in zip(group, states):
                        saved.store(Four(four.ahead), lanes)
                return states

            return read

        span, unroll = (self._streams[:1], self._starts), best_unroll(formula)
        total = folds.fold_span(k, combine, formula.dtype, *span, reader, unroll)
        return self.keep(total.state[0], total.dtypes[0])

    def finish(self, formula: Expr, tail: Expr, saved: bool = False) -> None:
        """Store the tail of a formula. If `saved`, its operand 0 is what a fold saved."""
        k = self._builder
        from_scratch = Cursor(k, Stream(formula.dtype), k.scratch)
        for length, cursors in folds.span_cursors(k, self._streams, self._starts):
            if saved:
                cursors[0] = from_scratch
            compute = self._reader(formula, cursors[0])
            finish = RowFormulas(k, [tail], zip(tail_operands(tail), cursors[2:]))
            for four in along(k, length, cursors, 2):
                cursors[1].store(four, finish(four, {0: compute(four)[0]})[0])


def _each_span(
    k: KernelBuilder, tail: Expr, streams: Sequence[Stream], body: Callable[[_Span], None]
) -> None:
    def strip(_: Value, width: Value, *starts: Value) -> None:
        for places in loops.stepping(k, width, starts, "column_steps"):
            body(_Span(k, streams, places))

    loops.each_tile(k, [k.array(1), k.array(0), *loops.addresses(k, tail_operands(tail), 1)], strip)


@generator
def _softmax(k: KernelBuilder, is_log: bool, tail: Expr, streams: tuple[Stream, ...]) -> None:
    def body(span: _Span) -> None:
        dtype = span.element.dtype
        shifted = span.element - span.fold("max", span.element)
        total = cast(span.fold("sum", quick_exp(shifted), save=not is_log), dtype)
        if is_log:
            span.finish(shifted - span.compute(log(total)), tail)
        else:
            span.finish(operand(0, dtype) * span.compute(1 / total), tail, saved=True)

    _each_span(k, tail, streams, body)


@generator
def _normalize(k: KernelBuilder, centred: bool, tail: Expr, streams: tuple[Stream, ...]) -> None:
    def body(span: _Span) -> None:
        dtype, numbers = span.element.dtype, k.table("numbers")
        share, epsilon = (
            span.keep((k.load(F64X2, numbers, offset, "load64_splat"),) * 2, float64)
            for offset in (0, 8)
        )
        deviation = span.element
        if centred:
            deviation -= span.compute(cast(span.fold("sum", span.element) * share, dtype))
        variance = span.fold("sum", deviation * deviation) * share
        span.finish(deviation * span.compute(1 / sqrt(cast(variance + epsilon, dtype))), tail)

    _each_span(k, tail, streams, body)


def _bind(
    code: Callable[[Expr, tuple[Stream, ...]], Code],
    axes: Shape,
    tail: Expr,
    layouts: Layouts,
    element_cost: float,
    **arguments: Any,
) -> Launch | None:
    output, source = layouts[:2]
    arrays = Operands.of([source, output, *[layouts[1 + number] for number in tail_operands(tail)]])
    span, kept = loops.split_axes(source, arrays.strides, axes)
    streams = streams_of(arrays.dtypes, span[-1].steps)
    if streams[0].mode != ADJACENT or (span[-1].size < _SHORT and source.size > _MANY):
        return None
    columns = max(kept)
    kept.remove(columns)
    cost = loops.turns(span) * (element_cost + formula_cost(tail)) + 30
    width = min(columns.size, ceil(_UNIT_NANOSECONDS / cost))
    tiles = loops.tiling(kept, columns.once(), columns, 1, width)
    arguments |= tiles | folds.spanning(span)
    return code(tail, streams).bind(layouts, cost=cost * width, **arguments)


@planner(kernels.Softmax)
def _plan_softmax(kernel: kernels.Softmax, outputs: Layouts, inputs: Layouts) -> Launch | None:
    source = inputs[0]
    if not source.rank or source.shape[kernel.axis] > _LONGEST_SOFTMAX:
        return None
    scratch = (source.shape[kernel.axis] + 4) * source.dtype.compute.itemsize
    code = partial(_softmax, kernel.log)
    return _bind(code, (kernel.axis,), kernel.tail, outputs + inputs, 0.7, scratch=scratch)


@planner(kernels.Normalize)
def _plan_normalize(kernel: kernels.Normalize, outputs: Layouts, inputs: Layouts) -> Launch | None:
    count = prod(inputs[0].shape[axis] for axis in kernel.axes)
    numbers = unpack("4I", pack("2d", 1 / count, kernel.epsilon))
    code = partial(_normalize, kernel.centred)
    return _bind(code, kernel.axes, kernel.tail, outputs + inputs, 0.3, numbers=numbers)
