"""Arithmetic on shapes, strides and axis numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import prod
from operator import index
from typing import Any

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size((*self, *other))

    def __radd__(self, other: Any) -> Size:
        return Size((*other, *self))

    def __mul__(self, count: Any) -> Size:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def numel(self) -> int:
        return prod(self)


def divide_up(count: int, unit: int) -> int:
    """How many units cover a count."""
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    """The least multiple of a unit that covers a count."""
    return count + -count % unit


def integers(arguments: Sequence[Any]) -> Shape:
    """The integers in the arguments of a call such as `view(2, 3)` or `view((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list)):
        arguments = arguments[0]
    return tuple(map(index, arguments))


def wrap_axis(axis: int, rank: int) -> int:
    """An axis number counted from the front. A 0-d tensor accepts 0 and -1."""
    count = rank or 1
    if not -count <= axis < count:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], "
            f"but got {axis})"
        )
    return index(axis) % count


def wrap_axes(axes: int | Iterable[int] | None, rank: int) -> Shape:
    """Distinct axis numbers in rising order. `None` and `()` mean every axis."""
    if axes is None:
        return tuple(range(rank))
    if type(axes) is int and -rank <= axes < rank:
        return (axes % rank,)
    if isinstance(axes, (tuple, Iterable)) and getattr(axes, "ndim", None) != 0:
        return _wrapped(rank, *map(index, axes))
    return _wrapped(rank, index(axes))  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _wrapped(rank: int, *listed: int) -> Shape:
    wrapped = sorted(wrap_axis(axis, rank) for axis in listed)
    for axis, following in pairwise(wrapped):
        if axis == following:
            raise RuntimeError(f"dim {axis} appears multiple times in the list of dims")
    return tuple(wrapped) if wrapped and rank else tuple(range(rank))


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise RuntimeError(
                    f"The size of tensor a ({result[axis]}) must match the size of "
                    f"tensor b ({size}) at non-singleton dimension {axis}"
                )
    return tuple(result)


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists the axes from outermost to innermost."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def channels_last_order(rank: int) -> Shape:
    """The axes of `[N, C, *spatial]` from outermost to innermost, with the channels innermost."""
    return (0, *range(2, rank), 1)


def memory_order(shape: Sequence[int], *operands: Sequence[int]) -> Shape:
    """The axes from outermost to innermost, as the strides of the operands have them.

    The first operand that tells two axes apart decides, which is how PyTorch lays out results.
    """

    def is_inside(axis: int, other: int) -> bool | None:
        for strides in operands:
            if strides[axis] and strides[other]:
                if strides[axis] != strides[other]:
                    return abs(strides[axis]) < abs(strides[other])
                if shape[other] > shape[axis]:
                    return True
        return None

    inner_first = list(reversed(range(len(shape))))
    for start in range(1, len(shape)):
        moving = start
        for position in reversed(range(start)):
            inside = is_inside(inner_first[moving], inner_first[position])
            if inside:
                inner_first[moving], inner_first[position] = (
                    inner_first[position],
                    inner_first[moving],
                )
                moving = position
            elif inside is not None:
                break
    return tuple(reversed(inner_first))


def merge_axes(shape: Sequence[int], *operands: Sequence[int]) -> tuple[Shape, list[Shape]]:
    """The same walk over each operand in fewer loops: the new shape, and each one's strides.

    Axes of size 1 go, and neighbours merge where every operand steps evenly across both.
    """
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in operands]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        pairs = list(zip(merged, operands, strict=True))
        if sizes and all(kept[-1] == strides[axis] * size for kept, strides in pairs):
            sizes[-1] *= size
            for kept, strides in pairs:
                kept[-1] = strides[axis]
        else:
            sizes.append(size)
            for kept, strides in pairs:
                kept.append(strides[axis])
    return tuple(sizes), [tuple(kept) for kept in merged]


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that show the same elements in a new shape, or None if that needs a copy."""
    if shape == new_shape:
        return strides
    if prod(shape) <= 1:
        return dense_strides(new_shape)
    sizes, (steps,) = merge_axes(shape, strides)
    runs = list(zip(sizes, steps, strict=True))
    result = []
    left, step = runs.pop()
    for size in reversed(new_shape):
        if left == 1 and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))
