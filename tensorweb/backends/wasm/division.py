"""Integer division, which has no vector instruction. Where float64 is exact, it stands in."""

from __future__ import annotations

from functools import partial

from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.casts import cast_lanes, exceeds
from tensorweb.backends.wasm.lanes import Lanes, by_element, either
from tensorweb.backends.wasm.values import F64X2, U64X2, Value
from tensorweb.core.dtypes import DType, float64

# Near this number, a float64's last place is 1, so its bits count like an integer's.
_PIVOT, _PIVOT_BITS = 1.5 * 2.0**52, 0x4338 << 48
_EXACT_BITS = 50


def _in_floats(op: str, first: Value, second: Value) -> Value:
    """`div` or `rem` of whole float64s, as 64-bit integers."""
    quotient = (first / second).apply("trunc")
    result = quotient if op == "div" else first - quotient * second
    return ((result + _PIVOT).view(U64X2) - _PIVOT_BITS) & second.ne(0)


def _in_scalars(op: str, first: Value, second: Value) -> Value:
    """`div` or `rem`, around the two cases in which the instruction traps."""
    k, is_zero = first.builder, second.eq(0)
    if op == "rem":
        return first % k.select(is_zero, 1, second)
    if first.type.is_signed:
        negates = second.eq(-1)
        first, second = k.select(negates, -first, first), k.select(negates, 1, second)
    return k.select(is_zero, 0, first // k.select(is_zero, 1, second))


def divide_lanes(k: Builder, op: str, dtype: DType, first: Lanes, second: Lanes) -> Lanes:
    """The truncated quotients (`div`) or their remainders (`rem`). A zero divisor gives 0."""
    kind = first[0].type
    if dtype.itemsize == 4:
        wide = (cast_lanes(k, lanes, dtype, float64) for lanes in (first, second))
        low, high = map(partial(_in_floats, op), *wide)
        return (low.shuffle(high, 0, 2, 4, 6).view(kind),)

    def in_floats() -> Lanes:
        floats = [
            [(v + _PIVOT_BITS).view(F64X2) - _PIVOT for v in lanes] for lanes in (first, second)
        ]
        return tuple(map(partial(_in_floats, op), *floats))

    in_scalars = partial(by_element, partial(_in_scalars, op), first, second)
    return either(exceeds(first + second, _EXACT_BITS), kind, in_scalars, in_floats)
