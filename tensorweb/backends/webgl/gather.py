"""The Gather family, and the checking of indices, which Scatter shares.

Reading a verdict back would stall the GPU at each launch. So a bad index goes into the routine's
status, which the next download reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from tensorweb.backends import kernels
from tensorweb.backends.kernels import combined
from tensorweb.backends.webgl.addressing import SAME, locate
from tensorweb.backends.webgl.context import FAULT, LEAST_PLACE
from tensorweb.backends.webgl.maps import computed
from tensorweb.backends.webgl.reductions import emit_reduce
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr, cast, constant, eq, minimum, operand, scalar, where


def emit_gather(
    routine: Routine, kernel: kernels.Gather, output: View, inputs: Sequence[View], scalars: Scalars
) -> None:
    source, *indices = inputs
    count, rank = kernel.indexed, len(output.shape)
    varying = [axis for axis in output.order if any(index.strides[axis] for index in indices)]
    indices = [index.along(varying) for index in indices]
    places = checked_places(routine, indices, source.along(range(count)), kernel.wraps)
    source = source.along(range(count, count + rank))._replace(shape=output.shape)
    take(routine, output, source, places.spread(output.shape, varying), inputs[0].strides[:count])


def checked_places(routine: Routine, indices: Sequence[View], indexed: View, wraps: bool) -> View:
    """How far into `indexed` the indices point, contiguously; below LEAST_PLACE if they miss it."""
    formula = _place(tuple(index.dtype for index in indices), wraps)
    places = computed(routine, formula, indices, (*indexed.shape, *indexed.strides))
    status = routine.status.restrided((1,))
    lowest = kernels.Reduce("min", (0,), 1, operand(0, dtypes.int32), combined("min", dtypes.int32))
    emit_reduce(routine, lowest, status, [places.restrided((places.size,)), status])
    return places


@lru_cache(maxsize=64)
def _place(index_dtypes: tuple[DType, ...], wraps: bool) -> Expr:
    """The formula of `checked_places`. Its scalars are the sizes, then the strides."""
    place = fault = constant(0, dtypes.int32)
    for axis, dtype in enumerate(index_dtypes):
        size, stride = scalar(axis, dtypes.int32), scalar(len(index_dtypes) + axis, dtypes.int32)
        given = operand(axis, dtype)
        index = cast(given, dtypes.int32)
        is_valid = eq(cast(index, dtype), given)
        if wraps:
            index = where(index < 0, index + size, index)
        fault = minimum(fault, where(is_valid & (index >= 0) & (index < size), 0, size + FAULT))
        place += index * stride
    return where(fault < 0, fault, place)


def take(
    routine: Routine,
    output: View,
    source: View,
    places: View,
    steps: Sequence[int],
    scale: int = 1,
    otherwise: View | None = None,
) -> None:
    """Read `source`, `scale * places` elements on. Those distances are sums of `steps`.

    A place below LEAST_PLACE gives `otherwise`, or zero. All views have one shape.
    """
    dtype = output.dtype.compute
    with whole(routine, [output]) as (drawn,):
        views = [view.along(drawn.order) for view in (source, places, otherwise) if view]
        shader = Shader(routine, [drawn.memory])
        values, where_from, *others = locate(shader, views, steps=[steps, (), ()])
        place = shader.let("ivec4", where_from.load())
        plus = shader.let("ivec4", f"{place} * {shader.uniform(scale)}")
        is_shared = where_from.access == SAME or output.size == 1
        value = values.load(f"{plus}.x") if is_shared else values.load_apart(plus)
        missing = operand(2, dtype) if others else constant(0, dtype)
        chosen = where(operand(0, dtypes.int32) < LEAST_PLACE, missing, operand(1, dtype))
        shader.store(0, shader.apply(chosen, [place, value, *[other.load() for other in others]]))
        shader.draw(fetches=8)
