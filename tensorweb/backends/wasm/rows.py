"""The innermost loop: cursors that move along a row, four elements at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tensorweb.backends.wasm.casts import mask_for
from tensorweb.backends.wasm.formulas import Formulas, best_unroll
from tensorweb.backends.wasm.lanes import Lanes, load_lanes, store_lanes
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.values import I32, I32X4, Operand, Value
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr

ADJACENT, FIXED, STRIDED = "adjacent", "fixed", "strided"


class Stream(NamedTuple):
    """What a kernel's code knows of an array: its dtype, and how it steps along a row.

    Without a dtype there is no array, and the address itself is the value: a position.
    """

    dtype: DType | None
    mode: str = ADJACENT


def mode_of(step: int, dtype: DType | None) -> str:
    return ADJACENT if dtype and step == dtype.itemsize else STRIDED if step else FIXED


def streams_of(dtypes: Iterable[DType | None], steps: Iterable[int]) -> tuple[Stream, ...]:
    pairs = zip(dtypes, steps, strict=True)
    return tuple([Stream(dtype, mode_of(step, dtype)) for dtype, step in pairs])


class Four(NamedTuple):
    """Up to four elements of a row: how far ahead of the cursors they lie, and how many exist."""

    ahead: int = 0
    present: Operand = 4


def where_present(k: KernelBuilder, four: Four, lanes: Lanes, otherwise: Lanes) -> Lanes:
    """The lanes whose elements exist, and other values in those past the end of the row."""
    if not isinstance(four.present, Value):
        return lanes
    exists = k.vector(I32X4, 0, 1, 2, 3) < four.present.splat(I32X4)
    return tuple(map(k.select, mask_for(exists, lanes), lanes, otherwise))


class Cursor:
    """An array's place in a row."""

    def __init__(self, k: KernelBuilder, stream: Stream, start: Value, step: Operand = 0) -> None:
        self.builder = k
        self.dtype, self.mode = stream
        self.address = k.variable(start)
        self.step = step if self.mode == STRIDED else 0
        if self.dtype and self.mode == ADJACENT:
            self.step = self.dtype.itemsize

    def _place(self, ahead: int) -> tuple[Value, int, Operand | None]:
        """The address, offset and stride of the lanes that lie `ahead` elements on."""
        if isinstance(self.step, Value):
            return self.address + self.step * ahead if ahead else self.address, 0, self.step
        return self.address, int(self.step) * ahead, None if self.step else 0

    def load(self, four: Four) -> Lanes:
        k = self.builder
        address, offset, stride = self._place(four.ahead)
        if self.dtype:
            return load_lanes(k, self.dtype, address, offset, stride, four.present)
        lanes = k.vector(I32X4, 0, 1, 2, 3)
        if four.present != 4:
            lanes = lanes.apply("min", (k.value(I32, four.present) - 1).splat(I32X4))
        return (address.splat(I32X4) + k.value(I32, self.step).splat(I32X4) * lanes,)

    def store(self, four: Four, lanes: Lanes) -> None:
        assert self.dtype
        address, offset, stride = self._place(four.ahead)
        store_lanes(self.builder, self.dtype, address, lanes, offset, stride, four.present)

    def advance(self, elements: int) -> None:
        if self.mode != FIXED:
            self.address += self.step * elements


def cursors_at(
    k: KernelBuilder, streams: Iterable[Stream], starts: Iterable[Value], steps: Iterable[Value]
) -> list[Cursor]:
    return [Cursor(k, *parts) for parts in zip(streams, starts, steps)]


def groups_along(
    k: KernelBuilder, length: Value, cursors: Sequence[Cursor], unroll: int
) -> Iterator[list[Four]]:
    """Loop over a row, `unroll` fours in a turn, then one in a turn, and last what is left."""
    left = k.variable(length)
    for width in sorted({4 * unroll, 4}, reverse=True):
        with k.loop(lambda: left >= width):  # noqa: B023 (it is called within the turn)
            yield [Four(ahead) for ahead in range(0, width, 4)]
            for cursor in cursors:
                cursor.advance(width)
            left -= width
    with k.when(left):
        yield [Four(0, left)]


def along(
    k: KernelBuilder, length: Value, cursors: Sequence[Cursor], unroll: int = 1
) -> Iterator[Four]:
    for group in groups_along(k, length, cursors, unroll):
        yield from group


class RowFormulas:
    """Formulas that read operands through cursors. Those that do not move are read once, here."""

    def __init__(
        self,
        k: KernelBuilder,
        formulas: Sequence[Expr],
        cursors: Iterable[tuple[int, Cursor]],
        fixed: Mapping[int, Lanes] | None = None,
    ) -> None:
        self._unroll = best_unroll(*formulas)
        self._moving = {}
        known = dict(fixed or {})
        for number, cursor in cursors:
            if cursor.mode == FIXED:
                known[number] = cursor.load(Four())
            else:
                self._moving[number] = cursor
        self._formulas = Formulas(k, *formulas, fixed=known)

    def _load(self, four: Four) -> dict[int, Lanes]:
        return {number: cursor.load(four) for number, cursor in self._moving.items()}

    def __call__(self, four: Four, given: Mapping[int, Lanes] | None = None) -> list[Lanes]:
        return self._formulas({**self._load(four), **(given or {})})

    def together(self, group: Sequence[Four]) -> list[list[Lanes]]:
        return self._formulas.together([self._load(four) for four in group])

    def store_row(self, length: Value, outputs: Sequence[Cursor], unroll: bool = True) -> None:
        """Loop over a row, and store each formula through its cursor."""
        cursors = [*outputs, *self._moving.values()]
        unroll &= all(cursor.mode != STRIDED for cursor in cursors if cursor.dtype)
        k = outputs[0].builder
        for group in groups_along(k, length, cursors, self._unroll if unroll else 1):
            for four, results in zip(group, self.together(group)):
                for cursor, lanes in zip(outputs, results, strict=True):
                    cursor.store(four, lanes)
