"""Finding a fragment's four elements in strided views, with as few fetches as the strides allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tensorweb.backends.webgl.formulas import type_of
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import format_of
from tensorweb.backends.webgl.views import View
from tensorweb.core.dtypes import DType, int32
from tensorweb.core.shapes import Shape, dense_strides, merge_axes

# How four elements lie, by the function that reads them: as one texel, all the same, or anyhow.
TEXEL, SAME, APART = "fetch_at", "pick", "collect"
# Ways of lying apart that take two fetches: in a row across two texels, or as two distinct ones.
STRADDLING, TWO = "straddle", "collect_two"


class Reader(NamedTuple):
    """Reads four elements of a view, in a shader."""

    dtype: DType
    sampler: str | None
    access: str
    place: str  # of the first element, as an int; unused if they are APART
    places: str  # of all four, as an ivec4
    is_here: bool = False  # whether their texel has the fragment's own column and row
    shortcut: str = APART  # for elements that are APART

    def load(self, plus: str = "") -> str:
        """The elements, or those a distance on. That is an int made of the `steps` of `locate`."""
        if self.sampler is None or self.access == APART:
            return self.load_apart(plus, self.shortcut if self.dtype.itemsize < 8 else APART)
        if self.is_here and not plus:
            return self._read("fetch_here")
        return self._read(self.access, f"{self.place} + {plus}" if plus else self.place)

    def load_apart(self, plus: str, function: str = APART) -> str:
        """Like `load`, where the distance may be an ivec4 of any values."""
        places = f"{self.places} + {plus}" if plus else self.places
        return places if self.sampler is None else self._read(function, places)

    def _read(self, function: str, place: str = "") -> str:
        arguments = f"{self.sampler}, {place}" if place else self.sampler
        if self.dtype.itemsize == 8:
            return f"{function}_long({arguments})"
        return f"{type_of(self.dtype)}({format_of(self.dtype).prefix}{function}({arguments}))"


def coordinates(shader: Shader, index: str, shape: Shape, kind: str = "int") -> list[str]:
    """Variables with the coordinates of a row-major index, of type `int` or `ivec4`."""
    found, rest = [], shader.let(kind, index)
    for size in reversed(shape[1:]):
        length = shader.uniform(size)
        outer = shader.let(kind, f"{rest} / {length}")
        found.append(shader.let(kind, f"{rest} - {outer} * {length}"))
        rest = outer
    return [rest, *reversed(found)][: len(shape)]


@contextmanager
def loops(shader: Shader, bounds: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
    """The body of nested loops, each from a start to an end. It gives their variables."""
    names = [f"step{number}" for number in range(len(bounds))]
    with ExitStack() as scopes:
        for name, (start, end) in zip(names, bounds, strict=True):
            head = f"for (int {name} = {start}; {name} < {end}; {name}++)"
            scopes.enter_context(shader.scope(head))
        yield names


def distance(shader: Shader, at: Sequence[str], strides: Sequence[int]) -> str:
    """An expression for how far some coordinates lie from the origin."""
    pairs = zip(at, strides, strict=True)
    return " + ".join(f"{name} * {shader.uniform(step)}" for name, step in pairs if step) or "0"


def reader_at(
    shader: Shader, view: View, place: str, lane_step: int | None, steps: Sequence[int] = ()
) -> Reader:
    """A reader of the elements that start `place` after a view's offset, `lane_step` apart.

    Without a `lane_step`, `place` is an ivec4. `steps` are all that it and later distances are
    sums of.
    """
    sampler = shader.sampler(view.block) if view.block else None
    place = f"{place} + {shader.uniform(view.offset)}"
    if view.block and view.block.start:
        place += f" + {shader.argument(view.block.start, int32)}"
    if lane_step is None:
        return Reader(view.dtype, sampler, APART, "", shader.let("ivec4", place))
    place = shader.let("int", place)
    if lane_step == 0:
        return Reader(view.dtype, sampler, SAME, place, f"ivec4({place})")
    if lane_step == 1 and not any(step % 4 for step in (view.offset, *steps)):
        return Reader(view.dtype, sampler, TEXEL, place, f"{place} + LANES")
    places = shader.let("ivec4", f"{place} + LANES * {shader.uniform(lane_step)}")
    return Reader(
        view.dtype, sampler, APART, place, places, shortcut=STRADDLING if lane_step == 1 else APART
    )


def locate(
    shader: Shader,
    views: Sequence[View],
    first: str = "first",
    steps: Sequence[Sequence[int]] | None = None,
) -> list[Reader]:
    """Readers of the four elements from `first` on, in row-major order, of views of one shape.

    `first` is a multiple of four. `steps` has, for each view, the strides by which `load` will
    move on from there.
    """
    if not views:
        return []
    shape, all_strides = merge_axes(views[0].shape, *[view.strides for view in views])
    dense = dense_strides(shape)
    # Then the four elements lie along the last axis, and share their other coordinates.
    in_one_row = len(shape) <= 1 or shape[-1] % 4 == 0
    at: list[str] = []
    readers = []
    for number, (view, strides) in enumerate(zip(views, all_strides, strict=True)):
        later = steps[number] if steps else ()
        is_aligned = not any(step % 4 for step in (view.offset, *later))
        if strides == dense and (shape or is_aligned):
            reader = reader_at(shader, view, first, 1, later)
            readers.append(reader._replace(is_here=first == "first" and _mirrors(shader, view)))
        elif not any(strides):
            readers.append(reader_at(shader, view, "0", 0))
        elif in_one_row:
            at = at or coordinates(shader, first, shape)
            place = distance(shader, at, strides)
            readers.append(reader_at(shader, view, place, strides[-1], (*strides[:-1], *later)))
        else:
            at = at or _lane_coordinates(shader, first, shape)
            reader = reader_at(shader, view, distance(shader, at, strides), None)
            is_two = not strides[-1] and shape[-1] >= 3
            readers.append(reader._replace(shortcut=TWO) if is_two else reader)
    return readers


def _lane_coordinates(shader: Shader, first: str, shape: Shape) -> list[str]:
    """The coordinates of four elements, as ivec4. In rows of three or more, they span at most two
    rows, which saves half of the divisions.
    """
    if shape[-1] < 3:
        return coordinates(shader, f"{first} + LANES", shape, "ivec4")
    length = shader.uniform(shape[-1])
    row = shader.let("int", f"{first} / {length}")
    columns = shader.let("ivec4", f"{first} - {row} * {length} + LANES")
    wraps = shader.let("ivec4", f"ivec4(greaterThanEqual({columns}, ivec4({length})))")
    rows = zip(*[coordinates(shader, f"{row} + {n}", shape[:-1]) for n in (0, 1)], strict=True)
    outer = [shader.let("ivec4", f"{own} + {wraps} * ({next} - {own})") for own, next in rows]
    return [*outer, shader.let("ivec4", f"{columns} - {wraps} * {length}")]


def _mirrors(shader: Shader, view: View) -> bool:
    """Whether a contiguous view lies in its texture as the shader's targets do in theirs."""
    target = shader.targets[0]
    return (
        view.block is not None
        and view.offset == 0
        and view.block.extent.width == target.extent.width
        and max(view.dtype.itemsize, target.dtype.itemsize) < 8
    )
