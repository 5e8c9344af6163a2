"""From tiles to an output: adding up their stretches, changing the layout, and the tail."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tensorweb.backends.webgl.addressing import SAME, TEXEL, Reader, locate, loops
from tensorweb.backends.webgl.maps import operands_of
from tensorweb.backends.webgl.products.tiles import Factor, Tiles, multiply
from tensorweb.backends.webgl.reductions import fitted_tail
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.shapes import dense_strides
from tensorweb.formula.expression import Expr


class Results(NamedTuple):
    """Where sums go: through a tail, to the first of `views`. The others are the tail's inputs."""

    tail: Expr
    views: Sequence[View]
    scalars: Scalars = ()

    @property
    def output(self) -> View:
        return self.views[0]

    def along(self, axes: Sequence[int]) -> Results:
        return self._replace(views=[view.along(axes) for view in self.views])


def emit_product(
    routine: Routine,
    results: Results,
    factors: Sequence[Factor],
    kept: Sequence[int],
    summed: Sequence[int],
) -> None:
    """Multiply two factors, whose axes `kept` and `summed` are to have the roles that `tiles`
    describes. The results have the same axes, and any strides along those that are summed.
    """
    order = (*kept, *summed)
    left, right = [each.with_views([v.along(order) for v in each.views]) for each in factors]
    emit_merge(routine, results.along(kept), multiply(routine, left, right, len(kept)))


def emit_merge(routine: Routine, results: Results, tiles: Tiles) -> None:
    """The results have the axes `(*outer, *rows, lane)`."""
    tail, (output, *rest), scalars = results
    free = routine.limits.samplers - 1
    with (
        whole(routine, [output]) as (drawn,),
        fitted_tail(routine, tail, dtypes.float32, drawn, rest, scalars, free) as (tail, drawn),
    ):
        shader = Shader(routine, [drawn.memory], scalars)
        numbers = [number for number in operands_of(tail) if number]
        views = [*_counters(tiles, drawn), *[rest[number - 1] for number in numbers]]
        steps = [tiles.strides, *[()] * len(views)]
        place, row, *further = locate(shader, [v.along(drawn.order) for v in views], steps=steps)
        operands = {number: reader.load() for number, reader in zip(numbers, further, strict=True)}
        shader.store(0, shader.apply(tail, {0: _total(shader, tiles, place, row), **operands}))
        shader.draw(fetches=4 * (tiles.stretches + len(numbers)))


def _counters(tiles: Tiles, output: View) -> tuple[View, View]:
    """For each result: its place in a layer if it were in the first row, and its row."""
    shape, lane = output.shape, len(output.shape) - 1
    first_row = next(axis for axis in range(lane + 1) if prod(shape[axis:lane]) == tiles.rows)
    outer = [tiles.strides[1] * step for step in dense_strides(shape[:first_row])]
    places = View(None, shape, (*outer, *[0] * (lane - first_row), 1))
    return places, counter(shape, range(first_row, lane))


def _total(shader: Shader, tiles: Tiles, place: Reader, row: Reader) -> str:
    """A variable with the four sums of the fragment."""
    if place.access == TEXEL and row.access == SAME:
        kind, read, first, rows = "int", "fetch_layer", place.place, row.place
    else:
        kind, read, first, rows = "ivec4", "collect_layers", place.places, row.places
    rows, height = shader.let(kind, rows), tiles.height
    tile = shader.let(kind, f"{rows} / {height}")
    layer = shader.let(kind, f"{rows} - {tile} * {height}")
    first = shader.let(kind, f"{first} + {tile} * {shader.uniform(tiles.strides[2])}")
    sampler = shader.sampler(tiles.block)
    if tiles.stretches == 1:
        return shader.let("vec4", f"{read}({sampler}, {first}, {layer})")
    total, step = shader.let("vec4", "vec4(0)"), shader.uniform(tiles.strides[0])
    with loops(shader, [("0", shader.uniform(tiles.stretches))]) as (share,):
        shader.line(f"{total} += {read}({sampler}, {first} + {share} * {step}, {layer});")
    return total
