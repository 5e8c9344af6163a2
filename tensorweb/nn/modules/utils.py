"""Taking and printing the options of layers. Published models import `_pair` and its like."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def _ntuple(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def unusual(options: Mapping[str, Any], **usual: Any) -> str:
    """The options that do not have their usual values, as they go on a layer's printed form."""
    changed = [name for name, value in usual.items() if options.get(name, value) != value]
    return "".join(f", {name}={options[name]}" for name in changed)
