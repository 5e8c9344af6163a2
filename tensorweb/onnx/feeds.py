"""Checks what the caller feeds against a model's inputs, and puts it on the model's device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorweb.core.devices import Device
from tensorweb.onnx.graph import Port
from tensorweb.onnx.stored import DTYPES
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor


class _Inlet:
    """One input, with what a feed is checked against worked out once."""

    def __init__(self, port: Port) -> None:
        kind = port.type or "a tensor"
        self.name, self.shape = port.name, port.shape
        self.is_optional, self.is_sequence = "optional" in kind, "seq" in kind
        self.dtype = DTYPES.get(port.element_type or "")
        self.sizes = [(at, size) for at, size in enumerate(port.shape or ()) if type(size) is int]
        self.passed: tuple[Any, ...] = ()  # the dtype and shape of the last array that was right
        self.takes = f"takes {kind}" + ("" if port.shape is None else f" of shape {port.shape}")

    def complaint(self, detail: str) -> str:
        return f"The input '{self.name}' {self.takes}, {detail}"

    def accept(self, feed: Any, device: Device) -> Any:
        if type(feed) is np.ndarray and (feed.dtype, feed.shape) == self.passed:
            return from_host(feed, device)
        if feed is None:
            if not self.is_optional:
                raise ValueError(f"The input '{self.name}' is missing: it {self.takes}.")
            return None
        if self.is_sequence:
            if not isinstance(feed, (list, tuple)):
                raise TypeError(self.complaint("which must come as a list."))
            return [self.tensor(item, device) for item in feed]
        tensor = self.tensor(feed, device)
        shape = tensor._layout.shape
        # As in onnxruntime, a stated rank of 0 binds no one: converters write it for "unknown".
        if self.shape and (
            len(shape) != len(self.shape) or any(shape[at] != size for at, size in self.sizes)
        ):
            raise ValueError(self.complaint(f"and got the shape {list(shape)}."))
        self.passed = tensor.dtype.numpy, shape
        return tensor

    def tensor(self, feed: Any, device: Device) -> Tensor:
        wanted = self.dtype
        if isinstance(feed, Tensor):
            if wanted is None or feed.dtype is wanted:
                return feed.to(device)
            way_out = f"to(tw.{wanted.name})"
        else:
            feed = self.array(feed)
            if wanted is None or feed.dtype == wanted.numpy:
                return from_host(feed, device)
            way_out = f"astype(np.{wanted.name})"
        raise TypeError(self.complaint(f"and got {feed.dtype.name}. Convert it with .{way_out}."))

    def array(self, feed: Any) -> np.ndarray:
        """Python's numbers have no width, so they take the input's, but never lose a fraction."""
        try:
            values = np.asarray(feed)
            if self.dtype is None or isinstance(feed, (np.ndarray, np.generic)):
                return values
            kinds = "biuf" if self.dtype.is_floating_point or not values.size else "biu"
            return np.array(feed, self.dtype.numpy) if values.dtype.kind in kinds else values
        except (ValueError, OverflowError) as error:
            raise TypeError(self.complaint(f"and cannot use what it got: {error}")) from None


class Inlets:
    def __init__(self, inputs: Sequence[Port], overridable: Sequence[Port]) -> None:
        self.required = {port.name: _Inlet(port) for port in inputs}
        self.overridable = {port.name: _Inlet(port) for port in overridable}

    def accept(self, feeds: Mapping[str, Any], device: Device) -> dict[str, Any]:
        """A value for each input, and for each initialiser that is overridden."""
        values = {}
        for name in feeds.keys() - self.required.keys():
            if name not in self.overridable:
                names = list(self.required)
                raise ValueError(f"The model has no input '{name}'. Its inputs are {names}.")
            values[name] = self.overridable[name].accept(feeds[name], device)
        for name, inlet in self.required.items():
            values[name] = inlet.accept(feeds.get(name), device)
        return values
