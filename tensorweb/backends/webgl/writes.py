"""Writing to a part of a storage. A draw fills a whole texture, so the part is merged in after."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorweb.backends.webgl.addressing import distance, reader_at
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import extent_of, per_texel
from tensorweb.backends.webgl.views import View
from tensorweb.core import dtypes
from tensorweb.core.shapes import divide_up, merge_axes
from tensorweb.formula.expression import operand, where


@contextmanager
def whole(routine: Routine, outputs: Sequence[View], defer: bool = False) -> Iterator[list[View]]:
    """Whole views to draw in place of `outputs`, which get their values when the block ends.

    Unless `defer`, an output that is whole stands for itself.
    """
    drawn = [
        view if view.is_whole and not defer else routine.scratch(view.dtype, view.shape, view.order)
        for view in outputs
    ]
    yield drawn
    for result, output in zip(drawn, outputs, strict=True):
        if result is output:
            continue
        if output.is_whole:
            routine.move(result.memory, output.memory)
        else:
            insert(routine, output, result)


def insert(routine: Routine, target: View, source: View) -> None:
    """Copy between views of one shape and dtype, redrawing only the rows that the target spans."""
    target, source = _in_rising_order(target, source)
    block, extent, dtype = target.memory, target.memory.extent, target.dtype
    span = sum((size - 1) * step for size, step in zip(target.shape, target.strides, strict=True))
    row_size = extent.width * per_texel(dtype)
    row = target.offset // row_size
    rows = divide_up(target.offset + span + 1, row_size) - row
    if 2 * rows > extent.rows or row_size < 4:
        row, band = 0, block
    else:
        size = rows * row_size
        band = routine.block(dtype, size, extent_of(dtype, size, routine.limits, extent.width))

    shader = Shader(routine, [band])
    old = reader_at(shader, View(block, (), (), row * row_size), "first", 1)
    is_aligned = target.strides[-1] == 1 and not any(
        value % 4 for value in (target.offset, target.shape[-1], *target.strides[:-1])
    )
    kind = "int" if is_aligned else "ivec4"
    rest = shader.let(kind, old.place if is_aligned else old.places)
    shader.line(f"{rest} -= {shader.uniform(target.offset)};")
    # The sign of `margin` gathers every way in which a place can miss the target.
    margin = shader.let(kind, rest)
    shader.line(f"{rest} = max({rest}, 0);")
    at = []
    for size, stride in zip(target.shape, target.strides, strict=True):
        step = shader.uniform(stride)
        at.append(shader.let(kind, f"{rest} / {step}"))
        shader.line(f"{rest} -= {at[-1]} * {step};")
        shader.line(f"{margin} |= {shader.uniform(size - 1)} - {at[-1]};")
    is_inside = f"greaterThanEqual(ivec4({margin} | -{rest}), ivec4(0))"

    place = f"{kind}({distance(shader, at, source.strides)})"
    lane_step = source.strides[-1] if is_aligned else None
    new = reader_at(shader, source, place, lane_step, source.strides[:-1])
    merged = where(operand(0, dtypes.bool_), operand(1, dtype.compute), operand(2, dtype.compute))
    shader.store(0, shader.apply(merged, [is_inside, new.load(), old.load()]))
    shader.draw()
    if band is not block:
        routine.copy_rows(band, block, row)


def _in_rising_order(target: View, source: View) -> tuple[View, View]:
    """The same pairs of elements, walked as the target lies in memory, in one axis or more."""
    order = target.order
    target, source = target.along(order), source.along(order)
    shape, both = merge_axes(target.shape, target.strides, source.strides)
    if not shape:
        shape, both = (1,), [(1,), (1,)]
    flipped = [axis for axis, step in enumerate(both[0]) if step < 0]

    def walked(view: View, strides: Sequence[int]) -> View:
        offset = view.offset + sum((shape[axis] - 1) * strides[axis] for axis in flipped)
        steps = [-step if axis in flipped else step for axis, step in enumerate(strides)]
        return View(view.block, shape, tuple(steps), offset)

    return walked(target, both[0]), walked(source, both[1])
