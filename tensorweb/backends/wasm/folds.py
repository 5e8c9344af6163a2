"""Running sums, products, extremes and winners in registers, and their loops over some axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tensorweb.backends.kernels import identity_of
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.casts import cast_lanes, mask_for, narrowed
from tensorweb.backends.wasm.formulas import extreme, less
from tensorweb.backends.wasm.lanes import Lanes, any_lane, assign, constant_lanes
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.loops import Axis
from tensorweb.backends.wasm.rows import (
    Cursor,
    Four,
    Stream,
    cursors_at,
    groups_along,
    where_present,
)
from tensorweb.backends.wasm.values import Operand, Value, Variable
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType

# A fold's values, and for an arg-reduction also their indices.
State = tuple[Lanes, ...]
# Gives the states that some fours of a row add.
Reader = Callable[[Sequence[Four]], Sequence[State]]

# So many elements of a row are summed in their own dtype before they join a float64 total.
_BLOCK = 1024
_FIRST_LOOK = 32  # elements, after which a fold of bools often has its answer


class Fold:
    """Four running results of one of Reduce's `combine`s, held in variables."""

    def __init__(self, k: KernelBuilder, combine: str, dtype: DType) -> None:
        self._builder = k
        self._combine = combine
        self._identity = constant_lanes(k, dtype, identity_of(combine, dtype).value)
        self.dtypes = (dtype, dtypes.int32) if combine.startswith("arg") else (dtype,)
        start = [self._identity, constant_lanes(k, dtypes.int32, 0)][: len(self.dtypes)]
        self.state = tuple(tuple(map(k.variable, lanes)) for lanes in start)

    @staticmethod
    def total(k: KernelBuilder, combine: str, dtype: DType) -> Fold:
        """The fold that gathers other folds: float sums in float64, so that they stay accurate."""
        return Fold(
            k, combine, dtypes.float64 if combine == "sum" and dtype.is_floating_point else dtype
        )

    def set(self, state: State) -> None:
        for variables, lanes in zip(self.state, state, strict=True):
            assign(variables, lanes)

    def add(self, state: State, four: Four) -> None:
        """Take in elements that come later than all before."""
        if self._combine in ("sum", "prod"):  # the others do not mind that the last one repeats
            state = (where_present(self._builder, four, state[0], self._identity),)
        self._join(state, in_order=True)

    def merge(self, other: Fold) -> None:
        values = cast_lanes(self._builder, other.state[0], other.dtypes[0], self.dtypes[0])
        self._join((values, *other.state[1:]), in_order=False)

    def across_lanes(self) -> None:
        """Make each lane the result of all four."""
        for swapped in (_swap_pairs, _swap_neighbours):
            self._join(tuple(map(swapped, self.state)), in_order=False)

    def is_settled(self) -> Value:
        """Whether a fold of bools has met the value that decides it."""
        (mask,) = self.state[0]
        return any_lane([mask if self._combine in ("sum", "max") else ~mask])

    def _join(self, state: State, in_order: bool) -> None:
        held, values = self.state[0], state[0]
        if len(state) == 1:
            self.set((tuple(map(self._combined, held, values)),))
            return
        k, (held_index,), (index,) = self._builder, self.state[1], state[1]
        wins = self._beats(values, held)
        if not in_order:
            wins = wins | (index < held_index).apply("andnot", self._beats(held, values))
        winners = tuple(map(k.select, mask_for(wins, held), values, held))
        self.set((winners, (k.select(wins, index, held_index),)))

    def _combined(self, held: Value, value: Value) -> Value:
        if self.dtypes[0] is dtypes.bool_:
            return held | value if self._combine in ("sum", "max") else held & value
        if self._combine in ("min", "max"):
            return extreme(self._combine, held, value)
        return held + value if self._combine == "sum" else held * value

    def _beats(self, values: Lanes, others: Lanes) -> Value:
        # True is a mask, and so the lesser integer.
        wants_least = (self._combine == "argmin") != (self.dtypes[0] is dtypes.bool_)
        masks = []
        for value, other in zip(values, others, strict=True):
            lesser, greater = (value, other) if wants_least else (other, value)
            if value.type.is_float:  # NaN beats all but NaN
                masks.append(other.eq(other).apply("andnot", greater <= lesser))
            else:
                masks.append(less(lesser, greater))
        return narrowed(tuple(masks))


def _swap_pairs(lanes: Lanes) -> Lanes:
    if len(lanes) == 2:
        return lanes[::-1]
    return (lanes[0].shuffle(lanes[0], 1, 0),)


def _swap_neighbours(lanes: Lanes) -> Lanes:
    order = (1, 0) if len(lanes) == 2 else (1, 0, 3, 2)
    return tuple(vector.shuffle(vector, *order) for vector in lanes)


def spanning(axes: Sequence[Axis]) -> dict[str, Any]:
    """The arguments of `bind` for `span_rows`, which walks these axes. The last is the row."""
    *outer, rows, row = [axes[0].once(), *axes]
    return {
        "span": loops.axes_table(outer),
        "span_extent": (loops.turns(outer), rows.size, row.size),
        "span_row_steps": rows.steps,
        "span_steps": row.steps,
    }


def span_rows(
    k: KernelBuilder, starts: Sequence[Value], block: Operand
) -> Iterator[tuple[Value, Sequence[Value], list[Value]]]:
    """Loop over a span's rows in blocks. Gives the length, and each array's start and step.

    If the body sets a variable `block` to 0, the rest of the span is not read.
    """

    def goes_on(left: Value) -> Value:
        return k.min(left, block) if isinstance(block, Variable) else left

    planes, rows, length = loops.steps_in(k, "span_extent", 3)
    steps = loops.steps_in(k, "span_steps", len(starts))
    for plane in k.range(0, planes):
        corners = loops.locate(k, "span", plane, starts)
        for places in loops.stepping(k, rows, corners, "span_row_steps"):
            left = k.variable(length)
            with k.loop(partial(goes_on, left)):
                done, taken = length - left, k.min(left, block)
                yield taken, [at + done * step for at, step in zip(places, steps)], steps
                left -= taken


def span_cursors(
    k: KernelBuilder, streams: Sequence[Stream], starts: Sequence[Value], block: Operand = _BLOCK
) -> Iterator[tuple[Value, list[Cursor]]]:
    for length, places, steps in span_rows(k, starts, block):
        yield length, cursors_at(k, streams, places, steps)


def fold_span(
    k: KernelBuilder,
    combine: str,
    dtype: DType,
    streams: Sequence[Stream],
    starts: Sequence[Value],
    reader: Callable[[list[Cursor]], Reader],
    unroll: int,
) -> Fold:
    """Combine a span into one result, in every lane. `reader(cursors)` gives what reads a row.

    A fold of bools stops at the end of the block that settles it.
    """
    total = Fold.total(k, combine, dtype)
    block = k.variable(_FIRST_LOOK) if total.dtypes == (dtypes.bool_,) else _BLOCK
    for length, cursors in span_cursors(k, streams, starts, block):
        read = reader(cursors)
        # Several folds take turns, so that none waits for its own last result.
        folds = [Fold(k, combine, dtype) for _ in range(unroll)]
        for group in groups_along(k, length, cursors, unroll):
            for fold, four, state in zip(folds, group, read(group)):
                fold.add(state, four)
        for fold in folds[1:]:
            folds[0].merge(fold)
        total.merge(folds[0])
        if isinstance(block, Variable):
            block.set(k.select(total.is_settled(), 0, _BLOCK))
    total.across_lanes()
    return total
