"""Remainders and whole quotients. The remainders are exact."""

from __future__ import annotations

from math import nan

from tensorweb.formula.expression import Expr, cast, eq, floor, maximum, ne, rem, trunc, where
from tensorweb.formula.floats import FORMATS, copysign, decompose, isfinite, isnan, scale, with_sign
from tensorweb.formula.function import function, rarely


@function(lambda grad, *_: grad, lambda grad, result, x, y: -grad * trunc(x / y))
def fmod(x: Expr, y: Expr) -> Expr:
    """For floats. With `x = a * 2 ** i` and `y = b * 2 ** j`, it finds `a * 2 ** (i - j) mod b`."""
    (a, i), (b, j) = decompose(x), decompose(y)
    modulus = cast(b, x.dtype)

    def multiply(first: Expr, second: Expr) -> Expr:
        # The quotient is off by a few at most, so the difference fits although the products wrap.
        quotient = cast(cast(first, x.dtype) * cast(second, x.dtype) / modulus, b.dtype)
        return rem(first * second - quotient * b, b)

    # One shift takes the leading bits of the gap. Each further bit takes a squaring.
    form = FORMATS[x.dtype]
    gap, squarings = maximum(i - j, 0), (2 * form.bias // (form.width - 2)).bit_length()
    power = rem(1 << (gap >> squarings), b)
    for bit in reversed(range(squarings)):
        power = multiply(power, power << (gap >> bit & 1))
    power = where(rarely(gap >= form.fraction_bits), power, 1 << (gap & form.width - 1))
    left = multiply(rem(a, b), power)
    size = scale(cast(where(left < 0, left + b, left), x.dtype), cast(j, x.dtype))
    is_defined = isfinite(x) & ~isnan(y) & ne(y, 0)
    return where(is_defined, where(abs(x) < abs(y), x, with_sign(size, x)), nan)


def truncated_remainder(x: Expr, y: Expr) -> Expr:
    """The remainder with the sign of `x`, for floats and integers."""
    return fmod(x, y) if x.dtype.is_floating_point else rem(x, y)


def _has_other_sign(left: Expr, y: Expr) -> Expr:
    return ne(left, 0) & ne(left < 0, y < 0)


@function(None, None)
def floor_divide(x: Expr, y: Expr) -> Expr:
    """Python's `x // y`. A float divided by zero gives what `x / y` does."""
    left = truncated_remainder(x, y)
    borrow = cast(_has_other_sign(left, y), x.dtype)
    if not x.dtype.is_floating_point:
        return x / y - borrow
    nearly = (x - left) / y - borrow
    whole = floor(nearly) + cast(nearly - floor(nearly) > 0.5, x.dtype)
    return where(eq(y, 0), x / y, where(eq(nearly, 0), copysign(nearly, x / y), whole))


@function(lambda grad, *_: grad, lambda grad, result, x, y: -grad * floor_divide(x, y))
def remainder(x: Expr, y: Expr) -> Expr:
    """Python's `x % y`."""
    left = truncated_remainder(x, y)
    return where(_has_other_sign(left, y), left + y, left)
