"""Four elements of any dtype in registers, and how they move to and from memory.

A 64-bit dtype takes two vectors, and any other takes one, with 32 bits to an element: a bool is a
mask, a narrow integer is extended, and a float16 is its bits. So dtypes mix lane for lane.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.values import (
    F32X4,
    F64X2,
    I8X16,
    I32,
    I32X4,
    I64,
    I64X2,
    U32X4,
    U64X2,
    Operand,
    Type,
    Value,
    Variable,
)
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number

Lanes = tuple[Value, ...]

_VECTOR_TYPES = {
    dtypes.float32: F32X4,
    dtypes.float64: F64X2,
    dtypes.int64: I64X2,
    dtypes.uint32: U32X4,
    dtypes.uint64: U64X2,
}


def vector_type(dtype: DType) -> Type:
    return _VECTOR_TYPES.get(dtype, I32X4)


def repeated(vector: Value) -> Lanes:
    """Lanes from a vector whose elements are all the same."""
    return (vector,) * (4 // vector.type.lanes)


def constant_lanes(k: Builder, dtype: DType, number: Number) -> Lanes:
    if dtype is dtypes.float16:
        number = int(dtype.numpy.type(number).view("uint16"))
    return repeated(k.value(vector_type(dtype), -number if dtype is dtypes.bool_ else number))


def elements(lanes: Lanes) -> list[Value]:
    return [vector.lane(lane) for vector in lanes for lane in range(vector.type.lanes)]


def from_elements(type: Type, scalars: Sequence[Value]) -> Lanes:
    vectors = []
    for start in range(0, 4, type.lanes):
        vector = scalars[start].splat(type)
        for lane in range(1, type.lanes):
            vector = vector.with_lane(lane, scalars[start + lane])
        vectors.append(vector)
    return tuple(vectors)


def assign(variables: Sequence[Variable], lanes: Lanes) -> None:
    for variable, vector in zip(variables, lanes, strict=True):
        variable.set(vector)


def any_lane(vectors: Sequence[Value]) -> Value:
    """Whether any bit of some vectors is set."""
    return vectors[0].builder.op("v128.any_true", reduce(or_, vectors), result=I32)


def either(
    condition: Value, type: Type, if_true: Callable[[], Lanes], if_false: Callable[[], Lanes]
) -> Lanes:
    """Lanes from one of two computations, of which only that one runs."""
    k = condition.builder
    results = tuple(k.variable(0, type) for _ in range(4 // type.lanes))
    with k.when(condition):
        assign(results, if_true())
    with k.otherwise():
        assign(results, if_false())
    return results


def by_element(function: Callable[..., Value], *arguments: Lanes) -> Lanes:
    """Apply a function of scalars, for what no vector instruction does."""
    return from_elements(arguments[0][0].type, list(map(function, *map(elements, arguments))))


def transposed(rows: Sequence[Lanes]) -> list[Lanes]:
    """The four columns of four rows."""
    if len(rows[0]) == 2:
        return [
            tuple(rows[row][half].shuffle(rows[row + 1][half], lane, lane + 2) for row in (0, 2))
            for half in (0, 1)
            for lane in (0, 1)
        ]
    (a,), (b,), (c,), (d,) = rows
    pairs = [(a.shuffle(b, *p), c.shuffle(d, *p)) for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [(top.shuffle(bottom, half, half + 2),) for top, bottom in pairs for half in (0, 1)]


def packed(k: Builder, dtype: DType, lanes: Lanes) -> Value:
    """The first 16 bytes of memory if it were filled with these four elements, over and over."""
    size = dtype.itemsize
    if size >= 4:
        return lanes[0]
    picks = [4 * lane + byte for lane in range(4) for byte in range(size)]
    swizzle = "i8x16.relaxed_swizzle" if k.relaxed else "i8x16.swizzle"
    vector = -lanes[0] if dtype is dtypes.bool_ else lanes[0]
    return k.op(swizzle, vector, k.vector(I8X16, *picks * (4 // size)))


def _unpacked(k: Builder, dtype: DType, narrow: Value) -> Lanes:
    """Lanes from narrow elements that lie side by side at the start of a vector."""
    sign = "s" if dtype.is_signed and not dtype.is_floating_point else "u"
    if dtype.itemsize == 1:
        narrow = k.op(f"i16x8.extend_low_i8x16_{sign}", narrow)
    wide = k.op(f"i32x4.extend_low_i16x8_{sign}", narrow)
    return (wide > 0 if dtype is dtypes.bool_ else wide,)


def _addresses(k: Builder, address: Value, stride: Operand, count: Operand) -> list[Value]:
    """Where four elements lie. Those past `count` repeat the last, to stay in bounds."""
    if isinstance(count, Value):
        last = count - 1
        return [address, *(address + k.min(last, lane) * stride for lane in (1, 2, 3))]
    addresses = [address]
    for lane in (1, 2, 3):
        addresses.append(addresses[-1] + stride if lane < count else addresses[-1])
    return addresses


def load_lanes(
    k: Builder,
    dtype: DType,
    address: Value,
    offset: int = 0,
    stride: Operand | None = None,
    count: Operand = 4,
) -> Lanes:
    """Read elements that are `stride` bytes apart: adjacent if it is None, and all one if 0.

    Only the first `count` (1 or more) are read, and the other lanes repeat the last of them.
    """
    kind, size = vector_type(dtype), dtype.itemsize
    if stride == 0:
        vector = k.load(kind, address, offset, f"load{8 * size}_splat")
        return repeated(vector) if size >= 4 else _unpacked(k, dtype, vector)
    if stride is not None or count != 4:
        addresses = _addresses(k, address, size if stride is None else stride, count)
        return gather_lanes(k, dtype, addresses, offset)
    if size < 4:
        return _unpacked(k, dtype, k.load(kind, address, offset, f"load{32 * size}_zero"))
    return tuple(k.load(kind, address, offset + start) for start in range(0, 4 * size, 16))


def gather_lanes(k: Builder, dtype: DType, addresses: Sequence[Value], offset: int = 0) -> Lanes:
    """Read one element from each of four addresses."""
    kind, bits = vector_type(dtype), 8 * dtype.itemsize
    vectors = []
    for start in range(0, 4, kind.lanes):
        vector = k.load(kind, addresses[start], offset, f"load{bits}_splat")
        for lane in range(1, kind.lanes):
            vector = k.load_lane(vector, lane, bits, addresses[start + lane], offset)
        vectors.append(vector)
    return tuple(vectors) if bits >= 32 else _unpacked(k, dtype, vectors[0])


def store_lanes(
    k: Builder,
    dtype: DType,
    address: Value,
    lanes: Lanes,
    offset: int = 0,
    stride: Operand | None = None,
    count: Operand = 4,
) -> None:
    """Write the first `count` elements (1 or more), `stride` bytes apart or else adjacent."""
    size = dtype.itemsize
    if stride is not None or count != 4:
        lanes = (-lanes[0],) if dtype is dtypes.bool_ else lanes
        addresses = _addresses(k, address, size if stride is None else stride, count)
        per_vector = 4 // len(lanes)
        # Backwards, so that the last real element overwrites the lanes that share its address.
        for element in reversed(range(count if isinstance(count, int) else 4)):
            half, lane = divmod(element, per_vector)
            lane *= max(4 // size, 1)
            k.store_lane(lanes[half], lane, 8 * size, addresses[element], offset)
    elif size < 4:
        k.store_lane(packed(k, dtype, lanes), 0, 32 * size, address, offset)
    else:
        for number, vector in enumerate(lanes):
            k.store(address, vector, offset + 16 * number)


def copy_element(k: Builder, dtype: DType, target: Value, source: Value) -> None:
    """Move one element as it is."""
    size = dtype.itemsize
    load, store = (f"load{8 * size}_u", f"store{8 * size}") if size < 4 else ("load", "store")
    k.store(target, k.load(I64 if size == 8 else I32, source, how=load), how=store)
