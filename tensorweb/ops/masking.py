"""Choosing elements by a mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.dtypes import Number
from tensorweb.formula import expression
from tensorweb.formula.expression import cast
from tensorweb.ops.axes import broadcast_tensors
from tensorweb.ops.launch import through_host
from tensorweb.ops.places import Places, take_at
from tensorweb.ops.pointwise import Operand, Pointwise
from tensorweb.ops.registry import publish
from tensorweb.ops.writes import storable
from tensorweb.tensor import Tensor

_where = Pointwise(
    "Where", lambda mask, a, b: expression.where(cast(mask, dtypes.bool_), a, b), uncast=1
)
_masked_fill = Pointwise(
    "MaskedFill", lambda mask, x, value: expression.where(mask, value, x), uncast=1
)


def _check_mask(name: str, mask: Tensor) -> None:
    if not isinstance(mask, Tensor):
        raise TypeError(f"{name}() takes a tensor as its mask, not {type(mask).__name__}")
    if mask._layout.dtype is not dtypes.bool_:
        raise RuntimeError(f"{name}() only supports boolean masks, but got dtype {mask.dtype}")


@publish(method=False)
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds and `other` elsewhere; alone, the indices where it does."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if getattr(condition, "dtype", None) is not dtypes.uint8:
        _check_mask("where", condition)
    return _where(condition, input, other)


Tensor.where = lambda self, condition, other: where(condition, self, other)  # type: ignore[attr-defined]


@publish(in_place=True)
def masked_fill(
    input: Tensor, mask: Tensor, value: Number | Tensor, *, into: Tensor | None = None
) -> Tensor:
    _check_mask("masked_fill", mask)
    dtype = input._layout.dtype
    if not isinstance(value, Tensor):
        value = storable(value, dtype)
    elif value.ndim:
        raise RuntimeError(f"masked_fill only supports a 0-d value, not one of shape {value.shape}")
    else:
        value = value.to(dtype)
    result = _masked_fill(mask, input, value, into=into)
    return result.contiguous() if into is None else result


def _nonzero_by_axis(values: np.ndarray) -> np.ndarray:
    if values.ndim < 2 or not values.size:
        return np.argwhere(values).T.astype(np.int64)
    # numpy searches a flat array ten times as fast as one with axes.
    return np.array(np.unravel_index(np.flatnonzero(values), values.shape), np.int64)


@publish()
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero: a row for each, or a tensor for each axis."""
    if as_tuple and not input.ndim:
        input = input.view(1)
    by_axis = through_host("nonzero", _nonzero_by_axis, input)
    return by_axis.unbind() if as_tuple else by_axis.t()


@publish()
def argwhere(input: Tensor) -> Tensor:
    return nonzero(input)


@publish()
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    _check_mask("masked_select", mask)
    input, mask = broadcast_tensors(input, mask.view(1) if not mask.ndim else mask)
    indices = nonzero(mask, as_tuple=True)
    places = Places(indices[0]._layout.shape, (None,) * input.ndim)
    return take_at("MaskedSelectBackward0", input, places, indices)


@publish(in_place=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Replace the masked elements by those of `source`, in order."""
    _check_mask("masked_scatter", mask)
    input, mask = broadcast_tensors(input, mask)
    result = input.contiguous().clone()
    (indices,) = nonzero(mask.reshape(-1), as_tuple=True)
    if source.numel() < len(indices):
        raise RuntimeError("masked_scatter: source has fewer elements than the mask has ones")
    result.view(-1).index_copy_(0, indices, source.reshape(-1)[: len(indices)])
    return result
