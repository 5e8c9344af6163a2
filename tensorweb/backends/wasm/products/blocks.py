"""Product, the kernel under matrix products and convolutions, and how it is cut into blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import formula_cost
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, even_parts
from tensorweb.backends.wasm.machine import machine
from tensorweb.backends.wasm.products.lines import Dots, RowSums
from tensorweb.backends.wasm.products.tails import Tail, plan_tail, tail_layouts
from tensorweb.backends.wasm.products.tiles import (
    PANEL_BYTES,
    SHORT,
    Sink,
    Tiles,
    close_row_list,
    panel_width,
)
from tensorweb.backends.wasm.rows import mode_of
from tensorweb.backends.wasm.values import I32, Value, Variable
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, divide_up
from tensorweb.formula.expression import Expr

PACKED, IN_PLACE, DOTS, ROW_SUMS = "packed", "in place", "dots", "row sums"
Method = Tiles | Dots | RowSums

_ROW_GRAIN = 12  # whole tiles of either height
_MOST_ROWS, _MOST_COLUMNS = 96, 256
_CACHED = 1 << 16  # elements of a factor
_SUMS = 6144  # in a block: they stay in the first-level cache
_PASS_DEPTH = 1024
_LEAST_UNITS = 8
_LEAST_UNIT_WORK = 100_000  # multiplications
_ROW_LIST_BYTES = 512
_NANOSECONDS_PER_MULTIPLY = 0.04
# How much dearer a multiplication counts outside tiles. It is bound by the cache, of which a
# second thread brings more, so sharing pays early.
_UNTILED = 5


class Product(NamedTuple):
    """`[*batch, *rows, *depth]` times `[*batch, K, N]`, which gives `[*batch, *rows, N]`.

    With several axes for its rows and its depth, the left factor can be an image's windows.
    Those may be more elements than a layout can have, so the shape and strides of the depth's outer
    axes can be given apart. If `swapped`, the right factor is the first input.

    `method` says how the right factor is read. If PACKED, it comes as `[*batch, panels, K, width]`.
    Tiles need both factors in a compute dtype, or as 32-bit words of narrow integers, and the other
    methods need one axis of depth.
    """

    method: str
    batch_rank: int
    swapped: bool
    tail: Expr
    arity: int = 2
    outer_depth: tuple[Shape, Shape] = (), ()


def _runs(
    k: KernelBuilder, name: str, first: Value, count: Value, starts: Sequence[Value]
) -> Iterator[tuple[Value, Value, list[Variable]]]:
    """Loop over some turns of a `_runs_table`, in runs along its innermost axis.

    Gives how many turns came before the run, its length, and where each array stands.
    """
    done = k.variable(0)
    with k.loop(lambda: done < count):
        run_length = k.load(I32, k.table(name), 4)
        room, *places = loops.locate(k, name, first + done, [run_length, *starts])
        length = k.min(room, count - done)
        yield done, length, places
        done += length


def _runs_table(axes: Sequence[Axis]) -> list[int]:
    """An `axes_table` whose first counter is the turns that the innermost axis has left."""
    *outer, inner = axes
    if inner.size == 1:
        return [0, 1]
    counted = [Axis(axis.size, (0, *axis.steps)) for axis in outer]
    return loops.axes_table([*counted, Axis(inner.size, (-1, *inner.steps))])


def _each_block(k: KernelBuilder, swapped: bool, tail: Tail) -> Iterator[list[Variable]]:
    """Loop over the units, listing each one's rows.

    Gives the first row, the counts of rows and columns, the right factor and the tail's places.
    """
    arrays = [k.array(1 + swapped), k.array(2 - swapped), *tail.arrays(k)]
    for unit in k.range(k.begin, k.end):
        starts = [k.value(I32, 0), k.argument("columns"), *arrays]
        first, columns, left, *rest = loops.locate(k, "blocks", unit, starts)
        rows = k.variable(k.min(k.argument("rows") - first, k.argument("block_rows")))
        for done, length, (address,) in _runs(k, "left_rows", first, rows, [left]):
            row_step, listed = k.argument("row_step"), k.scratch
            for row in k.range(done, done + length):
                k.store(listed + row * 4, address)
                address += row_step
        close_row_list(k, rows)
        yield [first, rows, columns.set(k.min(columns, k.argument("block_columns"))), *rest]


@generator
def _product(k: KernelBuilder, method: Method, swapped: bool, tail: Tail) -> None:
    multiply, finish = method.define(k), tail.define(k)
    sums, pitch = k.scratch + _ROW_LIST_BYTES, k.argument("pitch")
    for first, rows, columns, right, *places in _each_block(k, swapped, tail):
        if isinstance(method, Tiles):
            passes, segments = k.table("passes"), k.variable(k.table("segments"))
            for number in k.range(0, k.argument("pass_count")):
                end = k.table("segments") + k.load(I32, passes + number * 8)
                panel = k.variable(right)
                for place in k.range(0, columns * tail.dtypes[0].itemsize, PANEL_BYTES):
                    multiply(rows, segments, end, panel, sums + place, number)
                    panel += k.argument("panel_step")
                segments.set(end)
                right += k.load(I32, passes + number * 8, 4)
        else:
            for row in k.range(0, rows):
                multiply(k.load(I32, k.scratch + row * 4), right, columns, sums + row * pitch)
        for done, length, corner in _runs(k, "tail_rows", first, rows, places):
            finish(length, columns, sums + done * pitch, *corner)


@generator
def _direct_product(k: KernelBuilder, tiles: Tiles, swapped: bool, tail: Tail) -> None:
    """A product of one pass, whose tail steps evenly from row to row."""

    def take(
        k: KernelBuilder, tile: list[list[Value]], first: Value, rows: Value, *corner: Value
    ) -> None:
        tail.store_tile(k, tile, tail.rows_on(k, corner, first), last=rows - 1 - first)

    multiply = tiles.define(k, Sink(tail.array_count, take))
    segments = k.table("segments")
    end = segments + k.load(I32, k.table("passes"))
    for first, rows, columns, panel, *places in _each_block(k, swapped, tail):
        corner = [*map(k.variable, tail.rows_on(k, places, first))]
        for _ in k.range(0, columns, 8):
            multiply(rows, segments, end, panel, *corner)
            tail.advance(corner, 8)
            panel += k.argument("panel_step")


def _block_shape(method: str, batch: int, rows: int, columns: int, depth: int) -> tuple[int, int]:
    """Blocks that are small enough for the cache, and for threads to share the work evenly."""
    least = _LEAST_UNIT_WORK // (depth * (_UNTILED if method in (DOTS, ROW_SUMS) else 1))
    share = max(batch * rows * columns // _LEAST_UNITS, least)
    if method == ROW_SUMS:  # it streams best through whole rows
        each = max(divide_up(columns, machine().threads), least, 64)
        return _ROW_GRAIN, even_parts(columns, min(each, _SUMS), 16)
    if method == DOTS:  # several rows share the columns while those are cached
        cached = _CACHED // depth if rows > 1 else columns
        return _MOST_ROWS, even_parts(columns, min(share // rows, cached, _MOST_COLUMNS), 4)
    area = min(share, _SUMS)
    width = even_parts(columns, min(area // min(rows, 24), _MOST_COLUMNS if depth <= 64 else 64), 8)
    return min(even_parts(rows, area // width, _ROW_GRAIN), _MOST_ROWS), width


def _passes(depth: list[Axis], right_step: int) -> dict[str, Any]:
    """The depth as segments, and those in passes short enough for a panel to stay cached.

    A pass is the offset of its end in the segments' table, and the bytes of a panel that it covers.
    """
    *outer, (size, (step,)) = depth
    length = even_parts(size, _PASS_DEPTH, 4)
    pieces = [(start * step, min(length, size - start)) for start in range(0, size, length)]
    offsets = map(sum, product(*[[n * axis.steps[0] for n in range(axis.size)] for axis in outer]))
    segments = [(offset + start, count) for offset in offsets for start, count in pieces]
    passes, together = [], even_parts(len(segments), _PASS_DEPTH // length, 1)
    for start in range(0, len(segments), together):
        group = segments[start : start + together]
        passes += [8 * (start + len(group)), right_step * sum(count for _, count in group)]
    flat = [number for segment in segments for number in segment]
    return {"segments": flat, "passes": passes, "pass_count": len(passes) // 2}


def _depth_axes(kernel: Product, left: Layout, first: int) -> list[Axis]:
    """The loops along the left factor's depth, whose own axes start at `first`."""
    sizes = kernel.outer_depth[0] + left.shape[first:]
    strides = kernel.outer_depth[1] + left.strides[first:]
    steps = tuple([stride * left.dtype.itemsize for stride in strides])
    return loops.merged_axes(sizes, [steps], range(len(sizes)))


