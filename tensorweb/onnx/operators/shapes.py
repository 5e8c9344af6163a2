"""Operators that measure tensors, or rearrange them without computing."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

import numpy as np

import tensorweb as tw
from tensorweb.core.devices import Device
from tensorweb.core.shapes import Shape, divide_up, wrap_axis
from tensorweb.nn import functional as F
from tensorweb.onnx.operators.registry import Ints, listed, operator, single
from tensorweb.ops.launch import from_host
from tensorweb.ops.padding import constant_pad_nd, pad_by_copying
from tensorweb.tensor import Tensor

_COPYING_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


@operator("Shape", "measure")
def shape_of(shape: Shape, *, start: int = 0, end: int | None = None) -> np.ndarray:
    return np.array(tuple(shape)[start:end], np.int64)


@operator("Size", "measure")
def size_of(shape: Shape) -> np.ndarray:
    return np.array(prod(shape), np.int64)


@operator("Identity")
def identity(x: Any) -> Any:
    return x


@operator("Reshape", reads="shape")
def reshape(data: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    if 0 in shape and not allowzero:
        shape = [size or data.shape[axis] for axis, size in enumerate(shape)]
    return data.reshape(shape)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@operator("Squeeze", reads="axes")
def squeeze(data: Tensor, axes: Ints | None = None) -> Tensor:
    if not (axes := listed(axes)):
        return data.squeeze()
    if any(data.shape[axis] != 1 for axis in axes):
        raise ValueError(f"the axes {list(axes)} must have size 1")
    return data.squeeze(tuple(axes))


@operator("Unsqueeze", reads="axes")
def unsqueeze(data: Tensor, axes: Ints) -> Tensor:
    axes = listed(axes)
    rank = data.ndim + len(axes)
    for axis in sorted([wrap_axis(axis, rank) for axis in axes]):
        data = data.unsqueeze(axis)
    return data


@operator("Transpose")
def transpose(data: Tensor, *, perm: Ints | None = None) -> Tensor:
    return data.T if perm is None else data.permute(perm)


@operator("Expand", reads="shape")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.expand(tw.broadcast_shapes(x.shape, tuple(shape)))


@operator("Tile", reads="repeats")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.repeat(repeats)


@operator("Concat")
def concatenate(first: Tensor, *rest: Tensor, axis: int) -> Tensor:
    return tw.cat((first, *rest), axis) if rest else first


@operator("Split", reads="split")
def split_up(
    x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    if not split:
        size, count = x.shape[axis], num_outputs or outputs
        part = divide_up(size, count)
        split = [min(part, max(size - number * part, 0)) for number in range(outputs)]
        split += [size - sum(split)] * (outputs < count)
    return tuple(x.split(list(split), axis))


@operator("Slice", reads="starts ends axes steps")
def take_slice(
    data: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    ranges = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    key, backwards = [slice(None)] * data.ndim, []
    for axis, start, end, step in ranges:
        if step > 0:
            key[axis] = slice(start, end, step)
        else:
            # From a start before the first element, Python gives nothing, and ONNX one.
            size = data.shape[axis]
            places = range(size)[max(start, -size) : end : step]
            key[axis] = slice(places[-1], places[0] + 1, -step) if places else slice(0)
            backwards.append(axis)
    part = data[tuple(key)]
    return part.flip(backwards) if backwards else part


@operator("Gather", operands="indices")
def gather(data: Tensor, indices: Tensor | int, *, axis: int = 0) -> Tensor:
    if isinstance(indices, int):
        return data.select(axis, indices)
    if not indices.ndim:  # brackets would read it on the host
        return gather(data, indices[None], axis=axis).squeeze(axis)
    return data[(slice(None),) * wrap_axis(axis, data.ndim) + (indices,)]


@operator("ConstantOfShape", reads="shape")
def constant_of_shape(shape: Ints, value: Tensor | None = None, *, device: Device) -> Tensor:
    value = tw.zeros((), dtype=tw.float32, device=device) if value is None else value
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative size")
    return value.reshape(()).expand(shape)


@operator("Range", "dynamic")
def count_up(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    first, end, step = start.item(), limit.item(), delta.item()
    places = np.arange(max(ceil((end - first) / step), 0), dtype=start.dtype.compute.numpy)
    return from_host((places * step + first).astype(start.dtype.numpy), start.device)


@operator("Pad", reads="pads axes", operands="value", mode=("constant", *_COPYING_MODES))
def pad(
    data: Tensor, pads: Ints, value: Any = None, axes: Ints | None = None, *, mode: str = "constant"
) -> Tensor:
    margins, half = [(0, 0)] * data.ndim, len(pads) // 2
    for axis, before, after in zip(axes or range(data.ndim), pads[:half], pads[half:], strict=True):
        margins[axis] = before, after
    if mode != "constant":
        if all(0 <= min(pair) <= max(pair) < size for pair, size in zip(margins, data.shape)):
            return pad_by_copying(data, _from_last(margins), _COPYING_MODES[mode])
        return _padded_from_itself(data, margins, mode)
    if not isinstance(value, Tensor) or not value.numel():
        return padded(data, margins, 0 if isinstance(value, Tensor) else value or 0)
    inside = padded(tw.ones_like(data, dtype=tw.bool), margins, False)
    return tw.where(inside, padded(data, margins, 0), value.reshape(()))


def padded(data: Tensor, margins: Sequence[tuple[int, int]], value: Any) -> Tensor:
    """With `value` before and after each of the last axes. A negative margin cuts."""
    amounts = _from_last(margins)
    # A cut may reach into the other side's margin, so that comes first.
    for part in ([max(amount, 0) for amount in amounts], [min(amount, 0) for amount in amounts]):
        data = constant_pad_nd(data, part, value) if any(part) else data
    return data


def _from_last(margins: Sequence[tuple[int, int]]) -> list[int]:
    return [amount for margin in reversed(margins) for amount in margin]


def _padded_from_itself(data: Tensor, margins: Sequence[tuple[int, int]], mode: str) -> Tensor:
    """Unlike PyTorch's, these margins may be wider than the axis, which then repeats."""
    for axis, (before, after) in enumerate(margins):
        data = padded(
            data, [(min(before, 0), min(after, 0))] + [(0, 0)] * (data.ndim - axis - 1), 0
        )
        if max(before, after) > 0:
            kept = np.arange(data.shape[axis], dtype=np.int32)
            places = np.pad(kept, (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
            data = data.index_select(axis, from_host(places, data.device))
    return data


@operator("CenterCropPad", reads="shape")
def centre_crop_pad(data: Tensor, shape: Ints, *, axes: Ints | None = None) -> Tensor:
    margins = [(0, 0)] * data.ndim
    for axis, size in zip(axes or range(data.ndim), shape, strict=True):
        change = size - data.shape[axis]
        margins[axis] = int(change / 2), change - int(change / 2)
    return padded(data, margins, 0)


@operator("DepthToSpace", mode=("DCR", "CRD"))
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@operator("SpaceToDepth", mode=("DCR", "CRD"))
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    y = F.pixel_unshuffle(x, blocksize)
    return y.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else y


@operator("Trilu", reads="k")
def triangle(x: Tensor, k: Any = None, *, upper: int = 1) -> Tensor:
    diagonal = single(k or 0)
    return x.triu(diagonal) if upper else x.tril(diagonal)
