"""Triangles, diagonals and other patterns of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.dtypes import Number, common_type
from tensorweb.core.shapes import wrap_axis
from tensorweb.formula.expression import where
from tensorweb.ops.axes import atleast_2d
from tensorweb.ops.creation import tensor, zeros
from tensorweb.ops.launch import together
from tensorweb.ops.parts import diagonal
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.ranges import arange, places_along
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor

_tril = Pointwise("Tril", lambda row, column, x: where(column <= row, x, 0), uncast=2)
_triu = Pointwise("Triu", lambda row, column, x: where(column >= row, x, 0), uncast=2)


def _triangle(keep: Pointwise, input: Tensor, offset: int) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"{keep.name.lower()}: input tensor must have at least 2 dimensions")
    height, width = input.shape[-2:]
    offset = max(-height, min(offset, width))
    rows = arange(offset, offset + height, dtype=dtypes.int32, device=input.device)
    return keep(rows.unsqueeze(1), places_along(input, -1), input).contiguous()


@publish(in_place=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return _triangle(_tril, input, diagonal)


@publish(in_place=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return _triangle(_triu, input, diagonal)


@publish(method=False)
def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    return tensor(np.array(np.tril_indices(row, offset, col), np.int64), **options)


@publish(method=False)
def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    return tensor(np.array(np.triu_indices(row, offset, col), np.int64), **options)


@publish(method=False)
def eye(n: int, m: int | None = None, *, requires_grad: bool = False, **options: Any) -> Tensor:
    result = zeros(n, n if m is None else m, **options)
    diagonal(result).fill_(1)
    return result.requires_grad_(requires_grad)


@publish()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices that have the last axis of `input` on a diagonal."""
    side = input.size(-1) + abs(offset)
    shape = list(input.shape[:-1])
    for axis in sorted(wrap_axis(dim, input.ndim + 1) for dim in (dim1, dim2)):
        shape.insert(axis, side)
    result = input.new_zeros(shape)
    diagonal(result, offset, dim1, dim2).copy_(input)
    return result


@publish()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix from a vector, or a vector from a matrix."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag(): Supports 1D or 2D tensors. Got {input.ndim}D")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@publish()
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(input.reshape(-1), offset)


@attach
def fill_diagonal_(self: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise RuntimeError("fill_diagonal_ needs a matrix, or more dimensions of equal length")
    height, width = self.shape[:2]
    if wrap and height > width:  # the diagonal starts again after a gap of one row
        places = places_along(self, 0) % (width + 1) == places_along(self, 1)
        return self.masked_fill_(places, fill_value)
    line = self
    while line.ndim > 1:
        line = diagonal(line)
    line.fill_(fill_value)
    return self


@publish()
def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, but got tensor with dim {input.ndim}")
    return diagonal(input).sum()


@publish(method=False)
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The first N powers of each element, in a new last axis."""
    count = x.size(-1) if N is None else N
    factors = x.unsqueeze(-1).repeat(*[1] * x.ndim, count)
    factors[..., :1] = 1
    powers = factors.cumprod(-1)
    return powers if increasing else powers.flip(-1)


@publish(method=False)
def block_diag(*tensors: Tensor) -> Tensor:
    if not tensors:
        return zeros(1, 0)
    blocks = atleast_2d(together(*tensors))
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError("block_diag: Input tensors must have 2 or fewer dimensions")
    shape = [sum(block.shape[axis] for block in blocks) for axis in (0, 1)]
    result = rest = blocks[0].new_zeros(shape, dtype=common_type(b.dtype for b in blocks))
    for block in blocks:
        height, width = block.shape
        rest[:height, :width] = block
        rest = rest[height:, width:]
    return result
