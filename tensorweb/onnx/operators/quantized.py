"""Quantising and dequantising, and the layers that work on quantised values."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

import tensorweb as tw
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import wrap_axis
from tensorweb.formula.expression import Expr, cast, maximum, minimum, round_even, where
from tensorweb.formula.floats import clamp
from tensorweb.onnx.operators.convolution import Sliding, convolution, geometry, sliding_operator
from tensorweb.onnx.operators.integer_products import centred, integer_matmul
from tensorweb.onnx.operators.registry import operator
from tensorweb.onnx.operators.shapes import pad
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import Reducer
from tensorweb.ops.windows import windows
from tensorweb.tensor import Tensor


def _saturated(real: Expr, zero: Expr, dtype: DType) -> Expr:
    return cast(clamp(round_even(real) + cast(zero, real.dtype), *dtype.limits()), dtype)


@lru_cache(maxsize=16)
def _quantizer(dtype: DType) -> Pointwise:
    return Pointwise(
        "Quantize", lambda zero, x, scale: _saturated(x / scale, zero, dtype), uncast=1
    )


@lru_cache(maxsize=16)
def _requantizer(dtype: DType) -> Pointwise:
    return Pointwise("Quantize", lambda zero, real: _saturated(real, zero, dtype), uncast=1)


_dequantize = Pointwise(
    "Dequantize",
    lambda x, zero, scale: cast(x - cast(zero, x.dtype), scale.dtype) * scale,
    uncast=2,
)


def _spread(parameter: Any, x: Tensor, axis: int, block_size: int = 0) -> Any:
    """A scale or zero point, for the whole, an axis or blocks, shaped to broadcast against `x`."""
    if parameter is None:
        return 0
    if parameter.numel() == 1:
        return parameter.reshape(())
    axis = wrap_axis(axis, x.ndim)
    if block_size:
        return parameter.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return parameter.reshape(-1, *[1] * (x.ndim - axis - 1))


# `saturate` concerns only the 8-bit floats, which are refused at load.
@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Tensor:
    dtype = (output_dtype or tw.uint8) if zero is None else zero.dtype
    scale, zero = (_spread(part, x, axis, block_size) for part in (scale, zero))
    precision = precision or scale.dtype
    if precision is tw.float16:
        return _requantizer(dtype)(zero, x.half() / scale.half())  # the quotient rounds first
    return _quantizer(dtype)(zero, x.to(precision), scale.to(precision))


@operator("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    scale, zero = (_spread(part, x, axis, block_size) for part in (scale, zero))
    return _dequantize(x, zero, scale.to(output_dtype or scale.dtype))


def _scale_of(greatest: Expr, least: Expr) -> Expr:
    span = maximum(greatest, 0) - least
    return where(span > 0, span / 255, 1)


_least = Reducer("min", after=lambda least: minimum(least, 0))
_scale = Reducer("max", after=_scale_of)
_zero_point = Pointwise(
    "Quantize", lambda least, scale: _saturated(-least / scale, cast(0, scale.dtype), tw.uint8)
)


@operator("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    axes = tuple(range(x.ndim))
    least = _least((x,), axes, True, x.dtype)
    scale = _scale((x,), axes, False, x.dtype, least)
    zero = _zero_point(least.reshape(()), scale)
    return _quantizer(tw.uint8)(zero, x, scale), scale, zero


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    a_scale, y_scale, y_zero = (
        x[:, None] if x.ndim == 1 < len(x) else x for x in (a_scale, y_scale, y_zero)
    )
    total = integer_matmul(a, b, a_zero, b_zero).float()
    return _requantizer(y_zero.dtype)(y_zero, total * (a_scale * b_scale / y_scale).float())


_EXACT_TERMS = 2**24 // (255 * 255)  # products of 8-bit differences that a float32 sums exactly


@sliding_operator("ConvInteger")
def integer_convolution(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    group: int = 1,
    **sliding: Any,
) -> Tensor:
    size, rank = tuple(w.shape[2:]), x.ndim - 2
    x_zero = None if x_zero is None else x_zero.reshape(())
    if group > 1 and w.shape[1] == 1 and prod(size) <= _EXACT_TERMS:
        filters = centred(w, None if w_zero is None else _spread(w_zero, w, 0))
        return convolution(
            centred(x, x_zero).float(), filters.float(), group=group, **sliding
        ).int()

    window, positions, after = geometry(Sliding(**sliding), tuple(x.shape[2:]), size)
    if any((*window.padding, *after)):
        x = pad(x, (0, 0, *window.padding, 0, 0, *after), x_zero)
    patches = windows(x, window._replace(padding=(0,) * rank), positions).unflatten(1, (group, -1))
    # One row for each place, in each group: [group, batch * places, channels * taps].
    rows = patches.movedim((1, 0, *range(-rank, 0)), tuple(range(2 + rank)))
    rows = rows.reshape(group, len(x) * prod(positions), prod(w.shape[1:]))
    if w_zero is not None:
        w_zero = w_zero.expand(len(w)).reshape(group, 1, -1)
    total = integer_matmul(rows, w.reshape(group, len(w) // group, -1).mT, x_zero, w_zero)
    return total.transpose(0, 1).reshape(len(x), *positions, len(w)).movedim(-1, 1)


@sliding_operator("QLinearConv")
def quantized_convolution(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    **sliding: Any,
) -> Tensor:
    total = integer_convolution(x, w, x_zero, w_zero, group=group, **sliding)
    if bias is not None:
        total = total + _spread(bias, total, 1)
    scale = _spread(x_scale * w_scale / y_scale, total, 1)
    return _requantizer(y_zero.dtype)(y_zero.reshape(()), total.float() * scale)
