"""Borders around a tensor. `nn.functional` offers this as `pad`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import copy_kernel
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, integers
from tensorweb.ops.joining import cat, flip
from tensorweb.ops.launch import seen_as
from tensorweb.ops.parts import narrow
from tensorweb.ops.registry import publish
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor

# For each padded axis: its number, and the widths before and after. A negative width crops.
Borders = tuple[tuple[int, int, int], ...]


@lru_cache(maxsize=1024)
def _borders(rank: int, widths: Shape) -> Borders:
    if len(widths) % 2 or len(widths) > 2 * rank:
        raise RuntimeError(
            "Padding length must be divisible by 2 and at most two times the input dimension, but "
            f"got padding length {len(widths)} and input of dimension {rank}"
        )
    return tuple(zip(reversed(range(rank)), widths[::2], widths[1::2]))


def _inside(tensor: Tensor, borders: Borders, sign: int) -> Tensor:
    """What is left within the positive widths, or for a sign of -1 within the negative ones."""
    for axis, before, after in borders:
        start, end = max(sign * before, 0), max(sign * after, 0)
        if start or end:
            tensor = narrow(tensor, axis, start, tensor.shape[axis] - start - end)
    return tensor


@lru_cache(maxsize=1024)
def _plan_border(kept: Layout, borders: Borders) -> tuple[Layout, Plan, int]:
    """The padded layout, the plan that copies into the middle of it, and where that starts."""
    shape = list(kept.shape)
    for axis, before, after in borders:
        shape[axis] += max(before, 0) + max(after, 0)
    whole = kept.restrided(shape)
    middle = whole.restrided(kept.shape, whole.strides)
    plan = dispatch.plan_for(copy_kernel(kept.dtype, kept.dtype), (middle,), (kept,))
    assert plan is not None
    return whole, plan, sum(max(before, 0) * whole.strides[axis] for axis, before, _ in borders)


@publish(method=False)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    widths = integers([pad])
    borders = _borders(input._layout.rank, widths)
    kept = _inside(input, borders, -1) if min(widths, default=0) < 0 else input
    whole, plan, shift = _plan_border(kept._layout, borders)
    result = filled(whole, value)
    dispatch.launch(plan, seen_as(result, plan.outputs[0], shift), kept)
    return record("ConstantPadNdBackward0", result, (kept, _inside, borders, 1))


def _extend(input: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """Widen one axis by 0 or more on each side."""
    length = input.shape[axis]
    most = {"reflect": length - 1, "circular": length}.get(mode, before + after if length else 0)
    if max(before, after) > most:
        raise RuntimeError(
            f"Padding size should be at most {most} in {mode} mode, but got padding "
            f"({before}, {after}) at dimension {axis} of input {list(input.shape)}"
        )

    def border(width: int, is_first: bool) -> Tensor:
        if mode == "circular":
            return narrow(input, axis, length - width if is_first else 0, width)
        if mode == "reflect":
            return flip(narrow(input, axis, 1 if is_first else length - 1 - width, width), axis)
        edge = narrow(input, axis, 0 if is_first else -1, 1)
        return edge.expand(*input.shape[:axis], width, *input.shape[axis + 1 :])

    first, last = [border(before, True)] if before else [], [border(after, False)] if after else []
    return cat([*first, input, *last], axis)


def pad_by_copying(input: Tensor, pad: Sequence[int], mode: str) -> Tensor:
    """Pad any axes in reflect, replicate or circular mode."""
    borders = _borders(input.ndim, integers([pad]))
    if mode == "circular":
        input = _inside(input, borders, -1)  # what is cropped does not come round again
    for axis, before, after in borders:
        input = _extend(input, axis, max(before, 0), max(after, 0), mode)
    return input if mode == "circular" else _inside(input, borders, -1).contiguous()


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    """Add borders. `pad` has the widths before and after each axis, starting from the last."""
    if mode == "constant":
        return constant_pad_nd(input, pad, 0 if value is None else value)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument')
    padded = len(_borders(input.ndim, integers([pad])))
    if not (1 <= padded <= 3 and input.ndim - padded in (1, 2)):
        raise NotImplementedError(
            f"Padding size {len(pad)} is not supported for {input.ndim}D input in {mode} mode: it "
            "pads the last 1 to 3 dimensions, after those of the channels and an optional batch"
        )
    return pad_by_copying(input, pad, mode)
