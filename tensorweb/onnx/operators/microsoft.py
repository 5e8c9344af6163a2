"""The operators of the domain com.microsoft that ONNX Runtime's quantiser puts into models.

Most dequantise their inputs, do what the standard operator does, and quantise the result.
"""

from __future__ import annotations

from typing import Any

import tensorweb as tw
from tensorweb.onnx.operators import convolution
from tensorweb.onnx.operators.elementwise import leaky_relu
from tensorweb.onnx.operators.quantized import dequantize, integer_matmul, quantize
from tensorweb.onnx.operators.registry import operator
from tensorweb.tensor import Tensor

operator("com.microsoft.QuantizeLinear")(quantize)
operator("com.microsoft.DequantizeLinear")(dequantize)


def _like(x: Tensor, real: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """Real values, quantised to the type of `x`."""
    return quantize(real, scale, zero, output_dtype=x.dtype)


def _register_binary(name: str, function: Any) -> None:
    @operator(f"com.microsoft.{name}")
    def combine(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor,
        scale: Tensor,
        zero: Tensor | None = None,
    ) -> Tensor:
        real = function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
        return _like(a, real, scale, zero)


def _register_unary(name: str, function: Any, attributes: tuple[str, ...] = ()) -> None:
    @operator(f"com.microsoft.{name}", others=attributes, channels_last=(0,))
    def apply(
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor,
        scale: Tensor,
        zero: Tensor | None = None,
        *,
        channels_last: int = 0,
        **options: Any,
    ) -> Tensor:
        return _like(x, function(dequantize(x, x_scale, x_zero), **options), scale, zero)


_register_binary("QLinearAdd", tw.add)
_register_binary("QLinearMul", tw.mul)
_register_unary("QLinearSigmoid", tw.sigmoid)
_register_unary("QLinearLeakyRelu", leaky_relu, ("alpha",))
_register_unary("QLinearGlobalAveragePool", convolution.global_average)
_register_unary(
    "QLinearAveragePool",
    convolution.average_pool,
    (*convolution.Sliding._fields, "ceil_mode", "count_include_pad"),
)


@operator("com.microsoft.QLinearConcat")
def concatenate(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    parts = [dequantize(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    return quantize(tw.cat(parts, axis), scale, zero)


@operator("com.microsoft.QGemm")
def general_product(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    total = integer_matmul(a.t() if transA else a, b.t() if transB else b, a_zero, b_zero)
    real = (total if bias is None else total + bias) * (a_scale * b_scale * alpha)
    return real if scale is None else quantize(real, scale, zero)
