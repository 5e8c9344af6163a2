"""Padding as modules. One number pads every side; otherwise the last axis comes first."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.nn.modules.module import Module
from tensorweb.nn.modules.utils import _ntuple
from tensorweb.ops.padding import pad
from tensorweb.tensor import Tensor


class _Pad(Module):
    _mode: str
    _rank: int
    value: float | None = None

    def __init_subclass__(cls, rank: int | None = None, mode: str = "constant") -> None:
        if rank is not None:
            cls._rank, cls._mode = rank, mode

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPad, rank=1): ...


class ConstantPad2d(_ConstantPad, rank=2): ...


class ConstantPad3d(_ConstantPad, rank=3): ...


class ZeroPad1d(_Pad, rank=1): ...


class ZeroPad2d(_Pad, rank=2): ...


class ZeroPad3d(_Pad, rank=3): ...


class ReflectionPad1d(_Pad, rank=1, mode="reflect"): ...


class ReflectionPad2d(_Pad, rank=2, mode="reflect"): ...


class ReflectionPad3d(_Pad, rank=3, mode="reflect"): ...


class ReplicationPad1d(_Pad, rank=1, mode="replicate"): ...


class ReplicationPad2d(_Pad, rank=2, mode="replicate"): ...


class ReplicationPad3d(_Pad, rank=3, mode="replicate"): ...


class CircularPad1d(_Pad, rank=1, mode="circular"): ...


class CircularPad2d(_Pad, rank=2, mode="circular"): ...


class CircularPad3d(_Pad, rank=3, mode="circular"): ...
