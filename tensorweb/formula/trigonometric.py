"""The circular functions and their inverses, within 4 ulp for every argument (`tan`, 6 ulp)."""

from __future__ import annotations

from math import inf, nan, pi

from tensorweb.core.dtypes import int32
from tensorweb.formula import coefficients
from tensorweb.formula.expression import (
    Expr,
    bitcast,
    cast,
    eq,
    maximum,
    muladd,
    ne,
    round_even,
    sqrt,
    where,
)
from tensorweb.formula.floats import (
    FORMATS,
    bits_of,
    choose,
    isfinite,
    isinf,
    isnan,
    polynomial,
    signbit,
    with_sign,
)
from tensorweb.formula.function import function, rarely

_MODERATE = 2.0**11  # a count of quarter turns below this has 11 bits


def _high_product(a: Expr, b: Expr) -> Expr:
    """The upper word of the product of two unsigned words."""
    half = 4 * a.dtype.itemsize
    mask = (1 << half) - 1
    a_low, a_high, b_low, b_high = a & mask, a >> half, b & mask, b >> half
    middle = a_low * b_high + (a_low * b_low >> half)
    return a_high * b_high + (middle >> half) + (a_high * b_low + (middle & mask) >> half)


def _digits_of_two_over_pi(exponent: Expr, x: Expr) -> list[Expr]:
    """The three words of 2 / π that matter to a float like `x` with this exponent.

    Earlier digits add only whole turns, and later ones are too small.
    """
    width, fraction_bits, bias, _, unsigned = FORMATS[x.dtype]
    places = (bias + 1) // width
    skipped = fraction_bits + 2
    words = [
        cast(coefficients.TWO_OVER_PI >> 1280 + skipped - width * (number + 1), unsigned)
        for number in range(places + 3)
    ]
    while places := places // 2:
        is_further = ne(exponent & places * width, 0)
        words = [where(is_further, words[n + places], words[n]) for n in range(places + 3)]
    shift = exponent & width - 1
    return [words[n] << shift | words[n + 1] >> 1 >> (shift ^ width - 1) for n in range(3)]


def _quarter_turns(x: Expr) -> tuple[Expr, Expr]:
    """A count q, right in its last two bits, and an r below 1, with `abs(x) = q π/2 + r`."""
    is_large = rarely(abs(x) > _MODERATE)
    count, remainder = (where(is_large, *pair) for pair in zip(_many_turns(x), _few_turns(x)))
    return count, remainder


def _few_turns(x: Expr) -> tuple[Expr, Expr]:
    """Cody and Waite's reduction: π/2 in parts so short that their products with q are exact."""
    form, scale = FORMATS[x.dtype], 256
    count, remainder = round_even(abs(x) * (2 / pi)), abs(x)
    left = (1 << 1280 + scale) // coefficients.TWO_OVER_PI
    for digits in [form.fraction_bits - 10] * 3 + [form.fraction_bits + 1]:
        dropped = left.bit_length() - digits
        part = left >> dropped << dropped
        remainder, left = muladd(count, -part / 2**scale, remainder), left - part
    return cast(cast(count, int32), form.signed), remainder


def _many_turns(x: Expr) -> tuple[Expr, Expr]:
    """Payne and Hanek's reduction. It is done in integers, so it holds for the largest floats."""
    width, fraction_bits, bias, signed, unsigned = FORMATS[x.dtype]
    size = abs(x)
    bits = bitcast(size, unsigned)
    significand = bits & (1 << fraction_bits) - 1 | 1 << fraction_bits
    first, second, third = _digits_of_two_over_pi((bits >> fraction_bits) - bias, x)

    # The upper word holds two bits of quarter turns, then their fraction. Both words are read as
    # signed, so that a remainder just below zero keeps its digits.
    lower = significand * second
    upper = significand * first + _high_product(significand, second) + (lower >> width - 1)
    count = bitcast(upper + (1 << width - 3) >> width - 2, signed)

    def as_float(word: Expr) -> Expr:
        return cast(bitcast(word, signed), x.dtype)

    last = as_float(significand) * as_float(third >> 1)
    low = muladd(last, 2.0 ** (1 - width), as_float(lower))
    fraction = muladd(low, 2.0 ** (2 - width), as_float(upper << 2))
    return count, where(isfinite(x), fraction * (pi / 2 * 2.0**-width), nan)


