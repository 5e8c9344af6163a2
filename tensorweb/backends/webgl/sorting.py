"""A stable merge sort of rows of int32 keys, and the search of its result."""

from __future__ import annotations

from tensorweb.backends.webgl.maps import computed
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View, counter
from tensorweb.core import dtypes
from tensorweb.formula.expression import eq, operand, where


def sorted_rows(routine: Routine, keys: View) -> tuple[View, View]:
    """Keys sorted along their last axis, and where on that axis each stood. They share texels."""
    rank, length = len(keys.shape), keys.shape[-1]
    shape = (*keys.shape, 4)
    key, lane, origin = (operand(number, dtypes.int32) for number in range(3))
    columns = [keys.spread(shape, range(rank)), counter(shape, [rank]), counter(shape, [rank - 1])]
    pairs = computed(routine, where(eq(lane, 0), key, origin), columns)
    for round_number in range((length - 1).bit_length()):
        shader = Shader(routine, [pairs.memory])
        shader.include("merge.glsl", PAIRS=pairs.memory, LENGTH=length, RUN=1 << round_number)
        shader.draw(fetches=2 * round_number + 4)
    keys = pairs.along(range(rank))
    return keys, keys._replace(offset=1)


def run_starts(routine: Routine, keys: View, count: int) -> View:
    """For each row of sorted keys, where each key from 0 to `count` starts or would start."""
    length = keys.shape[-1]
    starts = routine.scratch(dtypes.int32, (*keys.shape[:-1], count + 1))
    shader = Shader(routine, [starts.memory])
    top = 1 << length.bit_length() - 1
    shader.include("search.glsl", PAIRS=keys.memory, LENGTH=length, KEYS=count + 1, TOP=top)
    shader.draw(fetches=4 * length.bit_length())
    return starts
