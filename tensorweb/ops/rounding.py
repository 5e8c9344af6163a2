"""Signs, rounding, limits, and the parts of a float."""

from __future__ import annotations

from collections.abc import Callable
from math import pi
from typing import Any

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.formula import expression, floats
from tensorweb.formula.expression import Expr, bitcast, cast, eq, ne, round_even, where
from tensorweb.formula.floats import isinf, isnan
from tensorweb.formula.function import function
from tensorweb.ops.elementwise import binary, numeric, only_floating, unary
from tensorweb.ops.pointwise import Operand, Pointwise, floating
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.ops.writes import greatest_finite
from tensorweb.tensor import Tensor


def _on_floats(primitive: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """Integers are whole already."""
    return lambda x: primitive(x) if x.dtype.is_floating_point else x


def _sign(x: Expr) -> Expr:
    return floats.sign(x) if x.dtype.is_signed else cast(x > 0, x.dtype)


Tensor.__abs__ = unary("abs absolute", abs, numeric)
unary("sign sgn", _sign)
unary("floor", _on_floats(expression.floor), numeric)
unary("ceil", _on_floats(expression.ceil), numeric)
unary("trunc fix", _on_floats(expression.trunc), numeric)
unary("frac", lambda x: x - expression.trunc(x), only_floating)
unary("angle", lambda x: where(isnan(x), x, cast(x < 0, x.dtype) * pi), floating, in_place=False)
binary("copysign", floats.copysign, floating)

_round = Pointwise("Round", _on_floats(round_even), numeric)
_round_fine = Pointwise("Round", lambda x, scale: round_even(x * scale) / scale, only_floating)
_round_coarse = Pointwise("Round", lambda x, unit: round_even(x / unit) * unit, only_floating)


@publish(in_place=True)
def round(input: Tensor, *, decimals: int = 0, into: Tensor | None = None) -> Tensor:
    if not decimals:
        return _round(input, into=into)
    only_floating(input.dtype)
    return (_round_fine if decimals > 0 else _round_coarse)(input, 10.0 ** abs(decimals), into=into)


@function(
    lambda grad, result, x, least: where(x >= least, grad, 0),
    lambda grad, result, x, least: where(x < least, grad, 0),
)
def _at_least(x: Expr, least: Expr) -> Expr:
    """Unlike `maximum`, it gives the whole gradient to `x` in a tie."""
    return expression.maximum(x, least)


@function(
    lambda grad, result, x, greatest: where(x <= greatest, grad, 0),
    lambda grad, result, x, greatest: where(x > greatest, grad, 0),
)
def _at_most(x: Expr, greatest: Expr) -> Expr:
    return expression.minimum(x, greatest)


_clamp_min = Pointwise("ClampMin", _at_least)
_clamp_max = Pointwise("ClampMax", _at_most)
_clamp = Pointwise("Clamp", lambda x, least, greatest: _at_most(_at_least(x, least), greatest))


@publish("clip", in_place=True)
def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    into: Tensor | None = None,
) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("clamp: At least one of 'min' or 'max' must not be None")
    if min is None:
        return _clamp_max(input, max, into=into)
    return _clamp_min(input, min, into=into) if max is None else _clamp(input, min, max, into=into)


@publish(in_place=True)
def clamp_min(input: Tensor, min: Operand, *, into: Tensor | None = None) -> Tensor:
    return _clamp_min(input, min, into=into)


@publish(in_place=True)
def clamp_max(input: Tensor, max: Operand, *, into: Tensor | None = None) -> Tensor:
    return _clamp_max(input, max, into=into)


maximum = binary("maximum", expression.maximum, in_place=False)
minimum = binary("minimum", expression.minimum, in_place=False)
binary("fmax", lambda a, b: where((a >= b) | isnan(b), a, b), in_place=False)
binary("fmin", lambda a, b: where((a <= b) | isnan(b), a, b), in_place=False)
binary("heaviside", lambda x, at_zero: where(eq(x, 0), at_zero, cast(x > 0, x.dtype)))

_nan_to_num = Pointwise(
    "NanToNum",
    lambda x, nan, high, low: where(isnan(x), nan, where(isinf(x), where(x > 0, high, low), x)),
)


@publish(in_place=True)
def nan_to_num(
    input: Tensor,
    nan: Number | None = 0.0,
    posinf: Number | None = None,
    neginf: Number | None = None,
    *,
    into: Tensor | None = None,
) -> Tensor:
    if not input.dtype.is_floating_point:
        return input.clone() if into is None else into
    greatest = greatest_finite(input.dtype)
    high, low = greatest if posinf is None else posinf, -greatest if neginf is None else neginf
    return _nan_to_num(input, nan or 0.0, high, low, into=into)


@function(lambda grad, result, x, target: where(ne(x, target), grad, 0), None)
def _next_after(x: Expr, target: Expr) -> Expr:
    """Floats of one sign are in the order of their bits."""
    bits = floats.bits_of(x)
    neighbour = bitcast(where(eq(x < target, x > 0), bits + 1, bits - 1), x.dtype)
    smallest = floats.with_sign(bitcast(cast(1, bits.dtype), x.dtype), target)
    moved = where(eq(x, target), target, where(eq(x, 0), smallest, neighbour))
    return where(isnan(x) | isnan(target), x + target, moved)


def _wide_floating(common: DType) -> DType:
    if common is not common.compute:
        raise NotImplementedError(f"nextafter is not available for {common}: use float32")
    return only_floating(common)


binary("nextafter", _next_after, _wide_floating)


def _binary_exponent(x: Expr) -> Expr:
    """The e for which `abs(x) / 2 ** e` lies in [1/2, 1), as an integer."""
    significand, exponent = floats.decompose(x)
    _, shift = floats.decompose(cast(significand, x.dtype))
    exponent = exponent + shift + floats.FORMATS[x.dtype].fraction_bits + 1
    return cast(where(floats.isfinite(x) & ne(x, 0), exponent, 0), dtypes.int32)


_exponent = Pointwise("Frexp", _binary_exponent, only_floating)
_scaled_down = Pointwise("Frexp", lambda x, exponent: floats.scale(x, -exponent))


@publish()
def frexp(input: Tensor) -> Any:
    exponent = _exponent(input)
    return named("frexp", mantissa=_scaled_down(input, exponent), exponent=exponent)
