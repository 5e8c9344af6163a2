"""Square brackets, to read and to assign.

Integers, slices, None and an Ellipsis select a view. Index tensors, lists and masks then pick
places in that view.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from operator import index as as_integer
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import Shape, broadcast_shapes
from tensorweb.ops.creation import tensor
from tensorweb.ops.launch import seen_as
from tensorweb.ops.masking import nonzero
from tensorweb.ops.parts import at_index, wrap_index
from tensorweb.ops.places import Places, put_at, take_at
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.views import select_part
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor

Key = tuple[Any, ...]

# The index tensors and masks of a key, by the first axis of the view that each one covers.
Picks = dict[int, Tensor]

_BASIC = frozenset({int, slice, NoneType, EllipsisType})
_ALL = slice(None)


def _basic(layout: Layout, key: Key) -> tuple[Layout, int]:
    """The selection that integers, slices, None and one Ellipsis make."""
    sizes, steps = layout.shape, layout.strides
    spare = layout.rank - len(key) + key.count(None) + key.count(...)
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {layout.rank}")
    shape: list[int] = []
    strides: list[int] = []
    shift = axis = 0
    for item in key:
        if type(item) is slice:
            start, stop, step = item.indices(sizes[axis])
            if step < 0:
                raise ValueError("step must be greater than zero")
            shape.append((stop - start - 1) // step + 1 if stop > start else 0)
            strides.append(steps[axis] * (step if step < sizes[axis] else sizes[axis] or 1))
            shift += steps[axis] * start
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(sizes[axis] * steps[axis] if axis < layout.rank else 1)
        elif item is ...:
            shape += sizes[axis : axis + spare]
            strides += steps[axis : axis + spare]
            axis, spare = axis + spare, 0
        else:
            shift += steps[axis] * wrap_index(item, axis, sizes[axis])
            axis += 1
    rest = (*shape, *sizes[axis:]), (*strides, *steps[axis:])
    return layout_of(layout.device, layout.dtype, *rest), shift


def _view(source: Tensor, key: Key) -> Tensor:
    if source._tracked:
        # The gradient selects again, by which time a tensor that bounds a slice may have changed.
        key = tuple([_fixed(item) if type(item) is slice else item for item in key])
    title = "SelectBackward0" if key and type(key[-1]) is int else "SliceBackward0"
    return select_part(title, source, _basic, key)


def _fixed(item: slice) -> slice:
    if isinstance(item.start, Tensor) or isinstance(item.stop, Tensor):
        bounds = item.start, item.stop, item.step
        return slice(*[None if bound is None else as_integer(bound) for bound in bounds])
    return item


def _as_key(key: Any) -> Key:
    if isinstance(key, tuple):
        return key
    # PyTorch reads a short list that holds more than numbers as if it were a tuple.
    nested = (Tensor, list, tuple, np.ndarray, slice, NoneType, EllipsisType)
    if isinstance(key, list) and len(key) < 32 and any(isinstance(item, nested) for item in key):
        return tuple(key)
    return (key,)


def _as_index(item: Any, source: Tensor) -> Any:
    """An item of a key as a basic one, or as an index tensor or a mask."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, (bool, np.bool_, list, tuple, range, np.ndarray)):
        is_list = isinstance(item, (list, tuple, range))
        item = tensor(item, device=source.device)
        if item.dtype is not dtypes.bool_ and (is_list or not item.dtype.is_floating_point):
            item = item if item.dtype is dtypes.uint8 else item.long()
    if not isinstance(item, Tensor):
        if not hasattr(item, "__index__"):
            raise IndexError(
                "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables "
                f"are valid indices (got {type(item).__name__})"
            )
        return as_integer(item)
    if item.dtype in (dtypes.bool_, dtypes.uint8):
        return item.bool()
    if item.dtype.is_floating_point or (item.ndim and item.dtype.itemsize < 4):
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    return item if item.ndim else int(item)


def _is_plain_index(item: Any) -> bool:
    return type(item) is Tensor and item._layout.dtype is dtypes.int64 and item._layout.rank > 0


def _is_whole(item: Any) -> bool:
    return type(item) is slice and item.start is item.stop is item.step is None


def _span(item: Any) -> int:
    """How many axes of the indexed tensor an item of a key covers."""
    if isinstance(item, Tensor):
        return item.ndim if item.dtype is dtypes.bool_ else 1
    return int(item is not None and item is not ...)


def _split_key(source: Tensor, key: Key) -> tuple[Tensor, Picks]:
    """The view that the basic items of a key select, and what the others pick from it."""
    if len(key) <= source._layout.rank:
        # The usual keys are index tensors alone, or with whole axes between them.
        picks = {axis: item for axis, item in enumerate(key) if _is_plain_index(item)}
        if picks and len(picks) + sum(map(_is_whole, key)) == len(key):
            return source, picks
    items = [_as_index(item, source) for item in key]
    spare = max(source.ndim - sum(map(_span, items)), 0)
    basic: list[Any] = []
    covered: list[Any]
    picks = {}
    axis = 0
    for item in items:
        if isinstance(item, Tensor):
            picks[axis] = item if item.ndim else item.view(1)  # a 0-d mask covers a new axis
            covered = [_ALL] * _span(item) or [None]
        elif item is ...:
            covered, spare = [_ALL] * spare, 0
        else:
            covered = [item]
        basic += covered
        axis += 0 if type(item) is int else len(covered)
    is_whole = picks and basic.count(_ALL) == len(basic) <= source.ndim
    view = source if is_whole else _view(source, tuple(basic))
    for axis, mask in picks.items():
        if mask.dtype is dtypes.bool_ and mask.shape != view.shape[axis : axis + mask.ndim]:
            raise IndexError(
                f"The shape of the mask {list(mask.shape)} does not match the shape of the "
                f"indexed tensor {list(view.shape)} at index {axis}"
            )
    return view, picks


