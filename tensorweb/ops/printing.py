"""Tensors as text, character for character as PyTorch prints them. Imported on first use."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, isfinite
from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU
from tensorweb.ops.launch import seen_as
from tensorweb.ops.registry import attach
from tensorweb.tensor import Tensor

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": inf, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = _PROFILES["default"] | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Change how tensors print. A profile is `default`, `short` or `full`."""
    if profile is not None:
        if profile not in _PROFILES:
            raise ValueError(f"profile must be one of {', '.join(_PROFILES)}, not {profile!r}")
        _options.update(_PROFILES[profile])
    given = zip(_PROFILES["default"], (precision, threshold, edgeitems, linewidth))
    _options.update({name: value for name, value in given if value is not None}, sci_mode=sci_mode)


class _Column:
    """The one notation and width in which all the values of an array are written."""

    def __init__(self, values: np.ndarray) -> None:
        self.spec, self.point, self.width = "", "", 1
        if values.dtype.kind == "f":
            values = values[np.isfinite(values) & (values != 0)].astype(np.float64)
            sizes = np.abs(values)
            least, greatest = float(sizes.min(initial=inf)), float(sizes.max(initial=0))
            is_wide = greatest / least > 1000 or greatest > 1e8 or least < 1e-4
            if is_wide if _options["sci_mode"] is None else _options["sci_mode"]:
                self.spec = f".{_options['precision']}e"
            elif np.all(values == np.ceil(values)):
                self.spec, self.point = ".0f", "."
            else:
                self.spec = f".{_options['precision']}f"
        self.width = max(map(len, map(self.text, values.ravel().tolist())), default=1)

    def text(self, value: Any) -> str:
        return (format(value, self.spec) + self.point * isfinite(value)).rjust(self.width)


def _words(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
    """The text of each value, and the width that it counts for. A second part is imaginary."""
    columns = [_Column(part) for part in parts]
    words, *more = (list(map(c.text, part.ravel().tolist())) for c, part in zip(columns, parts))
    for imaginary in more:
        signed = (word if "-" in word.lstrip()[0] else f"+{word.lstrip()}" for word in imaginary)
        words = [f"{real}{word.lstrip()}j" for real, word in zip(words, signed)]
    width = sum(column.width + 1 for column in columns) - 1
    return np.array(words, object).reshape(parts[0].shape), width


def _edges(tensor: Tensor, cuts: Sequence[bool]) -> np.ndarray:
    """The values without the middle of the axes that are cut. Only those leave the device."""
    layout, edge = tensor._layout, _options["edgeitems"]
    shape: list[int] = []
    strides: list[int] = []
    for size, step, is_cut in zip(layout.shape, layout.strides, cuts):
        shape += (2, edge) if is_cut else (size,)
        strides += ((size - edge) * step, step) if is_cut else (step,)
    values = dispatch.download(seen_as(tensor, layout.restrided(shape, strides)))
    return values.reshape([2 * edge if cut else size for size, cut in zip(layout.shape, cuts)])


def _nested(words: np.ndarray, width: int, cuts: Sequence[bool], indent: int) -> str:
    if words.ndim == 1:
        items = list(words)
    else:
        items = [_nested(row, width, cuts[1:], indent + 1) for row in words]
    if cuts[0]:
        items.insert(len(items) // 2, " ..." if words.ndim == 1 and items else "...")
    if words.ndim == 1:
        count = max((_options["linewidth"] - indent) // (width + 2), 1)
        items = [", ".join(items[start : start + count]) for start in range(0, len(items), count)]
    separator = "," + "\n" * max(words.ndim - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(items)}]"


def values_text(parts: Sequence[Tensor], indent: int) -> str:
    """The values in brackets, for a place `indent` characters into a line."""
    shape = parts[0].shape
    if not shape.numel():
        return "[]"
    is_long = shape.numel() > _options["threshold"]
    cuts = [is_long and size > 2 * _options["edgeitems"] for size in shape]
    words, width = _words([_edges(part, cuts) for part in parts])
    return _nested(words, width, cuts, indent) if shape else words.item()


def device_remarks(tensor: Tensor) -> list[str]:
    return [] if tensor.device in (CPU, defaults.device) else [f"device='{tensor.device}'"]


def dtype_remarks(tensor: Tensor, shows_values: bool = True) -> list[str]:
    """The dtype, unless the text of the values implies it."""
    implied = (dtypes.int64, dtypes.bool_, dtypes.COMPLEX_OF.get(defaults.dtype))
    is_implied = tensor.dtype is defaults.dtype or (shows_values and tensor.dtype in implied)
    return [] if is_implied else [f"dtype={tensor.dtype}"]


def finished(
    text: str, indent: int, tensor: Tensor, remarks: list[str], below: bool = False
) -> str:
    """Close the text after the remarks and the tensor's place in the graph."""
    if tensor.grad_fn is not None:
        remarks = [*remarks, f"grad_fn=<{tensor.grad_fn.name()}>"]
    elif tensor.requires_grad:
        remarks = [*remarks, "requires_grad=True"]
    used = inf if below else len(text.rpartition("\n")[2]) + 2
    for remark in remarks:
        if used + len(remark) + 2 > _options["linewidth"]:
            text, used = f"{text},\n{' ' * indent}{remark}", indent + len(remark)
        else:
            text, used = f"{text}, {remark}", used + len(remark) + 2
    return f"{text})"


def text_of(tensor: Tensor, parts: Sequence[Tensor], name: str = "tensor") -> str:
    remarks = device_remarks(tensor)
    if not tensor.numel() and tensor.ndim != 1:
        remarks.append(f"size={tuple(tensor.shape)}")
    remarks += dtype_remarks(tensor, tensor.numel() > 0)
    indent = len(name) + 1
    return finished(f"{name}({values_text(parts, indent)}", indent, tensor, remarks)


@attach
def __repr__(self: Tensor) -> str:
    name = type(self).__name__
    return text_of(self, [self], "tensor" if name in ("Tensor", "Parameter") else name)
