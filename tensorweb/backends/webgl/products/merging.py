"""From tiles to an output: adding up their stretches, changing the layout, and the tail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from tensorweb.backends.webgl.addressing import SAME, TEXEL, Reader, locate, loops
from tensorweb.backends.webgl.formulas import literal, type_of
from tensorweb.backends.webgl.maps import operands_of
from tensorweb.backends.webgl.products.factors import Factor
from tensorweb.backends.webgl.products.tiles import LONGEST_SUM, Tiles, multiply
from tensorweb.backends.webgl.reductions import fitted_tail
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import whole
from tensorweb.core import dtypes
from tensorweb.core.shapes import dense_strides
from tensorweb.formula.expression import Expr, constant


class Results(NamedTuple):
    """Where sums go: through a tail, to the first of `views`. The others are the tail's inputs."""

    tail: Expr
    views: Sequence[View]
    scalars: Scalars = ()
    exact_terms: int = 0  # if any, the sums are int32, and floats can add so many terms exactly

    @property
    def output(self) -> View:
        return self.views[0]

    def along(self, axes: Sequence[int]) -> Results:
        return self._replace(views=[view.along(axes) for view in self.views])


@contextmanager
def drawing(
    routine: Routine, results: Results, start: Expr, views: Sequence[View], fetches: int
) -> Iterator[tuple[Shader, list[Reader], str]]:
    """The shader that makes results, readers of `views`, and a variable that goes to the tail.

    The variable begins as the constant `start`. The views have the output's axes, and then any
    along which their readers will be moved.
    """
    tail, (output, *rest), scalars, _ = results
    free, rank = routine.limits.samplers - len(views), len(output.shape)
    with (
        whole(routine, [output]) as (drawn,),
        fitted_tail(routine, tail, start.dtype, drawn, rest, scalars, free) as (tail, drawn),
    ):
        shader = Shader(routine, [drawn.memory], scalars)
        numbers = [number for number in operands_of(tail) if number]
        read = [*views, *[rest[number - 1] for number in numbers]]
        steps = [view.strides[rank:] for view in read]
        readers = locate(shader, [view.along(drawn.order) for view in read], steps=steps)
        total = shader.let(type_of(start.dtype), literal(start.value, start.dtype))
        yield shader, readers[: len(views)], total
        further = {number: each.load() for number, each in zip(numbers, readers[len(views) :])}
        shader.store(0, shader.apply(tail, {0: total, **further}))
        shader.draw(fetches=4 * (fetches + len(numbers)))


def indices(shader: Shader, *counters: Reader) -> tuple[str, list[str]]:
    """A type and variables for what counters read: `int` if each has one value, else `ivec4`."""
    if all(reader.access == SAME for reader in counters):
        return "int", [reader.place for reader in counters]
    return "ivec4", [shader.let("ivec4", reader.places) for reader in counters]


def emit_product(
    routine: Routine,
    results: Results,
    factors: Sequence[Factor],
    kept: Sequence[int],
    summed: Sequence[int | None],
) -> None:
    """Multiply two factors, whose axes `kept` and `summed` are to have the roles that `tiles`
    describes, where None leaves a role empty. Of the results, only the axes `kept` matter.
    """

    def ordered(view: View) -> View:
        axes = [(1, 0) if a is None else (view.shape[a], view.strides[a]) for a in (*kept, *summed)]
        return view.restrided(*zip(*axes, strict=True))

    left, right = [factor.with_views([*map(ordered, factor.views)]) for factor in factors]
    tiles = multiply(routine, left, right, len(kept), results.exact_terms or LONGEST_SUM)
    results, dtype = results.along(kept), dtypes.int32 if results.exact_terms else dtypes.float32

    # Where the tiles hold each result: its place in a layer if it were in row 0, and its row.
    shape, lane = results.output.shape, len(kept) - 1
    first_row = next(axis for axis in range(lane + 1) if prod(shape[axis:lane]) == tiles.rows)
    outer = [tiles.strides[1] * step for step in dense_strides(shape[:first_row])]
    places = View(None, shape, (*outer, *[0] * (lane - first_row), 1))
    counters, zero = [places, counter(shape, range(first_row, lane))], constant(0, dtype)
    with drawing(routine, results, zero, counters, tiles.stretches) as (shader, found, total):
        reader = TileReader(shader, tiles, *found)
        with reader.each_stretch():
            shader.line(f"{total} += {type_of(dtype)}({reader.load()});")


class TileReader:
    """Reads a fragment's four sums, given counters of their places in row 0 and of their rows."""

    def __init__(self, shader: Shader, tiles: Tiles, place: Reader, row: Reader) -> None:
        self._shader = shader
        self._tiles = tiles
        self.is_texel = place.access == TEXEL and row.access == SAME
        self.kind = kind = "int" if self.is_texel else "ivec4"
        rows = row.place if self.is_texel else shader.let(kind, row.places)
        tile = shader.let(kind, f"{rows} / {tiles.height}")
        self._layer = shader.let(kind, f"{rows} - {tile} * {tiles.height}")
        first = place.place if self.is_texel else place.places
        self._place = shader.let(kind, f"{first} + {tile} * {shader.uniform(tiles.strides[2])}")
        self._sampler = shader.sampler(tiles.block)

    @contextmanager
    def each_stretch(self) -> Iterator[None]:
        shader, tiles = self._shader, self._tiles
        if tiles.stretches == 1:
            yield
            return
        with loops(shader, [("0", shader.uniform(tiles.stretches))]):
            yield
            shader.line(f"{self._place} += {shader.uniform(tiles.strides[0])};")

    def load(self, plus: str = "0") -> str:
        read = "fetch_layer" if self.is_texel else "collect_layers"
        return f"{read}({self._sampler}, {self._place} + {plus}, {self._layer})"
