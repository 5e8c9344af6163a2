"""The tuned kernels that work along whole axes: Softmax, Normalize, Scan and Sort."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tensorweb.backends import kernels
from tensorweb.backends.webgl.addressing import locate
from tensorweb.backends.webgl.formulas import literal, type_of
from tensorweb.backends.webgl.gather import take
from tensorweb.backends.webgl.maps import computed, emit_map
from tensorweb.backends.webgl.reductions import accumulation, reduced
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.sorting import sorted_rows
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core.dtypes import float32, int32
from tensorweb.formula.exponential import log, quick_exp
from tensorweb.formula.expression import (
    Expr,
    cast,
    operand,
    scalar,
    sqrt,
    substitute,
    widen,
)

_SCAN_RADIX = 8


def emit_softmax(
    routine: Routine,
    kernel: kernels.Softmax,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    source, axes = inputs[0], [kernel.axis]
    value, total = widen(operand(0, source.dtype)), operand(0, float32)
    peak = reduced(routine, "max", axes, value, [source]).spread(source.shape)
    term = quick_exp(value - operand(1, float32))
    tail = log(total) if kernel.log else 1 / total
    norm = reduced(routine, "sum", axes, term, [source, peak], tail=tail).spread(source.shape)
    shifted, factor = value - operand(len(inputs), float32), operand(len(inputs) + 1, float32)
    result = shifted - factor if kernel.log else quick_exp(shifted) * factor
    _finish(routine, kernel.tail, result, output, [*inputs, peak, norm], scalars)


def emit_normalize(
    routine: Routine,
    kernel: kernels.Normalize,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    source, axes = inputs[0], kernel.axes
    numbers = (prod(source.shape[axis] for axis in axes), kernel.epsilon)
    value, mean = widen(operand(0, source.dtype)), operand(0, float32) / scalar(0, float32)
    views = list(inputs)
    if kernel.centred:
        views.append(
            reduced(routine, "sum", axes, value, [source], numbers, mean).spread(source.shape)
        )
        value -= operand(len(inputs), float32)
    tail = 1 / sqrt(mean + scalar(1, float32))
    factor = reduced(routine, "sum", axes, value * value, views, numbers, tail)
    result = value * operand(len(views), float32)
    _finish(routine, kernel.tail, result, output, [*views, factor.spread(source.shape)], scalars)


def _finish(
    routine: Routine, tail: Expr, result: Expr, output: View, inputs: list[View], scalars: Scalars
) -> None:
    emit_map(routine, [substitute(tail, {operand(0, float32): result})], [output], inputs, scalars)


def emit_scan(
    routine: Routine, kernel: kernels.Scan, output: View, inputs: Sequence[View], scalars: Scalars
) -> None:
    """Each round combines a few elements that lie ever further apart, so the rounds are few."""
    (source,), axis, dtype = inputs, kernel.axis, output.dtype.compute
    identity = literal(kernels.identity_of(kernel.combine, dtype).value, dtype)
    with whole(routine, [output]) as (drawn,):
        gap, order = 1, drawn.order
        while source is not drawn:
            is_last = gap * _SCAN_RADIX >= drawn.shape[axis]
            target = drawn if is_last else routine.scratch(dtype, drawn.shape, order)
            shader = Shader(routine, [target.memory])
            step = gap * source.strides[axis]
            views = [source.along(order), counter(drawn.shape, [axis]).along(order)]
            values, positions = locate(shader, views, steps=[[step], []])
            total = shader.let(type_of(dtype), identity)
            with shader.scope(
                f"for (int back = {shader.uniform(_SCAN_RADIX)} - 1; back >= 0; back--)"
            ):
                value = values.load(f"back * {shader.uniform(-step)}")
                value = shader.apply(cast(operand(0, source.dtype), dtype), [value])
                exists = (
                    f"greaterThanEqual({positions.load()}, ivec4(back * {shader.uniform(gap)}))"
                )
                shader.line(accumulation(shader, kernel.combine, dtype, total, value, exists))
            shader.store(0, shader.apply(cast(operand(0, dtype), target.dtype), [total]))
            shader.draw(fetches=4 * _SCAN_RADIX)
            source, gap = target, gap * _SCAN_RADIX


def emit_sort(
    routine: Routine, kernel: kernels.Sort, outputs: Sequence[View], inputs: Sequence[View]
) -> None:
    """For dtypes of up to 32 bits."""
    axes = [*(axis for axis in range(len(inputs[0].shape)) if axis != kernel.axis), kernel.axis]
    source, values, indices = (view.along(axes) for view in (*inputs, *outputs))
    key = kernels.sort_key(source.dtype, kernel.descending)
    _, origins = sorted_rows(routine, computed(routine, key, [source]))
    step = source.strides[-1]
    take(routine, values, source.at_first(len(axes) - 1), origins, [step], step)
    emit_map(routine, [cast(operand(0, int32), indices.dtype)], [indices], [origins])
