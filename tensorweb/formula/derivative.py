"""Differentiation of formulas. A gradient is a formula too, so any order of derivative follows."""

from __future__ import annotations

from tensorweb.formula.expression import Expr, cast, eq, walk, where
from tensorweb.formula.floats import sign
from tensorweb.formula.function import Derivative, Function


def _share(grad: Expr, mine: Expr, other: Expr, loses: Expr) -> Expr:
    """The gradient of one side of a minimum or maximum, where a tie splits it evenly."""
    return where(loses, 0, where(eq(mine, other), grad * 0.5, grad))


def _flat(grad: Expr, result: Expr, x: Expr) -> Expr:
    return cast(0, grad.dtype)


_PRIMITIVES: dict[str, tuple[Derivative | None, ...]] = {
    "add": (lambda grad, *_: grad, lambda grad, *_: grad),
    "sub": (lambda grad, *_: grad, lambda grad, *_: -grad),
    "mul": (lambda grad, _, a, b: grad * b, lambda grad, _, a, b: grad * a),
    "div": (lambda grad, _, a, b: grad / b, lambda grad, result, a, b: -grad * (result / b)),
    "muladd": (
        lambda grad, _, a, b, c: grad * b,
        lambda grad, _, a, b, c: grad * a,
        lambda grad, *_: grad,
    ),
    "neg": (lambda grad, *_: -grad,),
    "abs": (lambda grad, _, x: grad * sign(x),),
    "sqrt": (lambda grad, result, x: grad / (2 * result),),
    "minimum": (
        lambda grad, _, a, b: _share(grad, a, b, a > b),
        lambda grad, _, a, b: _share(grad, b, a, b > a),
    ),
    "maximum": (
        lambda grad, _, a, b: _share(grad, a, b, a < b),
        lambda grad, _, a, b: _share(grad, b, a, b < a),
    ),
    "where": (
        None,
        lambda grad, _, condition, a, b: where(condition, grad, 0),
        lambda grad, _, condition, a, b: where(condition, 0, grad),
    ),
    "cast": (lambda grad, _, x: cast(grad, x.dtype),),
    "bitcast": (None,),
    "floor": (_flat,),
    "ceil": (_flat,),
    "trunc": (_flat,),
    "round": (_flat,),
}


def gradient(root: Expr, grad: Expr, leaf: Expr) -> Expr:
    """The gradient of `leaf`, given the gradient `grad` of `root`."""
    nodes = walk(root)
    affected = {leaf}
    for expr in nodes:
        if expr.dtype.is_floating_point and not affected.isdisjoint(expr.args):
            affected.add(expr)

    grads = {root: grad}
    for expr in reversed(nodes):
        if expr not in grads or expr not in affected or not expr.args:
            continue
        rules = expr.value.derivatives if isinstance(expr.value, Function) else _PRIMITIVES[expr.op]
        for arg, rule in zip(expr.args, rules, strict=True):
            if rule is not None and arg in affected:
                part = rule(grads[expr], expr, *expr.args)
                grads[arg] = grads[arg] + part if arg in grads else part
    return cast(grads.get(leaf, 0), leaf.dtype)
