"""IntegerMatmul, exactly, on the dot-product instructions.

The tiles multiply the factors as they are, or moved by 128 where an instruction wants the other
signedness. The zero points come off in the tail, by sums of the rows and of the columns.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.machine import machine
from tensorweb.backends.wasm.products import staging
from tensorweb.backends.wasm.products.blocks import PACKED, Product
from tensorweb.backends.wasm.products.staging import Part, Staged
from tensorweb.backends.wasm.products.tiles import multiply_add, panel_width
from tensorweb.backends.wasm.values import I32X4
from tensorweb.core.devices import WASM
from tensorweb.core.dtypes import DType, int8, int16, int32, uint8
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import Expr, leaves, operand, substitute, widen


@generator
def _probe(k: KernelBuilder) -> None:
    """The byte instruction on four of 0xFF and four of -128."""
    operands = [k.value(I32X4, word) for word in (0xFFFFFFFF, 0x80808080, 0)]
    k.store(k.array(0), multiply_add(k, uint8, *operands))


@cache
def factor_dtypes() -> tuple[DType, DType]:
    """The narrowest types of a left and a right factor that this machine multiplies exactly.

    The byte instruction is defined for only seven bits of the left one. A machine takes the eighth
    as a sign or as 128, and may saturate the sum of a pair, in which case it is of no use.
    """
    if not machine().relaxed:
        return int16, int16
    result = view_of(machine().heap.reserve(16), layout_of(WASM, uint8, (16,)))
    _probe().bind((result._layout,), units=1, cost=1)(result)
    total = np.empty(1, np.int32)
    machine().read(result._storage.address, total.view(np.uint8))
    exact = {4 * 255 * -128: (uint8, int8), 4 * -1 * -128: (int8, int8)}
    return exact.get(int(total[0]), (int16, int16))


def _move(source: DType, target: DType) -> int:
    """What to add to each value for it to fit another type."""
    return 0 if target is int16 else int(target.limits()[0] - source.limits()[0])


def _in_words(factor: Layout, dtype: DType, rows: int) -> Staged:
    """`[*batch, lines, K]` in a new dtype, with so many lines of whole 32-bit words."""
    source = staging.distinct(factor, factor.rank - 2)
    group = 4 // dtype.itemsize
    shape = (*source.shape[:-2], rows, -(-source.shape[-1] // group) * group)
    target = layout_of(factor.device, dtype, shape)
    if source is target:
        return staging.as_given(source)
    parts = [Part(target.restrided(source.shape, target.strides), 0, source)]
    filling = [] if shape == source.shape else [Part(target)]
    return staging.assembled(target, *filling, *parts, addend=_move(factor.dtype, dtype))


def _word_view(layout: Layout, shape: tuple[int, ...]) -> Layout:
    """Dense words in some shape, as the first element of each: all that a Product needs to know."""
    group = 4 // layout.dtype.itemsize
    return layout.restrided(shape, [step * group for step in layout.restrided(shape).strides])


def _rows(left: Layout, dtype: DType) -> Staged:
    words = _in_words(left, dtype, left.shape[-2])
    *outer, depth = words.layout.shape
    view = _word_view(words.layout, (*outer, depth * dtype.itemsize // 4))
    return words.seen_as(view.broadcast((*left.shape[:-1], view.shape[-1])))


def _panels(right: Layout, dtype: DType) -> Staged:
    width, group = panel_width(dtype), 4 // dtype.itemsize
    count = -(-right.shape[-1] // width)
    words = _in_words(staging.transposed(right), dtype, count * width)
    *batch, _, depth = words.layout.shape
    source = words.layout.restrided((*batch, count, width, depth // group, group))
    source = source.permuted([*range(len(batch) + 1), -2, -3, -1])
    target = source.restrided(source.shape)
    interleave = staging.assembled(target, Part(target, 0, source)).make
    view = _word_view(target, target.shape[:-1]).broadcast(
        (*right.shape[:-2], *target.shape[-4:-1])
    )
    return Staged(view, lambda array: interleave(words.make(array)))


def _sums(terms: Expr, axis: int, output: Layout, *inputs: Layout) -> Staged:
    """The sums of a formula along one axis of a factor, repeated to fill the output."""
    rank = output.rank
    shape = list(inputs[0].shape)
    shape[axis] = 1
    layout = staging.widened(inputs[0], shape)
    reduce = kernels.Reduce("sum", (rank + axis,), len(inputs), terms, operand(0, int32))
    plan = staging.planned(reduce, (layout,), inputs)

    def make(*arrays: Array) -> Array:
        sums = dispatch.allocate(layout)
        dispatch.launch(plan, sums, *arrays)
        return sums

    return Staged(layout.broadcast(output.shape), make)


@planner(kernels.IntegerMatmul)
def _plan_integer_matmul(
    kernel: kernels.IntegerMatmul, outputs: Layouts, inputs: Layouts
) -> Launch | Recipe:
    (output,), (left, right, left_zero, right_zero, *further) = outputs, inputs
    left_dtype, right_dtype = factor_dtypes()
    left_move, right_move = _move(left.dtype, left_dtype), _move(right.dtype, right_dtype)
    rows, panels = _rows(left, left_dtype), _panels(right, right_dtype)
    centred = operand(0, left.dtype) - operand(1, left.dtype)
    row_sums = _sums(centred, -1, output, left, left_zero.broadcast(left.shape))
    moved = widen(operand(0, right.dtype)) + right_move
    column_sums = _sums(moved, -2, output, staging.distinct(right, right.rank - 2))

    # The product's tail reads the two sums and the two zero points before its own operands.
    total = operand(0, int32) - operand(1, int32) * (operand(4, right.dtype) + right_move)
    total -= operand(2, int32) * (operand(3, left.dtype) + left_move)
    replacements = {
        leaf: operand(leaf.value + 4, leaf.dtype) if leaf.value else total
        for leaf in leaves("operand", kernel.tail)
    }
    product = Product(PACKED, output.rank - 2, False, substitute(kernel.tail, replacements))
    staged = [each.layout for each in (rows, panels, row_sums, column_sums)]
    zeros = [zero.broadcast(output.shape) for zero in (left_zero, right_zero)]
    plan = staging.planned(product, outputs, (*staged, *zeros, *further))

    def steps(output: Array, a: Array, b: Array, a_zero: Array, *rest: Any) -> None:
        def prepare() -> tuple[Array, Array]:
            return panels.make(b), column_sums.make(b)

        is_batched = any(right.strides[:-2])
        packed, sums = prepare() if is_batched else dispatch.derived(b, right_dtype, prepare)
        factors = rows.make(a), packed
        dispatch.launch(plan, output, *factors, row_sums.make(a, a_zero), sums, a_zero, *rest)

    return Recipe(steps)
