"""Copies that join, repeat or reorder the elements of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from operator import index as as_integer
from typing import Any

from tensorweb.autograd.tape import needs_grad, record, record_joint
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import copy_kernel
from tensorweb.core.dtypes import common_type
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import Shape, integers, wrap_axes, wrap_axis
from tensorweb.ops.axes import atleast_1d, atleast_2d, atleast_3d, meshgrid
from tensorweb.ops.conversion import channels_last, channels_last_3d, contiguous_format
from tensorweb.ops.launch import Producer, copier, seen_as, together
from tensorweb.ops.parts import in_range, narrow, select
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.views import reshape, unsqueezed
from tensorweb.tensor import Tensor, new


@lru_cache(maxsize=4096)
def _plan_piece(whole: Layout, axis: int, piece: Layout) -> Plan | None:
    target, _ = in_range(whole, axis, 0, piece.shape[axis])
    return dispatch.plan_for(copy_kernel(piece.dtype, whole.dtype), (target,), (piece,))


@lru_cache(maxsize=256)
def _plan_join(dim: int, *pieces: Layout) -> tuple[Layout, int, list[tuple[int, Plan, int]]]:
    """The result's layout, the axis, and for each piece to copy: its number, plan and start."""
    if not all(piece.rank for piece in pieces):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated")
    # `tensor([])` may be joined to any shape.
    kept = {number: piece for number, piece in enumerate(pieces) if piece.shape != (0,)}
    first = next(iter(kept.values()), pieces[0])
    axis = wrap_axis(dim, first.rank) if kept else 0
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for number, piece in kept.items():
        if piece.rank != first.rank:
            raise RuntimeError(
                f"Tensors must have same number of dimensions: got {first.rank} and {piece.rank}"
            )
        if (piece.shape[:axis], piece.shape[axis + 1 :]) != (before, after):
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {axis}. Expected "
                f"{list(first.shape)} but got {list(piece.shape)} for tensor number {number}."
            )
    *starts, length = accumulate([piece.shape[axis] for piece in kept.values()], initial=0)
    dtype = common_type({piece.dtype for piece in pieces})
    whole = layout_of(first.device, dtype, (*before, length, *after))
    for form in (channels_last, channels_last_3d):
        if all(form.describes(piece) for piece in pieces):
            whole = form.applied_to(whole)
    plans: list[Any] = [_plan_piece(whole, axis, piece) for piece in kept.values()]
    return whole, axis, list(zip(kept, plans, starts))


def _checked(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name}() takes a tuple or list of tensors, not {type(tensors).__name__}")
    for number, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"expected Tensor as element {number} in argument 0, not {type(tensor).__name__}"
            )
    if not tensors:
        kind = ValueError if name == "cat" else RuntimeError
        raise kind(f"{name}() expects a non-empty list of tensors")
    return tensors


def _join(title: str, tensors: Sequence[Tensor], dim: int, new_axis: bool = False) -> Tensor:
    pieces, dim = together(*tensors), as_integer(dim)
    layouts = [unsqueezed(x._layout, dim) if new_axis else x._layout for x in pieces]
    whole, axis, copies = _plan_join(dim, *layouts)
    result = new(whole)
    for number, plan, start in copies:
        target = seen_as(result, plan.outputs[0], start * whole.strides[axis])
        dispatch.launch(plan, target, pieces[number])
    if not needs_grad(*pieces):
        return result

    def backward(grads: list[Tensor], needed: list[bool]) -> list[Tensor | None]:
        parts: list[Tensor | None] = [None] * len(needed)
        for number, plan, start in copies:
            if needed[number] and new_axis:
                parts[number] = select(grads[0], axis, start)
            elif needed[number]:
                parts[number] = narrow(grads[0], axis, start, plan.inputs[0].shape[axis])
        return parts

    record_joint(title, (result,), pieces, backward)
    return result


@publish("concat", "concatenate", method=False)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return _join("CatBackward0", _checked("cat", tensors), dim)


@publish(method=False)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    shape = _checked("stack", tensors)[0]._layout.shape
    for number, tensor in enumerate(tensors):
        if tensor._layout.shape != shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shape)} at entry 0 "
                f"and {list(tensor.shape)} at entry {number}"
            )
    return _join("StackBackward0", tensors, dim, new_axis=True).contiguous()


