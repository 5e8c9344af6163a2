"""Formulas as sequences of numpy calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from tensorweb.core.dtypes import Number
from tensorweb.core.shapes import Shape
from tensorweb.formula.expression import Expr, walk
from tensorweb.formula.function import expand

Evaluator = Callable[[Shape, Sequence[Any], Sequence[Number]], tuple[Any, ...]]


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "muladd": lambda a, b, c: a * b + c,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "where": np.where,
    "quick_exp": np.exp,
}

# The functions that numpy has, under the same name unless they are listed above.
_NATIVE = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "fmod", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
}


def _source(expr: Expr, name: str, args: list[str], scope: dict[str, Any]) -> str:
    """Python source for one node. What it refers to goes into `scope` under `name`."""
    kind = expr.dtype.numpy.type
    if expr.op == "operand":
        return f"operands[{expr.value}]"
    if expr.op == "position":
        return "arange(prod(shape), dtype='int32').reshape(shape)"
    if expr.op == "constant":
        scope[name] = kind(expr.value)
        return name
    if expr.op == "scalar":
        convert = expr.dtype.convert
        scope[name] = kind if expr.dtype.is_floating_point else lambda value: kind(convert(value))
        return f"{name}(scalars[{expr.value}])"
    if expr.op in ("cast", "bitcast"):
        scope[name] = kind
        return f"{args[0]}.{'astype' if expr.op == 'cast' else 'view'}({name})"
    scope[name] = _PRIMITIVES.get(expr.op) or getattr(np, expr.op)
    return f"{name}({', '.join(args)})"


@lru_cache(maxsize=1024)
def evaluator(*formulas: Expr) -> Evaluator:
    """A function from a shape, operands and scalars to the formulas' values.

    A value may be smaller than the shape, and broadcast to it.
    """
    roots = [expand(formula, _NATIVE) for formula in formulas]
    nodes = walk(*roots)
    names = {expr: f"value{number}" for number, expr in enumerate(nodes)}
    last_reader = {arg: expr for expr in nodes for arg in expr.args}
    scope: dict[str, Any] = {"arange": np.arange, "prod": prod}
    lines = []
    for number, expr in enumerate(nodes):
        args = [names[arg] for arg in expr.args]
        lines.append(f"{names[expr]} = {_source(expr, f'term{number}', args, scope)}")
        spent = {arg for arg in expr.args if last_reader[arg] is expr and arg not in roots}
        lines.extend(f"del {names[arg]}" for arg in spent)
    lines.append(f"return {', '.join(names[root] for root in roots)},")
    exec("def evaluate(shape, operands, scalars):\n    " + "\n    ".join(lines), scope)
    return scope["evaluate"]
