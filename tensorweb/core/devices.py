"""The names of devices. What runs on them is in `backends`."""

from __future__ import annotations

from typing import Any

_ALIASES = {"cuda": "webgl", "gpu": "webgl"}
_DEVICES: dict[str, Device] = {}


class Device:
    """Where a tensor lives. There is one instance of each, so `is` compares them."""

    type: str
    index = None

    def __new__(cls, type: str | int | Device, index: int | None = None) -> Device:
        if isinstance(type, Device):
            return type
        if not isinstance(type, (str, int)):
            raise TypeError(f"A device is given by its name or number, not by {type!r}")
        name, _, number = (f"webgl:{type}" if isinstance(type, int) else type).partition(":")
        device = _DEVICES.get(_ALIASES.get(name, name))
        if device is None:
            known = ", ".join([*_DEVICES, *_ALIASES])
            raise RuntimeError(f"Expected one of {known} as the device type, but got '{type}'")
        if number not in ("", "0") or index:
            raise RuntimeError(f"There is only one {device} device: use index 0 or none")
        return device

    def __repr__(self) -> str:
        return f"device(type='{self.type}')"

    def __str__(self) -> str:
        return self.type

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.type,)

    def __enter__(self) -> Device:
        from tensorweb.core.defaults import defaults

        defaults.outer_devices.append(defaults.device)
        defaults.device = self
        return self

    def __exit__(self, *error: object) -> None:
        from tensorweb.core.defaults import defaults

        defaults.device = defaults.outer_devices.pop()


def _declare(name: str) -> Device:
    device = _DEVICES[name] = object.__new__(Device)
    device.type = name
    return device


CPU, WASM, WEBGL = _declare("cpu"), _declare("wasm"), _declare("webgl")

DeviceLike = Device | str | int
