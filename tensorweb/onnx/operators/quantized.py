"""Quantised operators, which compute exactly on 8-bit integers."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

import tensorweb as tw
from tensorweb.autograd.tape import needs_grad
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import IntegerMatmul
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import broadcast_shapes, wrap_axis
from tensorweb.formula.expression import Expr, cast, maximum, minimum, operand, round_even, where
from tensorweb.formula.floats import clamp
from tensorweb.onnx.operators.convolution import Sliding, convolution, geometry, sliding_operator
from tensorweb.onnx.operators.registry import operator
from tensorweb.onnx.operators.shapes import pad
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import Reducer
from tensorweb.ops.windows import windows
from tensorweb.tensor import Tensor, new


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


def _centred(x: Tensor, zero: Any) -> Tensor:
    return x.int() if zero is None else x.int() - zero.int()


@operator("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    """`(a - a_zero) @ (b - b_zero)` in int32."""
    if a_zero is not None and a_zero.ndim == 1 and a.ndim > 1:
        a_zero = a_zero[:, None]  # one for each row
    result = _tuned_matmul(a, b, a_zero, b_zero)
    return _centred(a, a_zero) @ _centred(b, b_zero) if result is None else result


@operator("tensorweb.IntegerLinear")
def integer_linear(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """An integer product, times both scales and plus the bias, in one kernel where it can be."""
    extras = (a_scale, b_scale) if bias is None else (a_scale, b_scale, bias)
    result = None if needs_grad(*extras) else _tuned_matmul(a, b, a_zero, b_zero, *extras)
    if result is not None:
        return result
    result = integer_matmul(a, b, a_zero, b_zero).float() * (a_scale * b_scale)
    return (result if bias is None else result + bias).to(a_scale.dtype)


_TOTAL = operand(0, dtypes.int32)
_A_SCALE, _B_SCALE, _BIAS = (operand(number, dtypes.float32) for number in (1, 2, 3))
_SCALED = cast(_TOTAL, dtypes.float32) * (_A_SCALE * _B_SCALE)
_TAILS = {0: _TOTAL, 2: _SCALED, 3: _SCALED + _BIAS}  # by the number of further inputs


def _tuned_matmul(a: Tensor, b: Tensor, a_zero: Any, b_zero: Any, *extras: Tensor) -> Any:
    a = a.contiguous() if a.ndim > 2 else a
    zeros = [x.new_zeros(()) if zero is None else zero for x, zero in ((a, a_zero), (b, b_zero))]
    operands = (a, b, *zeros, *extras)
    planned = _plan_matmul(*[x._layout for x in operands])
    if planned is None:
        return None
    result = new(planned[1])
    dispatch.launch(planned[0], result, *operands)
    return result


@lru_cache(maxsize=1024)
def _plan_matmul(
    a: Layout, b: Layout, a_zero: Layout, b_zero: Layout, *extras: Layout
) -> tuple[Plan, Layout] | None:
    """The kernel's plan and the result's layout, or None for what it does not take."""
    if (a_zero.dtype, b_zero.dtype) != (
        a.dtype,
        b.dtype,
    ) or a.dtype.itemsize * b.dtype.itemsize > 1:
        raise ValueError("each matrix and its zero point must both be int8, or both uint8")
    if min(a.rank, b.rank) < 2 or a.shape[-1] != b.shape[-2] or (a_zero.rank == 1 < a_zero.size):
        return None
    if any(x.dtype is not tw.float32 or x.shape not in ((), (1,), b.shape[-1:]) for x in extras):
        return None
    (*batch, rows, inner), columns = a.shape, b.shape[-1]
    batch = list(broadcast_shapes(batch, b.shape[:-2]))
    tail = _TAILS[len(extras)]
    result = layout_of(a.device, tail.dtype, (*batch, rows, columns))
    if batch and b.rank == 2 and a_zero.size == 1 and b_zero.rank < 3:
        batch, rows = [], prod(a.shape[:-1])  # one tall product is quicker than a batch
        a, a_zero = a.restrided((rows, inner)), a_zero.restrided(())
    sizes = [(rows, inner), (inner, columns), (rows, 1), (1, columns), *[(rows, columns)] * 3]
    inputs = [
        x.broadcast((*batch, *size)) for x, size in zip((a, b, a_zero, b_zero, *extras), sizes)
    ]
    output = result.restrided((*batch, rows, columns))
    plan = dispatch.plan_for(IntegerMatmul(tail), (output,), tuple(inputs))
    return None if plan is None else (plan, result)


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
        filters = _centred(w, None if w_zero is None else _spread(w_zero, w, 0))
        return convolution(
            _centred(x, x_zero).float(), filters.float(), group=group, **sliding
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
