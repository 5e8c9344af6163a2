"""Attention for a block of queries at a time, so that their scores never leave the cache.

With a causal mask, the keys that no query of the block sees are skipped: half of the work.
"""

from __future__ import annotations

from functools import reduce
from math import inf
from typing import NamedTuple

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.casts import cast_lanes
from tensorweb.backends.wasm.folds import Fold
from tensorweb.backends.wasm.formulas import Formulas
from tensorweb.backends.wasm.heap import aligned
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, even_parts
from tensorweb.backends.wasm.products import staging
from tensorweb.backends.wasm.products.tails import Tail, plan_tail
from tensorweb.backends.wasm.products.tiles import PANEL_BYTES, SHORT, Tiles, close_row_list
from tensorweb.backends.wasm.rows import Cursor, Four, Stream, groups_along, mode_of
from tensorweb.backends.wasm.values import F32, F32X4, I32, Value
from tensorweb.core.dtypes import float32
from tensorweb.formula.exponential import quick_exp
from tensorweb.formula.expression import Expr, cast, operand

_FEWEST_QUERIES = 5  # fewer do not repay packing the keys and values
_MOST_QUERIES = 24  # in a block
_LONGEST_ROW = 1 << 15  # of scores or of results, which lie in scratch

# Where things lie in scratch, after the list of rows. The results come after the scores.
_SEGMENT, _SHARES, _SCORES = 128, 192, 320


class Attend(NamedTuple):
    """Attention on float32 queries with adjacent elements, and the panels of `k.mT` and of `v`.

    The tail's operand 1 is the reciprocal of a row's total weight.
    """

    scale: float
    causal: bool
    tail: Expr
    arity: int


@generator
def _attend(k: KernelBuilder, causal: bool, mask: Stream | None, tail: Tail) -> None:
    multiply, finish = Tiles(float32, adjacent=True, packed=True).define(k), tail.define(k)

    @k.function(I32, I32, I32, I32)
    def weigh(scores: Value, seen: Value, length: Value, mask_row: Value) -> Value:
        """Turn `seen` scores into weights, and the rest of a row into zeros. Give the total."""
        scale, greatest = k.argument("scale", F32).splat(F32X4), k.variable(-inf, F32X4)
        cursors = [Cursor(k, Stream(float32), scores)]
        cursors += [Cursor(k, mask, mask_row, k.argument("mask_step"))] if mask else []
        for group in groups_along(k, seen, cursors, unroll=4):
            values = [cursors[0].load(four)[0] * scale for four in group]
            if mask and mask.dtype:
                added = [cast_lanes(k, cursors[1].load(f), mask.dtype, float32) for f in group]
                values = [value + addend for value, (addend,) in zip(values, added)]
            for four, value in zip(group, values):
                cursors[0].store(four, (value,))
            greatest.set(k.max(greatest, reduce(k.max, values)))
        for order in (1, 0), (1, 0, 3, 2):
            greatest.set(k.max(greatest, greatest.shuffle(greatest, *order)))
        # A NaN that the maximum missed still reaches the total.
        shift = k.select(greatest.eq(-inf), 0, greatest)

        for unseen in k.range(seen, length + 3, 4):
            k.store(scores + unseen * 4, k.value(F32X4, -inf))
        exponential, total = Formulas(k, quick_exp(operand(0, float32))), Fold(k, "sum", float32)
        for at in k.range(0, length * 4, 16):
            (weights,) = exponential({0: (k.load(F32X4, scores + at) - shift,)})
            k.store(scores + at, weights[0])
            total.add((weights,), Four())
        total.across_lanes()
        return total.state[0][0].lane(0)

    @k.function(I32, I32, I32, I32, I32, I32, I32, I32)
    def product(
        left: Value,
        row_step: Value,
        rows: Value,
        depth: Value,
        panel: Value,
        panel_step: Value,
        columns: Value,
        sums: Value,
    ) -> None:
        for row in k.range(0, rows):
            k.store(k.scratch + row * 4, left + row * row_step)
        close_row_list(k, rows)
        segment = k.scratch + _SEGMENT
        k.store(segment, k.value(I32, 0))
        k.store(segment, depth, 4)
        for place in k.range(0, columns * 4, PANEL_BYTES):
            multiply(rows, segment, segment + 8, panel, sums + place, 0)
            panel += panel_step

    queries, keys, depth, columns, height = loops.steps_in(k, "sizes", 5)
    query_step, mask_row_step = loops.steps_in(k, "row_steps", 2)
    pitch, shares, scores = k.argument("pitch"), k.scratch + _SHARES, k.scratch + _SCORES
    results = scores + (height + SHORT) * pitch
    for unit in k.range(k.begin, k.end):
        arrays = [*map(k.array, range(4)), k.array(4 if mask else 0)]
        first, output, query, key, value, mask_row = loops.locate(k, "blocks", unit, [0, *arrays])
        rows = k.min(queries - first, height)
        length = k.min(keys, first + rows) if causal else keys
        product(query, query_step, rows, depth, key, depth * PANEL_BYTES, length, scores)
        for row in k.range(0, rows):
            seen = k.min(keys, first + row + 1) if causal else keys
            total = weigh(scores + row * pitch, seen, length, mask_row + row * mask_row_step)
            k.store(shares + row * 4, k.select(total.eq(0), 0, 1 / total))
        product(scores, pitch, rows, length, value, keys * PANEL_BYTES, columns, results)
        finish(rows, columns, results, output, shares)


