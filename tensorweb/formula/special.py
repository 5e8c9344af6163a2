"""The error function and the gamma function, with their relatives.

Each is within 8 ulp of the true value. Near the roots of `digamma`, and of all the gamma family
at negative arguments, the error is that small only beside the terms that cancel there.
"""

from __future__ import annotations

import math
from functools import lru_cache
from math import factorial, inf, nan, pi

from tensorweb.core.dtypes import float32
from tensorweb.formula import coefficients
from tensorweb.formula.exponential import EXP_LIMITS, exp, exp_of_sum, log, whole_power
from tensorweb.formula.expression import (
    Expr,
    eq,
    minimum,
    muladd,
    round_even,
    sqrt,
    where,
)
from tensorweb.formula.floats import clamp, isinf, leading_half, polynomial, with_sign
from tensorweb.formula.function import Function, function
from tensorweb.formula.trigonometric import cos_pi, sin_pi

_ERF_SLOPE = 2 / math.sqrt(pi)
_HIGHEST_ORDER = 170  # of polygamma

# The Bernoulli numbers B2, B4, B6 and so on, of which asymptotic series are made.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _ratio(x: Expr, parts: tuple[tuple[float, ...], ...]) -> Expr:
    return polynomial(x, parts[0]) / polynomial(x, parts[1])


def _exp_of_square(size: Expr, sign: int) -> Expr:
    """`exp(sign * size²)`, without rounding the square."""
    size = minimum(size, math.sqrt(EXP_LIMITS[size.dtype]))
    head = leading_half(size)
    return exp_of_sum(head * head * sign, (size - head) * (size + head) * sign)


def _scaled_tail(size: Expr) -> Expr:
    """`exp(size²) erfc(size)`, for a size that is not negative."""
    place = where(isinf(size), 1, (size - 4) / (size + 4))
    return polynomial(place, coefficients.ERFC[size.dtype]) * 0.5 / (size + 0.5)


def _small_erf(x: Expr) -> Expr:
    return x * polynomial(x * x, coefficients.ERF[x.dtype])


@function(lambda grad, result, x: grad * _ERF_SLOPE * exp(-x * x))
def erf(x: Expr) -> Expr:
    if x.dtype is float32:
        # Past the fitted range the ratio stands still, so the product passes 1 and is clamped.
        return clamp(x * _ratio(minimum(x * x, 15.4), coefficients.ERF_RATIO), -1, 1)
    return where(abs(x) < 1, _small_erf(x), with_sign(1 - erfc(abs(x)), x))


@function(lambda grad, result, x: grad * -_ERF_SLOPE * exp(-x * x))
def erfc(x: Expr) -> Expr:
    tail = _scaled_tail(abs(x)) * _exp_of_square(abs(x), -1)
    return where(abs(x) < 0.5, 1 - _small_erf(x), where(x < 0, 2 - tail, tail))


@function(lambda grad, result, x: grad * (2 * x * result - _ERF_SLOPE))
def erfcx(x: Expr) -> Expr:
    """`exp(x²) erfc(x)`."""
    tail = _scaled_tail(abs(x))
    return where(x < 0, 2 * _exp_of_square(abs(x), 1) - tail, tail)


@function(lambda grad, result, x: grad * exp(result * result) / _ERF_SLOPE)
def erfinv(x: Expr) -> Expr:
    size = abs(x)
    depth = sqrt(abs(log((1 - size) * (1 + size))))
    root = size * _ratio(depth, coefficients.ERFINV_RATIO)
    # One step of Halley's method triples the digits.
    excess = where(root < 0.5, _small_erf(root) - size, 1 - size - erfc(root))
    root = root - excess / muladd(root, excess, _ERF_SLOPE * exp(-root * root))
    return with_sign(where(eq(size, 1), inf, root), x)


def _asymptotic(inverse: Expr, weights: list[float]) -> Expr:
    """The sum over k of `weights[k] B(2k + 2) inverse ** 2k`, as far as the dtype can tell."""
    terms = [weight * number for weight, number in zip(weights, _BERNOULLI, strict=True)]
    return polynomial(inverse * inverse, terms[: inverse.dtype.itemsize])


@function(lambda grad, result, x: grad * digamma(x))
def lgamma(x: Expr) -> Expr:
    is_reflected = x < -0.5
    z = where(is_reflected, -x, x)

    # Small arguments step to 2 + t by Γ(z + 1) = z Γ(z). Large ones take Stirling's series.
    whole = round_even(z)
    t = z - whole
    product = where(whole < 1, abs(z) * (1 + z), where(whole < 2, z, 1))
    for step in range(2, 8):
        product = where(whole > step, product * (t + step), product)
    is_large = z > 8
    logarithm = log(where(is_large, z, product))
    stepped = where(whole < 2, -logarithm, logarithm)
    small = muladd(t, polynomial(t, coefficients.LGAMMA[x.dtype]), stepped)
    series = _asymptotic(1 / z, [1 / (k * (k - 1)) for k in range(2, 18, 2)]) / z
    large = muladd(z - 0.5, logarithm - 1, series + (math.log(2 * pi) - 1) / 2)
    direct = where(is_large, large, small)

    reflected = where(eq(t, 0), inf, -log(abs(z * sin_pi(t)) / pi) - direct)
    return where(isinf(x), inf, where(is_reflected, reflected, direct))


def _positive_polygamma(order: int, z: Expr) -> Expr:
    """Some steps of the recurrence, and then the asymptotic series."""
    steps = 3 * z.dtype.itemsize // 2 + order
    inverse = 1 / (z + steps)
    weights = [
        factorial(k + order - 1) / (factorial(k) * factorial(order)) for k in range(2, 18, 2)
    ]
    total = muladd(_asymptotic(inverse, weights), inverse, 0.5) * inverse
    total = (total + 1 / order) * whole_power(inverse, order) if order else total - log(z + steps)
    for step in reversed(range(steps)):
        total = total + whole_power(1 / (z + step if step else z), order + 1)
    return total * float((-1) ** (order + 1) * factorial(order))


def _cotangent_derivative(order: int, x: Expr) -> Expr:
    """A derivative of `π cot(π x)`, which is a polynomial in the cotangent."""
    terms = [0.0, pi]
    for _ in range(order):
        slopes = [-pi * power * term for power, term in enumerate(terms)][1:]
        terms = [a + b for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    t = x - round_even(x)
    return polynomial(cos_pi(t) / sin_pi(t), terms)


@lru_cache(maxsize=32)
def polygamma(order: int) -> Function:
    """The derivative of `digamma` of this order, as a function."""
    if order > _HIGHEST_ORDER:
        raise NotImplementedError(
            f"polygamma(n, x) takes n up to {_HIGHEST_ORDER}, not {order}: "
            "beyond that, the factorial of n overflows float64"
        )

    @function(lambda grad, result, x: grad * polygamma(order + 1)(x))
    def polygamma_of_order(x: Expr) -> Expr:
        direct = _positive_polygamma(order, where(x < 0, 1 - x, x))
        reflected = direct * (-1) ** order - _cotangent_derivative(order, x)
        at_pole = nan if order == 0 else inf * (-1) ** (order + 1)
        return where(x < 0, where(eq(x, round_even(x)), at_pole, reflected), direct)

    return polygamma_of_order


digamma: Function = polygamma(0)
