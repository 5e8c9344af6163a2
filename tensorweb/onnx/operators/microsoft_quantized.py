"""The operators of the domain com.microsoft that ONNX Runtime's quantisers put into models.

Most dequantise their inputs, do what the standard operator does, and quantise the result.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import tensorweb as tw
from tensorweb.onnx.operators import convolution, registry
from tensorweb.onnx.operators.elementwise import leaky_relu
from tensorweb.onnx.operators.integer_products import integer_linear, integer_matmul
from tensorweb.onnx.operators.microsoft_blocks import scaled
from tensorweb.onnx.operators.microsoft_fused import embed_and_normalize
from tensorweb.onnx.operators.normalization import softmax
from tensorweb.onnx.operators.quantized import dequantize, quantize, quantize_dynamically
from tensorweb.onnx.operators.recurrent import CHOICES, LSTM_ACTIVATIONS, lstm_cell, recurrence
from tensorweb.onnx.operators.registry import NEWEST_OPSET, operator
from tensorweb.ops.matmul import product
from tensorweb.tensor import Tensor

operator("com.microsoft.QuantizeLinear")(quantize)
operator("com.microsoft.DequantizeLinear")(dequantize)
operator("com.microsoft.MatMulIntegerToFloat")(integer_linear)


def _like(x: Tensor, real: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """Real values, quantised to the type of `x`."""
    return quantize(real, scale, zero, output_dtype=x.dtype)


def _register_binary(name: str, function: Any) -> None:
    @operator(f"com.microsoft.{name}")
    def combine(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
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
        x_zero: Tensor | None,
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


@operator("com.microsoft.QLinearSoftmax", opset=range(NEWEST_OPSET + 1))
def quantized_softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    *,
    axis: int = -1,
    opset: int,
) -> Tensor:
    """Its attribute `opset` is that of the Softmax that it stands for."""
    return _like(x, softmax(dequantize(x, x_scale, x_zero), axis=axis, opset=opset), scale, zero)


@operator("com.microsoft.QLinearWhere")
def choose(condition: Tensor, *parts: Tensor) -> Tensor:
    return quantize(
        tw.where(condition, dequantize(*parts[:3]), dequantize(*parts[3:6])), *parts[6:]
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


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_product(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, a_scale, a_zero = quantize_dynamically(a)
    return integer_linear(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


@operator("com.microsoft.QEmbedLayerNormalization")
def quantized_embedding(
    ids: Tensor, segment_ids: Tensor | None, *parts: Any, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    """Five tables, a mask, and then the tables' scales and their zero points."""
    tables: list[Any] = [
        None if codes is None else dequantize(codes, scale, zero)
        for codes, scale, zero in zip(parts[:5], parts[6:11], parts[11:], strict=True)
    ]
    tables.append(parts[5])
    return embed_and_normalize(ids, segment_ids, *tables, epsilon=epsilon)[:2]


def _rounded(x: Tensor) -> Tensor:
    return dequantize(*quantize_dynamically(x))


_lstm = recurrence(
    partial(lstm_cell, multiply=lambda hidden, *rest: product(_rounded(hidden), *rest)),
    *LSTM_ACTIVATIONS,
)


@operator("com.microsoft.DynamicQuantizeLSTM", others=registry.get("LSTM").keywords, **CHOICES)
def dynamic_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **options: Any,
) -> tuple[Tensor, ...]:
    w, r = (
        scaled(codes.mT, zero.reshape(len(codes), -1, 1), scale.reshape(len(codes), -1, 1))
        for codes, zero, scale in ((w, w_zero, w_scale), (r, r_zero, r_scale))
    )
    return _lstm(_rounded(x), w, r, b, lengths, initial_h, initial_c, p, **options)
