"""Formulas as vector instructions, four elements at a time.

There is no scalar twin. The end of a row runs the same instructions on lanes that are partly
filled, so an element's value never depends on where it lies.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from tensorweb.backends.wasm.builder import Builder
from tensorweb.backends.wasm.casts import bitcast_lanes, cast_lanes, mask_for, narrowed
from tensorweb.backends.wasm.division import divide_lanes
from tensorweb.backends.wasm.lanes import (
    Lanes,
    any_lane,
    assign,
    by_element,
    constant_lanes,
    repeated,
    vector_type,
)
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.values import I32, I64X2, U64X2, Value
from tensorweb.core import dtypes
from tensorweb.formula.expression import Expr, node, walk
from tensorweb.formula.function import expand, rarely

POSITION = -1  # stands for the position among the numbers of operands


def _compare(relation: Callable[[Value, Value], Value], first: Value, second: Value) -> Value:
    if first.type is U64X2:  # which has only signed comparisons
        first, second = ((value ^ 1 << 63).view(I64X2) for value in (first, second))
    return relation(first, second)


less = partial(_compare, operator.lt)


def extreme(which: str, first: Value, second: Value) -> Value:
    """The `min` or `max` of two vectors, in which NaN wins."""
    if first.type.is_float:
        # The full instruction also orders the zeros, for which x86 needs eight of its own.
        return first.apply(f"p{which}", second) | second.ne(second)
    if first.type.lanes == 2:
        second_wins = less(second, first) if which == "min" else less(first, second)
        return first.builder.select(second_wins, second, first)
    return first.apply(which, second)


def _instruction(name: str) -> Callable[..., Value]:
    return lambda first, *others: first.apply(name, *others)


# The primitives that work on each vector of their arguments alike.
_BY_VECTOR: dict[str, Callable[..., Value]] = {
    **{op: _instruction(op) for op in ("add", "sub", "mul", "div", "neg", "sqrt")},
    **{op: _instruction(op) for op in ("floor", "ceil", "trunc", "and", "or", "xor", "not")},
    "round": _instruction("nearest"),
    "abs": lambda value: value.apply("abs") if value.type.is_signed else value,
    "muladd": lambda first, second, third: first.builder.muladd(first, second, third),
    "minimum": partial(extreme, "min"),
    "maximum": partial(extreme, "max"),
    "lt": less,
    "le": partial(_compare, operator.le),
    "eq": Value.eq,
    "ne": Value.ne,
}


def _primitive(k: Builder, expr: Expr, args: Sequence[Lanes]) -> Lanes:
    op, dtype = expr.op, expr.dtype
    if expr.value is rarely:
        return args[0]
    if op == "cast":
        return cast_lanes(k, args[0], expr.args[0].dtype, dtype)
    if op == "bitcast":
        return bitcast_lanes(args[0], dtype)
    if op == "where":
        return tuple(map(k.select, mask_for(args[0][0], args[1]), args[1], args[2]))
    if op in ("shl", "shr") and expr.args[1].op == "constant":
        return tuple(vector.apply(op, k.value(I32, expr.args[1].value)) for vector in args[0])
    if op in ("shl", "shr"):
        return by_element(_instruction(op), *args)
    if op in ("div", "rem") and not dtype.is_floating_point:
        return divide_lanes(k, op, dtype, *args)
    if op in ("minimum", "maximum") and dtype.is_floating_point:
        for bound, free, fixed in zip(expr.args, args[::-1], args, strict=True):
            if bound.op == "constant" and bound.value == bound.value:
                return tuple(map(k.min if op == "minimum" else k.max, free, fixed))
    result = tuple(map(_BY_VECTOR[op], *args))
    return (narrowed(result),) if dtype is dtypes.bool_ else result


class _Order(NamedTuple):
    """Formulas in primitives, and all their nodes in an order to compute them in."""

    roots: list[Expr]
    nodes: list[Expr]


@lru_cache(maxsize=512)
def _in_primitives(formulas: tuple[Expr, ...]) -> tuple[_Order, _Order]:
    """Formulas in full, and as they are while no `rarely` holds: those conditions follow them."""
    roots = [expand(formula, {rarely.name}) for formula in formulas]
    full = _Order(roots, walk(*roots))
    conditions = [expr for expr in full.nodes if expr.value is rarely]
    if not conditions:
        return full, full
    usual: dict[Expr, Expr] = {}
    for expr in full.nodes:
        args = tuple([usual[arg] for arg in expr.args])
        is_skipped = expr.op == "where" and expr.args[0].value is rarely
        usual[expr] = args[2] if is_skipped else node(expr.op, expr.dtype, args, expr.value)
    roots = [usual[root] for root in roots + conditions]
    return full, _Order(roots, walk(*roots))


def formula_cost(*formulas: Expr) -> float:
    """Roughly the nanoseconds that one element takes, with its loads and stores."""
    return 0.05 + 0.025 * len(_in_primitives(formulas)[1].nodes)


def operands_read(*formulas: Expr) -> list[int]:
    """The numbers of the operands that formulas need, with POSITION if they read that."""
    nodes = _in_primitives(formulas)[0].nodes
    return sorted({_number(expr) for expr in nodes if expr.op in ("operand", "position")})


def tail_operands(tail: Expr) -> list[int]:
    """The numbers of a tail's operands besides the main result."""
    return [number for number in operands_read(tail) if number]


def _number(leaf: Expr) -> int:
    return POSITION if leaf.op == "position" else leaf.value


class Formulas:
    """Emits formulas, each time that it is called with the lanes of the operands.

    Make it outside the loop: whatever depends only on constants, scalars and the operands given
    as `fixed` is computed here, once.
    """

    def __init__(
        self, k: KernelBuilder, *formulas: Expr, fixed: Mapping[int, Lanes] | None = None
    ) -> None:
        self._builder = k
        self._full, self._usual = _in_primitives(formulas)
        self._fixed = fixed or {}
        self._known = self._compute(self._usual, {}, self._fixed)

    def __call__(self, operands: Mapping[int, Lanes]) -> list[Lanes]:
        k, count = self._builder, len(self._full.roots)
        known = self._compute(self._usual, dict(self._known), operands)
        results = [known[root] for root in self._usual.roots]
        if len(results) == count:
            return results
        held = [tuple(map(k.variable, lanes)) for lanes in results[:count]]
        with k.when(any_lane([mask for (mask,) in results[count:]])):
            known = self._compute(self._full, known, {**self._fixed, **operands})
            for variables, root in zip(held, self._full.roots):
                assign(variables, known[root])
        return [*held]

    def _compute(
        self, order: _Order, known: dict[Expr, Lanes], operands: Mapping[int, Lanes]
    ) -> dict[Expr, Lanes]:
        """Add to `known` the nodes that can be computed from it and from the operands."""
        k = self._builder
        for expr in order.nodes:
            if expr in known:
                continue
            if expr.op == "constant":
                vector = constant_lanes(k, expr.dtype, expr.value)[0]
                known[expr] = repeated(k.variable(vector))
            elif expr.op == "scalar":
                wide = dtypes.int32 if expr.dtype is dtypes.bool_ else expr.dtype.compute
                lanes = repeated(k.scalar(expr).splat(vector_type(wide)))
                known[expr] = cast_lanes(k, lanes, wide, expr.dtype)
            elif not expr.args:
                if _number(expr) in operands:
                    known[expr] = operands[_number(expr)]
            elif all(arg in known for arg in expr.args):
                known[expr] = _primitive(k, expr, [known[arg] for arg in expr.args])
        return known
