"""Products with so few rows that the right factor is best read once for each, where it lies.

Both methods define `multiply(left, right, columns, sums)`, which gives one row of sums. They take
any dtypes and strides, and widen as they load.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorweb.backends.wasm.casts import cast_lanes
from tensorweb.backends.wasm.lanes import (
    Lanes,
    assign,
    constant_lanes,
    load_lanes,
    store_lanes,
    transposed,
)
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.rows import Cursor, Four, Stream, along, where_present
from tensorweb.backends.wasm.values import I32, Value
from tensorweb.core.dtypes import DType

_ROWS_TOGETHER = 4


def _widened(k: KernelBuilder, lanes: Lanes, dtype: DType) -> Lanes:
    return cast_lanes(k, lanes, dtype, dtype.compute)


class Dots(NamedTuple):
    """Dot products with four columns at a time, for a right factor that runs along the depth."""

    dtypes: tuple[DType, DType]
    modes: tuple[str, str]  # how the factors step along the depth

    def define(self, k: KernelBuilder) -> Callable[..., Any]:
        (left_dtype, right_dtype), (left_mode, right_mode) = self
        wide = left_dtype.compute
        zeros = constant_lanes(k, wide, 0)

        @k.function(I32, I32, I32, I32)
        def multiply(left: Value, right: Value, columns: Value, sums: Value) -> None:
            right_step, column_step = k.argument("right_step"), k.argument("column_step")
            # Each cursor takes a quarter of the columns, so that it reads one long run of memory.
            quarter = (columns + 3) >> 2
            for first in k.range(0, quarter):
                row = Cursor(k, Stream(left_dtype, left_mode), left, k.argument("left_step"))
                picked = [k.min(first + quarter * n, columns - 1) for n in range(4)]
                starts = [right + column * column_step for column in picked]
                cursors = [
                    Cursor(k, Stream(right_dtype, right_mode), at, right_step) for at in starts
                ]
                # Two sums for each column, so that no addition waits for the one before.
                totals = [[tuple(map(k.variable, zeros)) for _ in cursors] for _ in range(2)]
                for four in along(k, k.argument("depth"), [row, *cursors], 2):
                    factors = _widened(k, row.load(four), left_dtype)
                    for cursor, lanes in zip(cursors, totals[four.ahead // 4]):
                        others = _widened(k, cursor.load(four), right_dtype)
                        results = tuple(map(k.muladd, factors, others, lanes))
                        assign(lanes, where_present(k, four, results, lanes))
                merged = [tuple(map(Value.__add__, *pair)) for pair in zip(*totals)]
                dots = tuple((a + b) + (c + d) for a, b, c, d in zip(*transposed(merged)))
                store_lanes(k, wide, sums + first * wide.itemsize, dots, 0, quarter * wide.itemsize)

        return multiply


class RowSums(NamedTuple):
    """A weighted sum of the right factor's rows, where they are adjacent."""

    dtypes: tuple[DType, DType]

    def define(self, k: KernelBuilder) -> Callable[..., Any]:
        left_dtype, right_dtype = self.dtypes
        wide = left_dtype.compute

        @k.function(I32, I32, I32, I32)
        def multiply(left: Value, right: Value, columns: Value, sums: Value) -> None:
            left_step, right_step = k.argument("left_step"), k.argument("right_step")
            for first in k.range(0, columns, 4):
                store_lanes(k, wide, sums + first * wide.itemsize, constant_lanes(k, wide, 0))

            def add_rows(starts: list[Value]) -> None:
                weights = [
                    load_lanes(k, left_dtype, left + n * left_step, stride=0) for n in starts
                ]
                weights = [_widened(k, weight, left_dtype) for weight in weights]
                rows = [Cursor(k, Stream(right_dtype), right + n * right_step) for n in starts]
                totals = Cursor(k, Stream(wide), sums)
                fours = [Four(0), Four(4)]
                for _ in k.range(0, columns, 8):
                    for four in fours:
                        lanes = totals.load(four)
                        for weight, row in zip(weights, rows):
                            values = _widened(k, row.load(four), right_dtype)
                            lanes = tuple(map(k.muladd, weight, values, lanes))
                        totals.store(four, lanes)
                    for cursor in (totals, *rows):
                        cursor.advance(8)

            # Rows that are taken together lie far apart, so that each cursor reads one long run.
            depth = k.argument("depth")
            part = depth // _ROWS_TOGETHER
            for first in k.range(0, part):
                add_rows([first + part * n for n in range(_ROWS_TOGETHER)])
            for rest in k.range(part * _ROWS_TOGETHER, depth):
                add_rows([rest])

        return multiply
