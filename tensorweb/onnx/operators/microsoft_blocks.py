"""ONNX Runtime's weights of 2, 4 or 8 bits, packed in blocks that each have a scale."""

from __future__ import annotations

from typing import Any

from tensorweb.onnx.operators.products import linear
from tensorweb.onnx.operators.registry import operator
from tensorweb.onnx.operators.shapes import padded
from tensorweb.ops.pointwise import Pointwise
from tensorweb.tensor import Tensor

# Unlike DequantizeLinear's, these zero points may be fractions.
scaled = Pointwise("Dequantize", lambda codes, zero, scale: (codes - zero) * scale)
_BITS = (2, 4, 8)


def _unpacked(packed: Tensor, bits: int) -> Tensor:
    """The codes in the bytes of the last axis, those in the low bits first."""
    shifts = packed.new_tensor(range(0, 8, bits))
    return ((packed.unsqueeze(-1) >> shifts) & (2**bits - 1)).flatten(-2)


def _from_blocks(
    packed: Tensor, scales: Tensor, zeros: Tensor | None, bits: int, block_size: int
) -> Tensor:
    """Real rows from packed ones, in which each block has its scale and zero point."""
    zero: Any = 2 ** (bits - 1)
    if zeros is not None:
        zeros = zeros if zeros.dtype.is_floating_point else _unpacked(zeros, bits)
        zero = zeros[..., : scales.shape[-1], None]
    codes = _unpacked(packed, bits)
    length = codes.shape[-1]
    blocks = padded(codes, [(0, -length % block_size)], 0).unflatten(-1, (-1, block_size))
    return scaled(blocks, zero, scales.unsqueeze(-1)).flatten(-2)[..., :length]


@operator("tensorweb.BlockMatrix")
def block_matrix(
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> Tensor:
    """The `[K, N]` matrix that the weights of a MatMulNBits stand for."""
    zeros = None if zeros is None else zeros.reshape(N, -1)
    rows = _from_blocks(b.reshape(N, -1), scales.reshape(N, -1), zeros, bits, block_size)
    return rows[:, :K].t()


@operator("com.microsoft.MatMulNBits", others=("K", "N", "block_size", "bits"), bits=_BITS)
def block_product(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    accuracy_level: int = 0,  # how far `a` may be rounded, which it is not here
    **blocks: Any,
) -> Tensor:
    if groups is not None:
        raise NotImplementedError("g_idx is not supported: quantise the model without act_order")
    matrix = block_matrix(b, scales, zeros, **blocks)
    return a @ matrix if bias is None else linear(a, matrix, bias)


@operator("com.microsoft.GatherBlockQuantized", bits=_BITS, gather_axis=(0,), quantize_axis=(1, -1))
def gather_blocks(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    if quantize_axis not in (-1, data.ndim - 1):
        raise NotImplementedError("the blocks must lie along the last axis")
    zeros = None if zeros is None else zeros[indices]
    return _from_blocks(data[indices], scales[indices], zeros, bits, block_size)
