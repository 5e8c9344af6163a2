"""Typed scalar expressions, and the primitives that every back end implements.

Leaves
    operand   the element of an input array; `value` is the input's number
    scalar    a number given at launch; `value` is its number
    constant  `value` itself
    position  the element's row-major index in the kernel's shape, as int32

Primitives, whose arguments share one compute type (bool, or 32 or 64 bits wide)
    add sub mul neg abs     integers wrap
    muladd                  a * b + c on floats, fused or not as the machine likes
    div rem                 on integers they truncate, and a zero divisor gives 0; no float rem
    minimum maximum         NaN wins
    sqrt floor ceil trunc round    floats only; round takes ties to even
    lt le eq ne             give bool; only eq and ne take bool
    and or xor not          bitwise on integers, logical on bool
    shl shr                 by 0 to bits - 1; shr keeps the sign of a signed type
    where                   a bool, then two values; both may be computed
    cast                    between any dtypes; float to integer truncates and never traps
    bitcast                 between dtypes of one width

Narrow dtypes (8 and 16 bits) appear only in leaves and casts. Any other name is a `Function`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from weakref import WeakValueDictionary

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number

_COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
_ON_BOOLEANS = {"add": "or", "mul": "and", "minimum": "and", "maximum": "or"}


def _operator(op: str, swapped: bool = False) -> Callable[[Expr, Value], Expr]:
    return lambda self, other: apply(op, other, self) if swapped else apply(op, self, other)


class Expr:
    """A node of a formula. Equal nodes are the same object, so `==` is identity: use `eq`."""

    __slots__ = ("__weakref__", "args", "dtype", "op", "value")
    op: str
    dtype: DType
    args: tuple[Expr, ...]
    value: Any

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __and__, __rand__ = _operator("and"), _operator("and", swapped=True)
    __or__, __ror__ = _operator("or"), _operator("or", swapped=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swapped=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swapped=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swapped=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("A formula has no value until it runs: use where(), & and |")

    def __repr__(self) -> str:
        if self.op == "constant":
            return repr(self.value)
        if not self.args:
            return f"{self.op}{'' if self.value is None else self.value}"
        name = self.dtype.name if self.op == "cast" else self.op
        return f"{name}({', '.join(map(repr, self.args))})"


Value = Expr | Number

_NODES: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def node(op: str, dtype: DType, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    # The text of a float tells -0.0 from 0.0, and makes NaN equal to itself.
    key = (op, dtype, args, repr(value) if isinstance(value, float) else value)
    expr = _NODES.get(key)
    if expr is None:
        expr = _NODES[key] = Expr()
        expr.op, expr.dtype, expr.args, expr.value = op, dtype, args, value
    return expr


def operand(number: int, dtype: DType) -> Expr:
    return node("operand", dtype, value=number)


def scalar(number: int, dtype: DType) -> Expr:
    return node("scalar", dtype, value=number)


def constant(value: Number, dtype: DType) -> Expr:
    return node("constant", dtype, value=dtype.convert(value))


def position() -> Expr:
    return node("position", dtypes.int32)


def cast(value: Value, dtype: DType) -> Expr:
    if not isinstance(value, Expr):
        return constant(value, dtype)
    return value if value.dtype is dtype else node("cast", dtype, (value,))


def bitcast(value: Expr, dtype: DType) -> Expr:
    assert value.dtype.itemsize == dtype.itemsize
    return value if value.dtype is dtype else node("bitcast", dtype, (value,))


def widen(value: Expr) -> Expr:
    """The value in the type that arithmetic on it happens in."""
    return cast(value, value.dtype.compute)


def unify(values: Iterable[Value]) -> tuple[Expr, ...]:
    """Widen the expressions, which must then agree, and give Python numbers their type."""
    values = tuple(values)
    kinds = {value.dtype.compute for value in values if isinstance(value, Expr)}
    if len(kinds) != 1:
        raise TypeError(f"The arguments of a formula need one dtype, not {kinds}: cast them")
    (dtype,) = kinds
    return tuple(cast(value, dtype) for value in values)


def apply(op: str, *values: Value) -> Expr:
    """A primitive applied to values of one type."""
    args = unify(values)
    dtype = args[0].dtype
    if dtype is dtypes.bool_:
        op = _ON_BOOLEANS.get(op, op)
        if op in ("lt", "le"):
            return ~args[0] & args[1] if op == "lt" else ~args[0] | args[1]
        if op not in ("and", "or", "xor", "not", "eq", "ne"):
            raise RuntimeError(f"'{op}' is not supported for bool tensors: cast them first")
    if op in ("mul", "div") and args[1] is constant(1, dtype):
        return args[0]
    if op == "mul" and args[0] is constant(1, dtype):
        return args[1]
    return node(op, dtypes.bool_ if op in _COMPARISONS else dtype, args)


def where(condition: Expr, if_true: Value, if_false: Value) -> Expr:
    assert condition.dtype is dtypes.bool_
    first, second = unify((if_true, if_false))
    return node("where", first.dtype, (condition, first, second))


def _primitive(op: str) -> Callable[..., Expr]:
    return lambda *values: apply(op, *values)


eq, ne, rem, muladd = map(_primitive, ("eq", "ne", "rem", "muladd"))
minimum, maximum, sqrt = map(_primitive, ("minimum", "maximum", "sqrt"))
floor, ceil, trunc, round_even = map(_primitive, ("floor", "ceil", "trunc", "round"))


def walk(*roots: Expr) -> list[Expr]:
    """Every node under the roots, once, each after its arguments."""
    done: dict[Expr, None] = {}
    stack = list(reversed(roots))
    while stack:
        waiting = [arg for arg in stack[-1].args if arg not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def leaves(op: str, *roots: Expr) -> list[Expr]:
    """The operands or the scalars that formulas read, in order of their numbers."""
    return sorted((expr for expr in walk(*roots) if expr.op == op), key=lambda expr: expr.value)


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """The formula with some nodes replaced, all at once, by others of the same dtype."""
    new = dict(replacements)
    for expr in walk(root):
        if expr not in new:
            new[expr] = node(expr.op, expr.dtype, tuple(new[arg] for arg in expr.args), expr.value)
    return new[root]