def _small_sin_cos(r: Expr) -> tuple[Expr, Expr]:
    square = r * r
    sine = muladd(r * square, polynomial(square, coefficients.SIN[r.dtype]), r)
    return sine, polynomial(square, (1, *coefficients.COS[r.dtype]))


def sin_pi(t: Expr) -> Expr:
    """The sine of `π t`, for t from -1/2 to 1/2."""
    sine, cosine = _small_sin_cos(t * (pi / 2))
    return 2 * sine * cosine


def cos_pi(t: Expr) -> Expr:
    """The cosine of `π t`, for t from -1/2 to 1/2. It is exactly 0 at both ends."""
    return sin_pi(0.5 - abs(t))


def _turned_sine(count: Expr, r: Expr) -> Expr:
    sine, cosine = _small_sin_cos(r)
    value = where(eq(count & 1, 0), sine, cosine)
    return bitcast(bits_of(value) ^ count >> 1 << FORMATS[r.dtype].width - 1, r.dtype)


@function(lambda grad, result, x: grad * cos(x))  # type: ignore[has-type]
def sin(x: Expr) -> Expr:
    count, r = _quarter_turns(x)
    return _turned_sine(where(signbit(x), count + 2, count), r)


@function(lambda grad, result, x: -grad * sin(x))
def cos(x: Expr) -> Expr:
    count, r = _quarter_turns(x)
    return _turned_sine(count + 1, r)


@function(lambda grad, result, x: grad * (1 + result * result))
def tan(x: Expr) -> Expr:
    count, r = _quarter_turns(x)
    sine, cosine = _small_sin_cos(r)
    is_even = eq(count & 1, 0)
    value = where(is_even, sine, -cosine) / where(is_even, cosine, sine)
    return where(signbit(x), -value, value)


def _first_quadrant_angle(rise: Expr, run: Expr) -> Expr:
    is_steep = rise > run
    ratio = where(is_steep, run, rise) / where(is_steep, rise, run)
    square = ratio * ratio
    angle = muladd(ratio * square, polynomial(square, coefficients.ATAN[rise.dtype]), ratio)
    return where(is_steep, pi / 2 - angle, angle)


def _over_squared_distance(top: Expr, y: Expr, x: Expr) -> Expr:
    squared = x * x + y * y
    return where(eq(squared, 0), 0, top / squared)


@function(
    lambda grad, result, y, x: _over_squared_distance(grad * x, y, x),
    lambda grad, result, y, x: _over_squared_distance(-grad * y, y, x),
)
def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    diagonal = choose(eq(rise, 0), 0, pi / 4, x.dtype)
    angle = where(eq(rise, run), diagonal, _first_quadrant_angle(rise, run))
    return with_sign(where(signbit(x), pi - angle, angle), y)


@function(lambda grad, result, x: grad / (x * x + 1))
def atan(x: Expr) -> Expr:
    return with_sign(_first_quadrant_angle(abs(x), cast(1, x.dtype)), x)


def _other_side(x: Expr) -> Expr:
    return sqrt((1 - x) * (1 + x))


@function(lambda grad, result, x: grad / _other_side(x))
def asin(x: Expr) -> Expr:
    return with_sign(_first_quadrant_angle(abs(x), _other_side(x)), x)


@function(lambda grad, result, x: -grad / _other_side(x))
def acos(x: Expr) -> Expr:
    angle = _first_quadrant_angle(_other_side(x), abs(x))
    return where(x < 0, pi - angle, angle)


@function(
    lambda grad, result, x, y: grad * (x / result),
    lambda grad, result, x, y: grad * (y / result),
)
def hypot(x: Expr, y: Expr) -> Expr:
    # A power of two brings the squares into range without rounding.
    reach = 2.0 ** (FORMATS[x.dtype].bias // 3)
    longer = maximum(abs(x), abs(y))
    growth = choose(longer < 1 / reach, reach * reach * 64, 1, x.dtype)
    factor = where(longer > reach, 1 / (reach * reach), growth)
    a, b = x * factor, y * factor
    length = where(isnan(longer), nan, sqrt(muladd(a, a, b * b)) / factor)
    return where(isinf(x) | isinf(y), inf, length)
