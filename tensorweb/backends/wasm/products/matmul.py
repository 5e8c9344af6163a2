"""Matmul: choosing how to read the two factors, and which of them to pack."""

from __future__ import annotations

from typing import Any

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm.launch import planner
from tensorweb.backends.wasm.products import staging
from tensorweb.backends.wasm.products.blocks import (
    DOTS,
    IN_PLACE,
    PACKED,
    ROW_SUMS,
    Product,
    plan_product,
)
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array

_FEW_ROWS = 2
_FEW_ROWS_OF_DOTS = 4
_TINY = 1 << 16  # multiplications that take less time than a second launch
_CACHED = 1 << 14  # elements of a right factor that are read in place as quickly as packed


def _transposed(layout: Layout) -> Layout:
    return layout.permuted([*range(layout.rank - 2), -1, -2])


def _runs_along_rows(layout: Layout) -> bool:
    return layout.strides[-1] == 1 or layout.shape[-1] == 1


def _direct_method(left: Layout, right: Layout) -> str | None:
    """How to multiply in one launch, or None where packing pays."""
    rows, (depth, columns) = left.shape[-2], right.shape[-2:]
    tiny = left.size * columns <= _TINY
    if right.strides[-1] != 1 or columns == 1:
        return DOTS if tiny or rows <= _FEW_ROWS_OF_DOTS else None
    wide = left.dtype is right.dtype is left.dtype.compute
    if rows <= _FEW_ROWS or (tiny and not wide):
        return ROW_SUMS
    return IN_PLACE if wide and depth * columns <= _CACHED else None


def _should_swap(left: Layout, right: Layout) -> bool:
    """Whether the transposed product is the quicker one."""
    rows, columns = left.shape[-2], right.shape[-1]
    if columns <= _FEW_ROWS_OF_DOTS and columns < rows:
        return True
    return False


@planner(kernels.Matmul)
def _plan_matmul(kernel: kernels.Matmul, outputs: Layouts, inputs: Layouts) -> Launch | Recipe:
    swapped = _should_swap(*inputs[:2])
    if swapped:
        outputs, inputs = tuple(map(_transposed, outputs)), tuple(map(_transposed, inputs))
    left, right, batch_rank = inputs[swapped], inputs[not swapped], outputs[0].rank - 2
    if method := _direct_method(left, right):
        return plan_product(Product(method, batch_rank, swapped, kernel.tail), outputs, inputs)

    ready = left.dtype is left.dtype.compute and _runs_along_rows(left)
    rows = staging.as_given(left) if ready else staging.row_major(left)
    panels = staging.packed(right, batch_rank)
    if not any(right.strides[:batch_rank]):
        panels = panels.kept(("panels", right))
    product = Product(PACKED, batch_rank, False, kernel.tail)
    plan = staging.planned(product, outputs, (rows.layout, panels.layout, *inputs[2:]))

    def steps(output: Array, *operands: Any) -> None:
        factors = rows.make(operands[swapped]), panels.make(operands[not swapped])
        dispatch.launch(plan, output, *factors, *operands[2:])

    return Recipe(steps)
