"""The one activation that is also a method of Tensor. The others are in `nn.functional`."""

from __future__ import annotations

from tensorweb.formula.expression import Expr, maximum, where
from tensorweb.formula.function import function
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


@function(lambda grad, result, x: where(result <= 0, 0, grad))
def rectified(x: Expr) -> Expr:
    return maximum(x, 0)


_relu = Pointwise("Relu", rectified, reuses_result=True)


@publish(in_place=True)
def relu(input: Tensor, *, into: Tensor | None = None) -> Tensor:
    return _relu.compute(input, into=into)
