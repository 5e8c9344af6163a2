"""Helpers that published models import from PyTorch, to take one size or one for each axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def _ntuple(count: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
