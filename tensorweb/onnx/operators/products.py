"""Matrix products."""

from __future__ import annotations

import tensorweb as tw
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import operator
from tensorweb.ops.matmul import product
from tensorweb.tensor import Tensor


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("tensorweb.Linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if x.ndim >= 2 and weight.ndim == 2 and bias.ndim == 1 and bias.shape == weight.shape[1:]:
        return product(x, weight, bias)
    return (widened(x) @ widened(weight) + bias).to(x.dtype)


@operator("Gemm")
def general_product(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b, c = a.mT if transA and a.ndim > 1 else a, b.t() if transB else b, c if beta else None
    if alpha == 1 and (beta == 1 or c is None):
        return a @ b if c is None else linear(a, b, c)
    scaled = widened(a) @ widened(b) * alpha
    return (scaled if c is None else scaled + widened(c) * beta).to(a.dtype)


@operator("GroupedMatMul")
def grouped_product(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """Multiplies by every group and picks, or picks the matrices first: whichever is less work."""
    weights = weights.mT if transB else weights
    if groups.numel() <= len(weights):
        result = (x[:, None, None] @ weights[groups]).squeeze(2)
    else:
        result = (x @ weights)[groups, tw.arange(len(x), device=x.device)[:, None]]
    return result if bias is None else result + bias[groups]


@operator("Einsum")
def einsum(first: Tensor, *rest: Tensor, equation: str) -> Tensor:
    return tw.einsum(equation.replace(" ", ""), first, *rest).to(first.dtype)


@operator("Det", "dynamic")
def determinant(x: Tensor) -> Tensor:
    return tw.linalg.det(widened(x)).to(x.dtype)
