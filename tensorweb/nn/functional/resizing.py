"""Changing the size of images, one axis at a time.

Each result is a weighted sum of a few samples. The device computes their indices and weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import ceil, prod
from typing import Any

from tensorweb.core import dtypes
from tensorweb.core.devices import WEBGL
from tensorweb.formula.expression import Expr, cast, floor, maximum, minimum, where
from tensorweb.formula.floats import clamp
from tensorweb.nn import functional as F
from tensorweb.nn.functional.filters import CUBIC, LINEAR, PILLOW_CUBIC, Filter
from tensorweb.ops.conversion import channels_last, channels_last_3d, contiguous_format
from tensorweb.ops.padding import pad
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.pooling import resample
from tensorweb.ops.ranges import arange
from tensorweb.ops.windows import has_channels_last
from tensorweb.tensor import Tensor

# The indices and the weights of the samples for each result, both `[taps, size]`.
Taps = tuple[Tensor, Tensor]

_SPATIAL_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_NEAREST_SHIFT = {"nearest": 0.0, "nearest-exact": 0.5}

_nearest = Pointwise(
    "Index", lambda n, shift, scale, last: cast(minimum((n + shift) * scale, last), dtypes.int32)
)
_index = Pointwise(
    "Index", lambda first, tap, last: cast(clamp(first + tap, 0, last), dtypes.int32)
)
_point = Pointwise(
    "Point", lambda n, shift, scale, least: maximum((n + shift) * scale - shift, least)
)
_first_covered = Pointwise(
    "Index", lambda n, scale, reach: maximum(floor((n + 0.5) * scale - reach + 0.5), 0)
)


@cache
def _interpolating(filter: Filter) -> Pointwise:
    return Pointwise("Weight", lambda point, tap: filter.at(point - floor(point), tap))


@cache
def _smoothing(filter: Filter) -> Pointwise:
    def weight(n: Expr, first: Expr, tap: Expr, scale: Expr, last: Expr) -> Expr:
        distance = abs(first + tap + 0.5 - (n + 0.5) * scale) / maximum(scale, 1)
        return where((distance < filter.radius) & (first + tap <= last), filter.weight(distance), 0)

    return Pointwise("Weight", weight)


def _counter(image: Tensor, *bounds: int) -> Tensor:
    return arange(*bounds, dtype=image.dtype, device=image.device)


def _repeat_nearest(image: Tensor, axis: int, size: int, scale: float, shift: float) -> Tensor:
    counter = arange(size, dtype=dtypes.float32, device=image.device)
    return image.index_select(axis, _nearest(counter, shift, scale, image.shape[axis] - 1))


def _enlarge(image: Tensor, sizes: Sequence[int]) -> Tensor:
    """Repeat each element a whole number of times. That is one copy, and its gradient one sum."""
    pairs = list(zip(image.shape[2:], sizes))
    apart = image.reshape(*image.shape[:2], *[n for length, _ in pairs for n in (length, 1)])
    repeated = apart.expand(
        -1, -1, *[n for length, size in pairs for n in (length, size // length)]
    )
    return repeated.reshape(*image.shape[:2], *sizes)


def _interpolating_taps(
    image: Tensor, axis: int, size: int, scale: float, filter: Filter, aligned: bool
) -> Taps:
    taps = _counter(image, 1 - filter.radius, 1 + filter.radius).unsqueeze(1)
    least = 0 if filter is LINEAR else -1
    points = _point(_counter(image, size), 0.0 if aligned else 0.5, scale, least)
    indices = _index(points.floor(), taps, image.shape[axis] - 1)
    return indices, _interpolating(filter)(points, taps)


def smoothing_taps(image: Tensor, axis: int, size: int, scale: float, filter: Filter) -> Taps:
    """As Pillow does: when shrinking, the filter is stretched to cover all samples."""
    reach, last = filter.radius * max(scale, 1), image.shape[axis] - 1
    counter = _counter(image, size)
    taps = _counter(image, min(ceil(2 * reach), last + 1)).unsqueeze(1)
    first = _first_covered(counter, scale, reach)
    weights = _smoothing(filter)(counter, first, taps, scale, last)
    return _index(first, taps, last), weights / weights.sum(0)


def _resample_bytes(image: Tensor, axis: int, indices: Tensor, weights: Tensor) -> Tensor:
    """Resample as PyTorch does bytes: with weights of 15 bits, and rounding after each axis."""
    # Taps that the border has moved onto one sample become one tap.
    totals = ((indices.unsqueeze(1) == indices) * weights).sum(1)
    weights = totals.masked_fill(pad(indices[1:] == indices[:-1], (0, 0, 1, 0)), 0)
    unit = (((32767.5 / weights.max()).log2().ceil() - 1).clamp(max=22)).exp2().round()
    whole = (weights * unit + weights.sign() * 0.5).trunc()
    return (resample(image, axis, indices, whole) / unit + 0.5).floor().clamp(0, 255)


def _filtered(input: Tensor, axes: list[Any], mode: str, aligned: bool, antialias: bool) -> Tensor:
    is_bytes = input.dtype is dtypes.uint8 and input.device is not WEBGL
    if not input.dtype.is_floating_point and not is_bytes:
        raise NotImplementedError(
            f"{mode} interpolation is not implemented for {input.dtype} on {input.device}: "
            "convert the image with .float()"
        )
    image = input.to(dtypes.float64 if is_bytes else input.dtype.compute)
    filter = LINEAR if mode != "bicubic" else PILLOW_CUBIC if antialias else CUBIC
    for axis, old, new, scale in axes:
        if old != new or (filter is CUBIC and scale != 1 and not is_bytes):
            if antialias:
                taps = smoothing_taps(image, axis, new, scale, filter)
            else:
                taps = _interpolating_taps(image, axis, new, scale, filter, aligned)
            image = (_resample_bytes if is_bytes else resample)(image, axis, *taps)
    return image


def _for_each_axis(name: str, value: Any, count: int) -> Sequence[Any]:
    values = value if isinstance(value, Sequence) else [value] * count
    if len(values) != count:
        raise ValueError(f"The input has {count} spatial dimensions, but {name} is {value}")
    return values


def _sizes_and_scales(
    spatial: Sequence[int], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[list[int], list[float]]:
    """The size of the result, and for each axis how far apart its samples are in the input."""
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor should be defined")
    if size is not None and recompute:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size.")
    if size is None:
        factors = _for_each_axis("scale_factor", scale_factor, len(spatial))
        sizes = [int(length * float(factor)) for length, factor in zip(spatial, factors)]
    else:
        sizes = [int(each.__index__()) for each in _for_each_axis("size", size, len(spatial))]
    if min(*sizes, *spatial) < 1:
        raise RuntimeError(
            f"Input and output sizes should be greater than 0, but got {list(spatial)} and {sizes}"
        )
    if size is None and not recompute:
        return sizes, [1 / float(factor) for factor in factors]
    return sizes, [length / wanted for length, wanted in zip(spatial, sizes)]


def _check_mode(rank: int, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode in ("area", *_NEAREST_SHIFT) and align_corners is not None:
        raise ValueError(f"align_corners can only be set with the modes {', '.join(_SPATIAL_AXES)}")
    if antialias and _SPATIAL_AXES.get(mode) != 2:
        raise ValueError("antialias is restricted to the bilinear and bicubic modes")
    if not (
        1 <= rank <= 3 if mode in ("area", *_NEAREST_SHIFT) else _SPATIAL_AXES.get(mode) == rank
    ):
        raise NotImplementedError(
            f"Got {rank + 2}D input and mode {mode!r}. The modes are nearest, nearest-exact and "
            "area for 3D to 5D, linear for 3D, bilinear and bicubic for 4D, and trilinear for 5D."
        )


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize `[N, C, *spatial]` to `size`, or by `scale_factor`."""
    spatial = input._layout.shape[2:]
    _check_mode(len(spatial), mode, align_corners, antialias)
    sizes, scales = _sizes_and_scales(spatial, size, scale_factor, recompute_scale_factor)
    if mode == "area":
        return getattr(F, f"adaptive_avg_pool{len(spatial)}d")(input, sizes)
    if align_corners:
        scales = [(old - 1) / (new - 1) if new > 1 else 0.0 for old, new in zip(spatial, sizes)]
    axes = list(zip(range(2, input.ndim), spatial, sizes, scales))
    # The last axis is the slowest to pick from, so it is done while the image is smaller.
    # Bytes are rounded on the way, and so must take PyTorch's order.
    if prod(sizes) > prod(spatial) or input.dtype is dtypes.uint8:
        axes.reverse()

    image = input
    if mode not in _NEAREST_SHIFT:
        image = _filtered(input, axes, mode, bool(align_corners), antialias)
    elif all(not new % old and scale == old / new for _, old, new, scale in axes):
        image = _enlarge(input, sizes)
    else:
        for axis, old, new, scale in axes:
            if old != new:
                image = _repeat_nearest(image, axis, new, scale, _NEAREST_SHIFT[mode])

    order = contiguous_format
    if has_channels_last(input._layout):
        order = channels_last if input.ndim == 4 else channels_last_3d
    return image.to(input.dtype, memory_format=order, copy=image._storage is input._storage)


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of `interpolate`, which many tutorials use."""
    return interpolate(input, size, scale_factor, mode, align_corners)
