"""Loop nests whose depth, sizes and strides are known only at launch, so one kernel fits all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from tensorweb.backends.wasm.lanes import Lanes, load_lanes, store_lanes
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.values import I32, I32X4, U32, Operand, Value, Variable
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, merge_axes

# How an array steps along the innermost loop. It is part of a kernel's code; the stride is not.
ADJACENT, FIXED, STRIDED = "adjacent", "fixed", "strided"


class Axis(NamedTuple):
    """A loop: its length, and how many bytes each array moves in one turn."""

    size: int
    steps: Shape

    def blocks(self, size: int) -> Axis:
        """The loop over this one's blocks of `size` turns, of which the last may be short."""
        return Axis(-(-self.size // size), tuple([step * size for step in self.steps]))


def byte_strides(layout: Layout) -> Shape:
    return tuple([stride * layout.dtype.itemsize for stride in layout.strides])


def merged_axes(shape: Shape, strides: Sequence[Shape], order: Iterable[int]) -> list[Axis]:
    """As few loops as walk some axes in the given order, outermost first. There is at least one."""
    order = list(order)
    picked = [[steps[axis] for axis in order] for steps in strides]
    sizes, merged = merge_axes([shape[axis] for axis in order], *picked)
    axes = list(map(Axis, sizes, zip(*merged, strict=True)))
    return axes or [Axis(1, (0,) * len(strides))]


def turns(axes: Iterable[Axis]) -> int:
    return prod(axis.size for axis in axes)


def axes_table(axes: Sequence[Axis]) -> list[int]:
    """A nest of loops, outermost first, in the form that `locate` reads."""
    kept = [axis for axis in reversed(axes) if axis.size > 1]
    return [len(kept), *(number for axis in kept for number in (axis.size, *axis.steps))]


def locate(k: KernelBuilder, table: str, turn: Value, starts: Sequence[Operand]) -> list[Variable]:
    """Where each array stands at one turn of the nest in an `axes_table`."""
    places = [k.variable(start) for start in starts]
    entry, rest = k.variable(k.table(table)), k.variable(turn.view(U32))
    for _ in k.range(0, k.load(I32, entry)):
        size = k.load(U32, entry, 4)
        outer = rest // size
        index = rest - outer * size
        rest.set(outer)
        for number, place in enumerate(places):
            place += index * k.load(I32, entry, 8 + 4 * number)
        entry += 4 + 4 * len(places)
    return places


def stepping(step: int, dtype: DType | None) -> str:
    return FIXED if step == 0 else ADJACENT if dtype and step == dtype.itemsize else STRIDED


class Cursor:
    """An array's place in the innermost loop. Without a dtype, it counts positions instead."""

    def __init__(
        self, k: KernelBuilder, dtype: DType | None, mode: str, start: Value, step: Value
    ) -> None:
        self.builder = k
        self.dtype = dtype
        self.mode = mode
        self.address = k.variable(start)
        self.step: Operand = step if mode == STRIDED else 0
        if dtype and mode == ADJACENT:
            self.step = dtype.itemsize

    def _place(self, ahead: int) -> tuple[Value, int, Operand | None]:
        """The address, offset and stride of the lanes that lie `ahead` elements on."""
        if isinstance(self.step, Value):
            return self.address + self.step * ahead if ahead else self.address, 0, self.step
        return self.address, int(self.step) * ahead, None if self.step else 0

    def load(self, ahead: int = 0, count: Operand = 4) -> Lanes:
        k = self.builder
        address, offset, stride = self._place(ahead)
        if self.dtype:
            return load_lanes(k, self.dtype, address, offset, stride, count)
        steps = k.value(I32, self.step).splat(I32X4) * k.vector(I32X4, 0, 1, 2, 3)
        return (address.splat(I32X4) + steps,)

    def store(self, lanes: Lanes, ahead: int = 0, count: Operand = 4) -> None:
        assert self.dtype
        address, offset, stride = self._place(ahead)
        store_lanes(self.builder, self.dtype, address, lanes, offset, stride, count)

    def advance(self, elements: int) -> None:
        if self.mode != FIXED:
            self.address += self.step * elements


def along(
    k: KernelBuilder, length: Value, cursors: Iterable[Cursor], unroll: int = 1
) -> Iterator[tuple[int, Operand]]:
    """Loop over a row in fours. Gives how far ahead of the cursors they lie, and how many exist.

    The body is emitted `unroll` times for long rows, once more for the rest, and once for the end.
    """
    cursors = list(cursors)
    left = k.variable(length)
    for width in sorted({4 * unroll, 4}, reverse=True):
        with k.loop(lambda: left >= width):  # noqa: B023 (it is called within the turn)
            for ahead in range(0, width, 4):
                yield ahead, 4
            for cursor in cursors:
                cursor.advance(width)
            left -= width
    with k.when(left):
        yield 0, left