@publish(method=False)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    pieces = atleast_1d(_checked("hstack", tensors))
    return cat(pieces, int(pieces[0].ndim > 1))


@publish("row_stack", method=False)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_2d(_checked("vstack", tensors)))


@publish(method=False)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat(atleast_3d(_checked("dstack", tensors)), 2)


@publish(method=False)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    pieces = _checked("column_stack", tensors)
    return cat([piece if piece.ndim > 1 else reshape(piece, -1, 1) for piece in pieces], 1)


@publish(method=False)
def cartesian_prod(*tensors: Tensor) -> Tensor:
    if any(tensor.ndim != 1 for tensor in tensors):
        raise RuntimeError("cartesian_prod expects 1D vectors")
    return tensors[0] if len(tensors) == 1 else stack(meshgrid(tensors), -1).flatten(0, -2)


@lru_cache(maxsize=1024)
def _plan_flip(layout: Layout, dims: Shape) -> tuple[Producer, Layout, int]:
    """What copies the view that runs backwards, and that view's layout and shift."""
    strides, shift = list(layout.strides), 0
    for axis in wrap_axes(dims, layout.rank) if dims and layout.size else ():
        shift += strides[axis] * (layout.shape[axis] - 1)
        strides[axis] *= -1
    backwards = layout.restrided(layout.shape, strides)
    return copier(backwards, layout.packed()), backwards, shift


@publish()
def flip(input: Tensor, *axes: Any, dims: Sequence[int] | None = None) -> Tensor:
    listed = integers(axes if dims is None else [dims])
    copy, backwards, shift = _plan_flip(input._layout, listed)
    return record("FlipBackward0", copy(seen_as(input, backwards, shift)), (input, flip, listed))


@publish()
def fliplr(input: Tensor) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError("Input must be >= 2-d.")
    return flip(input, 1)


@publish()
def flipud(input: Tensor) -> Tensor:
    if not input.ndim:
        raise RuntimeError("Input must be >= 1-d.")
    return flip(input, 0)


@attach
def __reversed__(self: Tensor) -> Tensor:
    return flip(self, 0)


@publish()
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    if len(dims) != 2 or input.ndim < 2 or len({dim % input.ndim for dim in dims}) != 2:
        raise RuntimeError(f"rot90 needs two different dims of a tensor, but got {list(dims)}")
    first, second = dims
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


@publish()
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] = ()) -> Tensor:
    amounts, axes = integers([shifts]), () if dims is None else integers([dims])
    if not axes and len(amounts) == 1:
        return roll(reshape(input, -1), amounts, 0).view(input.shape)
    if not amounts or len(amounts) != len(axes):
        raise RuntimeError(f"shifts and dimensions must align. shifts: {shifts}, dims: {dims}")
    for amount, axis in zip(amounts, axes):
        length = input.size(axis)
        moved = amount % (length or 1)
        front, back = input.split([length - moved, moved], axis)
        input = _join("RollBackward0", (back, front), axis)
    return input


def repeated(input: Tensor, counts: Shape, interleaved: bool) -> Tensor:
    """A copy that repeats each axis whole, or each item of it in turn if `interleaved`."""
    spaced: list[int] = []
    filled: list[int] = []
    for length, count in zip(input.shape, counts, strict=True):
        if count == 1:
            spaced.append(length)
            filled.append(length)
        else:
            spaced += (length, 1) if interleaved else (1, length)
            filled += (length, count) if interleaved else (count, length)
    copy = input.view(spaced).expand(filled).clone(memory_format=contiguous_format)
    return copy.view([length * count for length, count in zip(input.shape, counts)])


@attach
def repeat(self: Tensor, *sizes: Any, repeats: Sequence[int] | None = None) -> Tensor:
    counts = integers(sizes if repeats is None else [repeats])
    if len(counts) < self.ndim or min(counts, default=0) < 0:
        raise RuntimeError(
            f"repeat needs a count of 0 or more for each of {self.ndim} dimensions, "
            f"but got {list(counts)}"
        )
    padded = self.view((1,) * (len(counts) - self.ndim) + self._layout.shape)
    return repeated(padded, counts, interleaved=False)


@publish()
def tile(input: Tensor, *counts: Any, dims: Sequence[int] | None = None) -> Tensor:
    listed = integers(counts if dims is None else [dims])
    return repeat(input, (1,) * (input.ndim - len(listed)) + listed)
