"""Loops over windows that have too little in common for tiles: pools, and sums of overlaps.

A fragment makes four neighbours of the output as it lies in memory, so any layout takes one draw.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

from tensorweb.backends import kernels
from tensorweb.backends.kernels import Window, identity_of
from tensorweb.backends.webgl.addressing import Reader, distance, loops
from tensorweb.backends.webgl.formulas import literal, type_of
from tensorweb.backends.webgl.products.factors import Factor, Guard
from tensorweb.backends.webgl.products.merging import Results, drawing, indices
from tensorweb.backends.webgl.reductions import accumulation
from tensorweb.backends.webgl.routine import Emitter, Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View, counter
from tensorweb.core import dtypes
from tensorweb.core.shapes import Shape, dense_strides, divide_up
from tensorweb.formula.expression import Expr, constant, eq, ne, operand, where, widen

MOST_TAPS = 1024  # that one fragment loops over; the plain definitions work in stages


def windows_of(image: View, window: Window, counts: Sequence[int]) -> Factor:
    """`[*planes, *counts, *window.size]`, guarded along each axis where a window hangs over."""
    planes = len(image.shape) - len(counts)

    def slid(view: View) -> View:
        steps = view.strides[planes:]
        return View(
            view.block,
            (*view.shape[:planes], *counts, *window.size),
            (*view.strides[:planes], *map(int.__mul__, steps * 2, window.stride + window.dilation)),
            view.offset - sum(map(int.__mul__, steps, window.padding)),
        )

    guards = []
    for axis, (before, reach) in enumerate(zip(window.padding, window.extent(counts)), planes):
        if before > 0 or reach - before > image.shape[axis]:
            steps = tuple(int(each == axis) for each in range(len(image.shape)))
            guards.append(Guard(slid(View(None, image.shape, steps)), image.shape[axis]))
    return Factor(slid(image), tuple(guards))


def _all_inside(margins: Sequence[str]) -> str:
    """A bvec4 that is true where none of some integers is negative."""
    return f"greaterThanEqual(ivec4({' | '.join(margins) or 0}), ivec4(0))"


@contextmanager
def _each_tap(
    shader: Shader, windows: Factor, window: Window, readers: Sequence[Reader]
) -> Iterator[tuple[list[str], str, str]]:
    """The body of a loop over taps. It gives the tap, its values, and where they are inside."""
    steps = [view.strides[-len(window.size) :] for view in windows.views]
    kind, firsts = indices(shader, *readers[1:])
    with loops(shader, [("0", shader.uniform(size)) for size in window.size]) as tap:
        margins: list[str] = []
        for first, step, guard in zip(firsts, steps[1:], windows.guards, strict=True):
            place = shader.let(kind, f"{first} + {distance(shader, tap, step)}")
            margins += place, f"({shader.uniform(guard.limit - 1)} - {place})"
        yield tap, readers[0].load(distance(shader, tap, steps[0])), _all_inside(margins)


def plan_pooling(kernel: kernels.Pool | kernels.MaxPoolGradient, *unused: Any) -> Emitter | None:
    if prod(kernel.window.size) > MOST_TAPS:
        return None
    emit: Any = _emit_pool if isinstance(kernel, kernels.Pool) else _emit_max_pool_gradient
    return lambda routine, outputs, *rest: emit(routine, kernel, *outputs, *rest)


def _emit_pool(
    routine: Routine, kernel: kernels.Pool, output: View, inputs: Sequence[View], scalars: Scalars
) -> None:
    (image, *rest), window, combine = inputs, kernel.window, kernel.combine
    results, dtype = Results(kernel.tail, [output, *rest], scalars), image.dtype.compute
    windows, start = windows_of(image, window, output.shape[2:]), identity_of(combine, dtype)
    with (
        drawing(routine, results, start, windows.views, prod(window.size)) as (shader, at, total),
        _each_tap(shader, windows, window, at) as (_, values, is_inside),
    ):
        mask = is_inside if windows.guards else None
        shader.line(accumulation(shader, combine, dtype, total, values, mask))


def _winning_taps(routine: Routine, image: View, window: Window, shape: Shape) -> View:
    """The row-major number of each window's first maximum."""
    result, dtype = routine.scratch(dtypes.int32, shape, image.order), image.dtype.compute
    value, greatest = operand(0, dtype), operand(1, dtype)
    number, leader = operand(2, dtypes.int32), operand(3, dtypes.int32)
    wins = operand(4, dtypes.bool_) & ((greatest < value) | ne(value, value) | (leader < 0))
    formulas = where(wins, value, greatest), where(wins, number, leader)

    results, none = Results(operand(0, dtypes.int32), [result]), constant(-1, dtypes.int32)
    windows = windows_of(image, window, shape[2:])
    with drawing(routine, results, none, windows.views, prod(window.size)) as (shader, at, winner):
        best = shader.let(type_of(dtype), literal(0, dtype))
        with _each_tap(shader, windows, window, at) as (tap, values, is_inside):
            own = f"ivec4({distance(shader, tap, dense_strides(window.size))})"
            updated = shader.evaluate(formulas, [values, best, own, winner, is_inside])
            shader.line(f"{best} = {updated[0]};", f"{winner} = {updated[1]};")
    return result


