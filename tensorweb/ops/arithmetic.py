"""The four basic operations."""

from __future__ import annotations

from tensorweb.core.dtypes import Number
from tensorweb.ops.pointwise import Operand, Pointwise, floating
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor

_add = Pointwise("Add", lambda a, b: a + b)
_add_scaled = Pointwise("Add", lambda a, b, alpha: a + alpha * b)
_sub = Pointwise("Sub", lambda a, b: a - b)
_sub_scaled = Pointwise("Sub", lambda a, b, alpha: a - alpha * b)
_mul = Pointwise("Mul", lambda a, b: a * b)
_div = Pointwise("Div", lambda a, b: a / b, floating)
_neg = Pointwise("Neg", lambda x: -x)

_add.attach_operators("add")
_sub.attach_operators("sub")
_mul.attach_operators("mul")
_div.attach_operators("truediv")


@publish(in_place=True)
def add(input: Operand, other: Operand, *, alpha: Number = 1, into: Tensor | None = None) -> Tensor:
    if alpha == 1:
        return _add(input, other, into=into)
    return _add_scaled(input, other, alpha, into=into)


@publish("subtract", in_place=True)
def sub(input: Operand, other: Operand, *, alpha: Number = 1, into: Tensor | None = None) -> Tensor:
    if alpha == 1:
        return _sub(input, other, into=into)
    return _sub_scaled(input, other, alpha, into=into)


@publish("multiply", in_place=True)
def mul(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    return _mul(input, other, into=into)


@publish("divide", "true_divide", in_place=True)
def div(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
    return _div(input, other, into=into)


@publish("negative", in_place=True)
def neg(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    return _neg(input, into=into)


Tensor.__neg__ = neg  # type: ignore[assignment]
