"""Exact products of 8-bit matrices, in the device's tuned kernel where it has one."""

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
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import broadcast_shapes
from tensorweb.formula.expression import cast, operand
from tensorweb.onnx.operators.registry import operator
from tensorweb.tensor import Tensor, new


def centred(x: Tensor, zero: Any) -> Tensor:
    return x.int() if zero is None else x.int() - zero.int()


@operator("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    """`(a - a_zero) @ (b - b_zero)` in int32."""
    if a_zero is not None and a_zero.ndim == 1 and a.ndim > 1:
        a_zero = a_zero[:, None]  # one for each row
    result = _tuned_matmul(a, b, a_zero, b_zero)
    return centred(a, a_zero) @ centred(b, b_zero) if result is None else result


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
    if any(
        x.dtype.itemsize > 1 or zero.dtype is not x.dtype for x, zero in ((a, a_zero), (b, b_zero))
    ):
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
