"""Square brackets, to read and to assign."""

from __future__ import annotations

from operator import index as as_integer
from typing import Any

from tensorweb.core.layout import Layout
from tensorweb.ops.registry import attach
from tensorweb.ops.views import select_part
from tensorweb.tensor import Tensor


def _basic(layout: Layout, key: tuple[Any, ...]) -> tuple[Layout, int]:
    """The part of a layout that integers, slices, None and one Ellipsis select."""
    used = sum(item is not None and item is not Ellipsis for item in key)
    if used > layout.rank:
        raise IndexError(f"too many indices for tensor of dimension {layout.rank}")
    shape: list[int] = []
    strides: list[int] = []
    shift = axis = 0
    for item in key:
        if item is Ellipsis:
            end = axis + layout.rank - used
            shape += layout.shape[axis:end]
            strides += layout.strides[axis:end]
            axis, used = end, layout.rank
            continue
        size, step = (layout.shape[axis], layout.strides[axis]) if axis < layout.rank else (1, 1)
        if item is None:
            shape.append(1)
            strides.append(size * step)
            continue
        if isinstance(item, slice):
            chosen = range(*item.indices(size))
            if chosen.step < 0:
                raise ValueError("step must be greater than zero")
            shape.append(len(chosen))
            strides.append(step * min(chosen.step, size or 1))
            shift += step * chosen.start
        else:
            place = as_integer(item)
            if not -size <= place < size:
                raise IndexError(
                    f"index {place} is out of bounds for dimension {axis} with size {size}"
                )
            shift += step * (place % size)
        axis += 1
    return layout.restrided(
        (*shape, *layout.shape[axis:]), (*strides, *layout.strides[axis:])
    ), shift


@attach
def __getitem__(self: Tensor, key: Any) -> Tensor:
    items = key if isinstance(key, tuple) else (key,)
    return select_part("SliceBackward0", self, lambda layout: _basic(layout, items))


@attach
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    self[key].copy_(value)
