"""The shader of every product: each fragment sums a tile of several rows by four lanes.

The factors are views of one shape, with the axes `(*outer, row, lane, *loops, tap, part)`. The
results have those up to `lane`, and the others are summed. A tile's rows go to the layers of one
texture. Each step of the innermost loop is written out for a few rows, lanes, taps and parts, and
fetches a texel once however many of those need it.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from tensorweb.backends.webgl.addressing import coordinates, distance, loops
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import divide_up, extent_of
from tensorweb.backends.webgl.views import Block, View, counter
from tensorweb.core import dtypes
from tensorweb.core.shapes import Shape, dense_strides, merge_axes

TINY = 1 << 15  # multiplications that take less time than a larger shader takes to compile

_MOST_TAPS = 7  # written out in a step; a wider window goes four at a time
_FETCHES_PER_ROW = 64  # the least work for which a further stretch repays its merging
_MOST_STRETCHES = 256
LONGEST_SUM = 16384  # the terms of one fragment, which keeps sums accurate and draws short

# How far a row and a tap move along one axis that they share, as in a sliding window.
Slide = tuple[int, int]


class Guard(NamedTuple):
    """A factor is zero wherever `coordinate`, a view with no block, is outside `range(limit)`."""

    coordinate: View
    limit: int


class Factor(NamedTuple):
    view: View
    guards: tuple[Guard, ...] = ()
    slide: Slide | None = None

    @property
    def views(self) -> list[View]:
        return [self.view, *[guard.coordinate for guard in self.guards]]

    def with_views(self, views: Sequence[View]) -> Factor:
        guards = [Guard(view, guard.limit) for view, guard in zip(views[1:], self.guards)]
        return Factor(views[0], tuple(guards), self.slide)


class Tiles(NamedTuple):
    """Sums with the axes `(stretch, outer, row // height, lane)`, in the layer `row % height`."""

    block: Block
    rows: int
    stretches: int  # each has a share of the sum
    strides: Shape  # of the first three axes

    @property
    def height(self) -> int:
        return self.block.extent.layers


class _Spot(NamedTuple):
    """A place within a step. It also serves for anything else that each of its axes has."""

    row: int
    lane: int
    tap: int
    part: int


class _Walk:
    """Follows a view through the loops."""

    def __init__(
        self, shader: Shader, view: View, axes: _Spot, spans: Shape, slide: Slide | None
    ) -> None:
        self._shader = shader
        self._slide = slide
        self._offset = view.offset
        self.within = _Spot(*[view.strides[axis] * (spans[axis] > 1) for axis in axes])
        self._steps = [
            stride * span * (size > span)
            for size, stride, span in zip(view.shape, view.strides, spans, strict=True)
        ]
        self._unit = 1
        self._place = "0"
        self._distances: dict[Shape, str] = {}

    def count_in_texels(self) -> int | None:
        """Do so, if texels lie whole along one axis of a step. Give that axis."""
        unaligned = [axis for axis, stride in enumerate(self.within) if stride % 4]
        if [self.within[axis] for axis in unaligned] != [1]:
            return None
        if any(step % 4 for step in (self._offset, *self._steps)):
            return None
        self._unit = 4
        return unaligned[0]

    def advance(self, at: Sequence[str], first_axis: int) -> None:
        steps = [step // self._unit for step in self._steps[first_axis : first_axis + len(at)]]
        self._place = self._shader.let(
            "int", f"{self._place} + {distance(self._shader, at, steps)}"
        )

    def at(self, spot: _Spot) -> str:
        """An expression for a place. Spots that coincide whatever the sizes get the same one."""
        row, lane, tap, part = [at if stride else 0 for at, stride in zip(spot, self.within)]
        if self._slide:
            row, tap = row * self._slide[0] + tap * self._slide[1], 0
        if (row, lane, tap, part) not in self._distances:
            ahead = self._offset + sum(at * stride for at, stride in zip(spot, self.within))
            self._distances[row, lane, tap, part] = self._shader.uniform(ahead // self._unit)
        return f"{self._place} + {self._distances[row, lane, tap, part]}"


class _Reader:
    """Fetches a factor's elements when a step first needs them."""

    def __init__(self, shader: Shader, factor: Factor, axes: _Spot, spans: Shape) -> None:
        self._shader = shader
        self._sampler = shader.sampler(factor.view.memory)
        self.walks = [_Walk(shader, view, axes, spans, factor.slide) for view in factor.views]
        self._texel_axis = self.walks[0].count_in_texels()
        self._lasts = [shader.uniform(guard.limit - 1) for guard in factor.guards]
        self._variables: dict[str, str] = {}

    def lanes(self, row: int, tap: int, part: int) -> str:
        """A vec4, or a float where all lanes have the same."""
        if self._texel_axis == 1:
            return self._load(_Spot(row, 0, tap, part))
        if not self.walks[0].within.lane:
            return self._element(_Spot(row, 0, tap, part))
        return f"vec4({', '.join(self._element(_Spot(row, at, tap, part)) for at in range(4))})"

    def _element(self, spot: _Spot) -> str:
        if self._texel_axis is None:
            return self._load(spot)
        first, component = list(spot), spot[self._texel_axis] % 4
        first[self._texel_axis] -= component
        return f"{self._load(_Spot(*first))}.{'xyzw'[component]}"

    def _load(self, spot: _Spot) -> str:
        kind, read = ("float", "pick") if self._texel_axis is None else ("vec4", "fetch")
        place = self.walks[0].at(spot)
        value = self._once(kind, f"{read}({self._sampler}, {place})")
        if len(self.walks) == 1:
            return value
        margins = [self._margin(number, spot) for number in range(1, len(self.walks))]
        is_outside = f"lessThan(ivec4({' | '.join(margins)}), ivec4(0)){'.x' * (kind == 'float')}"
        return self._once(kind, f"mix({value}, {kind}(0), {is_outside})")

    def _margin(self, number: int, spot: _Spot) -> str:
        """A variable that is negative where a guard fails."""
        walk, last = self.walks[number], self._lasts[number - 1]
        kind, place = "int", walk.at(spot)
        if self._texel_axis is not None and walk.within[self._texel_axis]:
            kind, place = "ivec4", f"{place} + LANES * {walk.within[self._texel_axis]}"
        place = self._once(kind, place)
        return self._once(kind, f"{place} | ({last} - {place})")

    def _once(self, kind: str, value: str) -> str:
        if value not in self._variables:
            self._variables[value] = self._shader.let(kind, value)
        return self._variables[value]


