"""Writing into existing tensors, and what that does to their history and that of their views.

Every in-place operation calls `_check_writable`, launches, calls `_count_write` and then, if it is
recorded, `_adopt`.
"""

from __future__ import annotations

from functools import cache, lru_cache
from math import inf
from typing import Any

import numpy as np

from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.autograd.tape import is_unshared, needs_grad, record, record_joint, unchanged
from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Map, copy_kernel
from tensorweb.core.dtypes import BOOLEAN, DType, Number
from tensorweb.core.layout import Layout
from tensorweb.formula.expression import cast, scalar
from tensorweb.ops.launch import Producer, producer_for, seen_as
from tensorweb.ops.pointwise import as_number, check_castable
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor, new


@attach
def _check_writable(self: Tensor, *sources: Any) -> None:
    """Refuse a write, of values computed from `sources`, that would go wrong."""
    layout = self._layout
    if layout.may_overlap and any(
        n > 1 and not step for n, step in zip(layout.shape, layout.strides, strict=True)
    ):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    if (self._tracked or self._unlinked_base) and is_grad_enabled():
        owner = self if self._base is None else self._base
        base = owner._unlinked_base and owner._unlinked_base()
        if base is not None and base._storage is self._storage and needs_grad(self, base, *sources):
            raise RuntimeError(
                "A view was created in no_grad mode or in a custom Function, and is being modified "
                "inplace with grad mode enabled. Write to a clone() of it, or under no_grad."
            )
        if owner._requires_grad:
            which = "a leaf" if owner is self else "a view of a leaf"
            raise RuntimeError(
                f"{which} Variable that requires grad is being used in an in-place operation."
            )
    self._storage.writes += 1  # already now, for the write may fail or be interrupted halfway


@attach
def _count_write(self: Tensor) -> None:
    storage = self._storage
    storage.writes += 1
    if not self._silent:
        storage.version += 1
    if storage.mirrors:
        self._update_mirrors()


def zero_gradient(grad: Tensor) -> Tensor:
    """The rule for an input that a result stays linked to, but does not vary with."""
    return grad.new_zeros(grad.shape)


@attach
def _adopt(self: Tensor, written: Tensor) -> Tensor:
    """Take over the history of `written`, a tensor that stands for this one's new values."""
    base = self._base
    if base is None or base._storage is not self._storage:
        self._base = None
        if written._history is None:
            # The old values no longer matter, but what they came from still gets a gradient.
            return record("FillBackward0", self, (self, zero_gradient))
        self._set_history(written._history)
        return self

    whole, part, shift = base._layout, self._layout, self._offset - base._offset

    def window(tensor: Tensor) -> Tensor:
        return tensor.as_strided(part.shape, part.strides, tensor._offset + shift)

    def backward(grads: list[Tensor], needed: list[bool]) -> tuple[Tensor | None, Tensor | None]:
        # Reusing the gradient's memory keeps a loop of writes to small parts linear.
        if not (is_unshared(grads) and grads[0]._layout is whole):
            grads[0] = new(whole).copy_(grads[0])
        inside = window(grads[0]).clone() if needed[1] else None
        if needed[0]:
            window(grads[0]).zero_()
        return grads[0], inside

    record_joint("CopySlices", (base,), (base, written), backward)
    return self


@attach
def _assign(self: Tensor, result: Tensor) -> Tensor:
    """Store the result of an operation, under the rules of its in-place form."""
    if result.shape != self.shape:
        raise RuntimeError(
            f"output with shape {list(self.shape)} doesn't match the broadcast shape "
            f"{list(result.shape)}"
        )
    check_castable(result.dtype, self.dtype)
    return copy_(self, result)


@attach
def copy_(self: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    """Overwrite with the values of `src`, which broadcasts, from any device and dtype."""
    if not isinstance(src, Tensor):
        return fill_(self, src)
    self._check_writable(src)
    layout = self._layout
    if src._layout.device is not layout.device:
        src = src.to(layout.device, layout.dtype)
    elif src._storage is self._storage and (src._layout, src._offset) != (layout, self._offset):
        src = src.clone()
    source = seen_as(src, src._layout.broadcast(layout.shape))
    dispatch.run(copy_kernel(source._layout.dtype, layout.dtype), (self,), (source,))
    self._count_write()
    if needs_grad(self, src):
        self._adopt(record("CopyBackwards", self.detach(), (src, unchanged)))
    return self


@cache
def _fill_kernel(dtype: DType) -> Map:
    return Map((cast(scalar(0, dtype.compute), dtype),))


def storable(value: Any, dtype: DType) -> Number:
    """A Python number of the dtype's own kind, refused if the dtype cannot hold it."""
    value = as_number(value)
    if not isinstance(value, (int, float)):
        raise TypeError(f"a tensor can be filled with a number, not with {type(value).__name__}")
    if dtype.is_floating_point:
        fits = not greatest_finite(dtype) < abs(value) < inf
    else:
        least, greatest = dtype.limits()
        # PyTorch lets negative numbers wrap into unsigned types.
        fits = dtype.category == BOOLEAN or (least or -greatest) <= value <= greatest
    if not fits:
        raise RuntimeError(f"{value} cannot be converted to type {dtype.name} without overflow")
    return float(value) if dtype.is_floating_point else dtype.convert(value)


@cache
def greatest_finite(dtype: DType) -> float:
    return float(np.finfo(dtype.numpy).max)


@lru_cache(maxsize=4096)
def _filler(layout: Layout) -> Producer:
    return producer_for(_fill_kernel(layout.dtype), layout)


def filled(layout: Layout, value: Number) -> Tensor:
    """A new tensor that holds one value."""
    is_plain = type(value) is int and 0 <= value <= 1  # which every dtype holds
    return _filler(layout)(value if is_plain else storable(value, layout.dtype))


Tensor._filled = staticmethod(filled)  # type: ignore[attr-defined]  # for autograd


@publish()
def fill_(self: Tensor, value: Number | Tensor) -> Tensor:
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(
                f"fill_ only supports a 0-d value, not one of {value.ndim} dimensions"
            )
        return copy_(self, value)
    self._check_writable()
    dtype = self._layout.dtype
    dispatch.run(_fill_kernel(dtype), (self,), (), (storable(value, dtype),))
    self._count_write()
    return self._adopt(self.detach()) if needs_grad(self) else self


@publish()
def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)


@publish(method=False)
def fill(input: Tensor, value: Number | Tensor) -> Tensor:
    return fill_(input.clone(), value)
