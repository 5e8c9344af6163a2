"""Other axes for the same elements, be they those of a `Layout` or of a back end's own view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

from tensorweb.core.shapes import Shape


class _HasStrides(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def strides(self) -> Shape: ...

    def restrided(self, shape: Sequence[int], strides: Sequence[int]) -> Self: ...


Strided = TypeVar("Strided", bound=_HasStrides)


def grouped(view: Strided, axis: int, groups: int) -> Strided:
    """One axis as two: the groups, and what lies in each."""
    shape, strides = list(view.shape), list(view.strides)
    shape[axis : axis + 1] = groups, shape[axis] // groups
    strides.insert(axis, strides[axis] * shape[axis + 1])
    return view.restrided(shape, strides)


def with_unit_axes(view: Strided, count: int = 1) -> Strided:
    """With some axes of size 1 after its own."""
    return view.restrided(view.shape + (1,) * count, view.strides + (0,) * count)
