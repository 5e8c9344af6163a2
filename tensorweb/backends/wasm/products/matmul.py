"""Matmul: choosing how to read the two factors, and which of them to pack."""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Any, NamedTuple

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.axes import with_unit_axes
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
from tensorweb.backends.wasm.products.tiles import TALL
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array
from tensorweb.formula.expression import Expr

_FEW_ROWS = 2
_FEW_ROWS_OF_DOTS = 4
_FEW_COLUMNS = 32  # too few to repay turning a transposed left factor
_TINY = 1 << 17  # multiplications that take less time than a second launch
_DOT_OVERHEAD = 40  # starting and finishing a dot product, counted in multiplications
_MINUTE, _MANY = 64, 64  # multiplications in a product, and products, to go across the batch
_CACHED = 1 << 14  # elements of a right factor that are read in place as quickly as packed


def _runs_along_rows(layout: Layout) -> bool:
    return layout.strides[-1] == 1 or layout.shape[-1] == 1


def _direct_method(left: Layout, right: Layout) -> str | None:
    """How to multiply in one launch, or None where packing may pay."""
    rows, (depth, columns) = left.shape[-2], right.shape[-2:]
    tiny = left.size // depth * columns * (depth + _DOT_OVERHEAD) <= _TINY
    if right.strides[-1] != 1 or columns == 1:
        return DOTS if tiny or rows <= _FEW_ROWS_OF_DOTS else None
    if rows <= _FEW_ROWS or (tiny and not _is_wide(left, right)):
        return ROW_SUMS
    return IN_PLACE if _is_wide(left, right) and depth * columns <= _CACHED else None


def _is_wide(*factors: Layout) -> bool:
    return all(factor.dtype is factor.dtype.compute for factor in factors)


class _Arrangement(NamedTuple):
    """A product's layouts as they were given, or all transposed, with the factors swapped."""

    output: Layout
    left: Layout
    right: Layout
    further: Layouts
    swapped: bool

    def turned(self) -> _Arrangement:
        output, right, left = map(staging.transposed, self[:3])
        further = tuple(map(staging.transposed, self.further))
        return _Arrangement(output, left, right, further, not self.swapped)

    def product(self, method: str, tail: Expr) -> Product:
        return Product(method, self.output.rank - 2, self.swapped, tail)

    def in_order(self, left: Any, right: Any) -> list[Any]:
        return [right, left] if self.swapped else [left, right]

    def overhead(self, packs: bool) -> float:
        """Roughly the cycles for each product of a batch that go to anything but multiplying."""
        (rows, depth), columns = self.left.shape[-2:], self.right.shape[-1]
        packing = depth * columns * (0.5 if _runs_along_rows(self.right) else 1)
        turning = rows * depth * (not _runs_along_rows(self.left))
        crossing = rows * columns * (not _runs_along_rows(self.output))
        return packs * packing + turning + crossing / 2 + rows * depth * (-columns % 8) / 8

    def recipe(self, tail: Expr, keep: bool) -> Recipe:
        left, right, batch_rank = self.left, self.right, self.output.rank - 2
        if _is_wide(left) and (_runs_along_rows(left) or right.shape[-1] <= _FEW_COLUMNS):
            rows = staging.as_given(left)
        else:
            rows = staging.copied(left, batch_rank=batch_rank)
        if not keep and _is_wide(right) and right.strides[-1] == 1 and left.shape[-2] <= TALL:
            method, panels = IN_PLACE, staging.as_given(right)
        else:
            method, panels = PACKED, staging.packed(right, batch_rank, keep=keep)
        factors = self.in_order(rows, panels)
        return staging.recipe(self.product(method, tail), self.output, factors, self.further)


def _plan_across_batch(tail: Expr, given: _Arrangement) -> Recipe:
    """Many minute products as a reduction, in which vectors can run along the batch."""
    output, *further = map(with_unit_axes, (given.output, *given.further))
    shape = (*output.shape[:-1], given.left.shape[-1])
    left, right = given.left.strides, given.right.strides
    factors = [
        staging.as_given(given.left.restrided(shape, (*left[:-1], 0, left[-1]))),
        staging.as_given(given.right.restrided(shape, (*right[:-2], 0, right[-1], right[-2]))),
    ]
    return staging.summed_product([output.rank - 1], tail, output, factors, further)


@planner(kernels.Matmul)
def plan_matmul(kernel: kernels.Matmul, outputs: Layouts, inputs: Layouts) -> Launch | Recipe:
    given = _Arrangement(outputs[0], inputs[0], inputs[1], inputs[2:], swapped=False)
    turned = given.turned()
    rows, columns = outputs[0].shape[-2:]
    if given.left.shape[-1] * rows * columns <= _MINUTE and prod(outputs[0].shape[:-2]) >= _MANY:
        return _plan_across_batch(kernel.tail, given)
    is_narrow = columns <= _FEW_ROWS_OF_DOTS and columns < rows
    first = turned if is_narrow or not (rows == 1 or _runs_along_rows(given.output)) else given
    if method := _direct_method(first.left, first.right):
        layouts = (*first.in_order(first.left, first.right), *first.further)
        return plan_product(first.product(method, kernel.tail), (first.output,), layouts)

    @cache
    def recipe(is_steady: bool) -> Recipe:
        """Weights are packed once. If both factors change, the cheaper one is packed each time."""
        if given.overhead(packs=not is_steady) <= turned.overhead(packs=True):
            return given.recipe(kernel.tail, keep=is_steady)
        return turned.recipe(kernel.tail, keep=False)

    def steps(output: Array, left: Array, right: Array, *rest: Any) -> None:
        recipe(dispatch.is_steady(right)).steps(output, left, right, *rest)

    return Recipe(steps)
