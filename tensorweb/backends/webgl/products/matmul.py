"""Matmul: which way the tiles lie, and which factors are copied first."""

from __future__ import annotations

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.products.merging import Results, emit_product
from tensorweb.backends.webgl.products.operands import (
    Ready,
    aligned,
    fits,
    is_aligned,
    kept_aligned,
    plan_ready,
    with_weights,
)
from tensorweb.backends.webgl.products.tiles import TINY, Factor
from tensorweb.backends.webgl.reductions import emit_plain_matmul
from tensorweb.backends.webgl.routine import Emitter, Routine
from tensorweb.backends.webgl.textures import Limits, divide_up
from tensorweb.backends.webgl.views import View
from tensorweb.core.storage import Array

_FEW_USES = 4  # of each element: too few to repay a copy


def plan_matmul(
    kernel: kernels.Matmul, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | Recipe:
    (output,), (left, right, *_) = outputs, inputs
    sides = output.shape[-2:]
    in_whole_texels = max(
        output.size // side * 4 * divide_up(side, 4)
        for side in sides
        if side > 1 or sides == (1, 1)
    )
    is_tiny = output.size * left.shape[-1] <= TINY
    if is_tiny or not left.dtype.is_floating_point or not fits(in_whole_texels, limits):
        return lambda routine, outputs, *rest: emit_plain_matmul(routine, kernel, *outputs, *rest)
    ready, last = Ready(emit_matmul, kernel), right.rank - 1
    if min(right.shape[-2:]) < 4 or is_aligned(right, last) or is_aligned(right, last - 1):
        return plan_ready(ready)

    def prepare(weights: Array) -> Array | None:
        return kept_aligned(weights, last, limits) if dispatch.is_steady(weights) else None

    return with_weights(ready, inputs, prepare)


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
    row, column, tap, depth = range(rank - 2, rank + 2)
    shape = (*output.shape, 1, left.shape[-1])
    factors = [
        Factor(left.spread(shape, (*batch, row, depth))),
        Factor(right.spread(shape, (*batch, depth, column))),
    ]
    kept = (*batch, column, row) if is_turned else (*batch, row, column)
    emit_product(routine, results, factors, kept, (tap, depth))
