"""Everything about a tensor but its values and where they start."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any
from weakref import WeakValueDictionary

from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import OutOfMemoryError
from tensorweb.core.shapes import Shape, Size, dense_strides, memory_order, reshaped_strides

MAX_RANK = 32
MAX_ELEMENTS = 2**31 - 1  # kernels count elements in 32 bits


class Layout:
    """A device, dtype, shape and strides (in elements). Get one from `layout_of`.

    Equal layouts are the same object, so that a cache of plans hashes no shapes.
    """

    def __init__(self, device: Device, dtype: DType, shape: Shape, strides: Shape) -> None:
        self.device = device
        self.dtype = dtype
        self.shape = tuple(map(int, shape))
        self.strides = tuple(map(int, strides))
        self.public_shape = Size(self.shape)
        self.rank = len(shape)
        self.size = prod(self.shape)
        if min(shape, default=0) < 0:
            raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
        if dtype.is_complex:
            raise NotImplementedError(
                f"this operation cannot make {dtype} values: join real ones with complex(re, im)"
            )
        if self.rank > MAX_RANK:
            raise RuntimeError(f"A tensor has at most {MAX_RANK} dimensions, not {self.rank}")
        if self.size > MAX_ELEMENTS:
            raise OutOfMemoryError(
                f"A tensor of shape {list(shape)} has {self.size:,} elements, "
                f"and the limit is {MAX_ELEMENTS:,}. Work on it in parts."
            )

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)} by {self.strides} on {self.device}"

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, (self.device, self.dtype, self.shape, self.strides)

    @cached_property
    def reach(self) -> tuple[int, int]:
        """The half-open range of positions that the elements lie in, counted from the first."""
        if not self.size:
            return 0, 0
        spans = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0) + 1

    @cached_property
    def order(self) -> Shape:
        """The axes from outermost to innermost in memory."""
        return memory_order(self.shape, self.strides)

    @cached_property
    def is_contiguous(self) -> bool:
        return self.is_dense_in(range(self.rank))

    @cached_property
    def is_dense(self) -> bool:
        """Whether the elements fill a block of memory, each place once, in any order of axes."""
        return self.is_dense_in(self.order)

    @cached_property
    def may_overlap(self) -> bool:
        """Whether two elements might share a place, as in expanded views and sliding windows."""
        span = 0
        for step, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and step <= span:
                return self.size > 0
            span += step * (size - 1)
        return False

    def is_dense_in(self, order: Sequence[int]) -> bool:
        expected = dense_strides(self.shape, order)
        return not self.size or all(
            size == 1 or step == wanted
            for size, step, wanted in zip(self.shape, self.strides, expected, strict=True)
        )

    def restrided(self, shape: Sequence[int], strides: Sequence[int] | None = None) -> Layout:
        """Another shape with the same device and dtype; contiguous unless strides are given."""
        steps = None if strides is None else tuple(strides)
        return layout_of(self.device, self.dtype, tuple(shape), steps)

    def packed(self, dtype: DType | None = None, device: Device | None = None) -> Layout:
        """The layout of a copy: no gaps or repeats, and the axes in the same order in memory."""
        if dtype is None and device is None and self.is_dense:
            return self
        strides = self.strides if self.is_dense else dense_strides(self.shape, self.order)
        return layout_of(device or self.device, dtype or self.dtype, self.shape, strides)

    def permuted(self, axes: Sequence[int]) -> Layout:
        return self.restrided([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def reshaped(self, shape: Shape) -> Layout | None:
        """The same elements in another shape, or None if that needs a copy."""
        strides = reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self.restrided(shape, strides)

    def broadcast(self, shape: Shape) -> Layout:
        """The layout that repeats this one to fill `shape`."""
        if shape == self.shape:
            return self
        added = len(shape) - self.rank
        pairs = list(zip(self.shape, shape[max(added, 0) :], strict=False))
        if added < 0 or any(size not in (1, wanted) for size, wanted in pairs):
            raise RuntimeError(
                f"The expanded size of the tensor must match the existing size at each "
                f"non-singleton dimension. Target sizes: {list(shape)}. "
                f"Tensor sizes: {list(self.shape)}"
            )
        kept = [step * (a == b) for step, (a, b) in zip(self.strides, pairs, strict=True)]
        return self.restrided(shape, [0] * added + kept)


_LIVE: WeakValueDictionary[tuple[Any, ...], Layout] = WeakValueDictionary()


@lru_cache(maxsize=4096)
def layout_of(device: Device, dtype: DType, shape: Shape, strides: Shape | None = None) -> Layout:
    """The one layout with these properties; contiguous unless strides are given."""
    key = (device, dtype, shape, dense_strides(shape) if strides is None else strides)
    layout = _LIVE.get(key)
    if layout is None:
        layout = _LIVE[key] = Layout(*key)
    return layout
