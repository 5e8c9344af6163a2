"""The innermost loops of every matrix product: a tile of sums that stays in registers.

A tile is a few rows high and two vectors wide. The left factor is read where it lies, an element
at a time, through a list of its rows' addresses. The right factor comes as a *panel*: for each
step of the depth, the two vectors that the tile's columns need.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorweb.backends.wasm.lanes import assign, vector_type
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.products.dots import row_step
from tensorweb.backends.wasm.values import I32, Operand, Value
from tensorweb.core.dtypes import DType

PANEL_BYTES = 32
# x86-64 has 15 registers to give. Six rows fill them, and four are the fewest that keep both
# multipliers busy. A mix of the two covers any number of rows with at most one to spare.
TALL, SHORT = 6, 4
_UNROLL = 4


def panel_width(dtype: DType) -> int:
    return PANEL_BYTES // dtype.compute.itemsize


class Tiles(NamedTuple):
    """What decides the code of the tiles."""

    dtype: DType  # of the left factor
    adjacent: bool  # whether the left factor is, along the depth; or else it moves by `left_step`
    packed: bool  # whether a panel is dense; or else it moves by `right_step`
    narrow: bool = False  # whether only the first vector of the panel is wanted

    def define(self, k: KernelBuilder) -> Callable[..., Any]:
        """Define `multiply(row_list, rows, segments, segments_end, panel, sums, adds)`.

        The depth is a list of segments: pairs of an offset from a row's address, and a length.
        The sums, whose rows are `pitch` bytes apart, are added to if `adds`, or else overwritten.
        The row list and the sums need `SHORT` rows to spare.
        """
        if self.dtype.itemsize < 4:  # sums of integers wait for nothing, so one row is no waste
            heights = [SHORT, 1]
        else:  # without fused arithmetic, each product needs a register of its own
            heights = [TALL, SHORT] if k.relaxed and self.dtype.is_floating_point else [SHORT]
        *first, last = [self._define_strip(k, height) for height in heights]
        if not first:
            return lambda row_list, rows, *rest: last(row_list, row_list + rows * 4, *rest)

        @k.function(*[I32] * 7)
        def multiply(row_list: Value, rows: Value, *rest: Value) -> None:
            *depth, sums, adds = rest
            if heights[0] == TALL:
                even = (rows + 1) & -2
                split = k.max(even - (TALL - even % TALL) % TALL * 2, 0)
            else:
                split = rows & -SHORT
            middle = row_list + split * 4
            first[0](row_list, middle, *rest)
            with k.when(split < rows):
                last(middle, row_list + rows * 4, *depth, sums + split * k.argument("pitch"), adds)

        return multiply

    def _define_strip(self, k: KernelBuilder, height: int) -> Callable[..., Any]:
        """Define a function that does tiles of one height, down a panel."""
        kind, size = vector_type(self.dtype), self.dtype.compute.itemsize
        # A narrow tile sums its even and its odd steps apart, so that they need not wait in turn.
        halves = [0] if self.narrow else [0, 16]

        @k.function(*[I32] * 7)
        def strip(
            row_list: Value,
            rows_end: Value,
            segments: Value,
            segments_end: Value,
            panel: Value,
            sums: Value,
            adds: Value,
        ) -> None:
            left_step: Operand = size if self.adjacent else k.argument("left_step")
            right_step: Operand = PANEL_BYTES if self.packed else k.argument("right_step")
            multiply_add = row_step(k, self.dtype)
            with k.loop(lambda: rows_end - row_list > 0):
                tile = [[k.variable(0, kind) for _ in range(2)] for _ in range(height)]
                right = k.variable(panel)

                def step(lefts: list[Any], count: int) -> None:
                    for ahead in range(count):
                        offset = ahead * PANEL_BYTES * self.packed
                        vectors = [k.load(kind, right, offset + half) for half in halves]
                        for left, row in zip(lefts, tile):
                            element = k.load(kind, left, ahead * size, f"load{8 * size}_splat")
                            totals = row[self.narrow and ahead % 2 :][: len(halves)]
                            assign(totals, tuple(multiply_add(element, vectors, totals)))
                        if not self.packed:
                            right.set(right + right_step)
                    if self.packed:
                        right.set(right + count * PANEL_BYTES)
                    for left in lefts:
                        left += left_step * count

                for segment in k.addresses(segments, segments_end, 8):
                    offset, depth = k.load(I32, segment), k.load(I32, segment, 4)
                    lefts = [
                        k.variable(k.load(I32, row_list, 4 * n) + offset) for n in range(height)
                    ]
                    for count in k.portions(depth, *([_UNROLL, 1] if self.adjacent else [1])):
                        step(lefts, count)

                if self.narrow:
                    tile = [[even.set(even + odd)] for even, odd in tile]
                pitch = k.argument("pitch")
                with k.when(adds):
                    for number, row in enumerate(tile):
                        place = sums + pitch * number
                        for half, total in enumerate(row):
                            total += k.load(kind, place, 16 * half)
                for row in tile:
                    for half, total in enumerate(row):
                        k.store(sums, total, 16 * half)
                    sums += pitch
                row_list += 4 * height

        return strip
