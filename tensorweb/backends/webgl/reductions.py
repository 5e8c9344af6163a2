"""The Reduce family in stages.

A fragment folds a stretch of the reduced axes for four outputs. A long reduction leaves partial
results for a further stage, which keeps the GPU full and float sums accurate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

from tensorweb.backends import kernels
from tensorweb.backends.webgl.addressing import TEXEL, Reader, coordinates, distance, locate
from tensorweb.backends.webgl.formulas import literal, type_of
from tensorweb.backends.webgl.maps import computed, emit_map, operands_of, with_position
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import dense_strides, divide_up, merge_axes
from tensorweb.formula.expression import (
    Expr,
    cast,
    eq,
    ne,
    operand,
    substitute,
    where,
)

_SHORTEST_STRETCH, _LONGEST_STRETCH = 64, 2048
_MOST_LANE_OUTPUTS = 2**20  # folding by lanes needs four partial results for each


def accumulation(
    shader: Shader, combine: str, dtype: DType, total: str, term: str, mask: str | None = None
) -> str:
    """A statement that combines a term into the variable `total`, in the lanes of a bvec4 mask."""
    formula = kernels.combined(combine, dtype)
    if mask:
        formula = where(operand(2, dtypes.bool_), formula, operand(0, dtype))
    return f"{total} = {shader.apply(formula, [total, term, mask or ''])};"


def emit_reduce(
    routine: Routine,
    kernel: kernels.Reduce,
    output: View,
    inputs: Sequence[View],
    scalars: Scalars = (),
) -> None:
    main, rest = inputs[: kernel.arity], inputs[kernel.arity :]
    (before,), main = with_position([kernel.before], main, main[0].shape)
    if len(operands_of(before)) > routine.limits.samplers - 2:
        before, main = operand(0, before.dtype), [computed(routine, before, main, scalars)]
    kernel = kernel._replace(before=before, arity=len(main))
    if kernel.combine.startswith("arg"):
        kernel, main = _as_least_index(routine, kernel, main, scalars)

    kept = [axis for axis in output.order if axis not in kernel.axes]
    # The first input decides the order in which the reduced axes are walked.
    reduced = [axis for axis in main[0].order if axis in kernel.axes]
    main = [view.along(kept + reduced) for view in main]
    free = routine.limits.samplers - len(operands_of(kernel.before))
    dtype = kernel.before.dtype
    with (
        whole(routine, [output]) as (drawn,),
        fitted_tail(routine, kernel.tail, dtype, drawn, rest, scalars, free) as (tail, drawn),
    ):
        rest = [view.along(kept) for view in rest]
        _fold(routine, kernel._replace(tail=tail), drawn.along(kept), main, rest, scalars)


def reduced(
    routine: Routine,
    combine: str,
    axes: Sequence[int],
    before: Expr,
    inputs: Sequence[View],
    scalars: Scalars = (),
    tail: Expr | None = None,
) -> View:
    """A reduction in a new temporary, in which `axes` have size 1."""
    tail = operand(0, before.dtype) if tail is None else tail
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(inputs[0].shape))
    result = routine.scratch(tail.dtype, shape, inputs[0].order)
    kernel = kernels.Reduce(combine, tuple(axes), len(inputs), before, tail)
    emit_reduce(routine, kernel, result, inputs, scalars)
    return result


@contextmanager
def fitted_tail(
    routine: Routine,
    tail: Expr,
    dtype: DType,
    output: View,
    rest: Sequence[View],
    scalars: Scalars,
    samplers: int,
) -> Iterator[tuple[Expr, View]]:
    """A tail that needs at most `samplers`, and where to draw it, for a main result in `dtype`.

    A tail that needs more runs on its own when the block ends.
    """
    if sum(number > 0 for number in operands_of(tail)) <= samplers:
        yield tail, output
    else:
        result = routine.scratch(dtype, output.shape, output.order)
        yield operand(0, dtype), result
        emit_map(routine, [tail], [output], [result, *rest], scalars)


def _as_least_index(
    routine: Routine, kernel: kernels.Reduce, main: list[View], scalars: Scalars
) -> tuple[kernels.Reduce, list[View]]:
    """An arg-reduction as the least index at which the winning value stands."""
    value, shape = kernel.before, main[0].shape
    best = reduced(routine, kernel.combine.removeprefix("arg"), kernel.axes, value, main, scalars)
    wins = eq(value, operand(len(main), value.dtype)) | ne(value, value)
    index = where(wins, operand(len(main) + 1, dtypes.int32), dtypes.int32.limits()[1])
    widened = {operand(0, dtypes.int64): cast(operand(0, dtypes.int32), dtypes.int64)}
    main = [*main, best.spread(shape), counter(shape, sorted(kernel.axes))]
    tail = substitute(kernel.tail, widened)
    return kernels.Reduce("min", kernel.axes, len(main), index, tail), main


def _fold(
    routine: Routine,
    kernel: kernels.Reduce,
    output: View,
    main: Sequence[View],
    rest: Sequence[View],
    scalars: Scalars,
) -> None:
    """Reduce the axes of `main` that follow those of the contiguous `output`."""
    numbers, dtype, rank = operands_of(kernel.before), kernel.before.dtype, len(output.shape)
    views = [main[number] for number in numbers]
    lengths, steps = merge_axes(main[0].shape[rank:], *[view.strides[rank:] for view in views])
    views = [view.along(range(rank)) for view in views]
    # Where neighbours along the reduced axis share a texel, each lane folds every fourth one. A
    # ragged row is read from the start of its first texel, and what lies outside it is left out.
    runs, row = _runs(views, steps), lengths[-1] if lengths else 1
    is_ragged = row % 4 or not all(runs.values())
    can_read = row >= 16 and sum(bool(step[-1]) for step in steps) == 1 if is_ragged else True
    by_lanes = runs and can_read and prod(lengths) >= 32 and output.size <= _MOST_LANE_OUTPUTS
    if by_lanes:
        pairs = zip(views, steps, strict=True)
        views = [v.restrided((*v.shape, 4), (*v.strides, step[-1])) for v, step in pairs]
        lengths = (*lengths[:-1], divide_up(row + 3, 4) if is_ragged else row // 4)
        steps = [(*step[:-1], 4 * step[-1]) for step in steps]

    length, groups = prod(lengths), output.size if by_lanes else divide_up(output.size, 4)
    stretches = _stretches(length, groups, routine.limits)
    stretch = divide_up(length, stretches)
    is_last = stretches == 1 and not by_lanes
    target = output.memory if is_last else routine.block(dtype, 4 * groups * stretches)

    shader = Shader(routine, [target], scalars)
    first, start, end = "first", "0", shader.uniform(length)
    if not is_last:
        part, first = coordinates(shader, "first", (stretches, 4 * groups))
        start = shader.let("int", f"{part} * {shader.uniform(stretch)}")
        end = shader.let("int", f"min({start} + {shader.uniform(stretch)}, {end})")
    readers = locate(shader, views, first, steps)
    identity = kernels.identity_of(kernel.combine, dtype).value
    total = shader.let(type_of(dtype), literal(identity, dtype))
    with shader.scope(f"for (int index = {start}; index < {end}; index++)"):
        at = coordinates(shader, "index", lengths)
        distances = [distance(shader, at, step) for step in steps]
        is_inside = None
        if by_lanes and is_ragged:
            (run,) = runs
            readers[run] = readers[run]._replace(access=TEXEL)
            column = f"4 * {at[-1]} + LANES - (({readers[run].place} + {distances[run]}) & 3)"
            is_inside = f"lessThan(uvec4({column}), uvec4({shader.uniform(row)}))"
        values = map(Reader.load, readers, distances)
        term = shader.apply(kernel.before, dict(zip(numbers, values, strict=True)))
        shader.line(accumulation(shader, kernel.combine, dtype, total, term, is_inside))
    shader.store(0, _apply_tail(shader, kernel.tail, total, rest) if is_last else total)
    shader.draw(fetches=4 * stretch * len(views))

    if not is_last:
        lanes = 4 if by_lanes else 1
        strides = (*[lanes * step for step in dense_strides(output.shape)], 4 * groups, 1)
        partial = View(target, (*output.shape, stretches, lanes), strides)
        _fold(routine, kernel._replace(before=operand(0, dtype)), output, [partial], rest, scalars)


def _stretches(length: int, groups: int, limits: Limits) -> int:
    """How many fragments share the terms of each of so many groups of four results."""
    stretch = length * groups // limits.busy_fragments
    stretch = min(max(stretch, _SHORTEST_STRETCH), _LONGEST_STRETCH)
    return 1 if length <= 2 * stretch else divide_up(length, stretch)


def _runs(views: Sequence[View], steps: Sequence[Sequence[int]]) -> dict[int, bool]:
    """For each texture that moves along the last reduced axis, whether its rows start at texels.

    It is empty unless they all move there one element at a time.
    """
    moving = [n for n, step in enumerate(steps) if views[n].block and step and step[-1]]
    if any(steps[n][-1] != 1 for n in moving):
        return {}
    starts = {
        n: (views[n].offset, *steps[n][:-1], *views[n].spread(views[n].shape).strides)
        for n in moving
    }
    return {n: not any(value % 4 for value in values) for n, values in starts.items()}


def _apply_tail(shader: Shader, tail: Expr, result: str, rest: Sequence[View]) -> str:
    """An expression for a tail, whose further inputs have their axes in the target's order."""
    numbers = [number for number in operands_of(tail) if number]
    readers = locate(shader, [rest[number - 1] for number in numbers])
    operands = {number: reader.load() for number, reader in zip(numbers, readers, strict=True)}
    return shader.apply(tail, {0: result, **operands})
