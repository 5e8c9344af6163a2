"""The shader of every product: each fragment sums a tile of several rows by four lanes.

The factors are views of one shape, with the axes `(*outer, row, lane, *loops, tap, part)`. The
results have those up to `lane`, and the others are summed. A tile's rows go to the layers of one
texture. Each step of the innermost loop is written out for a few rows, lanes, taps and parts, and
fetches a texel once however many of those need it.
"""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import NamedTuple

from tensorweb.backends.webgl.addressing import coordinates, loops
from tensorweb.backends.webgl.products.factors import Factor, FactorReader, Guard, Spot
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import Limits, extent_of
from tensorweb.backends.webgl.views import Block, counter
from tensorweb.core import dtypes
from tensorweb.core.shapes import Shape, dense_strides, divide_up, merge_axes

TINY = 1 << 15  # multiplications that take less time than a larger shader takes to compile
LONGEST_SUM = 16384  # the terms of one fragment, which keeps sums accurate and draws short

_MOST_TAPS = 7  # written out in a step
_FETCHES_PER_ROW = 64  # the least work for which a further stretch repays its merging
_MOST_STRETCHES = 256


class Tiles(NamedTuple):
    """Sums with the axes `(stretch, outer, row // height, lane)`, in the layer `row % height`."""

    block: Block
    rows: int
    stretches: int  # each has a share of the sum
    strides: Shape  # of the first three axes

    @property
    def height(self) -> int:
        return self.block.extent.layers


def multiply(
    routine: Routine, left: Factor, right: Factor, kept: int, longest_sum: int = LONGEST_SUM
) -> Tiles:
    """Sum the products of two factors over all but their first `kept` axes."""
    (left, right), kept = _simplified([left, right], kept)
    shape = left.view.shape
    axes = Spot(kept - 2, kept - 1, len(shape) - 2, len(shape) - 1)
    sizes = _step_sizes(left, right, axes, routine.limits)
    spans = tuple(dict(zip(axes, sizes)).get(axis, 1) for axis in range(len(shape)))
    counts = tuple(map(divide_up, shape, spans))
    grid, turns = counts[:kept], counts[kept:]

    stretches = _stretches(prod(grid), turns, sizes, longest_sum, routine.limits)
    tiled_shape = (stretches, prod(grid[:-2]), *grid[-2:], 4)
    extent = extent_of(dtypes.float32, prod(tiled_shape), routine.limits)
    block = routine.block(dtypes.float32, prod(tiled_shape), extent._replace(layers=sizes.row))

    shader = Shader(routine, [block])
    # A last step that hangs over the end of a sum must add nothing, whatever lies there.
    ragged = [Guard(counter(shape, [a]), shape[a]) for a in axes[2:] if shape[a] % spans[a]]
    readers = [
        FactorReader(shader, factor._replace(guards=(*factor.guards, *ragged)), axes, spans)
        for factor in (left, right)
    ]
    stretch, *tile = _coordinates(shader, (stretches, *grid))
    for reader in readers:
        reader.advance(tile, first_axis=0)
    totals = [shader.let("vec4", "vec4(0)") for _ in range(sizes.row)]
    bounds = _loop_bounds(shader, turns, stretch, stretches)
    with loops(shader, list(bounds.values())) as names:
        turn = dict(zip(bounds, names, strict=True))
        for reader in readers:
            reader.advance([turn.get(axis, "0") for axis in range(len(turns))], first_axis=kept)
        _write_step(shader, readers, totals, sizes)
    for row, total in enumerate(totals):
        shader.store(row, total)
    shader.draw(fetches=_fetches(sizes) * prod(turns) // stretches)
    return Tiles(block, shape[axes.row], stretches, dense_strides(tiled_shape)[:3])


def _simplified(factors: list[Factor], kept: int) -> tuple[list[Factor], int]:
    """The same sums with neighbouring axes merged, and how many axes are now kept."""
    views = [view for factor in factors for view in factor.views]
    shape, rank = views[0].shape, len(views[0].shape)
    # Rows may run on through the outer axes, unless they slide with the taps.
    slides = any(factor.slide for factor in factors)
    cuts = [0, *[kept - 2] * slides, kept - 1, kept, rank - 2, rank - 1, rank]
    runs = []
    for start, end in pairwise(cuts):
        sizes, strides = merge_axes(shape[start:end], *[view.strides[start:end] for view in views])
        runs.append((sizes, strides) if sizes else ((1,), [(0,)] * len(views)))
    shape = tuple(size for sizes, _ in runs for size in sizes)
    merged = (
        view.restrided(shape, [step for _, strides in runs for step in strides[number]])
        for number, view in enumerate(views)
    )
    kept = sum(len(sizes) for sizes, _ in runs[:-3])
    return [each.with_views([next(merged) for _ in each.views]) for each in factors], kept


def _step_sizes(left: Factor, right: Factor, axes: Spot, limits: Limits) -> Spot:
    """How many rows, lanes, taps and parts a step has."""
    rows, lanes, taps, parts = [left.view.shape[axis] for axis in axes]
    if left.view.size <= TINY:
        return Spot(1, min(lanes, 4), 1, 1)
    if left.view.strides[axes.row] and right.view.strides[axes.row]:
        height = 1  # rows would share no fetch
    elif left.slide:
        height = divide_up(rows, divide_up(rows, limits.draw_buffers))
    else:
        # Powers of two keep texels whole, and let a changing number of rows reuse shaders.
        height = min(1 << (rows - 1).bit_length(), 1 << limits.draw_buffers.bit_length() - 1)
    if taps > _MOST_TAPS:
        taps = next((size for size in range(4, _MOST_TAPS + 1) if taps % size == 0), 4)
    return Spot(height, min(lanes, 4), taps, min(parts, 4))


def _fetches(sizes: Spot) -> int:
    """Roughly how many a step makes."""
    return sizes.tap * (sizes.row + sizes.part)


def _stretches(tiles: int, turns: Shape, sizes: Spot, longest_sum: int, limits: Limits) -> int:
    """How many fragments share each tile's sum: several if it is long, or the GPU would idle."""
    steps = prod(turns)
    needed = divide_up(steps, longest_sum // (sizes.tap * sizes.part))
    worthwhile = steps * _fetches(sizes) // (sizes.row * _FETCHES_PER_ROW)
    wanted = min(limits.busy_fragments // tiles, worthwhile, _MOST_STRETCHES)
    stretches = max(min(max(needed, wanted), limits.texture_size**2 // tiles), 1)
    return divide_up(max(turns), divide_up(max(turns), stretches))  # none is left empty


def _loop_bounds(
    shader: Shader, turns: Shape, stretch: str, stretches: int
) -> dict[int, tuple[str, str]]:
    """The start and end of each summed axis that needs a loop. Stretches divide the longest."""
    bounds = {axis: ("0", shader.uniform(count)) for axis, count in enumerate(turns) if count > 1}
    if stretches > 1:
        longest, length = turns.index(max(turns)), shader.uniform(divide_up(max(turns), stretches))
        start = shader.let("int", f"{stretch} * {length}")
        bounds[longest] = start, shader.let("int", f"min({start} + {length}, {bounds[longest][1]})")
    return bounds


def _write_step(
    shader: Shader, readers: list[FactorReader], totals: list[str], sizes: Spot
) -> None:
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
