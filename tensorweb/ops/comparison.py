"""Comparisons, tests of values, logic and bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import inf

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula import floats
from tensorweb.formula.expression import Expr, cast, eq, ne, where, widen
from tensorweb.ops.elementwise import binary, integral, numeric, unary
from tensorweb.ops.pointwise import Pointwise, floating
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


def _as_stored(value: Expr, other: Expr) -> Expr:
    """A Python number beside float16 values is rounded like them, so that `x == 0.1` can hold."""
    if value.op == "scalar" and other.op == "cast" and other.args[0].dtype is dtypes.float16:
        return widen(cast(value, dtypes.float16))
    return value


def _comparison(names: str, test: Callable[[Expr, Expr], Expr]) -> None:
    def formula(a: Expr, b: Expr) -> Expr:
        return test(_as_stored(a, b), _as_stored(b, a))

    binary(names, formula)
    name = names.split()[0]
    setattr(Tensor, f"__{name}__", Pointwise(name.title(), formula).operator(name))


_comparison("eq", eq)
_comparison("ne not_equal", ne)
_comparison("lt less", operator.lt)
_comparison("le less_equal", operator.le)
_comparison("gt greater", operator.gt)
_comparison("ge greater_equal", operator.ge)


def _is_infinity(infinity: float) -> Callable[[Expr], Expr]:
    return lambda x: eq(x, infinity) if x.dtype.is_floating_point else cast(False, dtypes.bool_)


unary("isnan", floats.isnan, in_place=False)
unary("isinf", floats.isinf, in_place=False)
unary("isfinite", floats.isfinite, in_place=False)
unary("isposinf", _is_infinity(inf), in_place=False)
unary("isneginf", _is_infinity(-inf), in_place=False)
unary("isreal", lambda x: cast(True, dtypes.bool_), in_place=False)
unary("signbit", floats.signbit, in_place=False)


def _truth(common: DType) -> DType:
    return dtypes.bool_


unary("logical_not", operator.invert, _truth)
binary("logical_and", operator.and_, _truth)
binary("logical_or", operator.or_, _truth)
binary("logical_xor", operator.xor, _truth)

Tensor.__invert__ = unary("bitwise_not", operator.invert, integral)
binary("bitwise_and", operator.and_, integral, operator="and")
binary("bitwise_or", operator.or_, integral, operator="or")
binary("bitwise_xor", operator.xor, integral, operator="xor")


def _shiftable(common: DType) -> DType:
    return integral(numeric(common))


def _shift(x: Expr, count: Expr, move: Callable[[Expr, Expr], Expr], emptied: Expr | int) -> Expr:
    """A count that is negative or too large shifts every bit out."""
    last = 8 * x.dtype.itemsize - 1
    return where(eq(count & last, count), move(x, count & last), emptied)


def _shift_left(x: Expr, count: Expr) -> Expr:
    return _shift(x, count, operator.lshift, 0)


def _shift_right(x: Expr, count: Expr) -> Expr:
    return _shift(x, count, operator.rshift, -cast(x < 0, x.dtype))


binary("bitwise_left_shift", _shift_left, _shiftable, operator="lshift")
binary("bitwise_right_shift", _shift_right, _shiftable, operator="rshift")


def _close(equal_nan: Expr, a: Expr, b: Expr, relative: Expr, absolute: Expr) -> Expr:
    gap = abs(a - b)
    is_near = floats.isfinite(gap) & (gap <= absolute + abs(relative * b))
    return eq(a, b) | is_near | equal_nan & floats.isnan(a) & floats.isnan(b)


_isclose = Pointwise("Isclose", _close, floating, uncast=1)


@publish()
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    if input.dtype is not other.dtype:
        raise RuntimeError(f"{input.dtype} did not match {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must not be negative, but got {rtol} and {atol}")
    if rtol == atol == 0 and not input.dtype.is_floating_point:
        return input == other  # large integers would meet as floats
    return _isclose(bool(equal_nan), input, other, rtol, atol)


@publish()
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@publish()
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool((input == other).all())