@lru_cache(maxsize=1024)
def _arranged(sizes: Shape, axes: Shape, *shapes: Shape) -> tuple[Places, Shape]:
    """The places that indices of these shapes pick along the axes, and the 1s that follow them."""
    try:
        picked = broadcast_shapes(*shapes)
    except RuntimeError:
        raise IndexError(
            "shape mismatch: indexing tensors could not be broadcast together with shapes "
            + ", ".join(str(list(shape)) for shape in shapes)
        ) from None
    # Neighbouring index tensors leave their axes where they are, and others put them first.
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    others = [axis for axis in range(len(sizes)) if axis not in axes]
    kept = [sizes[axis] for axis in others]
    along = {axis: at + len(picked) * (at >= start) for at, axis in enumerate(others)}
    shape = (*kept[:start], *picked, *kept[start:])
    places = Places(shape, tuple(map(along.get, range(len(sizes)))), wraps=True)
    return places, (1,) * (len(others) - start)


@lru_cache(maxsize=1024)
def _followed_by(index: Layout, ones: Shape) -> Layout:
    return index.restrided(index.shape + ones, index.strides + ones)


@lru_cache(maxsize=1024)
def _rows(sizes: Shape, index: Layout) -> tuple[Places, Layout]:
    """The places of the commonest key, one index tensor, and the layout to see that tensor in."""
    places, after = _arranged(sizes, (0,), index.shape)
    return places, _followed_by(index, after)


def _places(view: Tensor, picks: Picks) -> tuple[Places, list[Tensor]]:
    indices: Picks = {}
    for axis, pick in picks.items():
        if pick._layout.dtype is dtypes.bool_:
            indices.update(enumerate(nonzero(pick, as_tuple=True), axis))
        else:
            indices[axis] = pick
    shapes = [index._layout.shape for index in indices.values()]
    places, after = _arranged(view._layout.shape, tuple(indices), *shapes)
    if not after:
        return places, list(indices.values())
    return places, [seen_as(i, _followed_by(i._layout, after)) for i in indices.values()]


@attach
def __getitem__(self: Tensor, key: Any) -> Tensor:
    if type(key) is int and self._layout.rank:
        return select_part("SelectBackward0", self, at_index, 0, key)
    if _is_plain_index(key) and self._layout.rank:
        places, index = _rows(self._layout.shape, key._layout)
        return take_at("IndexBackward0", self, places, (seen_as(key, index),))
    key = (key,) if type(key) is slice else _as_key(key)
    if _BASIC.issuperset(map(type, key)):
        return _view(self, key)
    view, picks = _split_key(self, key)
    return take_at("IndexBackward0", view, *_places(view, picks)) if picks else view


def _without_leading_ones(value: Tensor, rank: int) -> Tensor:
    while value.ndim > rank and value.shape[0] == 1:
        value = value.squeeze(0)
    return value


def _put(view: Tensor, picks: Picks, value: Any, accumulate: bool) -> None:
    (axis, first), *others = picks.items()
    is_number = not isinstance(value, Tensor)
    is_single = is_number or value.numel() == 1
    if first.dtype is dtypes.bool_ and is_single and not others and not accumulate:
        # One value under one mask needs no indices, and so nothing from the host.
        mask = first.view(first.shape + (1,) * (view.ndim - axis - first.ndim))
        view.masked_fill_(mask.to(view.device), value if is_number else value.reshape(()))
        return
    if is_number:
        value = filled(view._layout.restrided(()), value)
    places, indices = _places(view, picks)
    value = _without_leading_ones(value, len(places.shape))
    put_at(view, places, indices, value, "sum" if accumulate else "set")


@attach
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    if not isinstance(value, (Tensor, int, float, np.generic)):
        raise TypeError(f"can't assign a {type(value).__name__} to a {self.type()}")
    key = _as_key(key)
    is_basic = _BASIC.issuperset(map(type, key))
    view, picks = (_view(self, key), {}) if is_basic else _split_key(self, key)
    if picks:
        _put(view, picks, value, accumulate=False)
    elif isinstance(value, Tensor):
        view.copy_(_without_leading_ones(value, view.ndim))
    else:
        view.fill_(value)


@publish()
def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`input[indices] = values`, or a sum in which repeated places all count."""
    view, picks = _split_key(input, tuple(_ALL if index is None else index for index in indices))
    if picks:
        _put(view, picks, values, accumulate)
    else:
        view.copy_(view + values if accumulate else values)
    return input


@publish()
def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    return index_put_(input.clone(), indices, values, accumulate)
