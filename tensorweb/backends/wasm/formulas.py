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


def best_unroll(*formulas: Expr) -> int:
    """How many fours to compute in lockstep. Long formulas would run out of registers."""
    full, usual = _in_primitives(formulas)
    vectors = sum(2 if expr.dtype.itemsize == 8 else 1 for expr in full.nodes)
    return 1 if full is not usual or vectors > 250 else 2 if vectors > 64 else 4


def operands_read(*formulas: Expr) -> list[int]:
    """The numbers of the operands that formulas need, with POSITION if they read that."""
    nodes = _in_primitives(formulas)[0].nodes
    return sorted({_number(expr) for expr in nodes if expr.op in ("operand", "position")})


def tail_operands(tail: Expr) -> list[int]:
    """The numbers of a tail's operands besides the main result."""
    return [number for number in operands_read(tail) if number]


def _number(leaf: Expr) -> int:
    return POSITION if leaf.op == "position" else leaf.value


def _uniform(k: KernelBuilder, leaf: Expr) -> Lanes:
    """A constant or a scalar, in a register."""
    if leaf.op == "constant":
        return repeated(k.variable(constant_lanes(k, leaf.dtype, leaf.value)[0]))
    wide = dtypes.int32 if leaf.dtype is dtypes.bool_ else leaf.dtype.compute
    return cast_lanes(k, repeated(k.scalar(leaf).splat(vector_type(wide))), wide, leaf.dtype)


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
        self._known: dict[Expr, Lanes] = {}
        self._compute(self._usual, [(self._known, self._fixed)])

    def __call__(self, operands: Mapping[int, Lanes]) -> list[Lanes]:
        return self.together([operands])[0]

    def together(self, operand_sets: Sequence[Mapping[int, Lanes]]) -> list[list[Lanes]]:
        """Emit for several fours in lockstep, so that one works while another waits."""
        k, count = self._builder, len(self._full.roots)
        runs = [(dict(self._known), {**self._fixed, **operands}) for operands in operand_sets]
        self._compute(self._usual, runs)
        results = [[known[root] for root in self._usual.roots] for known, _ in runs]
        for run, found in zip(runs, results):
            if conditions := [mask for (mask,) in found[count:]]:
                found[:] = held = [tuple(map(k.variable, lanes)) for lanes in found[:count]]
                with k.when(any_lane(conditions)):
                    self._compute(self._full, [run])
                    for variables, root in zip(held, self._full.roots):
                        assign(variables, run[0][root])
        return results

    def _compute(
        self, order: _Order, runs: Sequence[tuple[dict[Expr, Lanes], Mapping[int, Lanes]]]
    ) -> None:
        """For each pair of known nodes and operands, add the nodes that follow from them."""
        k = self._builder
        for expr in order.nodes:
            for known, operands in runs:
                if expr in known:
                    continue
                if expr.op in ("constant", "scalar"):
                    known[expr] = _uniform(k, expr)
                elif not expr.args:
                    if _number(expr) in operands:
                        known[expr] = operands[_number(expr)]
                elif None not in (args := list(map(known.get, expr.args))):
                    known[expr] = _primitive(k, expr, args)  # type: ignore[arg-type]
