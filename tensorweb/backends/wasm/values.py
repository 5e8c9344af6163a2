"""The types of WebAssembly, and typed values whose Python operators emit instructions."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cache, lru_cache
from struct import calcsize
from typing import TYPE_CHECKING, Any

from tensorweb.backends.wasm.assembler import OPCODES

if TYPE_CHECKING:
    from tensorweb.backends.wasm.builder import Builder

TYPES: dict[str, Type] = {}  # by the prefix of their instructions; the signed ones


class Type:
    """A scalar type, or a way to read a 128-bit vector. `format` is struct's letter for a lane."""

    def __init__(self, name: str, format: str, lane: Type | None = None) -> None:
        self.name = name
        self.format = format
        self.lane = lane or self  # the scalar type that a lane is extracted as
        self.is_vector = lane is not None
        self.is_float = format in "fd"
        self.is_signed = format.islower()
        self.lane_bytes = calcsize(format)
        self.lanes = 16 // self.lane_bytes if lane else 1
        self.stored_as = "v128" if lane else name
        self.opcode = cache(lambda op: OPCODES[self.instruction(op)])
        TYPES.setdefault(name, self)

    def __repr__(self) -> str:
        return self.name

    def instruction(self, op: str) -> str:
        """The full name of an operation on this type, such as `i32x4.lt_u` for `lt`."""
        for name in (f"{self.name}.{op}", f"{self.name}.{op}_{'us'[self.is_signed]}"):
            if name in OPCODES:
                return name
        return f"{self.stored_as}.{op}"

    def encode(self, number: float) -> bytes:
        """One lane as it lies in memory. Integers wrap, and floats overflow to infinity."""
        if self.is_float:
            return array(self.format, [number]).tobytes()
        return (int(number) % (1 << 8 * self.lane_bytes)).to_bytes(self.lane_bytes, "little")


I32, U32, I64, U64 = Type("i32", "i"), Type("i32", "I"), Type("i64", "q"), Type("i64", "Q")
F32, F64 = Type("f32", "f"), Type("f64", "d")
I8X16, I16X8 = Type("i8x16", "b", I32), Type("i16x8", "h", I32)
I32X4, U32X4 = Type("i32x4", "i", I32), Type("i32x4", "I", U32)
I64X2, U64X2 = Type("i64x2", "q", I64), Type("i64x2", "Q", U64)
F32X4, F64X2 = Type("f32x4", "f", F32), Type("f64x2", "d", F64)


def _operator(op: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        builder, kind = self.builder, self.type
        code = (other if isinstance(other, Value) else builder.value(kind, other)).code
        operands = code + self.code if swapped else self.code + code
        return builder.keep(kind, operands + kind.opcode(op))

    return apply


def _comparison(op: str) -> Callable[[Value, Operand], Value]:
    def compare(self: Value, other: Operand) -> Value:
        builder, kind = self.builder, self.type
        result = TYPES["i" + kind.name[1:]] if kind.is_vector else I32
        return builder.keep(result, self.code + builder.value(kind, other).code + kind.opcode(op))

    return compare


def _shift(op: str) -> Callable[[Value, Operand], Value]:
    def shift(self: Value, bits: Operand) -> Value:
        return self.apply(op, self.builder.value(I32 if self.type.is_vector else self.type, bits))

    return shift


class Value:
    """A computed value. An operation runs where Python evaluates it, and its result is kept.

    Python numbers take the type of the other operand. A comparison gives 0 or 1, or on vectors a
    mask. `/` and `//` are the same, and truncate integers. Use `eq` and `ne`, not `==`.
    """

    __slots__ = ("builder", "code", "type")

    def __init__(self, builder: Builder, type: Type, code: bytes) -> None:
        self.builder = builder
        self.type = type
        self.code = code  # what puts the value on the stack

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __floordiv__, __mod__ = _operator("div"), _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _shift("shl"), _shift("shr")
    __lt__, __le__, eq = _comparison("lt"), _comparison("le"), _comparison("eq")
    __gt__, __ge__, ne = _comparison("gt"), _comparison("ge"), _comparison("ne")

    def __neg__(self) -> Value:
        return self.apply("neg") if self.type.is_vector or self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self.apply("not") if self.type.is_vector else self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("A value is not known until the kernel runs: use when() or select()")

    def apply(self, op: str, *others: Operand) -> Value:
        """An operation of this type that gives this type, such as `sqrt` or `pmax`."""
        builder, kind, code = self.builder, self.type, self.code
        for other in others:
            code += (other if isinstance(other, Value) else builder.value(kind, other)).code
        return builder.keep(kind, code + kind.opcode(op))

    def view(self, type: Type) -> Value:
        """The same vector in other lanes, or the same integer with another signedness."""
        assert type.stored_as == self.type.stored_as
        return Value(self.builder, type, self.code)

    def splat(self, type: Type) -> Value:
        return self.builder.op(f"{type.name}.splat", self, result=type)

    def lane(self, number: int) -> Value:
        instruction = self.type.opcode("extract_lane") + bytes([number])
        return self.builder.keep(self.type.lane, self.code + instruction)

    def with_lane(self, number: int, value: Value) -> Value:
        instruction = self.type.opcode("replace_lane") + bytes([number])
        return self.builder.keep(self.type, self.code + value.code + instruction)

    def shuffle(self, other: Value, *lanes: int) -> Value:
        """Lanes picked from this vector and then the other. Their count gives their width."""
        return self.builder.keep(self.type, self.code + other.code + _shuffle(lanes))


@lru_cache(maxsize=256)
def _shuffle(lanes: tuple[int, ...]) -> bytes:
    width = 16 // len(lanes)
    picks = [lane * width + byte for lane in lanes for byte in range(width)]
    return OPCODES["i8x16.shuffle"] + bytes(picks)


def _in_place(op: str) -> Callable[[Variable, Operand], Any]:
    def update(self: Variable, other: Operand) -> Variable:
        operand = self.builder.value(self.type, other)
        self.builder.code += self.code + operand.code + self.type.opcode(op) + self.setter
        return self

    return update


class Variable(Value):
    """A value that `set`, `+=`, `-=` and `*=` change. Reading it gives what it holds by then."""

    __slots__ = ("setter",)
    setter: bytes

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")

    def set(self, value: Operand) -> Variable:
        self.builder.code += self.builder.value(self.type, value).code + self.setter
        return self


Operand = Value | int | float
