"""Exponentials, logarithms, powers and the hyperbolic functions.

Each is within 4 ulp of the true value, unless it says otherwise.
"""

from __future__ import annotations

import math
from math import inf, nan

from tensorweb.core.dtypes import float32, float64
from tensorweb.formula import coefficients
from tensorweb.formula.expression import (
    Expr,
    bitcast,
    cast,
    eq,
    muladd,
    ne,
    round_even,
    sqrt,
    trunc,
    where,
)
from tensorweb.formula.floats import (
    FORMATS,
    bits_of,
    choose,
    clamp,
    isinf,
    isnan,
    leading_half,
    polynomial,
    power_of_two,
    scale,
    signbit,
    with_sign,
)
from tensorweb.formula.function import function

LN2, LN10 = math.log(2), math.log(10)

# Each is a short head, whose product with any exponent is exact, and the rest.
_LN2_PARTS = 0.693145751953125, 1.4286068203094173e-06
_LOG10_2_PARTS = 0.301025390625, 4.605038981195214e-06

# Past these, exp is 0 or infinite, and `scale` still covers them.
EXP_LIMITS = {float32: 170, float64: 1400}

_HUGE = 2.0**28  # beside its square, 1 is lost


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """A whole number n and a small r, for which `x = n log(2) + r`."""
    whole = round_even(x * (1 / LN2))
    return whole, _take_away(whole, x)


def _take_away(whole: Expr, x: Expr) -> Expr:
    return muladd(whole, -_LN2_PARTS[1], muladd(whole, -_LN2_PARTS[0], x))


def _small_exp(r: Expr) -> Expr:
    return polynomial(r, (1, 1, *coefficients.EXP[r.dtype]))


def _moderate_expm1(x: Expr) -> Expr:
    """`exp(x) - 1` where `exp(x)` is a normal number."""
    whole, r = _reduce(x)
    power = power_of_two(whole)
    return muladd(power, muladd(r * r, polynomial(r, coefficients.EXP[r.dtype]), r), power - 1)


def _limited(x: Expr) -> Expr:
    return clamp(x, -EXP_LIMITS[x.dtype], EXP_LIMITS[x.dtype])


def exp_of_sum(head: Expr, rest: Expr) -> Expr:
    """`exp(head + rest)` without rounding the sum, which must lie within `EXP_LIMITS`."""
    whole = round_even((head + rest) * (1 / LN2))
    return scale(_small_exp(_take_away(whole, head) + rest), whole)


@function(lambda grad, result, x: grad * result)
def exp(x: Expr) -> Expr:
    whole, r = _reduce(_limited(x))
    return scale(_small_exp(r), whole)


@function(lambda grad, result, x: grad * result)
def quick_exp(x: Expr) -> Expr:
    """A shorter `exp`, which may round denormals to 0 and the top half-octave to infinity.

    A GPU may use its own instruction, whose error grows by 2 ulp for each unit of `abs(x)`.
    """
    bias = FORMATS[x.dtype].bias
    whole, r = _reduce(clamp(x, -bias * LN2, (bias + 1) * LN2))
    return _small_exp(r) * power_of_two(whole)


@function(lambda grad, result, x: grad * result * LN2)
def exp2(x: Expr) -> Expr:
    x = _limited(x)
    whole = round_even(x)
    return scale(_small_exp((x - whole) * LN2), whole)


@function(lambda grad, result, x: grad * (result + 1))
def expm1(x: Expr) -> Expr:
    return with_sign(where(abs(x) < 40, _moderate_expm1(_limited(x)), exp(x) - 1), x)


@function(lambda grad, result, x: grad * (1 - result) * result)
def sigmoid(x: Expr) -> Expr:
    """For negative x, it has the errors of `quick_exp`."""
    return 1 / (1 + quick_exp(-x))


@function(lambda grad, result, x: grad * (1 - result * result))
def tanh(x: Expr) -> Expr:
    grown = _moderate_expm1(clamp(x + x, -40, 40))
    return with_sign(grown / (grown + 2), x)


def _half_exp(x: Expr) -> Expr:
    whole, r = _reduce(_limited(x))
    return scale(_small_exp(r), whole - 1)


@function(lambda grad, result, x: grad * cosh(x))  # type: ignore[has-type]
def sinh(x: Expr) -> Expr:
    size = abs(x)
    grown = _moderate_expm1(_limited(size))
    return with_sign(where(size < 20, (grown + grown / (grown + 1)) * 0.5, _half_exp(size)), x)


@function(lambda grad, result, x: grad * sinh(x))
def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _split_normal(x: Expr) -> tuple[Expr, Expr]:
    """A whole number e and a small f, for which a positive, normal x is `2 ** e * (1 + f)`."""
    form = FORMATS[x.dtype]
    # The bits of about sqrt(1/2), which is where 1 + f starts.
    start = (form.bias - 1 << form.fraction_bits) + (0x3504F3 << form.fraction_bits - 23)
    exponent = bits_of(x) - start >> form.fraction_bits
    significand = bitcast(bits_of(x) - (exponent << form.fraction_bits), x.dtype)
    return cast(exponent, x.dtype), significand - 1


def _split(x: Expr) -> tuple[Expr, Expr]:
    """`_split_normal` for denormals too."""
    is_tiny = x < 2.0**-100
    exponent, fraction = _split_normal(where(is_tiny, x * 2.0**64, x))
    return where(is_tiny, exponent - 64, exponent), fraction


