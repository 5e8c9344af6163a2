"""The sets in which parameters and samples must lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorweb as tw
from tensorweb.tensor import Tensor


class Constraint:
    """`check` gives a bool for each event, which is a block of the last `event_dim` axes."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        raise NotImplementedError


class _Where(Constraint):
    def __init__(self, title: str, test: Callable[[Any], Tensor], **traits: Any) -> None:
        self._title, self._test = title, test
        vars(self).update(traits)

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        bounds = [f"{name}={value}" for name, value in vars(self).items() if name.endswith("bound")]
        return f"{self._title}({', '.join(bounds)})"


def greater_than(lower_bound: Any) -> Constraint:
    return _Where("GreaterThan", lambda x: x > lower_bound, lower_bound=lower_bound)


def greater_than_eq(lower_bound: Any) -> Constraint:
    return _Where("GreaterThanEq", lambda x: x >= lower_bound, lower_bound=lower_bound)


def less_than(upper_bound: Any) -> Constraint:
    return _Where("LessThan", lambda x: x < upper_bound, upper_bound=upper_bound)


def interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    return _Where(
        "Interval",
        lambda x: (x >= lower_bound) & (x <= upper_bound),
        lower_bound=lower_bound,
        upper_bound=upper_bound,
    )


def _whole(title: str, among: Any) -> Constraint:
    def test(x: Tensor) -> Tensor:
        return among.check(x) & (x.frac() == 0) if x.is_floating_point() else among.check(x)

    bounds = {name: value for name, value in vars(among).items() if name.endswith("bound")}
    return _Where(title, test, is_discrete=True, **bounds)


def integer_interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    return _whole("IntegerInterval", interval(lower_bound, upper_bound))


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    if not reinterpreted_batch_ndims:
        return base_constraint
    axes = tuple(range(-reinterpreted_batch_ndims, 0))
    return _Where(
        f"Independent{base_constraint}".removesuffix("()"),
        lambda x: base_constraint.check(x).all(axes),
        event_dim=base_constraint.event_dim + reinterpreted_batch_ndims,
        is_discrete=base_constraint.is_discrete,
    )


def multinomial(upper_bound: int) -> Constraint:
    return _Where(
        "Multinomial",
        lambda x: (x >= 0).all(-1) & (x.sum(-1) <= upper_bound),
        event_dim=1,
        is_discrete=True,
    )


def _is_lower_cholesky(x: Tensor) -> Tensor:
    return (x.tril() == x).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    return x.isclose(x.mT, atol=1e-6).all((-2, -1)) & (tw.linalg.cholesky_ex(x).info == 0)


real = _Where("Real", lambda x: x == x)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
positive_chance = _Where("PositiveChance", lambda x: (x > 0) & (x <= 1))
nonnegative_integer = _whole("IntegerGreaterThan", greater_than_eq(0))
positive_integer = _whole("IntegerGreaterThan", greater_than_eq(1))
boolean = _Where("Boolean", lambda x: (x == 0) | (x == 1), is_discrete=True)
simplex = _Where(
    "Simplex", lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6), event_dim=1
)
one_hot = _Where(
    "OneHot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), event_dim=1, is_discrete=True
)
lower_cholesky = _Where("LowerCholesky", _is_lower_cholesky, event_dim=2)
positive_definite = _Where("PositiveDefinite", _is_positive_definite, event_dim=2)
