"""What this machine's dot products of bytes really do.

Those instructions are defined for only seven bits of one factor, here the left. A machine takes
the eighth bit as a sign or as 128, and may saturate the sum of two products at 16 bits.
"""

from __future__ import annotations

from functools import cache
from struct import unpack
from typing import NamedTuple

from tensorweb.backends.wasm.launch import KernelBuilder, generator
from tensorweb.backends.wasm.machine import machine
from tensorweb.backends.wasm.values import I8X16, I32X4
from tensorweb.core.devices import WASM
from tensorweb.core.dtypes import DType, int8, uint8
from tensorweb.core.layout import layout_of
from tensorweb.core.storage import view_of

FOURS, PAIRS = "i32x4.relaxed_dot_i8x16_i7x16_add_s", "i16x8.relaxed_dot_i8x16_i7x16_s"

# The greatest magnitude in a right factor at which no pair of products can saturate.
SMALL_BYTE = 64


class ByteDots(NamedTuple):
    """A left factor of this dtype times int8 is exact: always, or if the int8 values are small."""

    dtype: DType
    saturates: bool


@generator
def _probe(k: KernelBuilder) -> None:
    ones, least, small = (k.value(I8X16, byte) for byte in (0xFF, -128, -SMALL_BYTE))
    k.store(k.array(0), k.op(FOURS, least, ones, k.value(I32X4, 0)))
    k.store(k.array(0), k.op(PAIRS, small, ones), 16)


@cache
def byte_dots() -> ByteDots | None:
    if not machine().relaxed:
        return None
    block, report = machine().heap.reserve(32), bytearray(18)
    layout = layout_of(WASM, uint8, (32,))
    _probe().bind((layout,), units=1, cost=1)(view_of(block, layout))
    machine().read(block.address, report)
    four, pair = unpack("i12xh", report)
    if four in (4 * 255 * -128, 4 * -1 * -128):
        return ByteDots(uint8 if four < 0 else int8, saturates=False)
    return ByteDots(uint8, saturates=True) if pair == 2 * 255 * -SMALL_BYTE else None