@planner(Attend)
def _plan_attend(kernel: Attend, outputs: Layouts, inputs: Layouts) -> Launch:
    (output,), (query, key, value, *masks) = outputs, inputs
    (queries, columns), depth, keys = output.shape[-2:], query.shape[-1], value.shape[-2]
    # Without a mask, the output stands in for one that is never read.
    steps = [*map(loops.byte_strides, (output, query, key, value, masks[0] if masks else output))]
    output_steps, query_steps, _, _, mask_steps = steps
    batch = loops.merged_axes(output.shape, steps, range(output.rank - 2))
    height = even_parts(queries, _MOST_QUERIES, 2)
    down = Axis(queries, (1, output_steps[-2], query_steps[-2], 0, 0, mask_steps[-2]))
    blocks = [*[Axis(axis.size, (0, *axis.steps)) for axis in batch], down.blocks(height)]

    pitch = aligned(4 * max(keys, columns) + 32)
    block_axes = Axis(queries, (output_steps[-2], 4)), Axis(columns, (output_steps[-1], 0))
    tail, tail_arguments = plan_tail(kernel, (output, query), float32, pitch, *block_axes)
    mask = Stream(masks[0].dtype, mode_of(mask_steps[-1], masks[0].dtype)) if masks else None
    return _attend(kernel.causal, mask, tail).bind(
        outputs + inputs,
        units=loops.turns(blocks),
        cost=100 + height * keys * (1 + 0.04 * (depth + columns)),
        scratch=_SCORES + 2 * (height + SHORT) * pitch,
        blocks=loops.axes_table(blocks),
        sizes=(queries, keys, depth, columns, height),
        row_steps=(query_steps[-2], mask_steps[-2]),
        mask_step=mask_steps[-1],
        scale=float(kernel.scale),
        pitch=pitch,
        **tail_arguments,
    )


@planner(kernels.Attention)
def _plan_attention(kernel: kernels.Attention, outputs: Layouts, inputs: Layouts) -> Recipe | None:
    (output,), (query, key, value, *masks) = outputs, inputs
    if (
        query.dtype.compute is not float32
        or query.shape[-2] < _FEWEST_QUERIES
        or max(value.shape[-2:]) > _LONGEST_ROW
    ):
        return None
    batch_rank = output.rank - 2
    is_ready = query.dtype is float32 and query.strides[-1] == 1
    main = [
        staging.as_given(query) if is_ready else staging.copied(query, batch_rank=batch_rank),
        staging.packed(staging.transposed(key), batch_rank),
        staging.packed(value, batch_rank),
    ]
    tail = cast(operand(0, float32) * operand(1, float32), output.dtype)
    return staging.recipe(Attend(*kernel, tail, len(inputs)), output, main, masks)