def _emit_max_pool_gradient(
    routine: Routine,
    kernel: kernels.MaxPoolGradient,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    (gradient, image, *rest), window = inputs, kernel.window
    winners, rank = _winning_taps(routine, image, window, gradient.shape), len(gradient.shape)
    shape = gradient.shape + window.size
    shares = [view.spread(shape, range(rank)) for view in (gradient, winners)]
    shares.append(counter(shape, range(rank, len(shape))))
    has_won = eq(operand(1, dtypes.int32), operand(2, dtypes.int32))
    term = where(has_won, widen(operand(0, gradient.dtype)), 0)
    emit_overlaps(routine, Results(kernel.tail, [output, *rest], scalars), window, term, shares)


def emit_overlaps(
    routine: Routine, results: Results, window: Window, term: Expr, shares: Sequence[View]
) -> None:
    """Give each pixel the sum of a formula over the taps that fall on it.

    The formula's operands are the `shares`, with the axes `(*planes, *positions, *taps)`.
    """
    shape, rank = results.output.shape, len(window.size)
    planes = len(shape) - rank
    turns = list(map(divide_up, window.spans, window.stride))
    steps = [view.strides[planes:] for view in shares]
    firsts = [
        view.restrided(shape + view.shape[planes:], view.strides[:planes] + (0,) * rank + step)
        for view, step in zip(shares, steps, strict=True)
    ]
    pixels = [
        counter(shape, [axis])._replace(offset=before)
        for axis, before in enumerate(window.padding, planes)
    ]
    zero, fetches = constant(0, term.dtype), len(shares) * prod(turns)
    with drawing(routine, results, zero, firsts + pixels, fetches) as (shader, readers, total):
        kind, padded = indices(shader, *readers[len(shares) :])
        strides = [shader.uniform(stride) for stride in window.stride]
        lasts = [shader.let(kind, f"({at}) / {stride}") for at, stride in zip(padded, strides)]
        with loops(shader, [("0", shader.uniform(count)) for count in turns if count > 1]) as names:
            positions, taps, margins, turn = [], [], [], iter(names)
            for axis, gap in enumerate(window.dilation):
                back = next(turn) if turns[axis] > 1 else 0
                position = shader.let(kind, f"{lasts[axis]} - {back}")
                tap = reach = shader.let(kind, f"{padded[axis]} - {position} * {strides[axis]}")
                if gap > 1:
                    tap = shader.let(kind, f"{reach} / {shader.uniform(gap)}")
                    margins.append(f"({tap} * {shader.uniform(gap)} - {reach})")
                limits = shares[0].shape[planes + axis], window.size[axis]
                pairs = zip(limits, (position, tap), strict=True)
                margins += position, *[f"({shader.uniform(n - 1)} - {at})" for n, at in pairs]
                positions.append(position)
                taps.append(tap)
            ahead = [distance(shader, positions + taps, step) for step in steps]
            values = [
                reader.load(plus) if kind == "int" else reader.load_apart(plus)
                for reader, plus in zip(readers, ahead)
            ]
            value, mask = shader.apply(term, values), _all_inside(margins)
            shader.line(accumulation(shader, "sum", term.dtype, total, value, mask))
