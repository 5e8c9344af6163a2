"""Loop nests whose depth, sizes and strides are known only at launch, so one kernel fits all."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from tensorweb.backends.wasm.formulas import POSITION
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.values import I32, U32, Operand, Value, Variable
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, dense_strides, divide_up, merge_axes, round_up


class Axis(NamedTuple):
    """A loop: its length, and how many bytes each array moves in one turn."""

    size: int
    steps: Shape

    def once(self) -> Axis:
        """A loop of one turn over the same arrays."""
        return Axis(1, self.steps)

    def blocks(self, size: int) -> Axis:
        """The loop over this one's blocks of `size` turns, of which the last may be short."""
        return Axis(divide_up(self.size, size), tuple([step * size for step in self.steps]))


def byte_strides(layout: Layout) -> Shape:
    return tuple([stride * layout.dtype.itemsize for stride in layout.strides])


class Operands:
    """The dtypes and strides of the arrays that a loop nest walks. `+` joins two such lists."""

    def __init__(self, dtypes: Iterable[DType | None], strides: Iterable[Shape]) -> None:
        self.dtypes = tuple(dtypes)
        self.strides = tuple(strides)

    def __add__(self, other: Operands) -> Operands:
        return Operands(self.dtypes + other.dtypes, self.strides + other.strides)

    @staticmethod
    def of(layouts: Sequence[Layout]) -> Operands:
        return Operands([layout.dtype for layout in layouts], map(byte_strides, layouts))

    @staticmethod
    def read(inputs: Sequence[Layout], numbers: Sequence[int], shape: Shape) -> Operands:
        """The inputs with these numbers. The position, which is first if at all, has no dtype."""
        arrays = Operands.of([inputs[number] for number in numbers if number != POSITION])
        return Operands([None], [dense_strides(shape)]) + arrays if POSITION in numbers else arrays


def addresses(k: KernelBuilder, numbers: Sequence[int], first: int) -> list[Value]:
    """Where the operands with these numbers start, if operand 0 is the launch's array `first`."""
    return [k.value(I32, 0) if n == POSITION else k.array(first + n) for n in numbers]


def merged_axes(shape: Shape, strides: Sequence[Shape], order: Iterable[int]) -> list[Axis]:
    """As few loops as walk some axes in the given order, outermost first. There is at least one."""
    order = list(order)
    picked = [[steps[axis] for axis in order] for steps in strides]
    sizes, merged = merge_axes([shape[axis] for axis in order], *picked)
    axes = list(map(Axis, sizes, zip(*merged, strict=True)))
    return axes or [Axis(1, (0,) * len(strides))]


def split_axes(
    leader: Layout, strides: Sequence[Shape], chosen: Container[int]
) -> tuple[list[Axis], list[Axis]]:
    """The loops over some axes and over the others, each in the leader's order in memory."""
    inside = [axis for axis in leader.order if axis in chosen]
    outside = [axis for axis in leader.order if axis not in chosen]
    return merged_axes(leader.shape, strides, inside), merged_axes(leader.shape, strides, outside)


def take_rows(axes: list[Axis], columns: Axis) -> Axis:
    """Take the axis for a tile's rows out of a nest: the innermost, unless that tile is tiny."""
    if not axes:
        return columns.once()
    rows = axes[-1] if axes[-1].size * columns.size >= 32 else max(axes)
    axes.remove(rows)
    return rows


def turns(axes: Iterable[Axis]) -> int:
    return prod(axis.size for axis in axes)


def axes_table(axes: Sequence[Axis]) -> list[int]:
    """A nest of loops, outermost first, in the form that `locate` reads."""
    kept = [axis for axis in reversed(axes) if axis.size > 1]
    return [len(kept), *(number for axis in kept for number in (axis.size, *axis.steps))]


def locate(k: KernelBuilder, table: str, turn: Value, starts: Sequence[Operand]) -> list[Variable]:
    """Where the arrays of an `axes_table` stand at one turn of its nest. List every one."""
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


def steps_in(k: KernelBuilder, table: str, count: int) -> list[Value]:
    """The first numbers of a table, such as each array's step along one axis."""
    address = k.table(table)
    return [k.load(I32, address, 4 * number) for number in range(count)]


def stepping(
    k: KernelBuilder, count: Value, starts: Sequence[Value], table: str
) -> Iterator[list[Variable]]:
    """Loop over one axis, whose steps are in a table. Gives where each array stands."""
    places, steps = [k.variable(start) for start in starts], steps_in(k, table, len(starts))
    for _ in k.range(0, count):
        yield places
        for place, step in zip(places, steps):
            place += step


def even_parts(size: int, most: int, grain: int) -> int:
    """The size, in whole grains, of the fewest equal parts that are not much over `most`."""
    parts = divide_up(size, max(most, grain))
    return round_up(divide_up(size, parts), grain)


def tiling(
    outer: Sequence[Axis], rows: Axis, columns: Axis, height: int, width: int
) -> dict[str, Any]:
    """The arguments of `bind` for `tiles`. Each unit of work is a tile, in row-major order."""
    # Two counters move along with the arrays: the rows and the columns that are left.
    nest = [Axis(axis.size, (0, 0, *axis.steps)) for axis in outer]
    nest.append(Axis(rows.size, (-1, 0, *rows.steps)).blocks(height))
    nest.append(Axis(columns.size, (0, -1, *columns.steps)).blocks(width))
    return {
        "units": turns(nest),
        "tiles": axes_table(nest),
        "extent": (rows.size, columns.size, height, width),
        "row_steps": rows.steps,
        "column_steps": columns.steps,
    }


def tiles(k: KernelBuilder, starts: Sequence[Operand]) -> Iterator[list[Variable]]:
    """Loop over the units of a `tiling`. Gives each tile's rows, columns and arrays."""
    *extent, height, width = steps_in(k, "extent", 4)
    for unit in k.range(k.begin, k.end):
        rows, columns, *places = locate(k, "tiles", unit, [*extent, *starts])
        yield [rows.set(k.min(rows, height)), columns.set(k.min(columns, width)), *places]


def each_tile(k: KernelBuilder, arrays: Sequence[Value], tile: Callable[..., None]) -> None:
    """Make the main function call `tile(rows, columns, *starts)` for each of its units."""
    function = k.function(*[I32] * (2 + len(arrays)))(tile)
    for arguments in tiles(k, arrays):
        function(*arguments)