def _small_log1p(f: Expr) -> Expr:
    """It is `2 atanh(s)`, arranged so that rounding errors fall on the small terms."""
    s = f / (2 + f)
    square = s * s
    return f - s * (f - square * polynomial(square, coefficients.ATANH[f.dtype]))


def _add_octaves(exponent: Expr, parts: tuple[float, float], rest: Expr) -> Expr:
    return muladd(exponent, parts[0], muladd(exponent, parts[1], rest))


def _log_or_special(x: Expr, usual: Expr) -> Expr:
    return where(x > 0, where(x < inf, usual, inf), choose(eq(x, 0), -inf, nan, x.dtype))


@function(lambda grad, result, x: grad / x)
def log(x: Expr) -> Expr:
    exponent, fraction = _split(x)
    return _log_or_special(x, _add_octaves(exponent, _LN2_PARTS, _small_log1p(fraction)))


@function(lambda grad, result, x: grad / (x * LN2))
def log2(x: Expr) -> Expr:
    exponent, fraction = _split(x)
    return _log_or_special(x, muladd(_small_log1p(fraction), 1 / LN2, exponent))


@function(lambda grad, result, x: grad / (x * LN10))
def log10(x: Expr) -> Expr:
    exponent, fraction = _split(x)
    rest = _small_log1p(fraction) * math.log10(math.e)
    return _log_or_special(x, _add_octaves(exponent, _LOG10_2_PARTS, rest))


@function(lambda grad, result, x: grad / (1 + x))
def log1p(x: Expr) -> Expr:
    exponent, fraction = _split_normal(1 + x)
    rest = _small_log1p(where(eq(exponent, 0), x, fraction))
    return with_sign(_log_or_special(1 + x, _add_octaves(exponent, _LN2_PARTS, rest)), x)


def _log_of_root_sum(x: Expr, less_one: Expr) -> Expr:
    """`log(x + sqrt(x² ± 1))`, given that sum less 1 for any x whose square is safe."""
    is_huge = x > _HUGE
    return log1p(where(is_huge, x - 1, less_one)) + choose(is_huge, LN2, 0, x.dtype)


@function(lambda grad, result, x: grad / sqrt(x * x + 1))
def asinh(x: Expr) -> Expr:
    size, square = abs(x), x * x
    return with_sign(_log_of_root_sum(size, size + square / (1 + sqrt(1 + square))), x)


@function(lambda grad, result, x: grad / sqrt(x * x - 1))
def acosh(x: Expr) -> Expr:
    return where(x < 1, nan, _log_of_root_sum(x, x - 1 + sqrt((x - 1) * (x + 1))))


@function(lambda grad, result, x: grad / (1 - x * x))
def atanh(x: Expr) -> Expr:
    size = abs(x)
    return with_sign(log1p((size + size) / (1 - size)) * 0.5, x)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a positive number to extra digits: a short head, and the rest."""
    exponent, f = _split(x)
    divisor = 2 + f
    s = f / divisor
    s_head, divisor_head = leading_half(s), leading_half(divisor)
    s_rest = (f - s_head * divisor_head - s_head * (f - (divisor_head - 2))) / divisor
    square = s * s
    series = muladd(s * square, polynomial(square, coefficients.ATANH[x.dtype]), 2 * s_rest)
    octaves, small = exponent * _LN2_PARTS[0], muladd(exponent, _LN2_PARTS[1], series)
    head = leading_half(octaves + 2 * s_head + small)
    return head, octaves - head + 2 * s_head + small


def _gradient_of_base(grad: Expr, result: Expr, x: Expr, y: Expr) -> Expr:
    return where(eq(y, 0), 0, grad * (y * pow(x, y - 1)))


@function(
    _gradient_of_base,
    lambda grad, result, x, y: grad * where(eq(x, 0) & (y >= 0), 0, result * log(x)),
)
def pow(x: Expr, y: Expr) -> Expr:
    """For floats. The error grows by up to 1 ulp for each factor of 2 ** 32 in the result."""
    size = abs(x)
    head, rest = _long_log(size)
    y_head = leading_half(y)
    power = exp_of_sum(y_head * head, muladd(y - y_head, head, y * rest))

    is_whole = eq(trunc(y), y)
    power = where(is_whole & (y > 0) & eq(trunc(x), x), round_even(power), power)
    is_usual = (abs(y * head) < EXP_LIMITS[x.dtype]) & (size > 0) & (size < inf)
    power = where(is_usual, power, choose(eq(size > 1, y > 0), inf, 0, x.dtype))
    power = where(eq(size, 1), 1, power)
    power = where(signbit(x) & is_whole & ne(trunc(y * 0.5) * 2, y), -power, power)
    is_undefined = isnan(x) | isnan(y) | (x < 0) & ~isinf(x) & ~is_whole
    return where(eq(x, 1) | eq(y, 0), 1, where(is_undefined, nan, power))


def whole_power(x: Expr, exponent: int) -> Expr:
    """`x ** exponent` by multiplication, for an exponent that is known and not negative."""
    if exponent < 2:
        return x if exponent else cast(1, x.dtype)
    root = whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


@function(None, None)
def integer_pow(x: Expr, y: Expr) -> Expr:
    """It wraps on overflow. A negative exponent gives 0 unless the base is 1 or -1."""
    power, square = cast(1, x.dtype), x
    for bit in range(8 * x.dtype.itemsize - x.dtype.is_signed):
        power = where(ne(y & 1 << bit, 0), power * square, power)
        square = square * square
    return where((y < 0) & ne(x, 1) & ne(x, -1), 0, power)
