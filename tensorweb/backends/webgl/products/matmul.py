"""Matmul: which way the tiles lie, and which factors are copied first."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.axes import with_unit_axes
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.maps import computed
from tensorweb.backends.webgl.products.factors import Factor
from tensorweb.backends.webgl.products.merging import Results, emit_product
from tensorweb.backends.webgl.products.operands import (
    Ready,
    aligned,
    aligner,
    fits,
    is_aligned,
    plan_ready,
    with_weights,
)
from tensorweb.backends.webgl.products.tiles import TINY
from tensorweb.backends.webgl.reductions import emit_reduce
from tensorweb.backends.webgl.routine import Emitter, Routine, Scalars
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import divide_up
from tensorweb.formula.expression import cast, operand, widen

_FEW_USES = 4  # of each element: too few to repay a copy
_EXACT_TERMS = 256  # products of two differences of bytes, whose sum stays below 2**24


def _can_tile(output: Layout, depth: int, stretches: int, limits: Limits) -> bool:
    """Whether a product is large enough for tiles, and small enough with its lanes rounded up."""
    shorter, longer = sorted(output.shape[-2:])
    lanes = longer if shorter < 4 else shorter
    size = output.size // lanes * (lanes + 3)
    return output.size * depth > TINY and fits(size * stretches, limits)


def plan_matmul(
    kernel: kernels.Matmul, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe:
    (output,), (left, right, *_) = outputs, inputs
    if not (left.dtype.is_floating_point and _can_tile(output, left.shape[-1], 1, limits)):
        return lambda routine, outputs, *rest: _emit_plain_matmul(routine, kernel, *outputs, *rest)
    ready, last = Ready(emit_matmul, kernel), right.rank - 1
    is_fine = min(right.shape[-2:]) < 4 or is_aligned(right, last) or is_aligned(right, last - 1)
    align = None if is_fine else aligner(right, last, limits)
    if align is None:
        return plan_ready(ready)
    return with_weights(ready, inputs, lambda b: align(b) if dispatch.is_steady(b) else b)


def _emit_plain_matmul(
    routine: Routine,
    kernel: kernels.Matmul,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    """As a reduction, which takes any dtype."""
    left, right, *rest = inputs
    rank = len(output.shape)
    shape, batch = (*output.shape, left.shape[-1]), range(rank - 2)
    factors = [
        left.spread(shape, (*batch, rank - 2, rank)),
        right.spread(shape, (*batch, rank, rank - 1)),
    ]
    product = widen(operand(0, left.dtype)) * widen(operand(1, right.dtype))
    output, *rest = map(with_unit_axes, (output, *rest))
    summed = kernels.Reduce("sum", (rank,), 2, product, kernel.tail)
    emit_reduce(routine, summed, output, [*factors, *rest], scalars)


def plan_integer_matmul(
    kernel: kernels.IntegerMatmul, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | None:
    """Half floats hold the difference of two bytes exactly, and short stretches their sums."""
    depth = inputs[0].shape[-1]
    has_room = all(fits(factor.size, limits) for factor in inputs[:2])
    if not (has_room and _can_tile(outputs[0], depth, divide_up(depth, _EXACT_TERMS), limits)):
        return None

    def emit(
        routine: Routine, outputs: Sequence[View], inputs: Sequence[View], scalars: Scalars
    ) -> None:
        left, right = [_centred(routine, *inputs[side:4:2]) for side in (0, 1)]
        results = Results(kernel.tail, [*outputs, *inputs[4:]], scalars, _EXACT_TERMS)
        emit_matmul(routine, kernel, results, left, right)

    return emit


def _centred(routine: Routine, factor: View, zero: View) -> View:
    difference = widen(operand(0, factor.dtype)) - widen(operand(1, zero.dtype))
    inputs = [factor, zero.spread(factor.shape)]
    return computed(routine, cast(difference, dtypes.float16), inputs, order=factor.order)


def emit_matmul(routine: Routine, _: object, results: Results, left: View, right: View) -> None:
    """Lanes run as the output does, which makes merging quick, unless most would be idle."""
    output, rank = results.output, len(left.shape)
    batch, (rows, columns) = range(rank - 2), output.shape[-2:]
    if min(rows, columns) < 4:
        is_turned = rows > columns
    else:
        is_turned = abs(output.strides[-2]) < abs(output.strides[-1])
    if columns > _FEW_USES:
        left = aligned(routine, left, rank - 1, rank - 2)
    if rows > _FEW_USES:
        right = aligned(routine, right, rank - 1, rank - 2)
    row, column, depth = range(rank - 2, rank + 1)
    shape = (*output.shape, left.shape[-1])
    factors = [
        Factor(left.spread(shape, (*batch, row, depth))),
        Factor(right.spread(shape, (*batch, depth, column))),
    ]
    kept = (*batch, column, row) if is_turned else (*batch, row, column)
    emit_product(routine, results, factors, kept, (None, depth))
