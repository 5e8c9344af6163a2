"""Running totals along an axis, and `prod`, whose gradient is made of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.backends.kernels import Scan
from tensorweb.core.dtypes import DType, bool_, int64
from tensorweb.core.shapes import wrap_axes, wrap_axis
from tensorweb.formula.expression import eq, where
from tensorweb.formula.floats import isnan
from tensorweb.ops.arithmetic import add, mul
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.launch import compute_tuned
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.ranges import places_along
from tensorweb.ops.reducer import Dims, Reducer, accumulated, count_along, kept_shape
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.ops.rounding import maximum, minimum
from tensorweb.ops.transcendental import logaddexp
from tensorweb.tensor import Tensor

Combine = Callable[[Tensor, Tensor], Tensor]


def pairs_along(input: Tensor, axis: int, distance: int) -> tuple[Tensor, Tensor]:
    """The earlier and the later of all elements that lie this far apart."""
    size = input.shape[axis]
    count = max(size - distance, 0)
    return input.narrow(axis, 0, count), input.narrow(axis, size - count, count)


def _distances(input: Tensor, axis: int) -> list[int]:
    size = input.shape[axis] if input.ndim else 1
    return [1 << level for level in range(max(size - 1, 0).bit_length())]


def scan_by_doubling(combine: Combine, input: Tensor, axis: int) -> Tensor:
    """The plain definition of a scan: at each step, every element covers twice as many."""
    total = input.new_empty(input.shape).copy_(input)
    for distance in _distances(input, axis):
        earlier, later = pairs_along(total, axis, distance)
        total = total.clone()
        pairs_along(total, axis, distance)[1].copy_(combine(earlier, later))
    return total


def _scan(name: str, combine: Combine, input: Tensor, axis: int) -> Tensor:
    source = input.detach().to(input.dtype.compute)
    layout = source._layout.restrided(source.shape)
    total = None
    if input.ndim and input.dtype is not bool_:
        total = compute_tuned(Scan(name, axis), layout, (source,))
    return (scan_by_doubling(combine, source, axis) if total is None else total).to(input.dtype)


@publish(in_place=True)
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    axis = wrap_axis(dim, input.ndim)
    input = input.to(accumulated(input, dtype))
    return record(
        "CumsumBackward0",
        _scan("sum", add, input, axis),
        (input, lambda grad: cumsum(grad.flip(axis), axis).flip(axis)),
    )


def _products_before(input: Tensor, axis: int) -> Tensor:
    """For each element, the product of those before it."""
    products = input.new_ones(input.shape)
    pairs_along(products, axis, 1)[1].copy_(cumprod(pairs_along(input, axis, 1)[0], axis))
    return products


_prod = Reducer("prod")


@publish()
def prod(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    axes = wrap_axes(dim, input.ndim)

    def gradient(grad: Tensor, input: Tensor) -> Tensor:
        # Each element gets the product of the others. Dividing by it would fail at zeros.
        moved = input.permute([axis for axis in range(input.ndim) if axis not in axes] + [*axes])
        rows = moved.reshape(*moved.shape[: input.ndim - len(axes)], count_along(input, axes))
        last = rows.ndim - 1
        others = _products_before(rows, last) * _products_before(rows.flip(last), last).flip(last)
        others = others.reshape(moved.shape).movedim(tuple(range(-len(axes), 0)), axes)
        return grad.reshape(kept_shape(input.shape, axes)) * others

    result = _prod((input,), axes, keepdim, accumulated(input, dtype))
    return record("ProdBackward0", result, (input, gradient, input))


def _cumprod_gradient(grad: Tensor, input: Tensor, axis: int) -> Tensor:
    """It solves `total[i] = grad[i] + input[i + 1] * total[i + 1]` by doubling, not dividing."""
    if not input.ndim:
        return grad
    total, factors = grad, pairs_along(input, axis, 1)[1]
    for distance in _distances(input, axis):
        carried = factors * pairs_along(total, axis, distance)[1]
        total = total.clone()
        pairs_along(total, axis, distance)[0].add_(carried)
        factors = mul(*pairs_along(factors, axis, distance))
    return _products_before(input, axis) * total


@publish(in_place=True)
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    axis = wrap_axis(dim, input.ndim)
    input = input.to(accumulated(input, dtype))
    result = _scan("prod", mul, input, axis)
    return record("CumprodBackward0", result, (input, _cumprod_gradient, input, axis))


@publish()
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    wide = input.to(only_floating(input.dtype).compute)
    return scan_by_doubling(logaddexp, wide, wrap_axis(dim, input.ndim)).to(input.dtype)


_place_if_record = Pointwise(
    "Where", lambda x, best, place: where(eq(x, best) | isnan(x), place, 0), uncast=2
)


def _running_extreme(name: str, combine: Combine, input: Tensor, dim: int) -> Any:
    axis, source = wrap_axis(dim, input.ndim), input.detach()
    places = places_along(input, axis, int64) if input.ndim else 0
    records = _place_if_record(source, scan_by_doubling(combine, source, axis), places)
    indices = scan_by_doubling(maximum, records, axis)
    return named(name, values=input.gather(axis, indices), indices=indices)


@publish()
def cummax(input: Tensor, dim: int) -> Any:
    return _running_extreme("cummax", maximum, input, dim)


@publish()
def cummin(input: Tensor, dim: int) -> Any:
    return _running_extreme("cummin", minimum, input, dim)
