"""Variance, standard deviation, covariance and correlation."""

from __future__ import annotations

from typing import Any
from warnings import warn

from tensorweb.autograd.tape import record
from tensorweb.core.shapes import wrap_axes
from tensorweb.formula.expression import Expr, eq, sqrt, where
from tensorweb.ops.checks import require, require_all
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import Dims, Reducer, check_floating, count_along, kept_shape
from tensorweb.ops.reductions import mean
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


def _squared_gap(x: Expr, centre: Expr) -> Expr:
    return (x - centre) * (x - centre)


_variance = Reducer("sum", _squared_gap, lambda total, freedom: total / freedom)
_variance_slope = Pointwise(
    "VarBackward", lambda grad, x, centre, freedom: grad * (2 / freedom) * (x - centre)
)


def _root_or_flat(variance: Expr) -> Expr:
    """The square root, whose gradient at 0 is taken to be 0."""
    is_zero = eq(variance, 0)
    return where(is_zero, 0, sqrt(where(is_zero, 1, variance)))


root_or_flat = Pointwise("Std", _root_or_flat)


def _moments(
    input: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in the compute dtype. Two passes keep the digits."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else unbiased
    elif unbiased is not None:
        raise TypeError("give either correction or unbiased, not both")
    axes, wide = wrap_axes(dim, input.ndim), check_floating("var", input.dtype).compute
    freedom = max(count_along(input, axes) - correction, 0)
    if not freedom:
        warn("var(): degrees of freedom is <= 0: too few elements for the correction", stacklevel=4)
    centre = mean(input, axes, True, dtype=wide)

    def gradient(grad: Tensor, input: Tensor, centre: Tensor) -> Tensor:
        return _variance_slope(grad.reshape(kept_shape(input.shape, axes)), input, centre, freedom)

    result = _variance((input, centre), axes, keepdim, wide, freedom)
    return record("VarBackward0", result, (input, gradient, input, centre)), centre


def _publish_spread(name: str, is_root: bool, with_mean: bool) -> None:
    def spread(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        variance, centre = _moments(input, dim, unbiased, keepdim, correction)
        result = (root_or_flat(variance) if is_root else variance).to(input.dtype)
        return (result, centre.reshape(result.shape).to(input.dtype)) if with_mean else result

    spread.__name__ = spread.__qualname__ = name
    publish(method=not with_mean)(spread)


_publish_spread("var", is_root=False, with_mean=False)
_publish_spread("std", is_root=True, with_mean=False)
_publish_spread("var_mean", is_root=False, with_mean=True)
_publish_spread("std_mean", is_root=True, with_mean=True)


@publish()
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Rows are variables, and columns are observations."""
    if input.ndim > 2:
        raise RuntimeError(f"cov(): expected two or fewer dimensions, but got {input.ndim}")
    rows = input if input.ndim == 2 else input.reshape(1, input.numel())
    weights = rows.new_ones(rows.shape[1])
    for given in (fweights, aweights):
        if given is not None:
            message = "cov(): expected a weight of 0 or more for each observation"
            require(given.ndim <= 1 and given.numel() == len(weights), message)
            require_all(given >= 0, message)
            weights = weights * given
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    return (centred @ (centred * weights).T / (total - lost).clamp(min=0)).squeeze()


@publish()
def corrcoef(input: Tensor) -> Tensor:
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    return (covariance / deviations[:, None] / deviations).clamp(-1, 1)
