"""Resize and Upsample: along each axis in turn, from tables of indices and weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from tensorweb.onnx.operators.registry import Ints, operator
from tensorweb.ops.launch import from_host
from tensorweb.ops.pooling import resample
from tensorweb.tensor import Tensor


class _Axis(NamedTuple):
    length: int
    size: int  # of the result
    scale: float
    start: float  # of the region of interest, as a share of the length
    end: float


def _half_pixel(places: np.ndarray, axis: _Axis) -> np.ndarray:
    return (places + 0.5) / axis.scale - 0.5


def _cropped(places: np.ndarray, axis: _Axis) -> np.ndarray:
    last, extent = axis.length - 1, axis.end - axis.start
    steps = (
        places * extent * last / (axis.size - 1) if axis.size > 1 else places + extent * last / 2
    )
    return axis.start * last + steps


# Where in the input each place of the result lies.
_SOURCES: dict[str, Callable[[np.ndarray, _Axis], np.ndarray]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda places, axis: (
        _half_pixel(places, axis) + (axis.length - axis.size / axis.scale) / 2
    ),
    "pytorch_half_pixel": lambda places, axis: _half_pixel(places, axis) * (axis.size > 1),
    "align_corners": lambda places, axis: places * (axis.length - 1) / max(axis.size - 1, 1),
    "asymmetric": lambda places, axis: places / axis.scale,
    "tf_half_pixel_for_nn": lambda places, axis: (places + 0.5) / axis.scale,
    "tf_crop_and_resize": _cropped,
}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2}


class _Filter(NamedTuple):
    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    antialias: int = 0
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0


@lru_cache(maxsize=64)
def _taps(axis: _Axis, how: _Filter) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Indices and weights `[taps, size]`, or only indices `[size]`; and what lies outside."""
    # In float32, as ONNX Runtime computes it: rounding decides which pixel is the nearest.
    counter = np.arange(axis.size, dtype=np.float32)
    places = _SOURCES[how.coordinate_transformation_mode](counter, axis)
    outside, last = (places < 0) | (places > axis.length - 1), axis.length - 1
    if how.mode == "nearest":
        return (
            np.clip(_ROUNDINGS[how.nearest_mode](places), 0, last).astype(np.int32),
            None,
            outside,
        )
    squeeze = min(axis.scale, 1) if how.antialias else 1
    reach = ceil(_RADII[how.mode] / squeeze)
    indices = (
        np.floor(places).astype(np.int32) + np.arange(1 - reach, reach + 1, dtype=np.int32)[:, None]
    )
    distance = abs(indices - places) * squeeze
    if how.mode == "cubic":
        a = how.cubic_coeff_a
        near, far = (
            np.polyval([a + 2, -a - 3, 0, 1], distance),
            a * np.polyval([1, -5, 8, -4], distance),
        )
        weights = np.where(distance <= 1, near, far * (distance < 2))
    else:
        weights = np.maximum(1 - distance, 0)
    if how.exclude_outside:
        weights *= (indices >= 0) & (indices <= last)
    totals = weights.sum(0)
    return np.clip(indices, 0, last), weights / np.where(totals, totals, 1), outside


def _along(x: Tensor, at: int, axis: _Axis, how: _Filter) -> Tensor:
    indices, weights, _ = _taps(axis, how)
    if weights is not None:
        return resample(x, at, from_host(indices, x.device), x.new_tensor(weights))
    repeats = axis.size // axis.length
    if np.array_equal(indices, np.arange(axis.length).repeat(repeats)):
        shape = (*x.shape[: at + 1], repeats, *x.shape[at + 1 :])
        return x.unsqueeze(at + 1).expand(shape).flatten(at, at + 1)
    return x.index_select(at, from_host(indices, x.device))


def _sizes_and_scales(
    lengths: list[int], scales: Any, sizes: Any, policy: str
) -> list[tuple[int, float]]:
    if not sizes:
        pairs = zip(lengths, scales or (), strict=True)
        return [(int(np.float32(length) * np.float32(scale)), scale) for length, scale in pairs]
    ratios = [size / (length or 1) for size, length in zip(sizes, lengths, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios))
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [(int(length * ratio + 0.5), ratio) for length in lengths]


@operator(
    "Resize",
    reads="roi scales sizes",
    others=_Filter._fields,
    mode=_RADII,
    coordinate_transformation_mode=_SOURCES,
    nearest_mode=_ROUNDINGS,
    keep_aspect_ratio_policy=("stretch", "not_larger", "not_smaller"),
)
def resize(
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Ints | None = None,
    *,
    axes: Ints = (),
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    opset: int,
    **options: Any,
) -> Tensor:
    how = _Filter(**options)
    if opset < 11:
        return upsample(x, roi, mode=how.mode)  # the scales came second
    crops = how.coordinate_transformation_mode == "tf_crop_and_resize"
    chosen = [range(x.ndim)[axis] for axis in axes or range(x.ndim)]
    lengths = [x.shape[at] for at in chosen]
    bounds = roi if crops and roi else [0] * len(chosen) + [1] * len(chosen)
    results = _sizes_and_scales(lengths, scales, sizes, keep_aspect_ratio_policy)
    parts = zip(chosen, lengths, results, bounds, bounds[len(chosen) :])
    changes = {at: _Axis(length, *result, start, end) for at, length, result, start, end in parts}

    y = x if x.dtype.is_floating_point or how.mode == "nearest" else x.float()
    # The last axis is the slowest to gather along, so it goes while the tensor is smallest.
    for at, axis in sorted(changes.items(), key=lambda item: (item[1].scale >= 1, -item[0])):
        if axis != (axis.length, axis.length, 1, 0, 1):
            y = _along(y, at, axis, how)
    for at, axis in changes.items() if crops else ():
        if (outside := _taps(axis, how)[2]).any():
            marks = from_host(outside, x.device).reshape(-1, *[1] * (x.ndim - at - 1))
            y = y.masked_fill(marks, extrapolation_value)
    return y if y.dtype is x.dtype else y.round().clamp(*x.dtype.limits()).to(x.dtype)


@operator("Upsample", reads="scales", mode=("nearest", "linear", "bilinear"))
def upsample(x: Tensor, scales: Any, *, mode: str = "nearest") -> Tensor:
    """The old form, which rounds down where it enlarges and up where it shrinks."""
    old: Any = {"mode": mode, "coordinate_transformation_mode": "asymmetric", "opset": 11}
    x = resize(x, scales=[min(scale, 1) for scale in scales], nearest_mode="ceil", **old)
    return resize(x, scales=[max(scale, 1) for scale in scales], nearest_mode="floor", **old)
