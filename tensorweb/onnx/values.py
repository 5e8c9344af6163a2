"""What flows along a graph's edges, and how shape arithmetic stays on the host.

A value is a Tensor on the model's device, a list of them (a sequence), None (an empty optional),
or `Known`: a tensor that follows from shapes and constants alone. Operators compute Known values
on `cpu`, so reading one never waits for a device, and never ends a recording.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tensorweb.backends.dispatch import download, unwatched
from tensorweb.core.devices import CPU, Device
from tensorweb.core.shapes import Shape
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor

# Known values up to this size compare by their contents, and the work on them is remembered.
SMALL = 64


class Known:
    """A tensor whose elements the host knows. It never changes.

    Small ones that are equal are the same object, so caches and guards compare them with `is`.
    """

    host: Tensor
    shape: Shape
    is_small: bool
    _is_constant = True  # so a compiled function may return one

    def __new__(cls, host: Tensor) -> Known:
        is_small = host.numel() <= SMALL
        key = (host.dtype, host.shape, unwatched(download, host).tobytes()) if is_small else None
        known = _LIVE.get(key)
        if known is None:
            known = super().__new__(cls)
            known.host, known.shape, known.is_small = host, host.shape, is_small
            if is_small:
                _LIVE[key] = known
        return known

    @staticmethod
    def of(values: Any) -> Known:
        return Known(unwatched(from_host, np.asarray(values), CPU))

    def __reduce__(self) -> tuple[Any, ...]:
        return Known, (self.host,)

    def _guarded_state(self) -> tuple[()]:
        return ()

    @cached_property
    def numbers(self) -> Any:
        """A Python number, or lists of them."""
        return unwatched(self.host.tolist)

    def on(self, device: Device) -> Tensor:
        return self.host if device is CPU else unwatched(self._moved, device)

    def _moved(self, device: Device) -> Tensor:
        """What an expanded tensor repeats crosses once."""
        distinct = tuple(slice(None) if step else slice(1) for step in self.host._layout.strides)
        return self.host[distinct].to(device).expand(self.shape)


_LIVE: WeakValueDictionary[Any, Known] = WeakValueDictionary()


def as_tensor(value: Any, device: Device) -> Any:
    """A Known value on the device, and any other as it is."""
    return value.on(device) if type(value) is Known else value


def as_numbers(value: Any) -> Any:
    """A value as Python numbers. Unless it is Known, this waits for its device."""
    return value.numbers if type(value) is Known else None if value is None else value.tolist()
