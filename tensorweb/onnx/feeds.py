"""Checks what the caller feeds against a model's inputs, and puts it on the model's device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.onnx.graph import Port
from tensorweb.onnx.stored import DTYPES
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor


def _described(port: Port) -> str:
    shape = "" if port.shape is None else f" of shape {port.shape}"
    return f"{port.type or 'a tensor'}{shape}"


def accept(
    feeds: Mapping[str, Any], inputs: Sequence[Port], overridable: Sequence[Port], device: Device
) -> dict[str, Any]:
    ports = {port.name: port for port in (*inputs, *overridable)}
    for name in feeds:
        if name not in ports:
            names = [port.name for port in inputs]
            raise ValueError(f"The model has no input '{name}'. Its inputs are {names}.")
    values = {name: _value(ports[name], feed, device) for name, feed in feeds.items()}
    for port in inputs:
        if values.setdefault(port.name) is None and "optional" not in (port.type or ""):
            raise ValueError(f"The input '{port.name}' is missing: it takes {_described(port)}.")
    return values


def _value(port: Port, feed: Any, device: Device) -> Any:
    if feed is None:
        return None
    if "seq" not in (port.type or ""):
        return _tensor(port, feed, device)
    if not isinstance(feed, (list, tuple)):
        raise TypeError(f"The input '{port.name}' takes a list: it is {_described(port)}.")
    return [_tensor(port._replace(shape=None), item, device) for item in feed]


def _tensor(port: Port, feed: Any, device: Device) -> Tensor:
    wanted = DTYPES.get(port.element_type or "")
    if not isinstance(feed, (Tensor, np.ndarray, np.generic)):
        try:
            feed = np.asarray(feed)
            # Python's numbers have no width, so they take the input's, but never lose a fraction.
            feed = np.array(feed.tolist(), wanted.numpy) if wanted and _fits(feed, wanted) else feed
        except (ValueError, OverflowError) as error:
            raise TypeError(f"The input '{port.name}' takes {_described(port)}: {error}") from None
    if wanted is not None and feed.dtype.name != wanted.name:
        cast = f"to(tw.{wanted.name})" if isinstance(feed, Tensor) else f"astype(np.{wanted.name})"
        raise TypeError(
            f"The input '{port.name}' takes {_described(port)}, and got {feed.dtype.name}. "
            f"Convert it with .{cast}."
        )
    if port.shape is not None and (
        len(port.shape) != len(feed.shape)
        or any(type(size) is int and size != got for size, got in zip(port.shape, feed.shape))
    ):
        raise ValueError(
            f"The input '{port.name}' takes {_described(port)}, and got the shape "
            f"{list(feed.shape)}."
        )
    if isinstance(feed, Tensor):
        return feed.to(device)
    return from_host(np.asarray(feed, feed.dtype.newbyteorder("=")), device)


def _fits(numbers: np.ndarray, wanted: DType) -> bool:
    return numbers.dtype.kind in ("biuf" if wanted.is_floating_point else "biu") or not numbers.size
