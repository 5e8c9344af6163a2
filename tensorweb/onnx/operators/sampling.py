"""Operators that read an image between its pixels."""

from __future__ import annotations

import itertools
from math import prod
from typing import Any

import numpy as np

from tensorweb.core.dtypes import int32
from tensorweb.core.shapes import Shape, dense_strides
from tensorweb.nn import functional as F
from tensorweb.onnx.operators.convolution import Sliding, geometry
from tensorweb.onnx.operators.registry import Ints, operator
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor

_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}
_GRID_MODES |= {mode: mode for mode in _GRID_MODES.values()}
_MOST_SAMPLED = 1 << 22  # elements that RoiAlign gathers at a time


@operator("GridSample", mode=_GRID_MODES, padding_mode=("zeros", "border", "reflection"))
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    options = {"mode": _GRID_MODES[mode], "padding_mode": padding_mode}
    options["align_corners"] = bool(align_corners)  # type: ignore[assignment]
    image = x if x.dtype.is_floating_point else x.float()
    grid = grid.to(image.dtype)
    if x.ndim == 3:
        row = F.pad(grid, (0, 1)).unsqueeze(1)
        return F.grid_sample(image.unsqueeze(2), row, **options).squeeze(2).to(x.dtype)
    return F.grid_sample(image, grid, **options).to(x.dtype)


@operator("AffineGrid", reads="size")
def affine_grid(theta: Tensor, size: Ints, *, align_corners: int = 0) -> Tensor:
    return F.affine_grid(theta, size, align_corners=bool(align_corners))


@operator("DeformConv", others=("dilations", "kernel_shape", "pads", "strides"))
def deformable_convolution(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **sliding: Any,
) -> Tensor:
    spatial, rank, batch = tuple(x.shape[2:]), x.ndim - 2, len(x)
    window, positions, _ = geometry(Sliding(**sliding), spatial, tuple(w.shape[2:]))
    taps = np.indices(window.size).reshape(rank, -1).T * window.dilation
    corners = np.indices(positions).reshape(rank, -1).T * window.stride - window.padding
    moves = offset.reshape(batch * offset_group, len(taps), rank, len(corners)).mT
    places = moves + x.new_tensor(taps[:, None] + corners)
    planes = x.reshape(len(places), -1, prod(spatial))
    samples: Any = 0
    # Not through `grid_sample`, whose scaled coordinates miss whole pixels by a rounding.
    for side in itertools.product((0, 1), repeat=rank):
        pixels = places.detach().floor() + x.new_tensor(side)
        inside = ((pixels >= 0) & (pixels < x.new_tensor(spatial))).all(-1)
        weights = (1 + (places - pixels) * x.new_tensor(np.multiply(side, 2) - 1)).prod(-1) * inside
        indices = (pixels.int() * x.new_tensor(dense_strides(spatial), dtype=int32)).sum(
            -1
        ) * inside
        picked = planes.gather(2, indices.flatten(1)[:, None].expand(-1, planes.shape[1], -1))
        samples = samples + picked * weights.flatten(1)[:, None]
    if mask is not None:
        samples = samples * mask.reshape(len(places), 1, -1)
    columns = samples.reshape(batch, group, prod(w.shape[1:]), len(corners))
    y = (w.reshape(group, len(w) // group, -1) @ columns).reshape(batch, len(w), *positions)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def _bilinear_taps(
    starts: np.ndarray, extents: np.ndarray, count: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights `[regions, 2 * count]` of both neighbours of evenly spread samples."""
    places = starts[:, None] + (np.arange(count) + 0.5) * extents[:, None] / count
    inside = (places >= -1) & (places <= length)
    lower, fraction = np.divmod(np.clip(places, 0, length - 1), 1)
    indices = np.concatenate([lower, np.minimum(lower + 1, length - 1)], 1).astype(np.int32)
    return indices, np.concatenate([(1 - fraction) * inside, fraction * inside], 1)


@operator(
    "RoiAlign",
    "dynamic",
    reads="regions images",
    mode=("avg", "max"),
    coordinate_transformation_mode=("half_pixel", "output_half_pixel"),
)
def align_regions(
    x: Tensor,
    regions: Any,
    images: Any,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    default = "half_pixel" if opset >= 16 else "output_half_pixel"
    centred = (coordinate_transformation_mode or default) == "half_pixel"
    bins: Shape = (output_height, output_width)
    corners = np.reshape(regions, (-1, 2, 2)).astype(np.float32)[..., ::-1] * spatial_scale
    corners -= 0.5 * centred
    starts, extents = corners[:, 0], corners[:, 1] - corners[:, 0]
    extents = extents if centred else np.maximum(extents, 1)
    ratios = np.full(extents.shape, sampling_ratio) if sampling_ratio else np.ceil(extents / bins)

    result = x.new_zeros(len(corners), x.shape[1], *bins)
    # Regions with as many samples in a bin are gathered together.
    for down, across in np.unique(ratios[(ratios > 0).all(1)].astype(np.int64), axis=0).tolist():
        alike = np.flatnonzero((ratios == (down, across)).all(1))
        size = 4 * down * across * prod(result.shape[1:])
        for part in np.array_split(alike, min(len(alike) * size // _MOST_SAMPLED + 1, len(alike))):
            (rows, row_weights), (columns, column_weights) = (
                _bilinear_taps(
                    starts[part, at], extents[part, at], bins[at] * ratio, x.shape[2 + at]
                )
                for at, ratio in enumerate((down, across))
            )
            where = np.take(images, part)[:, None, None], rows[:, :, None], columns[:, None]
            samples = x.movedim(1, -1)[tuple(from_host(at, x.device) for at in where)]
            weights = x.new_tensor(row_weights[:, :, None] * column_weights[:, None])
            terms = (samples * weights[..., None]).reshape(
                len(part), 2, bins[0], down, 2, bins[1], across, x.shape[1]
            )
            axes = (1, 3, 4, 6)
            pooled = terms.amax(axes) if mode == "max" else terms.sum(axes) / (down * across)
            result[from_host(part, x.device)] = pooled.movedim(-1, 1)
    return result
