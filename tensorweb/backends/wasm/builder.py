"""Write a WebAssembly module as the Python loop nest that it is.

    for column in k.range(0, columns, 4):
        total += k.load(F32X4, row + column * 4) * 2.0

Python runs each body once, and that emits it. Python's own loops and conditions unroll and choose.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensorweb.backends.wasm.assembler import (
    OPCODES,
    Definition,
    Signature,
    assemble,
    signed,
    unsigned,
)
from tensorweb.backends.wasm.values import I32, TYPES, Operand, Type, Value, Variable

_GET, _SET, _END = OPCODES["local.get"], OPCODES["local.set"], OPCODES["end"]
_NO_RESULT = b"\x40"


def _signature(parameters: Sequence[Type], results: Sequence[Type] = ()) -> Signature:
    return Signature(*(tuple(kind.stored_as for kind in part) for part in (parameters, results)))


class Builder:
    """A module under construction. Instructions go to the innermost function being defined."""

    def __init__(self, shared: bool, relaxed: bool) -> None:
        self.shared = shared
        self.relaxed = relaxed  # whether relaxed SIMD may be used
        self.code = bytearray()
        self._locals: list[str] = []
        self._imports: dict[str, Signature] = {}
        self._definitions: list[Definition] = []
        self._globals: list[tuple[str, bytes]] = []
        self._vectors: dict[bytes, bytes] = {}

    def assemble(self) -> bytes:
        return assemble(self._imports, self._definitions, self._globals, self.shared)

    def imported(self, name: str, *types: Type, result: Type | None = None) -> Callable[..., Any]:
        """A function from outside. Imports come before all definitions."""
        assert not self._definitions
        self._imports[name] = _signature(types, [result] if result else [])
        return self._caller(len(self._imports) - 1, types, result)

    def function(self, *types: Type, export: str = "") -> Callable[..., Callable[..., Any]]:
        """Decorate a body to define a function, which may return one value. A call emits a call.

        The parameters are variables. Values of an enclosing function cannot be used inside.
        """

        def define(body: Callable[..., Value | None]) -> Callable[..., Any]:
            outer = self.code, self._locals
            self.code, self._locals = bytearray(), []
            returned = body(*map(self._local, types))
            result = None if returned is None else returned.type
            code = bytes(self.code) + (b"" if returned is None else returned.code)
            signature = _signature(types, [result] if result else [])
            self._definitions.append(
                Definition(signature, self._locals[len(types) :], code, export)
            )
            self.code, self._locals = outer
            return self._caller(len(self._imports) + len(self._definitions) - 1, types, result)

        return define

    def _caller(self, number: int, types: Sequence[Type], result: Type | None) -> Any:
        def call(*arguments: Operand, slot: Value | None = None) -> Value | None:
            """With a `slot`, call the table's function of the same type in place of this one."""
            values = [self.value(*pair) for pair in zip(types, arguments, strict=True)]
            if slot is None:
                self.emit("call", *values, immediate=unsigned(number))
            else:
                self.emit("call_indirect", *values, slot, immediate=unsigned(number) + b"\0")
            return self._keep(result) if result else None

        return call

    def emit(self, name: str, *operands: Value, immediate: bytes = b"") -> None:
        """Any instruction that gives no value."""
        code = self.code
        for operand in operands:
            code += operand.code
        code += OPCODES[name] + immediate

    def op(
        self, name: str, *operands: Value, result: Type | None = None, immediate: bytes = b""
    ) -> Value:
        """Any instruction that gives a value, of the type in its name unless `result` says."""
        self.emit(name, *operands, immediate=immediate)
        return self._keep(result or TYPES[name.partition(".")[0]])

    def _keep(self, type: Type) -> Value:
        number = unsigned(len(self._locals))
        self._locals.append(type.stored_as)
        self.code += _SET + number
        return Value(self, type, _GET + number)

    def _local(self, type: Type) -> Variable:
        number = unsigned(len(self._locals))
        self._locals.append(type.stored_as)
        variable = Variable(self, type, _GET + number)
        variable.setter = _SET + number
        return variable

    def variable(self, start: Operand, type: Type = I32) -> Variable:
        """A new variable, of the type of `start` if that is a value."""
        return self._local(start.type if isinstance(start, Value) else type).set(start)

    def global_variable(self, start: Value) -> Variable:
        """A variable that starts as a constant, and that all functions share within a thread."""
        number = unsigned(len(self._globals))
        self._globals.append((start.type.stored_as, start.code))
        variable = Variable(self, start.type, OPCODES["global.get"] + number)
        variable.setter = OPCODES["global.set"] + number
        return variable

    def value(self, type: Type, number: Operand) -> Value:
        """A constant, in every lane of a vector type. A value is given back as it is."""
        if isinstance(number, Value):
            return number
        if type.is_vector:
            return self.vector(type, *[number] * type.lanes)
        encoded = type.encode(number)
        if not type.is_float:
            encoded = signed(int.from_bytes(encoded, "little", signed=True))
        return Value(self, type, OPCODES[f"{type.name}.const"] + encoded)

    def vector(self, type: Type, *lanes: float) -> Value:
        """A constant vector. Each use is one load; `variable` holds it in a register."""
        encoded = b"".join(map(type.encode, lanes))
        constant = Value(self, type, OPCODES["v128.const"] + encoded)
        if not any(encoded):
            return constant
        # V8 rebuilds a literal from scalars at each use, even inside loops. A global it must load.
        if encoded not in self._vectors:
            self._vectors[encoded] = self.global_variable(constant).code
        return Value(self, type, self._vectors[encoded])

    def load(self, type: Type, address: Operand, offset: int = 0, how: str = "load") -> Value:
        """Read at `address + offset`, with an offset of 0 or more. `how` is e.g. `load32_splat`."""
        name, place = f"{type.stored_as}.{how}", self.value(I32, address)
        return self.op(name, place, result=type, immediate=b"\0" + unsigned(offset))

    def store(self, address: Operand, value: Value, offset: int = 0, how: str = "store") -> None:
        name, place = f"{value.type.stored_as}.{how}", self.value(I32, address)
        self.emit(name, place, value, immediate=b"\0" + unsigned(offset))

    def load_lane(
        self, vector: Value, lane: int, bits: int, address: Value, offset: int = 0
    ) -> Value:
        """The vector with one lane, `bits` wide, replaced from memory."""
        place = b"\0" + unsigned(offset) + bytes([lane])
        name = f"v128.load{bits}_lane"
        return self.op(name, address, vector, result=vector.type, immediate=place)

    def store_lane(
        self, vector: Value, lane: int, bits: int, address: Value, offset: int = 0
    ) -> None:
        place = b"\0" + unsigned(offset) + bytes([lane])
        self.emit(f"v128.store{bits}_lane", address, vector, immediate=place)

    def copy(self, target: Value, source: Value, size: Operand) -> None:
        """Copy bytes. It leaves the module, so it pays from a few hundred bytes on."""
        self.emit("memory.copy", target, source, self.value(I32, size), immediate=b"\0\0")

    def fill(self, target: Value, byte: Operand, size: Operand) -> None:
        operands = self.value(I32, byte), self.value(I32, size)
        self.emit("memory.fill", target, *operands, immediate=b"\0")

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """Choose by a scalar, or lane by lane by a mask that a comparison gave."""
        kind = next((v.type for v in (if_true, if_false) if isinstance(v, Value)), condition.type)
        name = "select"
        if condition.type.is_vector:
            name = "i8x16.relaxed_laneselect" if self.relaxed else "v128.bitselect"
        choices = self.value(kind, if_true), self.value(kind, if_false)
        return self.op(name, *choices, condition, result=kind)

    def min(self, first: Value, second: Operand) -> Value:
        """The lesser value. If either is NaN, the first."""
        if first.type.is_vector and first.type.is_float:
            return first.apply("pmin", second)
        return self.select(first > second, second, first)

    def max(self, first: Value, second: Operand) -> Value:
        if first.type.is_vector and first.type.is_float:
            return first.apply("pmax", second)
        return self.select(first < second, second, first)

    def muladd(self, first: Value, second: Operand, addend: Operand) -> Value:
        """`first * second + addend`, fused on float vectors where the machine can."""
        if self.relaxed and first.type.is_vector and first.type.is_float:
            return first.apply("relaxed_madd", second, addend)
        return first * second + addend

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        self.emit("if", condition, immediate=_NO_RESULT)
        yield
        self.code += _END

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other branch of the `when` that has just ended."""
        self.code[-1:] = OPCODES["else"]
        yield
        self.code += _END

    @contextmanager
    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Repeat while the condition holds. It is emitted twice: before and after the body."""
        with self.when(condition()):
            self.emit("loop", immediate=_NO_RESULT)
            yield
            self.emit("br_if", condition(), immediate=b"\0")
            self.code += _END

    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Variable]:
        """A loop that counts up. It compares with signs, so count elements, not addresses."""
        counter = self.variable(start)
        with self.loop(lambda: counter < stop):
            yield counter
            counter += step

    def addresses(self, start: Value, stop: Value, step: Operand) -> Iterator[Variable]:
        """A loop over addresses, which must meet `stop` exactly."""
        address = self.variable(start)
        with self.loop(lambda: address.ne(stop)):
            yield address
            address += step

    def portions(self, total: Value, *sizes: int) -> Iterator[int]:
        """One loop for each size, which takes that much of the total for as long as it can."""
        left = self.variable(total)
        for size in sizes:
            with self.loop(lambda: left >= size):  # noqa: B023 (it is called within the turn)
                yield size
                left -= size

    def leave(self, *result: Value) -> None:
        """Return from the function."""
        self.emit("return", *result)
