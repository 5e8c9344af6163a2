"""Named functions: formulas that keep their name, so that they can have their own derivative."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import lru_cache

from tensorweb.formula.expression import Expr, Value, node, unify, walk

# Takes the gradient of the result, the result, and the arguments; gives one argument's gradient.
Derivative = Callable[..., Expr]


class Function:
    """A function whose arguments and result share a dtype. Its nodes hold it as their `value`."""

    def __init__(
        self, definition: Callable[..., Expr], derivatives: tuple[Derivative | None, ...]
    ) -> None:
        self.name = definition.__name__
        self.definition = definition
        self.derivatives = derivatives
        self.__doc__ = definition.__doc__

    def __call__(self, *values: Value) -> Expr:
        args = unify(values)
        return node(self.name, args[0].dtype, args, self)


def function(*derivatives: Derivative | None) -> Callable[[Callable[..., Expr]], Function]:
    """Name a formula, with one derivative for each argument (None where it has none).

    >>> @function(lambda grad, result, x: where(result > 0, grad, 0))
    ... def relu(x): return maximum(x, 0)
    """
    return lambda definition: Function(definition, derivatives)


@function(None)
def rarely(condition: Expr) -> Expr:
    """A condition that is seldom true. A back end may first try a formula as if it were false."""
    return condition


def expand(root: Expr, native: Container[str] = ()) -> Expr:
    """The formula in primitives alone, but for the functions that a back end has natively."""
    new: dict[Expr, Expr] = {}
    for expr in walk(root):
        args = tuple(new[arg] for arg in expr.args)
        if isinstance(expr.value, Function) and expr.op not in native:
            new[expr] = expand(_define(expr.value, args), native)
        else:
            new[expr] = node(expr.op, expr.dtype, args, expr.value)
    return new[root]


@lru_cache(maxsize=256)
def _define(function: Function, args: tuple[Expr, ...]) -> Expr:
    return function.definition(*args)
