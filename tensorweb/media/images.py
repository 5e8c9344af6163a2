"""`from_image` and `to_canvas`: between pixels and `[C, H, W]` tensors, on any device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorweb.backends.kernels import Map, Reduce
from tensorweb.core.devices import WASM, WEBGL, DeviceLike
from tensorweb.core.dtypes import DType, bool_, float32, int32, uint8
from tensorweb.core.errors import OutOfMemoryError
from tensorweb.core.layout import layout_of
from tensorweb.core.shapes import integers
from tensorweb.formula.expression import Expr, cast, constant, minimum, operand, where
from tensorweb.media import pixels
from tensorweb.ops.creation import device_or_default
from tensorweb.ops.launch import compute, from_host
from tensorweb.tensor import Tensor

_CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}


def from_image(
    source: Any,
    size: int | Sequence[int] | None = None,
    mode: str = "RGB",
    device: DeviceLike | None = None,
) -> Tensor:
    """The pixels of an image, upright, as float32 `[C, H, W]` from 0 to 1.

    Args:
        source: an image, video or canvas element, an OffscreenCanvas, an ImageBitmap, an
            ImageData or a VideoFrame.
        size: `(height, width)`, or one side of a square, to resize to as antialiased bilinear
            `interpolate` does. By default the source's natural size.
        mode: "RGB", "RGBA" or "L", as in Pillow.
    """
    if mode not in _CHANNELS:
        raise ValueError(f"mode must be one of {', '.join(_CHANNELS)}, not {mode!r}")
    sides = (
        None if size is None else integers([*size] if isinstance(size, Iterable) else [size] * 2)
    )
    if sides is not None and (len(sides) != 2 or min(sides) < 1):
        raise ValueError(f"size must be (height, width) or one number, above 0, but got {size}")
    packed = pixels.read(source, device_or_default(device))
    if sides is None:
        layout = layout_of(packed.device, float32, (_CHANNELS[mode], *packed.shape))
        return compute(Map((_brightness(mode) / 255,)), layout, _by_channel(packed, mode))
    try:
        return _resized(packed, mode, *sides)
    except OutOfMemoryError:
        if packed.device is not WEBGL:
            raise
        # The steps between a large photo and its result may not fit in a small GPU's texture.
        return _resized(packed.to(WASM), mode, *sides).to(WEBGL)


def _resized(packed: Tensor, mode: str, height: int, width: int) -> Tensor:
    """The rows are blended while the pixels are packed, which spares a full-size float image."""
    from tensorweb.nn.functional.filters import LINEAR
    from tensorweb.nn.functional.resizing import interpolate, smoothing_taps

    column = packed.new_empty(len(packed), dtype=float32)
    indices, weights = smoothing_taps(column, 0, height, len(packed) / height, LINEAR)
    taps = _by_channel(packed.index_select(0, indices.flatten()).unflatten(0, indices.shape), mode)
    channels, _, *sides = taps[0].shape
    term = _brightness(mode) * operand(2, float32)
    blend = Reduce("sum", (1,), 3, term, operand(0, float32) / 255)
    layout = layout_of(packed.device, float32, (channels, 1, *sides))
    rows = compute(blend, layout, [*taps, weights[..., None].expand(taps[0].shape)])
    batch = interpolate(rows.transpose(0, 1), (height, width), mode="bilinear", antialias=True)
    return batch[0].contiguous()


def _by_channel(packed: Tensor, mode: str) -> list[Tensor]:
    """Packed pixels along a new first axis of channels, and factors that lift each channel to the
    top byte. SIMD can multiply each lane by its own number, but not shift it.
    """
    shape = (_CHANNELS[mode], *packed.shape)
    factors = np.array([2**24, 2**16, 2**8, 1], np.int32)[: shape[0], *[None] * packed.dim()]
    return [packed.expand(shape), from_host(factors, packed.device).expand(shape)]


@lru_cache(maxsize=len(_CHANNELS))
def _brightness(mode: str) -> Expr:
    """From 0 to 255, given what `_by_channel` gives."""
    pixel = operand(0, int32)
    if mode == "L":
        # ITU-R 601 luma in 16-bit fixed point, which rounds as Pillow does.
        red, green, blue = ((pixel >> shift) & 255 for shift in (0, 8, 16))
        level = (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16
    else:
        level = (pixel * operand(1, int32) >> 24) & 255
    return cast(level, float32)


def to_canvas(tensor: Tensor, canvas: Any) -> None:
    """Draw an image on a canvas, which takes the image's size.

    The tensor is `[H, W]`, `[C, H, W]` or `[1, C, H, W]`, with 1, 3 or 4 channels. Floats are
    clamped to 0..1, uint8 runs to 255, and bool is black or white.
    """
    image = tensor.detach()
    if image.dim() == 2 or (image.dim() == 4 and len(image) == 1):
        image = image[None] if image.dim() == 2 else image[0]
    if image.dim() != 3 or len(image) not in _CHANNELS.values() or not image.numel():
        raise ValueError(
            "to_canvas needs a shape [H, W], [C, H, W] or [1, C, H, W] with 1, 3 or 4 channels "
            f"and at least one pixel, but got {list(tensor.shape)}"
        )
    if not image.dtype.is_floating_point and image.dtype not in (uint8, bool_):
        raise TypeError(f"to_canvas needs floats, uint8 or bool, not {image.dtype}: convert it")
    layout = layout_of(image.device, int32, tuple(image.shape[1:]))
    pixels.write(compute(_packing(image.dtype, len(image)), layout, list(image)), canvas)


@lru_cache(maxsize=16)
def _packing(dtype: DType, channels: int) -> Map:
    levels = [_level(operand(number, dtype)) for number in range(channels)]
    red, green, blue = levels[:3] if channels > 1 else levels * 3
    alpha = levels[3] if channels == 4 else constant(255, int32)
    return Map((red | green << 8 | blue << 16 | alpha << 24,))


def _level(value: Expr) -> Expr:
    """A value as a byte. NaN is black."""
    if value.dtype is uint8:
        return cast(value, int32)
    value = cast(value, float32)
    return cast(where(value > 0, minimum(value, 1) * 255 + 0.5, 0), int32)
