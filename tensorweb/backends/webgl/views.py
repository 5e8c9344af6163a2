"""The operands of a routine that is being written: blocks of texture memory, and views of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from tensorweb.backends.webgl.textures import Extent
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Shape, dense_strides


class Argument(NamedTuple):
    """A scalar that comes with each run, by its number."""

    number: int


class Block(NamedTuple):
    """A storage, by its number in the routine."""

    number: int
    dtype: DType
    size: int
    extent: Extent
    start: Argument | None = None  # a multiple of 4 that `reader_at` adds to each offset


class View(NamedTuple):
    """Strided elements of a block. Without a block, each element is its own place, as int32.

    Unlike a `Layout`, it may repeat to any number of elements.
    """

    block: Block | None
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> DType:
        return self.block.dtype if self.block else dtypes.int32

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The axes from outermost to innermost in memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @property
    def memory(self) -> Block:
        """The block, of a view that is known to have one."""
        assert self.block is not None
        return self.block

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its block, in some order of axes. Only such a view can be drawn."""
        return (self.offset, self.size) == (0, self.memory.size) and self.lies_like(
            dense_strides(self.shape, self.order)
        )

    def lies_like(self, strides: Shape) -> bool:
        axes = zip(self.shape, self.strides, strides, strict=True)
        return all(size == 1 or own == other for size, own, other in axes)

    def along(self, axes: Iterable[int]) -> View:
        """These axes in this order, at index 0 of the others."""
        axes = tuple(axes)
        shape, strides = [self.shape[a] for a in axes], [self.strides[a] for a in axes]
        return View(self.block, tuple(shape), tuple(strides), self.offset)

    def at_first(self, axis: int) -> View:
        """With index 0 of an axis repeated along it."""
        return self._replace(strides=(*self.strides[:axis], 0, *self.strides[axis + 1 :]))

    def restrided(self, shape: Sequence[int], strides: Sequence[int] | None = None) -> View:
        """Another shape from the same offset; contiguous unless strides are given."""
        steps = dense_strides(shape) if strides is None else tuple(strides)
        return View(self.block, tuple(shape), steps, self.offset)

    def spread(self, shape: Shape, axes: Iterable[int] | None = None) -> View:
        """Repeated to fill `shape`, in which its own axes become `axes`, or else stay in place."""
        strides = [0] * len(shape)
        for own, axis in enumerate(range(len(shape)) if axes is None else axes):
            strides[axis] = self.strides[own] if self.shape[own] > 1 else 0
        return self.restrided(shape, strides)


def counter(shape: Shape, axes: Sequence[int] | None = None) -> View:
    """Each element's row-major index among `axes`, which are all unless given."""
    axes = range(len(shape)) if axes is None else axes
    sizes = tuple(shape[axis] for axis in axes)
    return View(None, sizes, dense_strides(sizes)).spread(shape, axes)
