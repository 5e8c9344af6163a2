"""Packing small codes into words, with the least significant digit and bit first."""

from __future__ import annotations

from typing import Any

import tensorweb as tw
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import divide_up
from tensorweb.onnx.operators.registry import operator, single
from tensorweb.onnx.operators.shapes import padded
from tensorweb.tensor import Tensor


def _joined(digits: Tensor, radix: int, count: int) -> Tensor:
    """Numbers from each `count` digits of the last axis."""
    groups = divide_up(digits.shape[-1], count)
    whole = padded(digits, [(0, groups * count - digits.shape[-1])], 0)
    return (whole.unflatten(-1, (groups, count)) * _powers(radix, count, digits)).sum(-1)


def _digits(numbers: Tensor, radix: int, count: int) -> Tensor:
    """The first `count` digits of each number, one after another along the last axis."""
    return (numbers.unsqueeze(-1) // _powers(radix, count, numbers) % radix).flatten(-2)


def _powers(radix: int, count: int, like: Tensor) -> Tensor:
    return like.new_tensor([radix**place for place in range(count)], dtype=tw.int64)


def _grouping(bits: int, radix: int, group_size: int) -> tuple[int, int, int]:
    """The radix, the codes in a group, and the bits that a group takes."""
    radix, group_size = (2**bits, 1) if bits else (radix, group_size)
    return radix, group_size, (radix**group_size - 1).bit_length()


_CHOICES = {"bits": range(1, 9), "radix": range(2, 257), "group_size": range(1, 63)}


@operator("Pack", **_CHOICES)  # type: ignore[arg-type]
def pack(
    codes: Tensor,
    *,
    axis: int = -1,
    bits: int = 0,
    radix: int = 0,
    group_size: int = 0,
    output_type: DType = tw.uint8,
) -> Tensor:
    radix, group_size, width = _grouping(bits, radix, group_size)
    stream = _digits(_joined(codes.movedim(axis, -1).long(), radix, group_size), 2, width)
    return _joined(stream, 2, 8 * output_type.itemsize).to(output_type).movedim(-1, axis)


@operator("Unpack", reads="count", **_CHOICES)  # type: ignore[arg-type]
def unpack(
    words: Tensor, count: Any, *, axis: int = -1, bits: int = 0, radix: int = 0, group_size: int = 0
) -> Tensor:
    radix, group_size, width = _grouping(bits, radix, group_size)
    stream = _digits(words.movedim(axis, -1).long(), 2, 8 * words.itemsize)
    codes = _digits(_joined(stream, 2, width), radix, group_size)
    return codes.narrow(-1, 0, single(count)).to(tw.uint8).movedim(-1, axis)
