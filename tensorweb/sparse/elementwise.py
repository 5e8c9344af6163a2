"""Elementwise operations that leave a sparse tensor's zeros as they are."""

from __future__ import annotations

from typing import Any

from tensorweb.ops.joining import cat
from tensorweb.sparse.coo import SparseTensor, grouped, offers, summed
from tensorweb.tensor import Tensor


def _offer_unary(name: str) -> None:
    def apply(input: SparseTensor) -> SparseTensor:
        whole = input.coalesce()
        return whole._with(getattr(whole.values(), name)())

    offers(name)(apply)


_ZERO_AT_ZERO = """abs __abs__ neg __neg__ sign sgn square sqrt relu expm1 log1p floor ceil round
    trunc frac sin tan asin atan sinh tanh asinh atanh erf erfinv deg2rad rad2deg nan_to_num isnan
    isinf"""
for _name in _ZERO_AT_ZERO.split():
    _offer_unary(_name)


def _aligned(input: SparseTensor, other: SparseTensor) -> tuple[Tensor, Tensor, Tensor]:
    """The places that either tensor stores, and which of them each one's entries lie at."""
    if (input.shape, input.sparse_dim()) != (other.shape, other.sparse_dim()):
        raise RuntimeError(
            "sparse operands need equal sizes and sparse dims, but got "
            f"{list(input.shape)} with {input.sparse_dim()} and "
            f"{list(other.shape)} with {other.sparse_dim()}"
        )
    places, groups = grouped(cat([input._indices(), other._indices()], 1))
    return places, groups[: input._nnz()], groups[input._nnz() :]


@offers()
def add(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    """The sum is sparse if both terms are."""
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        raise RuntimeError("adding a number would fill a sparse tensor: use to_dense() first")
    if not (isinstance(input, SparseTensor) and isinstance(other, SparseTensor)):
        return input.to_dense().add(other.to_dense(), alpha=alpha)
    places, *groups = _aligned(input, other)
    a, b = (summed(x._carrier, at, places.shape[1]) for x, at in zip((input, other), groups))
    return SparseTensor(places, a.add(b, alpha=alpha), input.shape, is_coalesced=True)


@offers()
def sub(input: Any, other: Any, *, alpha: float = 1) -> Tensor:
    return add(input, other, alpha=-alpha)


@offers()
def mul(input: Any, other: Any) -> SparseTensor:
    if not isinstance(input, SparseTensor):
        input, other = other, input
    if not isinstance(other, SparseTensor):
        is_dense = isinstance(other, Tensor) and other.ndim
        return input._with(input._carrier * (input.picked_from(other) if is_dense else other))
    places, *groups = _aligned(input, other)
    count = places.shape[1]
    a, b = (summed(x._carrier, at, count) for x, at in zip((input, other), groups))
    in_first, in_second = (summed(at.new_ones(len(at)), at, count) > 0 for at in groups)
    (shared,) = (in_first & in_second).nonzero(as_tuple=True)
    return SparseTensor(places[:, shared], a[shared] * b[shared], input.shape, is_coalesced=True)


@offers()
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> SparseTensor:
    if not isinstance(input, SparseTensor) or (isinstance(other, Tensor) and other.ndim):
        raise RuntimeError("Sparse division requires a scalar or zero-dim dense tensor divisor")
    whole = input.coalesce() if rounding_mode else input
    return whole._with(whole._carrier.div(other, rounding_mode=rounding_mode))


@offers()
def pow(input: Any, exponent: Any) -> SparseTensor:
    if not isinstance(exponent, (int, float)) or exponent <= 0:
        raise RuntimeError("a sparse tensor keeps its zeros only under a positive power")
    whole = input.coalesce()
    return whole._with(whole.values() ** exponent)


for _name, _function in {"add": add, "sub": sub, "mul": mul, "truediv": div, "pow": pow}.items():
    SparseTensor.offer_operator(_name, _function)  # type: ignore[arg-type]