def _method(
    name: str, dtypes: tuple[DType, DType], depth: Axis, right_step: int, columns: int
) -> Method:
    """What decides the code that multiplies, given the left factor's innermost loop of depth."""
    (left_step,), size = depth.steps, dtypes[0].compute.itemsize
    if name == ROW_SUMS:
        return RowSums(dtypes)
    if name == DOTS:
        return Dots(dtypes, (mode_of(left_step, dtypes[0]), mode_of(right_step, dtypes[1])))
    adjacent = left_step == size or depth.size == 1
    return Tiles(dtypes[0], adjacent, packed=name == PACKED, narrow=columns * size <= 16)


@planner(Product)
def plan_product(kernel: Product, outputs: Layouts, inputs: Layouts) -> Launch:
    left, right = inputs[kernel.swapped], inputs[not kernel.swapped]
    shape, wide = outputs[0].shape, left.dtype.compute
    tails = tail_layouts(kernel, outputs, inputs)
    left_steps, right_steps, *tail_steps = map(loops.byte_strides, (left, right, *tails))

    row_axes = range(kernel.batch_rank, len(shape) - 1)
    batch = loops.merged_axes(shape, [left_steps, right_steps, *tail_steps], range(row_axes.start))
    left_rows = loops.merged_axes(shape, [left_steps], row_axes)
    tail_rows = loops.merged_axes(shape, tail_steps, row_axes)
    depth = _depth_axes(kernel, left, row_axes.stop)
    tail_columns = Axis(shape[-1], tuple([steps[-1] for steps in tail_steps]))
    rows, columns, inner = loops.turns(left_rows), shape[-1], loops.turns(depth)

    (left_step,), (right_step, column_step) = depth[-1].steps, right_steps[-2:]
    if kernel.method == PACKED:
        column_step = right_steps[-3] // panel_width(wide)
    method = _method(kernel.method, (left.dtype, right.dtype), depth[-1], right_step, columns)

    height, width = _block_shape(kernel.method, loops.turns(batch), rows, columns, inner)
    pitch = width * wide.itemsize
    # Two counters move along with the arrays: the first row, and the columns that are left.
    down = Axis(rows, (1, *[0] * (3 + len(tails)))).blocks(height)
    across = Axis(columns, (0, -1, 0, column_step, *tail_columns.steps)).blocks(width)
    blocks = [Axis(axis.size, (0, 0, *axis.steps)) for axis in batch]
    # The larger factor is read once, and the smaller again and again from the cache.
    blocks += [down, across] if rows >= columns else [across, down]

    passes = _passes(depth, right_step)
    is_final = isinstance(method, Tiles) and passes["pass_count"] == 1
    is_whole = is_final and columns % 8 == 0 and len(tail_rows) == 1
    block_axes = tail_rows[-1], tail_columns
    tail, tail_arguments = plan_tail(
        kernel, tails, wide, pitch, *block_axes, whole_vectors=is_whole
    )
    each = inner * _NANOSECONDS_PER_MULTIPLY * (1 if isinstance(method, Tiles) else _UNTILED)
    return (_direct_product if tail.direct else _product)(method, kernel.swapped, tail).bind(
        outputs + inputs,
        units=loops.turns(blocks),
        cost=100 + min(height, rows) * width * (each + formula_cost(kernel.tail)),
        scratch=_ROW_LIST_BYTES + (height + SHORT) * pitch,
        blocks=loops.axes_table(blocks),
        left_rows=_runs_table(left_rows),
        tail_rows=_runs_table(tail_rows),
        rows=rows,
        columns=columns,
        depth=inner,
        block_rows=height,
        block_columns=width,
        pitch=pitch,
        row_step=left_rows[-1].steps[0],
        left_step=left_step,
        right_step=right_step,
        column_step=column_step,
        panel_step=column_step * panel_width(wide),
        **passes,
        **tail_arguments,
    )
