"""The innermost loops of every matrix product: a tile of sums that stays in registers.

A tile is a few rows high and two vectors wide. The left factor is read where it lies, an element
at a time, through a list of its rows' addresses at the start of scratch. The right factor comes as
a *panel*: for each step of the depth, the two vectors that the tile's columns need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorweb.backends.wasm.lanes import assign, vector_type
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.products.byte_dots import FOURS, PAIRS, byte_dots
from tensorweb.backends.wasm.values import I16X8, I32, I32X4, Operand, Value, Variable
from tensorweb.core.dtypes import DType

PANEL_BYTES = 32
# x86-64 has 15 registers to give. Six rows fill them, and four are the fewest that keep both
# multipliers busy. A mix of the two covers any number of rows with at most one to spare.
TALL, SHORT = 6, 4
_UNROLL = 4


def panel_width(dtype: DType) -> int:
    return PANEL_BYTES // dtype.compute.itemsize


class Sink(NamedTuple):
    """Where tiles go: `take(k, tile, first_row, rows, *places)`, with so many places."""

    places: int
    take: Callable[..., None]


def _to_scratch(
    k: KernelBuilder,
    tile: list[list[Variable]],
    first: Value,
    rows: Value,
    sums: Value,
    adds: Value,
) -> None:
    """Write to sums whose rows are `pitch` bytes apart, with `SHORT` to spare, or add to them."""
    pitch = k.argument("pitch")
    places = [sums + first * pitch]
    for _ in tile[1:]:
        places.append(places[-1] + pitch)
    with k.when(adds):
        for row, place in zip(tile, places):
            for half, total in enumerate(row):
                total += k.load(total.type, place, 16 * half)
    for row, place in zip(tile, places):
        for half, total in enumerate(row):
            k.store(place, total, 16 * half)


TO_SCRATCH = Sink(2, _to_scratch)


def close_row_list(k: KernelBuilder, rows: Value) -> None:
    """Repeat the last of the rows that are listed at the start of scratch, to fill any tile."""
    last = k.scratch + rows * 4 - 4
    k.store(last, k.load(I32X4, last, 0, "load32_splat"))


def _multiply_adder(k: KernelBuilder, dtype: DType) -> Callable[..., Sequence[Value]]:
    """What gives `totals + left * rights` for a tile's row. Call it outside the tile's loops.

    Narrow integers come several to a 32-bit lane, which gets their dot product.
    """
    if dtype.itemsize >= 4:
        return lambda left, rights, totals: [k.muladd(left, *pair) for pair in zip(rights, totals)]
    dots = byte_dots() if dtype.itemsize == 1 else None
    if dots and not dots.saturates:
        return lambda left, rights, totals: [
            k.op(FOURS, right, left, total) for right, total in zip(rights, totals)
        ]
    ones = k.variable(1, I16X8) if dots else None

    def step(left: Value, rights: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
        # Stage by stage across the row is a tenth quicker than one total after the other.
        if ones is not None:
            left, rights = ones, [k.op(PAIRS, right, left) for right in rights]
        products = [k.op("i32x4.dot_i16x8_s", right, left) for right in rights]
        return [total + product for total, product in zip(totals, products)]

    return step


class Tiles(NamedTuple):
    """What decides the code of the tiles."""

    dtype: DType  # of the left factor
    adjacent: bool  # whether the left factor is, along the depth; or else it moves by `left_step`
    packed: bool  # whether a panel is dense; or else it moves by `right_step`
    narrow: bool = False  # whether only the first vector of the panel is wanted

    def define(self, k: KernelBuilder, sink: Sink = TO_SCRATCH) -> Callable[..., Any]:
        """Define `multiply(rows, segments, segments_end, panel, *places)`, for the listed rows.

        The depth is a list of segments: pairs of an offset from a row's address, and a length.
        """
        if self.dtype.itemsize < 4:  # sums of integers wait for nothing, so one row is no waste
            heights = [SHORT, 1]
        else:  # without fused arithmetic, each product needs a register of its own
            heights = [TALL, SHORT] if k.relaxed and self.dtype.is_floating_point else [SHORT]
        strips = [self._define_strip(k, height, sink) for height in heights]

        def multiply(rows: Value, *rest: Operand) -> None:
            split: Operand = 0
            if len(heights) > 1:
                even = (rows + 1) & -2
                tall_rows = k.max(even - (TALL - even % TALL) % TALL * 2, 0)
                split = tall_rows if heights[0] == TALL else rows & -SHORT
                strips[0](0, split, rows, *rest)
            with k.when(rows > split):
                strips[-1](split, rows, rows, *rest)

        return multiply

    def _define_strip(self, k: KernelBuilder, height: int, sink: Sink) -> Callable[..., Any]:
        """Define a function that does tiles of one height, from row `start` to `stop`."""
        kind, sizes = vector_type(self.dtype), [_UNROLL, 1] if self.adjacent else [1]

        @k.function(*[I32] * (6 + sink.places))
        def strip(start: Value, stop: Value, rows: Value, *rest: Value) -> None:
            segments, segments_end, panel, *places = rest
            steps = self._stepper(k)
            for first in k.range(start, stop, height):
                tile = [[k.variable(0, kind) for _ in range(2)] for _ in range(height)]
                listed, right = k.scratch + first * 4, k.variable(panel)
                for segment in k.addresses(segments, segments_end, 8):
                    offset, depth = k.load(I32, segment), k.load(I32, segment, 4)
                    lefts = [k.variable(k.load(I32, listed, 4 * n) + offset) for n in range(height)]
                    for count in k.portions(depth, *sizes):
                        steps(tile, lefts, right, count)
                if self.narrow:
                    tile = [[even.set(even + odd)] for even, odd in tile]
                sink.take(k, tile, first, rows, *places)

        return strip

    def _stepper(self, k: KernelBuilder) -> Callable[..., None]:
        """What emits some steps along the depth, and moves the addresses on."""
        kind, size = vector_type(self.dtype), self.dtype.compute.itemsize
        left_step: Operand = size if self.adjacent else k.argument("left_step")
        right_step: Operand = PANEL_BYTES if self.packed else k.argument("right_step")
        multiply_add, halves = _multiply_adder(k, self.dtype), [0] if self.narrow else [0, 16]

        def steps(
            tile: list[list[Variable]], lefts: list[Variable], right: Variable, count: int
        ) -> None:
            for ahead in range(count):
                offset = ahead * PANEL_BYTES * self.packed
                vectors = [k.load(kind, right, offset + half) for half in halves]
                for left, row in zip(lefts, tile):
                    element = k.load(kind, left, ahead * size, f"load{8 * size}_splat")
                    # A narrow tile sums its even and odd steps apart, so that they need not wait.
                    totals = [row[ahead % 2]] if self.narrow else row
                    assign(totals, tuple(multiply_add(element, vectors, totals)))
                if not self.packed:
                    right += right_step
            if self.packed:
                right += right_step * count
            for left in lefts:
                left += left_step * count

        return steps
