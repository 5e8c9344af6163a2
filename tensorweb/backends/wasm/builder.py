"""Write a WebAssembly module as the Python loop nest that it is.

    for column in k.range(0, columns, 4):
        total += k.load(F32X4, row + column * 4) * 2.0

Python runs each body once, and that emits it. Python's own loops and conditions unroll and choose.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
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

_END = OPCODES["end"]
_IF, _LOOP = OPCODES["if"] + b"\x40", OPCODES["loop"] + b"\x40"  # blocks that give no value


@lru_cache(maxsize=4096)
def _access(scope: str, number: int) -> tuple[bytes, bytes]:
    """The instructions that get and set a `local` or `global`."""
    return OPCODES[f"{scope}.get"] + unsigned(number), OPCODES[f"{scope}.set"] + unsigned(number)


@lru_cache(maxsize=1024)
def _integer(type: Type, number: int) -> bytes:
    return type.opcode("const") + signed(int.from_bytes(type.encode(number), "little", signed=True))


@lru_cache(maxsize=1024)
def _memory_access(prefix: str, how: str, offset: int) -> bytes:
    return OPCODES[f"{prefix}.{how}"] + b"\0" + unsigned(offset)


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
            return self.keep(result, b"") if result else None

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
        code = b"".join([operand.code for operand in operands]) + OPCODES[name] + immediate
        return self.keep(result or TYPES[name.partition(".")[0]], code)

    def keep(self, type: Type, code: bytes) -> Value:
        """Run code that leaves a value on the stack, and put that in a new local."""
        getter, setter = _access("local", len(self._locals))
        self._locals.append(type.stored_as)
        self.code += code + setter
        return Value(self, type, getter)

    def _declare(self, type: Type, scope: str, number: int) -> Variable:
        getter, setter = _access(scope, number)
        variable = Variable(self, type, getter)
        variable.setter = setter
        return variable

    def _local(self, type: Type) -> Variable:
        self._locals.append(type.stored_as)
        return self._declare(type, "local", len(self._locals) - 1)

    def variable(self, start: Operand, type: Type = I32) -> Variable:
        """A new variable, of the type of `start` if that is a value."""
        return self._local(start.type if isinstance(start, Value) else type).set(start)

    def global_variable(self, start: Value) -> Variable:
        """A variable that starts as a constant, and that all functions share within a thread."""
        self._globals.append((start.type.stored_as, start.code))
        return self._declare(start.type, "global", len(self._globals) - 1)

    def value(self, type: Type, number: Operand) -> Value:
        """A constant, in every lane of a vector type. A value is given back as it is."""
        if isinstance(number, Value):
            return number
        if type.is_vector:
            return self._vector(type, type.encode(number) * type.lanes)
        if type.is_float:
            return Value(self, type, type.opcode("const") + type.encode(number))
        return Value(self, type, _integer(type, number))

    def vector(self, type: Type, *lanes: float) -> Value:
        """A constant vector. Each use is one load; `variable` holds it in a register."""
        return self._vector(type, b"".join(map(type.encode, lanes)))

    def _vector(self, type: Type, encoded: bytes) -> Value:
        constant = Value(self, type, OPCODES["v128.const"] + encoded)
        if not any(encoded):
            return constant
        # V8 rebuilds a literal from scalars at each use, even inside loops. A global it must load.
        if encoded not in self._vectors:
            self._vectors[encoded] = self.global_variable(constant).code
        return Value(self, type, self._vectors[encoded])

    def load(self, type: Type, address: Operand, offset: int = 0, how: str = "load") -> Value:
        """Read at `address + offset`, with an offset of 0 or more. `how` is e.g. `load32_splat`."""
        place = self.value(I32, address).code
        return self.keep(type, place + _memory_access(type.stored_as, how, offset))

    def store(self, address: Operand, value: Value, offset: int = 0, how: str = "store") -> None:
        place = self.value(I32, address).code
        self.code += place + value.code + _memory_access(value.type.stored_as, how, offset)

    def load_lane(
        self, vector: Value, lane: int, bits: int, address: Value, offset: int = 0
    ) -> Value:
        """The vector with one lane, `bits` wide, replaced from memory."""
        instruction = _memory_access("v128", f"load{bits}_lane", offset) + bytes([lane])
        return self.keep(vector.type, address.code + vector.code + instruction)

    def store_lane(
        self, vector: Value, lane: int, bits: int, address: Value, offset: int = 0
    ) -> None:
        instruction = _memory_access("v128", f"store{bits}_lane", offset) + bytes([lane])
        self.code += address.code + vector.code + instruction

    def fill(self, target: Value, byte: Operand, size: Operand) -> None:
        operands = self.value(I32, byte), self.value(I32, size)
        self.emit("memory.fill", target, *operands, immediate=b"\0")

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """Choose by a scalar, or lane by lane by a mask that a comparison gave."""
        model = if_true if isinstance(if_true, Value) else if_false
        kind = (model if isinstance(model, Value) else condition).type
        name = "select"
        if condition.type.is_vector:
            name = "i8x16.relaxed_laneselect" if self.relaxed else "v128.bitselect"
        choices = self.value(kind, if_true).code + self.value(kind, if_false).code
        return self.keep(kind, choices + condition.code + OPCODES[name])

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
        self.code += condition.code + _IF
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
        self._begin_loop(condition())
        yield
        self._end_loop(condition())

    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Variable]:
        """A loop that counts up. It compares with signs, so count elements, not addresses."""
        counter = self.variable(start)
        self._begin_loop(counter < stop)
        yield counter
        counter += step
        self._end_loop(counter < stop)

    def _begin_loop(self, condition: Value) -> None:
        self.code += condition.code + _IF + _LOOP

    def _end_loop(self, condition: Value) -> None:
        self.code += condition.code + OPCODES["br_if"] + b"\0" + _END + _END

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
