"""Sampling images at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import tensorweb as tw
from tensorweb.core import dtypes
from tensorweb.formula.expression import Expr, cast, floor, round_even, where
from tensorweb.nn.functional.activations import limited
from tensorweb.nn.functional.filters import CUBIC, LINEAR
from tensorweb.ops.launch import together
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reductions import sum_of_products
from tensorweb.tensor import Tensor

_FILTERS = {"nearest": None, "bilinear": LINEAR, "bicubic": CUBIC}
_PADDINGS = ("zeros", "border", "reflection")


@cache
def _neighbours(mode: str, padding: str, aligned: bool) -> tuple[Pointwise, Pointwise]:
    """From a coordinate, an offset and the axis's length, to a neighbour's index and weight."""
    filter = _FILTERS[mode]

    def brought_inside(point: Expr, length: Expr) -> Expr:
        if padding == "reflection":
            edge, span = (0.0, where(length > 1, length - 1, 1)) if aligned else (-0.5, length)
            turn = point - edge - floor((point - edge) / (2 * span)) * (2 * span)
            point = where(turn < span, turn, 2 * span - turn) + edge
        return point if padding == "zeros" else limited(point, 0, length - 1)

    def neighbour(coordinate: Expr, offset: Expr, length: Expr) -> tuple[Expr, Expr]:
        point = (
            (coordinate + 1) * (length - 1) * 0.5
            if aligned
            else ((coordinate + 1) * length - 1) * 0.5
        )
        # The cubic filter pads each of its samples, and the others pad the point itself.
        if filter is not CUBIC:
            point = brought_inside(point, length)
        place = (round_even(point) if filter is None else floor(point)) + offset
        if filter is CUBIC:
            place = brought_inside(place, length)
        weight = cast(1, point.dtype) if filter is None else filter.at(point - floor(point), offset)
        inside = (place >= 0) & (place < length)
        return cast(where(inside, place, 0), dtypes.int32), where(inside, weight, 0)

    return (
        Pointwise("Index", lambda *values: neighbour(*values)[0]),
        Pointwise("GridSampler", lambda *values: neighbour(*values)[1]),
    )


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of `[N, C, *spatial]` at the points `[N, *shape, axes]`, last axis first."""
    if mode not in _FILTERS or padding_mode not in _PADDINGS:
        raise ValueError(
            f"grid_sample() expects a mode in {tuple(_FILTERS)} and a padding_mode in "
            f"{_PADDINGS}, but got {mode!r} and {padding_mode!r}"
        )
    input, grid = together(input, grid)
    rank = input.ndim - 2
    if rank < 1 or (grid.ndim, len(grid), grid.shape[-1], grid.dtype) != (
        input.ndim,
        len(input),
        rank,
        input.dtype,
    ):
        raise RuntimeError(
            f"grid_sample() cannot sample a {input.dtype} input of shape {list(input.shape)} "
            f"with a {grid.dtype} grid of shape {list(grid.shape)}"
        )
    filter, wide = _FILTERS[mode], input.dtype.compute
    bounds = (1,) if filter is None else (1 - filter.radius, 1 + filter.radius)
    offsets = tw.arange(*bounds, dtype=wide, device=input.device).unsqueeze(1)
    index_of, weight_of = _neighbours(mode, padding_mode, bool(align_corners))
    coordinates = grid.to(wide).flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]

    # Indices and weights are [N, neighbours, points], and each axis multiplies the neighbours.
    indices = weights = None
    for coordinate, length in zip(coordinates, input.shape[2:]):
        index, weight = (part(coordinate, offsets, length) for part in (index_of, weight_of))
        if indices is not None and weights is not None:
            index = (indices.unsqueeze(2) * length + index.unsqueeze(1)).flatten(1, 2)
            weight = (weights.unsqueeze(2) * weight.unsqueeze(1)).flatten(1, 2)
        indices, weights = index, weight
    places = index.flatten(1).unsqueeze(1).expand(-1, input.shape[1], -1)
    samples = input.to(wide).flatten(2).gather(2, places).unflatten(2, index.shape[1:])
    result = sum_of_products(samples, weight.unsqueeze(1), (2,))
    return result.view(input.shape[:2] + grid.shape[1:-1]).to(input.dtype)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid of an image `[N, C, *spatial]`, moved by the matrices `[N, axes, axes + 1]`."""
    batch, _, *spatial = size
    if theta.shape != (batch, len(spatial), len(spatial) + 1) or not theta.dtype.is_floating_point:
        raise ValueError(
            f"Expected floating-point matrices of shape {[batch, len(spatial), len(spatial) + 1]} "
            f"for size {list(size)}, but got {theta.dtype} of shape {list(theta.shape)}"
        )
    lines = [
        (tw.arange(n, dtype=theta.dtype, device=theta.device) * 2 - (n - 1))
        / max(n - bool(align_corners), 1)
        for n in spatial
    ]
    points = tw.stack([*tw.meshgrid(*lines, indexing="ij")[::-1], theta.new_ones(spatial)], -1)
    return (points.flatten(0, -2) @ theta.mT).unflatten(1, spatial)
