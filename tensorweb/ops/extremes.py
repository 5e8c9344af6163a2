"""The greatest and least elements along some axes, and where they are."""

from __future__ import annotations

from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.core import dtypes
from tensorweb.core.shapes import Shape, wrap_axes
from tensorweb.formula.expression import eq, where
from tensorweb.formula.floats import isnan
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.ranges import places_along
from tensorweb.ops.reducer import Dims, Reducer, count_along, kept_shape
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor

_VALUES = {side: Reducer(side) for side in ("max", "min")}
_INDICES = {side: Reducer(f"arg{side}", result=dtypes.int64) for side in ("max", "min")}

_ties = Pointwise("Eq", lambda a, b: eq(a, b) | isnan(a) & isnan(b))
_where_equal = Pointwise("Where", lambda a, b, grad: where(eq(a, b), grad, 0), uncast=2)


def _axes(name: str, input: Tensor, dim: Dims) -> Shape:
    axes = wrap_axes(dim, input.ndim)
    if not count_along(input, axes):
        error = RuntimeError if dim is None and not name.startswith("arg") else IndexError
        raise error(
            f"{name}(): Expected the reduced dimensions to have non-zero size, "
            f"but the shape is {list(input.shape)} and dim is {dim}"
        )
    return axes


def share_among_winners(grad: Tensor, input: Tensor, result: Tensor, axes: Shape) -> Tensor:
    """The gradient of an extreme value, which equal elements share evenly."""
    kept = kept_shape(input.shape, axes)
    winners = _ties(input, result.reshape(kept))
    return grad.reshape(kept) / winners.sum(axes, True, dtype=dtypes.int32) * winners


def _extreme(side: str, input: Tensor, dim: Dims, keepdim: bool, title: str) -> Tensor:
    axes = _axes(side, input, dim)
    result = _VALUES[side]((input,), axes, keepdim, input.dtype)
    return record(title, result, (input, share_among_winners, input, result, axes))


def _extreme_with_index(side: str, input: Tensor, dim: int, keepdim: bool) -> Any:
    shape, axes = input.shape, _axes(side, input, dim)
    values = _VALUES[side]((input,), axes, keepdim, input.dtype)
    indices = _INDICES[side]((input,), axes, keepdim, input.dtype)

    def gradient(grad: Tensor, indices: Tensor) -> Tensor:
        if not axes:
            return grad
        kept = kept_shape(shape, axes)
        grad = grad.reshape(kept)
        places = places_along(grad.expand(shape), axes[0], dtypes.int64)
        return _where_equal(places, indices.reshape(kept), grad)

    record(f"{side.title()}Backward0", values, (input, gradient, indices))
    return named(side, values=values, indices=indices)


def _overloaded(side: str, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    if isinstance(dim, Tensor) or other is not None:
        return getattr(input, f"{side}imum")(dim if other is None else other)
    if dim is None:
        return _extreme(side, input, None, keepdim, f"{side.title()}Backward1")
    if isinstance(dim, (tuple, list)):
        raise TypeError(f"{side}() takes one dim; a{side}() takes several")
    return _extreme_with_index(side, input, dim, keepdim)


@publish()
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The greatest element; or values and indices along `dim`; or the greater of two tensors."""
    return _overloaded("max", input, dim, keepdim, other)


@publish()
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The least element; or values and indices along `dim`; or the lesser of two tensors."""
    return _overloaded("min", input, dim, keepdim, other)


@publish()
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("max", input, dim, keepdim, "AmaxBackward0")


@publish()
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme("min", input, dim, keepdim, "AminBackward0")


@publish()
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    return named("aminmax", min=amin(input, dim, keepdim), max=amax(input, dim, keepdim))


@publish()
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _INDICES["max"]((input,), _axes("argmax", input, dim), keepdim, input.dtype)


@publish()
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _INDICES["min"]((input,), _axes("argmin", input, dim), keepdim, input.dtype)
