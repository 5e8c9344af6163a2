"""Conversions between the lanes of any two dtypes."""

from __future__ import annotations

from functools import reduce
from operator import or_

from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.lanes import (
    Lanes,
    any_lane,
    constant_lanes,
    either,
    elements,
    from_elements,
    vector_type,
)
from tensorweb.backends.wasm.values import F32X4, I32X4, U32X4, U64X2, Value
from tensorweb.core.dtypes import DType, bool_, float16, float32, float64, int32, int64, uint32


def narrowed(lanes: Lanes) -> Value:
    """The low 32 bits of each element, which for a mask is the same mask."""
    if len(lanes) == 1:
        return lanes[0].view(I32X4)
    return lanes[0].shuffle(lanes[1], 0, 2, 4, 6).view(I32X4)


def mask_for(mask: Value, like: Lanes) -> Lanes:
    """A mask with as many bits to an element as some lanes have."""
    if len(like) == 1:
        return (mask,)
    return mask.shuffle(mask, 0, 0, 1, 1), mask.shuffle(mask, 2, 2, 3, 3)


def exceeds(vectors: Lanes, bits: int) -> Value:
    """Whether any of some 64-bit integers needs more than so many bits, its sign's included."""
    shifted = [vector + (1 << bits - 1) if vector.type.is_signed else vector for vector in vectors]
    return any_lane([reduce(or_, shifted).view(U64X2) >> bits])


def _from_half(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    # Multiplying moves the exponent's bias, and normalises the subnormals as it goes.
    finite = (magnitude << 13).view(F32X4) * 2.0**112
    return finite | ((magnitude >= 0x7C00) & 0x7F800000) | (bits ^ magnitude) << 16


def _to_half(k: Builder, number: Value) -> Value:
    magnitude = number.apply("abs")
    bits = magnitude.view(I32X4)
    # Adding a half leaves a subnormal's digits, rounded, in the lowest bits.
    subnormal = (magnitude + 0.5).view(I32X4) - 0x3F000000
    normal = (bits + (0xFFF - (112 << 23)) + (bits >> 13 & 1)) >> 13
    finite = k.select(magnitude < 2.0**-14, subnormal, normal)
    special = k.select(magnitude.ne(magnitude), 0x7E00, 0x7C00)
    return k.select(magnitude < 65536.0, finite, special) | (number ^ magnitude).view(U32X4) >> 16


def _wrapped(vector: Value, dtype: DType) -> Value:
    """The low bits of 32-bit lanes, extended as a narrow dtype's lanes are."""
    spare = 32 - 8 * dtype.itemsize
    if dtype.is_signed and not dtype.is_floating_point:
        return vector << spare >> spare
    return vector & (0xFFFFFFFF >> spare)


def bitcast_lanes(lanes: Lanes, target: DType) -> Lanes:
    if target.itemsize < 4:
        return (_wrapped(lanes[0], target),)
    return tuple(vector.view(vector_type(target)) for vector in lanes)


def cast_lanes(k: Builder, lanes: Lanes, source: DType, target: DType) -> Lanes:
    if source is target:
        return lanes
    if source is bool_:
        ones = constant_lanes(k, target, 1)
        return tuple(one & mask for one, mask in zip(ones, mask_for(lanes[0], ones), strict=True))
    if source.itemsize < 4:
        wide = (_from_half(lanes[0]),) if source is float16 else lanes
        return cast_lanes(k, wide, source.compute, target)
    if target is bool_:
        return (narrowed(tuple(vector.ne(0) for vector in lanes)),)
    if target.itemsize < 4:
        (vector,) = cast_lanes(k, lanes, source, target.compute)
        return (_to_half(k, vector) if target is float16 else _wrapped(vector, target),)
    return bitcast_lanes(_convert(k, lanes, source, target), target)


def _convert(k: Builder, lanes: Lanes, source: DType, target: DType) -> Lanes:
    """Between two dtypes of 32 or 64 bits."""
    first, sign = lanes[0], "s" if source.is_signed else "u"
    if not source.is_floating_point and not target.is_floating_point:
        if source.itemsize < target.itemsize:
            return tuple(k.op(f"i64x2.extend_{h}_i32x4_{sign}", first) for h in ("low", "high"))
        return lanes if source.itemsize == target.itemsize else (narrowed(lanes),)
    if target is float64 and source.itemsize == 4:
        name = "promote_low_f32x4" if source is float32 else f"convert_low_i32x4_{sign}"
        return tuple(k.op(f"f64x2.{name}", half) for half in (first, first.shuffle(first, 1, 1)))
    if source is float64 and target in (float32, int32):
        name = "f32x4.demote_f64x2_zero" if target is float32 else "i32x4.trunc_sat_f64x2_s_zero"
        return (k.op(name, first).shuffle(k.op(name, lanes[1]), 0, 2),)
    if target is float32 and source.itemsize == 4:
        return (k.op(f"f32x4.convert_i32x4_{sign}", first),)
    if target is int32:
        return (k.op(f"i32x4.{'relaxed_trunc' if k.relaxed else 'trunc_sat'}_f32x4_s", first),)
    if target is uint32:
        return (narrowed(_convert(k, lanes, source, int64)),)

    # No vector instruction converts between floats and 64-bit integers, but most fit in 32 bits.
    kind = vector_type(target)
    if target.is_floating_point:
        name, is_large = f"{kind.lane}.convert_i64_{sign}", exceeds(lanes, 31)
    else:
        name = f"i64.trunc_sat_{first.type.lane}_{'s' if target.is_signed else 'u'}"
        least = -(2.0**31) if target.is_signed else 0
        is_large = any_lane([~((vector >= least) & (vector < 2.0**31)) for vector in lanes])
    return either(
        is_large,
        kind,
        lambda: from_elements(kind, [k.op(name, element) for element in elements(lanes)]),
        lambda: _convert(k, _convert(k, lanes, source, int32), int32, target),
    )
