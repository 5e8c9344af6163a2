"""Resizing images, and moving their values between channels and spatial axes, as modules."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.functional import rearranging
from tensorweb.nn.functional.resizing import interpolate
from tensorweb.nn.modules.stateless import Stateless


class Upsample(
    Stateless,
    function=interpolate,
    options="size scale_factor mode align_corners recompute_scale_factor",
):
    def _keep(self, name: str, value: Any) -> None:
        if name == "scale_factor" and value is not None:
            value = tuple(map(float, value)) if isinstance(value, (tuple, list)) else float(value)
        super()._keep(name, value)

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


class PixelShuffle(Stateless, function=rearranging.pixel_shuffle): ...


class PixelUnshuffle(Stateless, function=rearranging.pixel_unshuffle): ...


class ChannelShuffle(Stateless, function=rearranging.channel_shuffle): ...


class Unfold(Stateless, function=rearranging.unfold): ...


class Fold(Stateless, function=rearranging.fold): ...
