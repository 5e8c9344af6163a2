"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import inf
from typing import Any

import tensorweb as tw
from tensorweb.core.dtypes import DType
from tensorweb.formula import division
from tensorweb.formula.expression import where
from tensorweb.formula.floats import clamp
from tensorweb.nn import functional as F
from tensorweb.onnx.operators.registry import operator
from tensorweb.ops.pointwise import Operand, Pointwise
from tensorweb.tensor import Tensor

_UNARY = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor IsNaN Log Log1p Neg "
    "Reciprocal Round Sigmoid Sin Sinh Sqrt Tan Tanh"
)
_BINARY = {
    "Add": Tensor.__add__,
    "Sub": Tensor.__sub__,
    "Mul": Tensor.__mul__,
    "Equal": tw.eq,
    "Less": tw.lt,
    "LessOrEqual": tw.le,
    "Greater": tw.gt,
    "GreaterOrEqual": tw.ge,
    "And BitwiseAnd": tw.bitwise_and,
    "Or BitwiseOr": tw.bitwise_or,
    "Xor BitwiseXor": tw.bitwise_xor,
}


def _unary(names: str, function: Callable[..., Tensor]) -> None:
    operator(names)(lambda x: function(x))


def _binary(names: str, function: Callable[..., Tensor]) -> None:
    operator(names, operands="b")(lambda a, b: function(a, b))


def _variadic(names: str, function: Callable[..., Tensor]) -> None:
    operator(names)(lambda first, *rest: reduce(function, rest, first))


for _name in _UNARY.split():
    _unary(_name, getattr(Tensor, _name.lower()))
for _name in ("Relu", "Softplus", "Softsign", "Mish", "HardSwish"):
    _unary(_name, getattr(F, _name.lower()))
for _name, _function in _BINARY.items():
    _binary(_name, _function)
_unary("Not BitwiseNot", tw.bitwise_not)
_variadic("Sum", tw.add)
_variadic("Max", tw.maximum)
_variadic("Min", tw.minimum)


@operator("Mean")
def mean(first: Tensor, *rest: Tensor) -> Tensor:
    return reduce(tw.add, rest, first) / (1 + len(rest))


# PyTorch's integer division looks for a zero divisor, which would read the device's values.
_binary("Div", Pointwise("Div", lambda a, b: a / b))
_REMAINDERS = Pointwise("Mod", division.remainder), Pointwise("Mod", division.truncated_remainder)


@operator("Mod", operands="b", fmod=(0, 1))
def modulo(a: Tensor, b: Operand, *, fmod: int = 0) -> Tensor:
    rest = _REMAINDERS[fmod](a, b)
    return tw.copysign(rest, b) if a.dtype.is_floating_point and not fmod else rest


@operator("Pow", operands="exponent")
def power(base: Tensor, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor) and (
        base.dtype.is_floating_point or not exponent.dtype.is_floating_point
    ):
        exponent = exponent.to(base.dtype)
    return tw.pow(base, exponent).to(base.dtype)


@operator("Sign")
def sign(x: Tensor) -> Tensor:
    return tw.where(x.isnan(), x, x.sign()) if x.dtype.is_floating_point else x.sign()


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative == detect_positive:
        return x.isinf() & bool(detect_positive)
    return x == (inf if detect_positive else -inf)


@operator("BitShift", direction=("LEFT", "RIGHT"))
def shift(x: Tensor, by: Tensor, *, direction: str) -> Tensor:
    return x << by if direction == "LEFT" else x >> by


@operator("Where")
def choose(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return tw.where(condition, x, y)


@operator("Clip", operands="min max")
def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if (type(min), type(max)) == (float, float) and min < max:  # type: ignore[operator]
        return F.hardtanh(x, min, max)  # this is how ReLU6 is exported, and it has that gradient
    x = x if min is None else x.clamp(min=min)
    return x if max is None else x.clamp(max=max)


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused at load.
@operator("Cast")
def convert(x: Tensor, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x if x.dtype is to else x.to(to)


@operator("CastLike")
def convert_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.to(like.dtype)


@operator("BitCast")
def reinterpret(x: Tensor, *, to: DType) -> Tensor:
    if to.itemsize != x.itemsize:
        raise ValueError(f"{x.dtype.name} and {to.name} differ in width")
    return x.view(to)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@operator("Selu")
def selu(x: Tensor, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Tensor:
    return F.elu(x, alpha) * gamma


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return tw.where(x > alpha, x, 0)


_hard_sigmoid = Pointwise("HardSigmoid", lambda x, alpha, beta: clamp(x * alpha + beta, 0, 1))
_prelu = Pointwise("Prelu", lambda x, slope: where(x > 0, x, x * slope))


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _hard_sigmoid(x, alpha, beta)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return _prelu(x, slope)


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return tw.where(x < -lambd, x + bias, tw.where(x > lambd, x - bias, 0)).to(x.dtype)


@operator("Gelu", approximate=("none", "tanh"))
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return F.gelu(x, approximate=approximate)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else x * tw.sigmoid(x * alpha)


@operator("SwiGLU")
def gated_swish(gate: Tensor, value: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (swish(widened(gate), alpha=alpha) * value).to(gate.dtype)


@operator("GeGLU", approximate=("none", "tanh"))
def gated_gelu(gate: Tensor, value: Tensor, *, approximate: str = "none") -> Tensor:
    return (gelu(widened(gate), approximate=approximate) * value).to(gate.dtype)


def widened(x: Any) -> Any:
    """float16 as float32, for an operator of several steps, which must round only once."""
    return x.float() if x is not None and x.dtype is tw.float16 else x
