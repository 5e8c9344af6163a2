"""How a run of elements lies in a texture: flat, row after row, four 32-bit values a texel."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import OutOfMemoryError
from tensorweb.core.shapes import divide_up, round_up


class Limits(NamedTuple):
    texture_size: int  # a power of two
    draw_buffers: int
    samplers: int = 16
    # SwiftShader renders infinity to half precision as NaN, and 2**16 as infinity.
    loses_half_infinity: bool = False
    tuned_for_swiftshader: bool = False  # which shaders/ sees as the macro SWIFTSHADER
    busy_fragments: int = 16384  # enough to fill the GPU


class Format(NamedTuple):
    """A texture format. The first four fields name constants of WebGL."""

    internal: str
    channels: str
    uploaded: str
    read: str  # the only type that every browser can read it back in
    uploaded_as: str  # the numpy dtype of `uploaded`
    read_as: str
    prefix: str  # of its sampler and vector types in GLSL
    bytes: int  # of one texel


def _float(bits: int, uploaded: str, uploaded_as: str) -> Format:
    return Format(f"RGBA{bits}F", "RGBA", uploaded, "FLOAT", uploaded_as, "float32", "", bits // 2)


def _integer(bits: int, signed: bool) -> Format:
    sign, letter = ("", "") if signed else ("UNSIGNED_", "u")
    return Format(
        internal=f"RGBA{bits}{letter.upper()}I",
        channels="RGBA_INTEGER",
        uploaded=sign + {8: "BYTE", 16: "SHORT", 32: "INT"}[bits],
        read=sign + "INT",
        uploaded_as=f"{letter}int{bits}",
        read_as=f"{letter}int32",
        prefix=letter or "i",
        bytes=bits // 2,
    )


@lru_cache(maxsize=len(dtypes.BY_NAME))
def format_of(dtype: DType) -> Format:
    if dtype is dtypes.float64:
        raise TypeError(
            "webgl has no float64. Convert with .float() first, or use the wasm device."
        )
    if dtype is dtypes.float32:
        return _float(32, "FLOAT", "float32")
    if dtype is dtypes.float16:
        return _float(16, "HALF_FLOAT", "uint16")
    if dtype.itemsize == 8:
        return _integer(32, signed=False)
    return _integer(8 * dtype.itemsize, dtype.is_signed)


def per_texel(dtype: DType) -> int:
    """How many elements a texel holds: a 64-bit integer takes two of its values."""
    return 2 if dtype.itemsize == 8 else 4


class Extent(NamedTuple):
    """The texture of a storage."""

    format: Format
    width: int  # a power of two, so that shaders find a texel without dividing
    height: int
    rows: int  # those in use
    layers: int = 0  # if any, it is an array of so many textures, which one draw fills together

    def described(self) -> dict[str, Any]:
        """As the bridge takes it."""
        key = f"{self.format.internal} {self.width} {self.height} {self.layers}"
        size = self.format.bytes * self.width * self.height * (self.layers or 1)
        return self._asdict() | {"format": self.format._asdict(), "bytes": size, "key": key}


@lru_cache(maxsize=4096)
def extent_of(dtype: DType, size: int, limits: Limits, width: int | None = None) -> Extent:
    """A nearly square texture, unless a width is given, whatever the tensor's shape."""
    format = format_of(dtype)
    texels = max(divide_up(size, per_texel(dtype)), 1)
    side = limits.texture_size
    width = width or min(1 << divide_up((texels - 1).bit_length(), 2), side)
    rows = divide_up(texels, width)
    if rows > side:
        raise OutOfMemoryError(
            f"webgl cannot hold {size:,} elements of {dtype.name} in one tensor: the limit is "
            f"{side * side * per_texel(dtype):,} with this GPU's {side}x{side} textures. "
            "Work in parts, or use the wasm device."
        )
    # Few distinct heights let the pool reuse textures between shapes.
    unit = 1 << max(rows.bit_length() - 4, 0)
    return Extent(format, width, round_up(rows, unit), rows)
