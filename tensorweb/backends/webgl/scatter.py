"""The Scatter family, without blending: each element of the target looks for its own values.

The axes of the positions are of three kinds. Along *rival* axes the target does not move, so
positions compete for one place. Along *row* axes it moves and the indices change, and along
*slice* axes only the target moves. With few rivals, each element tries them all. With many, each
row's keys are sorted, so that an element's values form one run.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tensorweb.backends import kernels
from tensorweb.backends.kernels import combined
from tensorweb.backends.webgl.addressing import SAME, locate
from tensorweb.backends.webgl.context import FAULT
from tensorweb.backends.webgl.formulas import type_of
from tensorweb.backends.webgl.gather import checked_places, take
from tensorweb.backends.webgl.maps import computed, copied
from tensorweb.backends.webgl.reductions import accumulation, emit_reduce, reduced
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.sorting import run_starts, sorted_rows
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.shapes import merge_axes
from tensorweb.formula.expression import cast, eq, operand, where, widen

_FEW_RIVALS = 8
_FEW_TRIALS = 2**21  # so many cost less than the draws of a sort
# A long run is summed through totals of 2**7 neighbours, and totals of 2**7 of those, and so on.
_LEVEL_BITS = 7


def emit_scatter(
    routine: Routine,
    kernel: kernels.Scatter,
    target: View,
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    values, *indices = inputs
    count = kernel.indexed
    axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    rivals = [axis for axis in axes if not target.strides[count + axis]]
    varying = [axis for axis in axes if any(index.strides[axis] for index in indices)]
    rows = [axis for axis in varying if axis not in rivals]
    slices = [axis for axis in axes if axis not in rivals + rows]

    indices = [index.along(rows + rivals) for index in indices]
    keys = checked_places(routine, indices, counter(target.shape[:count]), kernel.wraps)
    keys = keys.restrided((*keys.shape[: len(rows)], prod(keys.shape[len(rows) :])))
    values = _with_one_rival_axis(routine, values.along(rows + rivals + slices), rows, rivals)
    target = target.along([*range(count), *[count + axis for axis in rows + slices]])

    scatter = _Scatter(routine, kernel, target, keys, values)
    if keys.shape[-1] <= _FEW_RIVALS or target.size * keys.shape[-1] <= _FEW_TRIALS:
        scatter.try_all()
    else:
        scatter.sort()


def _with_one_rival_axis(
    routine: Routine, values: View, rows: list[int], rivals: list[int]
) -> View:
    span = slice(len(rows), len(rows) + len(rivals))
    sizes, (steps,) = merge_axes(values.shape[span], values.strides[span])
    if len(sizes) > 1:
        return _with_one_rival_axis(routine, copied(routine, values), rows, rivals)
    shape, strides = list(values.shape), list(values.strides)
    shape[span], strides[span] = sizes or [1], steps or [0]
    return values.restrided(shape, strides)


class _Scatter:
    """The target is `[*indexed, *rows, *slices]`, the keys `[*rows, rivals]` and the values
    `[*rows, rivals, *slices]`. A key is a row-major index among the indexed axes.
    """

    def __init__(
        self, routine: Routine, kernel: kernels.Scatter, target: View, keys: View, values: View
    ) -> None:
        self.routine, self.combine = routine, kernel.combine
        self.target, self.keys, self.values = target, keys, values
        self.rival_axis = len(keys.shape) - 1
        # Axes of the target.
        self.indexed = range(kernel.indexed)
        self.rows = range(kernel.indexed, kernel.indexed + self.rival_axis)
        self.slices = range(self.rows.stop, len(target.shape))

    def try_all(self) -> None:
        target, is_set = self.target, self.combine == "set"
        rank = self.rows.stop if is_set else len(target.shape)
        shape = (*target.shape[:rank], self.keys.shape[-1])
        trials = [self.keys.spread(shape, [*self.rows, rank]), counter(shape, self.indexed)]
        hits = eq(operand(0, dtypes.int32), operand(1, dtypes.int32))
        if is_set:
            rival = where(hits, operand(2, dtypes.int32), FAULT)
            last = reduced(self.routine, "max", [rank], rival, [*trials, counter(shape, [rank])])
            self._set(self.values, last.along(range(rank)))
            return
        dtype = target.dtype
        term = where(hits, operand(2, dtype), kernels.identity_of(self.combine, dtype.compute))
        tail = cast(combined(self.combine, dtype.compute), dtype)
        values = self.values.spread(shape, [*self.rows, rank, *self.slices])
        target = target.spread((*target.shape, 1), range(rank))
        kernel = kernels.Reduce(self.combine, (rank,), 3, term, tail)
        emit_reduce(self.routine, kernel, target, [*trials, values, target])

    def sort(self) -> None:
        routine, values, axis = self.routine, self.values, self.rival_axis
        keys, origins = sorted_rows(routine, self.keys)
        ordered = routine.scratch(values.dtype, values.shape)
        origins, step = origins.spread(values.shape, range(axis + 1)), values.strides[axis]
        take(routine, ordered, values.at_first(axis), origins, [step], step)

        by_key = counter(self.target.shape[: self.rows.start])
        starts = run_starts(routine, keys, by_key.size)
        shape = self.target.shape[: self.rows.stop]
        starts = starts.restrided(shape, (*by_key.strides, *starts.strides[:-1]))
        ends = starts._replace(offset=1)
        if self.combine == "set":
            start, end = operand(0, dtypes.int32), operand(1, dtypes.int32)
            last = computed(routine, where(start < end, end - 1, FAULT), [starts, ends])
            self._set(ordered, last)
        else:
            self._combine_runs(self._levels(ordered), starts, ends)

    def _facing_target(self, values: View) -> View:
        """The first rival's values, shaped like the target."""
        others = [axis for axis in range(len(values.shape)) if axis != self.rival_axis]
        return values.along(others).spread(self.target.shape, [*self.rows, *self.slices])

    def _set(self, values: View, winners: View) -> None:
        target, step = self.target, values.strides[self.rival_axis]
        winners = winners.spread(target.shape, range(self.rows.stop))
        take(self.routine, target, self._facing_target(values), winners, [step], step, target)

    def _levels(self, ordered: View) -> list[View]:
        """The values, then totals over more and more rivals."""
        levels, axis, width = [ordered], self.rival_axis, 1 << _LEVEL_BITS
        while (last := levels[-1]).shape[axis] > 2 * width:
            shape, strides = [*last.shape, width], [*last.strides, last.strides[axis]]
            shape[axis] //= width
            strides[axis] *= width
            value, groups = widen(operand(0, last.dtype)), last.restrided(shape, strides)
            totals = reduced(self.routine, self.combine, [len(last.shape)], value, [groups])
            levels.append(totals.along(range(len(last.shape))))
        return levels

    def _combine_runs(self, levels: list[View], starts: View, ends: View) -> None:
        target, dtype = self.target, self.target.dtype.compute
        bounds = [view.spread(target.shape, range(self.rows.stop)) for view in (starts, ends)]
        views = [target, *bounds, *map(self._facing_target, levels)]
        steps = [level.strides[self.rival_axis] for level in levels]
        with whole(self.routine, [target]) as (drawn,):
            shader = Shader(self.routine, [drawn.memory])
            views = [view.along(drawn.order) for view in views]
            old, start, end, *readers = locate(shader, views, steps=[(), (), (), *zip(steps)])
            total = shader.let(type_of(dtype), old.load())
            shader.line(f"ivec4 start = {start.load()}, end = {end.load()};")
            # Lanes past the target's end read any bounds, which must not keep a loop going.
            is_real = f"lessThan(first + LANES, ivec4({shader.uniform(target.size)}))"
            shader.line(f"end = choose({is_real}, end, start);")
            for reader, step in zip(readers, steps, strict=True):
                plus = f"at * {shader.uniform(step)}"
                is_shared = start.access == SAME
                value = reader.load(f"({plus}).x") if is_shared else reader.load_apart(plus)
                shader.include(
                    "run_ends.glsl",
                    BITS=30 if reader is readers[-1] else _LEVEL_BITS,
                    COMBINE=accumulation(shader, self.combine, dtype, total, value, "is_due"),
                )
            shader.store(0, shader.apply(cast(operand(0, dtype), target.dtype), [total]))
            shader.draw(fetches=len(levels) << _LEVEL_BITS)
