"""IntegerMatmul, exactly, on the dot-product instructions.

The tiles multiply the factors as they are, or moved by 128 where an instruction wants the other
signedness. The zero points come off in the tail, by sums of the rows and of the columns.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.wasm.heap import WasmStorage
from tensorweb.backends.wasm.launch import planned, planner
from tensorweb.backends.wasm.products import staging
from tensorweb.backends.wasm.products.blocks import PACKED, Product
from tensorweb.backends.wasm.products.byte_dots import SMALL_BYTE, byte_dots
from tensorweb.backends.wasm.products.staging import Part, Staged
from tensorweb.backends.wasm.products.tiles import panel_width
from tensorweb.core.dtypes import DType, int8, int16, int32
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import divide_up, round_up, wrap_axes
from tensorweb.core.storage import Array
from tensorweb.formula.expression import Expr, leaves, operand, substitute, widen


def _move(source: DType, target: DType) -> int:
    """What to add to each value for it to fit another type."""
    return 0 if target is int16 else int(target.limits()[0] - source.limits()[0])


def _in_words(factor: Layout, dtype: DType, rows: int) -> Staged:
    """`[*batch, lines, K]` in a new dtype, with so many lines of whole 32-bit words."""
    source = staging.distinct(factor, factor.rank - 2)
    group = 4 // dtype.itemsize
    shape = (*source.shape[:-2], rows, round_up(source.shape[-1], group))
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
    count = divide_up(right.shape[-1], width)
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


def _reduced(combine: str, terms: Expr, axes: Iterable[int], *inputs: Layout) -> Staged:
    """A formula of some inputs, combined over axes that keep size 1."""
    axes = wrap_axes(axes, inputs[0].rank)
    shape = [1 if axis in axes else size for axis, size in enumerate(inputs[0].shape)]
    layout = staging.widened(inputs[0], shape)
    reduce = kernels.Reduce(combine, axes, len(inputs), terms, operand(0, int32))
    plan = planned(reduce, (layout,), inputs)

    def make(*arrays: Array) -> Array:
        result = dispatch.allocate(layout)
        dispatch.launch(plan, result, *arrays)
        return result

    return Staged(layout, make)


def _recipe(
    kernel: kernels.IntegerMatmul, output: Layout, inputs: Layouts, left_dtype: DType
) -> Recipe:
    """Multiply bytes by int8, or int16 by int16."""
    left, right, left_zero, right_zero, *further = inputs
    right_dtype = int16 if left_dtype is int16 else int8
    left_move, right_move = _move(left.dtype, left_dtype), _move(right.dtype, right_dtype)
    rows, panels = _rows(left, left_dtype), _panels(right, right_dtype)
    centred = operand(0, left.dtype) - operand(1, left.dtype)
    row_sums = _reduced("sum", centred, [-1], left, left_zero.broadcast(left.shape))
    moved = widen(operand(0, right.dtype)) + right_move
    column_sums = _reduced("sum", moved, [-2], staging.distinct(right, right.rank - 2))

    # The product's tail reads the two sums and the two zero points before its own operands.
    total = operand(0, int32) - operand(1, int32) * (operand(4, right.dtype) + right_move)
    total -= operand(2, int32) * (operand(3, left.dtype) + left_move)
    replacements = {
        leaf: operand(leaf.value + 4, leaf.dtype) if leaf.value else total
        for leaf in leaves("operand", kernel.tail)
    }
    product = Product(PACKED, output.rank - 2, False, substitute(kernel.tail, replacements))
    corrections = row_sums.layout, column_sums.layout, left_zero, right_zero
    tail_inputs = [*[layout.broadcast(output.shape) for layout in corrections], *further]
    plan = planned(product, (output,), (rows.layout, panels.layout, *tail_inputs))

    def steps(output: Array, a: Array, b: Array, a_zero: Array, *rest: Any) -> None:
        packed, sums = dispatch.derived(
            b, right_dtype, lambda: (panels.make(b), column_sums.make(b))
        )
        factors = rows.make(a), packed
        dispatch.launch(plan, output, *factors, row_sums.make(a, a_zero), sums, a_zero, *rest)

    return Recipe(steps)


def _is_small(right: Array) -> bool:
    """Whether a factor is known to have seven bits, as weights quantised for x86 often do."""
    if not isinstance(right._storage, WasmStorage):  # a compiled program has yet to compute it
        return False
    layout = right._layout

    def measure() -> bool:
        magnitude = abs(widen(operand(0, layout.dtype)) + _move(layout.dtype, int8))
        greatest = _reduced("max", magnitude, range(layout.rank), layout).make(right)
        return dispatch.download(greatest).item() <= SMALL_BYTE

    return dispatch.derived(right, "is small", measure)


@planner(kernels.IntegerMatmul)
def _plan_integer_matmul(
    kernel: kernels.IntegerMatmul, outputs: Layouts, inputs: Layouts
) -> Recipe:
    dots, recipe = byte_dots(), cache(partial(_recipe, kernel, outputs[0], inputs))

    def steps(output: Array, left: Array, right: Array, *rest: Any) -> None:
        dtype = dots.dtype if dots and (not dots.saturates or _is_small(right)) else int16
        recipe(dtype).steps(output, left, right, *rest)

    return Recipe(steps)
