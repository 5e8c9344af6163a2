"""Sums, products, quotients, remainders and powers."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.formula import division, exponential
from tensorweb.formula.expression import Expr, eq, minimum, rem, sqrt, trunc, where
from tensorweb.ops.checks import require_all
from tensorweb.ops.elementwise import (
    attach_operators,
    binary,
    integral,
    numeric,
    only_floating,
    unary,
)
from tensorweb.ops.pointwise import Operand, Pointwise, floating, result_type
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


def _counted(common: DType) -> DType:
    return dtypes.int64 if common is dtypes.bool_ else common


_add = Pointwise("Add", lambda a, b: a + b)
_add_scaled = Pointwise("Add", lambda a, b, alpha: a + alpha * b)
_sub = Pointwise("Sub", lambda a, b: a - b)
_sub_scaled = Pointwise("Sub", lambda a, b, alpha: a - alpha * b)
_div = Pointwise("Div", lambda a, b: a / b, floating)

_add.attach_operators("add")
_sub.attach_operators("sub")
_div.attach_operators("truediv")

mul = binary("mul multiply", lambda a, b: a * b, operator="mul")
Tensor.__neg__ = unary("neg negative", lambda x: -x)
Tensor.__pos__ = unary("positive", lambda x: x, in_place=False)
unary("reciprocal", lambda x: 1 / x, floating, reuses_result=True)
unary("square", lambda x: x * x, _counted)


def _factor(alpha: Any, *operands: Operand) -> Any:
    """A multiplier that leaves the dtype of the operands as it is."""
    dtype = result_type(*operands)
    if isinstance(alpha, float) and not dtype.is_floating_point:
        raise RuntimeError(f"For {dtype} tensors, the multiplier must not be a float: {alpha}")
    return bool(alpha) if dtype is dtypes.bool_ else alpha


@publish(in_place=True)
def add(
    input: Operand,
    other: Any,
    last: Tensor | None = None,
    *,
    alpha: Number = 1,
    into: Tensor | None = None,
) -> Tensor:
    """Like `addcmul` and `addcdiv`, it also takes the factor first, as many optimisers give it."""
    if last is not None:
        alpha, other = other, last
    if alpha == 1:
        return _add.compute(input, other, into=into)
    return _add_scaled(input, other, _factor(alpha, input, other), into=into)


@publish("subtract", in_place=True)
def sub(input: Operand, other: Operand, *, alpha: Number = 1, into: Tensor | None = None) -> Tensor:
    if alpha == 1:
        return _sub.compute(input, other, into=into)
    return _sub_scaled(input, other, _factor(alpha, input, other), into=into)


@publish(method=False)
def rsub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    return sub(other, input, alpha=alpha)


_addcmul = Pointwise("Addcmul", lambda x, a, b, value: x + value * a * b)
_addcdiv = Pointwise("Addcdiv", lambda x, a, b, value: x + value * a / b, only_floating)


@publish(in_place=True)
def addcmul(
    input: Tensor,
    tensor1: Any,
    tensor2: Tensor,
    last: Tensor | None = None,
    *,
    value: Number = 1,
    into: Tensor | None = None,
) -> Tensor:
    if last is not None:
        value, tensor1, tensor2 = tensor1, tensor2, last
    if isinstance(value, float) and not result_type(input, tensor1, tensor2).is_floating_point:
        value = int(value)
    return _addcmul(input, tensor1, tensor2, value, into=into)


@publish(in_place=True)
def addcdiv(
    input: Tensor,
    tensor1: Any,
    tensor2: Tensor,
    last: Tensor | None = None,
    *,
    value: Number = 1,
    into: Tensor | None = None,
) -> Tensor:
    if last is not None:
        value, tensor1, tensor2 = tensor1, tensor2, last
    return _addcdiv(input, tensor1, tensor2, value, into=into)


def _interpolate(start: Expr, end: Expr, weight: Expr) -> Expr:
    """It works from the nearer end, so that weights of 0 and 1 are exact."""
    gap = end - start
    return where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


_lerp = Pointwise("Lerp", _interpolate, only_floating)


@publish(in_place=True)
def lerp(input: Tensor, end: Tensor, weight: Operand, *, into: Tensor | None = None) -> Tensor:
    return _lerp(input, end, weight, into=into)


def _whole_quotient(a: Expr, b: Expr) -> Expr:
    return trunc(a / b) if a.dtype.is_floating_point else a / b


_ROUNDED = {
    "trunc": Pointwise("Div", _whole_quotient, numeric),
    "floor": Pointwise("Div", division.floor_divide, numeric),
}
_fmod = Pointwise("Fmod", division.truncated_remainder, numeric)
_remainder = Pointwise("Remainder", division.remainder, numeric)


def _divide(operation: Pointwise, input: Operand, other: Any, into: Tensor | None) -> Tensor:
    """Refuse an integer divisor of 0."""
    if not result_type(input, other).is_floating_point:
        require_all(other != 0, "ZeroDivisionError: integer division or modulo by zero")
    return operation(input, other, into=into)


@publish("divide", "true_divide", in_place=True)
def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, into: Tensor | None = None
) -> Tensor:
    if rounding_mode is None:
        return _div(input, other, into=into)
    if rounding_mode not in _ROUNDED:
        raise RuntimeError(
            "div expected rounding_mode to be one of None, 'trunc', or 'floor' "
            f"but found '{rounding_mode}'"
        )
    return _divide(_ROUNDED[rounding_mode], input, other, into)


@publish(in_place=True)
def floor_divide(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    return _divide(_ROUNDED["floor"], input, other, into)


@publish(in_place=True)
def fmod(input: Tensor, other: Operand, *, into: Tensor | None = None) -> Tensor:
    return _divide(_fmod, input, other, into)


@publish(in_place=True)
def remainder(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    return _divide(_remainder, input, other, into)


attach_operators("floordiv", floor_divide)
attach_operators("mod", remainder)


def _general_power(x: Expr, y: Expr) -> Expr:
    return exponential.pow(x, y) if x.dtype.is_floating_point else exponential.integer_pow(x, y)


_pow = Pointwise("Pow", _general_power, numeric, reuses_result=True)
_pow_by_number = Pointwise("Pow", _general_power, numeric)

# Exponents that a few multiplications or a square root serve, faster and more exactly than `pow`.
_PLAIN_EXPONENTS = frozenset({-0.5, 0.5, *range(-2, 9)})


@lru_cache(maxsize=64, typed=True)
def _plain_power(exponent: float) -> Pointwise:
    def formula(x: Expr) -> Expr:
        power = sqrt(x) if abs(exponent) == 0.5 else exponential.whole_power(x, int(abs(exponent)))
        return 1 / power if exponent < 0 else power

    return Pointwise("Pow", formula, floating if isinstance(exponent, float) else _counted)


@publish(in_place=True)
def pow(input: Operand, exponent: Operand, *, into: Tensor | None = None) -> Tensor:
    if not isinstance(exponent, (int, float)):
        return _pow(input, exponent, into=into)
    if exponent < 0 and not result_type(input, exponent).is_floating_point:
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    if exponent in _PLAIN_EXPONENTS:
        return _plain_power(exponent)(input, into=into)
    return _pow_by_number(input, exponent, into=into)


attach_operators("pow", pow)


@publish(in_place=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    return pow(*(x.double() if isinstance(x, Tensor) else x for x in (input, exponent)))


def _nearer_remainder(a: Expr, b: Expr) -> Expr:
    left = abs(rem(a, b))
    return where(eq(b, 0), 0, minimum(left, abs(b) - left))


_magnitudes = Pointwise("Gcd", lambda a, b: abs(a), integral)
_next_dividend = Pointwise("Gcd", lambda a, b: where(eq(b, 0), a, b))
_next_divisor = Pointwise("Gcd", _nearer_remainder)
_multiple = Pointwise("Lcm", lambda a, b, divisor: abs(a / divisor * b))


@publish(in_place=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """Euclid's algorithm. It takes the nearer remainder, so that each step halves the divisor."""
    a, b = _magnitudes(input, other), _magnitudes(other, input)
    for _ in range(8 * a.itemsize + 1):
        a, b = _next_dividend(a, b), _next_divisor(a, b)
    return a


@publish(in_place=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    return _multiple(input, other, gcd(input, other))
