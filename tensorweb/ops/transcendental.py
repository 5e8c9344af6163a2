"""Roots, exponentials, logarithms, and circular, hyperbolic and special functions."""

from __future__ import annotations

from functools import lru_cache
from math import log, nan, pi

from tensorweb.formula import exponential, expression, special, trigonometric
from tensorweb.formula.expression import Expr, eq, maximum, where
from tensorweb.formula.floats import isinf, isnan
from tensorweb.formula.function import Function, function
from tensorweb.ops.elementwise import binary, only_floating, unary
from tensorweb.ops.pointwise import Pointwise, floating
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


@function(lambda grad, result, x: -0.5 * grad * (result * result * result))
def inverse_root(x: Expr) -> Expr:
    return 1 / expression.sqrt(x)


# The gradients of these are cheapest from the result.
unary("sqrt", expression.sqrt, floating, reuses_result=True)
unary("rsqrt", inverse_root, floating, reuses_result=True)
unary("exp", exponential.exp, floating, reuses_result=True)
unary("exp2", exponential.exp2, floating, reuses_result=True)
unary("expm1", exponential.expm1, floating, reuses_result=True)
unary("sigmoid", exponential.sigmoid, floating, reuses_result=True)
unary("tanh", exponential.tanh, floating, reuses_result=True)
unary("tan", trigonometric.tan, floating, reuses_result=True)
unary("erfinv", special.erfinv, floating, reuses_result=True)

unary("log", exponential.log, floating)
unary("log2", exponential.log2, floating)
unary("log10", exponential.log10, floating)
unary("log1p", exponential.log1p, floating)
unary("sin", trigonometric.sin, floating)
unary("cos", trigonometric.cos, floating)
unary("asin arcsin", trigonometric.asin, floating)
unary("acos arccos", trigonometric.acos, floating)
unary("atan arctan", trigonometric.atan, floating)
unary("sinh", exponential.sinh, floating)
unary("cosh", exponential.cosh, floating)
unary("asinh arcsinh", exponential.asinh, floating)
unary("acosh arccosh", exponential.acosh, floating)
unary("atanh arctanh", exponential.atanh, floating)
unary("erf", special.erf, floating)
unary("erfc", special.erfc, floating)
unary("lgamma", special.lgamma, floating)
unary("digamma", special.digamma, floating)
unary("deg2rad", lambda x: x * (pi / 180), floating)
unary("rad2deg", lambda x: x * (180 / pi), floating)
unary("sinc", lambda x: _sinc(x * pi), floating)
binary("atan2 arctan2", trigonometric.atan2, floating)
binary("hypot", trigonometric.hypot, only_floating)


def _times_power_of_two(x: Expr, exponent: Expr) -> Expr:
    """In two factors, because one may overflow although the product does not."""
    half = where(isinf(exponent), 0, expression.trunc(exponent / 2))
    return x * exponential.exp2(half) * exponential.exp2(exponent - half)


binary("ldexp", _times_power_of_two, floating)


def _sinc(angle: Expr) -> Expr:
    is_zero = eq(angle, 0)
    # The series gives the right derivatives at 0.
    return where(
        is_zero, 1 - angle * angle / 6, trigonometric.sin(angle) / where(is_zero, 1, angle)
    )


def times_logarithm(logarithm: Function, offset: int) -> Function:
    """`x * logarithm(y)`, but 0 where x is 0. The logarithm is that of `y + offset`."""

    @function(
        lambda grad, result, x, y: where(eq(x, 0) & (y <= -offset), 0, grad * logarithm(y)),
        lambda grad, result, x, y: grad * x / (y + offset),
    )
    def product(x: Expr, y: Expr) -> Expr:
        return where(eq(x, 0) & ~isnan(y), 0, x * logarithm(y))

    return product


binary("xlogy", times_logarithm(exponential.log, 0), floating)


def _log_of_sum(unit: float) -> Function:
    """`log(exp(unit * a) + exp(unit * b)) / unit`."""

    @function(
        lambda grad, result, a, b: grad * exponential.sigmoid((a - b) * unit),
        lambda grad, result, a, b: grad * exponential.sigmoid((b - a) * unit),
    )
    def log_of_sum(a: Expr, b: Expr) -> Expr:
        excess = exponential.log1p(exponential.exp(-abs(a - b) * unit)) / unit
        return where(isinf(a) & eq(a, b), a, maximum(a, b) + excess)

    return log_of_sum


logaddexp = binary("logaddexp", _log_of_sum(1), only_floating, in_place=False)
binary("logaddexp2", _log_of_sum(exponential.LN2), only_floating, in_place=False)


@function(lambda grad, result, p: where((p < 0) | (p > 1), nan, grad / (p * (1 - p))))
def log_odds(p: Expr) -> Expr:
    return exponential.log(p / (1 - p))


def _limited_log_odds(p: Expr, margin: Expr) -> Expr:
    return log_odds(where(p < margin, margin, where(p > 1 - margin, 1 - margin, p)))


_logit = Pointwise("Logit", log_odds, floating)
_limited_logit = Pointwise("Logit", _limited_log_odds, floating)


@publish(in_place=True)
def logit(input: Tensor, eps: float | None = None, *, into: Tensor | None = None) -> Tensor:
    return _logit(input, into=into) if eps is None else _limited_logit(input, eps, into=into)


@lru_cache(maxsize=32)
def _polygamma_of(order: int) -> Pointwise:
    if order < 0:
        raise RuntimeError("polygamma(n, x) does not support negative n.")
    return Pointwise("Polygamma", special.polygamma(order), floating)


@publish(method=False)
def polygamma(n: int, input: Tensor) -> Tensor:
    return _polygamma_of(int(n))(input)


Tensor.polygamma = lambda self, n: polygamma(n, self)  # type: ignore[attr-defined]
Tensor.polygamma_ = lambda self, n: _polygamma_of(int(n))(self, into=self)  # type: ignore[attr-defined]


@publish(in_place=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    if p < 1:
        raise RuntimeError("p has to be greater than or equal to 1")
    total = sum(((input - step / 2).lgamma() for step in range(1, p)), input.lgamma())
    return total + p * (p - 1) / 4 * log(pi)