def multiply(
    routine: Routine, left: Factor, right: Factor, kept: int, longest_sum: int = LONGEST_SUM
) -> Tiles:
    """Sum the products of two factors over all but their first `kept` axes."""
    (left, right), kept = _simplified([left, right], kept)
    shape = left.view.shape
    axes = _Spot(kept - 2, kept - 1, len(shape) - 2, len(shape) - 1)
    sizes = _step_sizes(routine, left, right, axes)
    spans = tuple(sizes[axes.index(axis)] if axis in axes else 1 for axis in range(len(shape)))
    counts = tuple(map(divide_up, shape, spans))
    ragged = [Guard(counter(shape, [a]), shape[a]) for a in axes[2:] if shape[a] % spans[a]]
    factors = [each._replace(guards=(*each.guards, *ragged)) for each in (left, right)]

    fragments, turns = prod(counts[:kept]), counts[kept:]
    fetches = sizes.tap * (sizes.row + sizes.part)
    stretch = _stretch(
        routine, fragments, turns, fetches // sizes.row, longest_sum // (sizes.tap * sizes.part)
    )
    stretches = divide_up(max(turns), stretch)
    size = 4 * fragments * stretches
    extent = extent_of(dtypes.float32, size, routine.limits)._replace(layers=sizes.row)
    block = routine.block(dtypes.float32, size, extent)

    shader = Shader(routine, [block])
    readers = [_Reader(shader, factor, axes, spans) for factor in factors]
    walks = [walk for reader in readers for walk in reader.walks]
    share, *at = _coordinates(shader, (stretches, *counts[:kept]))
    for walk in walks:
        walk.advance(at, 0)
    bounds = {axis: ("0", shader.uniform(count)) for axis, count in enumerate(turns) if count > 1}
    if stretches > 1:
        longest, length = turns.index(max(turns)), shader.uniform(stretch)
        start = shader.let("int", f"{share} * {length}")
        bounds[longest] = start, shader.let("int", f"min({start} + {length}, {bounds[longest][1]})")
    totals = [shader.let("vec4", "vec4(0)") for _ in range(sizes.row)]
    with loops(shader, list(bounds.values())) as names:
        turn = dict(zip(bounds, names, strict=True))
        for walk in walks:
            walk.advance([turn.get(axis, "0") for axis in range(len(turns))], kept)
        _write_step(shader, readers, totals, sizes)
    for row, total in enumerate(totals):
        shader.store(row, total)
    shader.draw(fetches=fetches * prod(turns) // stretches)
    strides = dense_strides((stretches, prod(counts[: axes.row]), *counts[axes.row : kept], 4))[:3]
    return Tiles(block, shape[axes.row], stretches, strides)


def _write_step(shader: Shader, readers: list[_Reader], totals: list[str], sizes: _Spot) -> None:
    for tap in range(sizes.tap):
        for row, total in enumerate(totals):
            terms = [
                " * ".join(reader.lanes(row, tap, part) for reader in readers)
                for part in range(sizes.part)
            ]
            shader.line(f"{total} = {' + '.join([total, *terms])};")


def _coordinates(shader: Shader, shape: Shape) -> list[str]:
    """Those of the fragment, with no division for an axis of size 1."""
    found = iter(coordinates(shader, "texel", tuple(size for size in shape if size > 1)))
    return [next(found) if size > 1 else "0" for size in shape]


def _simplified(factors: list[Factor], kept: int) -> tuple[list[Factor], int]:
    """The same sums with neighbouring axes merged, and how many axes are now kept."""
    views = [view for factor in factors for view in factor.views]
    shape, rank = views[0].shape, len(views[0].shape)
    # Rows may run on through outer axes, unless they slide with the taps.
    row = kept - 2 if any(factor.slide for factor in factors) else 0
    ends = [kept - 2] * bool(row) + [kept - 1, kept, rank - 2, rank - 1, rank]
    new_shape: list[int] = []
    new_strides: list[list[int]] = [[] for _ in views]
    for start, end in zip([0, *ends], ends):
        sizes, strides = merge_axes(shape[start:end], *[view.strides[start:end] for view in views])
        new_shape += sizes or [1]
        for new, found in zip(new_strides, strides, strict=True):
            new += found or [0]
        if end == kept and start < end:
            new_kept = len(new_shape)
    merged = iter([view.restrided(new_shape, new) for view, new in zip(views, new_strides)])
    return [each.with_views([next(merged) for _ in each.views]) for each in factors], new_kept


def _step_sizes(routine: Routine, left: Factor, right: Factor, axes: _Spot) -> _Spot:
    """How many rows, lanes, taps and parts a step has."""
    rows, lanes, taps, parts = [left.view.shape[axis] for axis in axes]
    if left.view.size <= TINY:
        return _Spot(1, min(lanes, 4), 1, 1)
    most = routine.limits.draw_buffers
    if left.view.strides[axes.row] and right.view.strides[axes.row]:
        height = 1  # rows would share no fetch
    elif left.slide:
        height = divide_up(rows, divide_up(rows, most))
    else:
        height = min(1 << (rows - 1).bit_length(), 1 << most.bit_length() - 1)
    return _Spot(height, min(lanes, 4), taps if taps <= _MOST_TAPS else 4, min(parts, 4))


def _stretch(
    routine: Routine, fragments: int, turns: Shape, fetches_per_row: int, most_steps: int
) -> int:
    """How many turns of the longest loop a fragment takes. Several fragments share a sum if the
    GPU would otherwise idle, or if it is very long.
    """
    limits, steps = routine.limits, prod(turns)
    worthwhile = steps * fetches_per_row // _FETCHES_PER_ROW
    wanted = min(limits.busy_fragments // fragments, worthwhile, _MOST_STRETCHES)
    stretches = min(max(wanted, divide_up(steps, most_steps)), limits.texture_size**2 // fragments)
    return divide_up(max(turns), max(stretches, 1))
