"""The anatomy of floats: signs, exponents and special values, and polynomials.

These work on bits where they can, because a shader compiler may reorder float arithmetic and may
assume that NaN never occurs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import (
    Expr,
    Value,
    bitcast,
    cast,
    eq,
    maximum,
    minimum,
    muladd,
    where,
    widen,
)
from tensorweb.formula.function import function


class Format(NamedTuple):
    """A float's width and fields, and the integer types of the same width."""

    width: int
    fraction_bits: int
    bias: int
    signed: DType
    unsigned: DType


FORMATS = {
    dtypes.float32: Format(32, 23, 127, dtypes.int32, dtypes.uint32),
    dtypes.float64: Format(64, 52, 1023, dtypes.int64, dtypes.uint64),
}


def bits_of(x: Expr) -> Expr:
    x = widen(x)
    return bitcast(x, FORMATS[x.dtype].signed)


def _infinity_bits(x: Expr) -> int:
    form = FORMATS[x.dtype.compute]
    return (2 * form.bias + 1) << form.fraction_bits


def _magnitude_bits(x: Expr) -> Expr:
    bits = bits_of(x)
    return bits & bits.dtype.limits()[1]


def _sign_bit(x: Expr) -> Expr:
    bits = bits_of(x)
    return bits & bits.dtype.limits()[0]


def isnan(x: Expr) -> Expr:
    if not x.dtype.is_floating_point:
        return cast(False, dtypes.bool_)
    return _magnitude_bits(x) > _infinity_bits(x)


def isinf(x: Expr) -> Expr:
    if not x.dtype.is_floating_point:
        return cast(False, dtypes.bool_)
    return eq(_magnitude_bits(x), _infinity_bits(x))


def isfinite(x: Expr) -> Expr:
    if not x.dtype.is_floating_point:
        return cast(True, dtypes.bool_)
    return _magnitude_bits(x) < _infinity_bits(x)


def signbit(x: Expr) -> Expr:
    return (bits_of(x) if x.dtype.is_floating_point else x) < 0


def sign(x: Expr) -> Expr:
    """-1, 0 or 1. NaN gives 0."""
    return cast(x > 0, x.dtype.compute) - cast(x < 0, x.dtype.compute)


def with_sign(magnitude: Expr, source: Expr) -> Expr:
    """Like `copysign` and quicker, for a first argument whose sign is clear or already right."""
    return bitcast(bits_of(magnitude) | _sign_bit(source), magnitude.dtype)


@function(lambda grad, result, x, source: grad * sign(x) * sign(result), None)
def copysign(x: Expr, source: Expr) -> Expr:
    return with_sign(abs(x), source)


def clamp(x: Expr, least: Value, greatest: Value) -> Expr:
    return minimum(maximum(x, least), greatest)


def choose(condition: Expr, if_true: float, if_false: float, dtype: DType) -> Expr:
    """`where` between two Python numbers."""
    return where(condition, cast(if_true, dtype), if_false)


def leading_half(x: Expr) -> Expr:
    """`x` cut to half of its digits, so that the product of two such numbers is exact."""
    dropped = FORMATS[x.dtype].fraction_bits // 2 + 1
    return bitcast(bits_of(x) & -(1 << dropped), x.dtype)


def _low_bits(whole: Expr, offset: int) -> Expr:
    """An integer whose low bits are `whole + offset`. It is quicker than a cast."""
    return bits_of(whole + (2 ** FORMATS[whole.dtype].fraction_bits + offset))


def power_of_two(whole: Expr) -> Expr:
    """`2 ** whole` for a normal result. One step below that gives 0, and one above, infinity."""
    form = FORMATS[whole.dtype]
    return bitcast(_low_bits(whole, form.bias) << form.fraction_bits, whole.dtype)


def scale(x: Expr, whole: Expr) -> Expr:
    """`x * 2 ** whole`, over twice the range of `power_of_two`."""
    form = FORMATS[x.dtype]
    both = _low_bits(whole, 2 * form.bias)
    first = both >> 1 << form.fraction_bits
    second = (both << form.fraction_bits) - first
    return x * bitcast(first, x.dtype) * bitcast(second, x.dtype)


def decompose(x: Expr) -> tuple[Expr, Expr]:
    """The integers `(m, e)` for which a finite `abs(x)` is `m * 2 ** e`."""
    form = FORMATS[x.dtype]
    bits = _magnitude_bits(x)
    steps = maximum((bits >> form.fraction_bits) - 1, 0)
    return bits - (steps << form.fraction_bits), steps - (form.bias + form.fraction_bits - 1)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule. The lowest power comes first."""
    total = cast(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = muladd(total, x, coefficient)
    return total
