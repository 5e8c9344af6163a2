"""The factors of a product, and how a shader fetches each texel of them only once in a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorweb.backends.webgl.addressing import distance
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.views import View
from tensorweb.core.shapes import Shape

# How far a row and a tap move along one axis that they share, as in a sliding window.
Slide = tuple[int, int]


class Guard(NamedTuple):
    """A factor is zero wherever `coordinate`, a view with no block, is outside `range(limit)`."""

    coordinate: View
    limit: int


class Factor(NamedTuple):
    """A view that may reach outside its array, where its guards fail."""

    view: View
    guards: tuple[Guard, ...] = ()
    slide: Slide | None = None

    @property
    def views(self) -> list[View]:
        return [self.view, *[guard.coordinate for guard in self.guards]]

    def with_views(self, views: Sequence[View]) -> Factor:
        guards = [Guard(view, guard.limit) for view, guard in zip(views[1:], self.guards)]
        return Factor(views[0], tuple(guards), self.slide)


class Spot(NamedTuple):
    """A number for each of the four axes that a step writes out: a place, a size or a stride."""

    row: int
    lane: int
    tap: int
    part: int


class _Walk:
    """Follows a view through the loops. A step spans `spans` along each axis of the view."""

    def __init__(
        self, shader: Shader, view: View, axes: Spot, spans: Shape, slide: Slide | None
    ) -> None:
        self._shader = shader
        self._slide = slide
        self._offset = view.offset
        self.within = Spot(*[view.strides[axis] * (spans[axis] > 1) for axis in axes])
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

    def at(self, spot: Spot) -> str:
        """An expression for a place. Spots that coincide whatever the sizes get the same one."""
        row, lane, tap, part = [at if stride else 0 for at, stride in zip(spot, self.within)]
        if self._slide:
            row, tap = row * self._slide[0] + tap * self._slide[1], 0
        if (row, lane, tap, part) not in self._distances:
            ahead = self._offset + sum(at * stride for at, stride in zip(spot, self.within))
            self._distances[row, lane, tap, part] = self._shader.uniform(ahead // self._unit)
        return f"{self._place} + {self._distances[row, lane, tap, part]}"


class FactorReader:
    """Fetches a factor's elements when a step first needs them."""

    def __init__(self, shader: Shader, factor: Factor, axes: Spot, spans: Shape) -> None:
        self._shader = shader
        self._sampler = shader.sampler(factor.view.memory)
        self._walks = [_Walk(shader, view, axes, spans, factor.slide) for view in factor.views]
        self._texel_axis = self._walks[0].count_in_texels()
        self._lasts = [shader.uniform(guard.limit - 1) for guard in factor.guards]
        self._variables: dict[str, str] = {}

    def advance(self, at: Sequence[str], first_axis: int) -> None:
        """Move on by so many steps along the axes from `first_axis`."""
        for walk in self._walks:
            walk.advance(at, first_axis)

    def lanes(self, row: int, tap: int, part: int) -> str:
        """A vec4, or a float where all lanes have the same."""
        if self._texel_axis == Spot._fields.index("lane"):
            return self._load(Spot(row, 0, tap, part))
        if not self._walks[0].within.lane:
            return self._element(Spot(row, 0, tap, part))
        return f"vec4({', '.join(self._element(Spot(row, at, tap, part)) for at in range(4))})"

    def _element(self, spot: Spot) -> str:
        if self._texel_axis is None:
            return self._load(spot)
        first, component = list(spot), spot[self._texel_axis] % 4
        first[self._texel_axis] -= component
        return f"{self._load(Spot(*first))}.{'xyzw'[component]}"

    def _load(self, spot: Spot) -> str:
        kind, read = ("float", "pick") if self._texel_axis is None else ("vec4", "fetch")
        place = self._walks[0].at(spot)
        value = self._once(kind, f"{read}({self._sampler}, {place})")
        if len(self._walks) == 1:
            return value
        margins = [self._margin(number, spot) for number in range(1, len(self._walks))]
        is_outside = f"lessThan(ivec4({' | '.join(margins)}), ivec4(0)){'.x' * (kind == 'float')}"
        return self._once(kind, f"choose({is_outside}, {kind}(0), {value})")

    def _margin(self, number: int, spot: Spot) -> str:
        """A variable that is negative where a guard fails."""
        walk, last = self._walks[number], self._lasts[number - 1]
        kind, place = "int", walk.at(spot)
        if self._texel_axis is not None and walk.within[self._texel_axis]:
            kind, place = "ivec4", f"{place} + LANES * {walk.within[self._texel_axis]}"
        place = self._once(kind, place)
        return self._once(kind, f"{place} | ({last} - {place})")

    def _once(self, kind: str, value: str) -> str:
        if value not in self._variables:
            self._variables[value] = self._shader.let(kind, value)
        return self._variables[value]
