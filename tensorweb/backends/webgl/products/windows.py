"""Loops over windows that have too little in common for tiles: pools, and sums of overlaps.

A fragment makes four neighbours of the output as it lies in memory, so any layout takes one draw.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from tensorweb.backends import kernels
from tensorweb.backends.kernels import Window
from tensorweb.backends.webgl.addressing import SAME, distance, locate, loops
from tensorweb.backends.webgl.formulas import literal, type_of
from tensorweb.backends.webgl.products.merging import Results
from tensorweb.backends.webgl.products.tiles import Factor, Guard
from tensorweb.backends.webgl.reductions import accumulation, apply_tail, fitted_tail
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import divide_up
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import dense_strides
from tensorweb.formula.expression import Expr, eq, ne, operand, where, widen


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
    for axis, (count, size, stride, before, gap) in enumerate(zip(counts, *window), planes):
        if before > 0 or (count - 1) * stride + (size - 1) * gap - before >= image.shape[axis]:
            steps = tuple(int(each == axis) for each in range(len(image.shape)))
            guards.append(Guard(slid(View(None, image.shape, steps)), image.shape[axis]))
    return Factor(slid(image), tuple(guards))


@contextmanager
def _drawing(
    routine: Routine, results: Results, combine: str, dtype: DType, fetches: int
) -> Iterator[tuple[Shader, list[int], str]]:
    """A shader, the order of its output's axes, and a variable that goes through the tail."""
    tail, (output, *rest), scalars = results
    free = routine.limits.samplers - 2
    with (
        whole(routine, [output]) as (drawn,),
        fitted_tail(routine, tail, dtype, drawn, rest, scalars, free) as (tail, drawn),
    ):
        shader, order = Shader(routine, [drawn.memory], scalars), drawn.order
        start = kernels.identity_of(combine, dtype).value
        total = shader.let(type_of(dtype), literal(start, dtype))
        yield shader, order, total
        shader.store(0, apply_tail(shader, tail, total, [view.along(order) for view in rest]))
        shader.draw(fetches=fetches)


def _all_inside(margins: Sequence[str]) -> str:
    """A bvec4 that is true where none of some integers is negative."""
    return f"greaterThanEqual(ivec4({' | '.join(margins) or 0}), ivec4(0))"


@contextmanager
def _each_tap(
    shader: Shader, windows: Factor, order: Sequence[int]
) -> Iterator[tuple[list[str], str, str]]:
    """The body of a loop over taps. It gives the tap, its values, and where they are inside."""
    rank = len(order)
    steps = [view.strides[rank:] for view in windows.views]
    source, *guards = locate(shader, [view.along(order) for view in windows.views], steps=steps)
    with loops(shader, [("0", shader.uniform(n)) for n in windows.view.shape[rank:]]) as tap:
        margins = []
        for reader, step, (_, limit) in zip(guards, steps[1:], windows.guards, strict=True):
            kind, first = (
                ("int", reader.place) if reader.access == SAME else ("ivec4", reader.places)
            )
            place = shader.let(kind, f"{first} + {distance(shader, tap, step)}")
            margins += place, f"({shader.uniform(limit - 1)} - {place})"
        yield tap, source.load(distance(shader, tap, steps[0])), _all_inside(margins)


def emit_pool(
    routine: Routine, kernel: kernels.Pool, output: View, inputs: Sequence[View], scalars: Scalars
) -> None:
    image, *rest = inputs
    results, dtype = Results(kernel.tail, [output, *rest], scalars), image.dtype.compute
    windows, fetches = (
        windows_of(image, kernel.window, output.shape[2:]),
        4 * prod(kernel.window.size),
    )
    with (
        _drawing(routine, results, kernel.combine, dtype, fetches) as (shader, order, total),
        _each_tap(shader, windows, order) as (_, values, is_inside),
    ):
        mask = is_inside if windows.guards else None
        shader.line(accumulation(shader, kernel.combine, dtype, total, values, mask))


def _winning_taps(routine: Routine, image: View, window: Window, like: View) -> View:
    """The row-major number of each window's first maximum."""
    result, dtype = routine.scratch(dtypes.int32, like.shape, image.order), image.dtype.compute
    value, best = operand(0, dtype), operand(1, dtype)
    tap, winner = operand(2, dtypes.int32), operand(3, dtypes.int32)
    wins = operand(4, dtypes.bool_) & ((best < value) | ne(value, value) | (winner < 0))
    formulas = where(wins, value, best), where(wins, tap, winner)

    shader = Shader(routine, [result.memory])
    state = shader.let(type_of(dtype), literal(0, dtype)), shader.let("ivec4", "ivec4(-1)")
    windows = windows_of(image, window, like.shape[2:])
    with _each_tap(shader, windows, result.order) as (at, values, is_inside):
        number = f"ivec4({distance(shader, at, dense_strides(window.size))})"
        updated = shader.evaluate(formulas, [values, state[0], number, state[1], is_inside])
        shader.line(*[f"{old} = {new};" for old, new in zip(state, updated, strict=True)])
    shader.store(0, state[1])
    shader.draw(fetches=4 * prod(window.size))
    return result


def emit_max_pool_gradient(
    routine: Routine,
    kernel: kernels.MaxPoolGradient,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    (gradient, image, *rest), window = inputs, kernel.window
    winners, rank = _winning_taps(routine, image, window, gradient), len(gradient.shape)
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
    spans = [(size - 1) * gap + 1 for size, gap in zip(window.size, window.dilation)]
    turns = list(map(divide_up, spans, window.stride))
    firsts = [view.along(range(planes)).spread(shape, range(planes)) for view in shares]
    pixels = [
        counter(shape, [axis])._replace(offset=before)
        for axis, before in enumerate(window.padding, planes)
    ]
    steps = [view.strides[planes:] for view in shares]
    fetches = 4 * len(shares) * prod(turns)
    with _drawing(routine, results, "sum", term.dtype, fetches) as (shader, order, total):
        views = [view.along(order) for view in firsts + pixels]
        readers = locate(shader, views, steps=steps + [()] * rank)
        is_one_pixel = all(reader.access == SAME for reader in readers[len(shares) :])
        kind = "int" if is_one_pixel else "ivec4"
        padded = [each.place if is_one_pixel else each.places for each in readers[len(shares) :]]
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
                reader.load(plus) if is_one_pixel else reader.load_apart(plus)
                for reader, plus in zip(readers, ahead)
            ]
            value, mask = shader.apply(term, values), _all_inside(margins)
            shader.line(accumulation(shader, "sum", term.dtype, total, value, mask))
