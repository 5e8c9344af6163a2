"""A formula and the sum of its values in one launch, as losses and normalisation need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from tensorweb.autograd.tape import needs_grad, record
from tensorweb.core.shapes import Shape
from tensorweb.formula.derivative import gradient
from tensorweb.formula.expression import Expr
from tensorweb.ops.launch import together
from tensorweb.ops.pointwise import Pointwise, floating, result_type
from tensorweb.ops.reducer import Reducer
from tensorweb.tensor import Tensor


class Summed:
    """The sum of `formula(*tensors)` over `divisor`, differentiable to any order.

    >>> variance = Summed("Var", lambda x, mean: (x - mean) * (x - mean))
    >>> variance((0,), [x, mean], len(x))
    """

    def __init__(self, name: str, formula: Callable[..., Expr]) -> None:
        self.name = name
        self.formula = formula
        self._reduce = Reducer("sum", formula, lambda total, divisor: total / divisor)
        self._slope = cache(self._derive)

    def _derive(self, number: int) -> Pointwise:
        def slope(grad: Expr, *values: Expr) -> Expr:
            *operands, share = values
            return gradient(self.formula(*operands), grad * share, operands[number])

        return Pointwise(f"{self.name}Backward", slope)

    def __call__(self, axes: Shape | None, tensors: Sequence[Tensor], divisor: int = 1) -> Tensor:
        """The summed axes keep size 1. If `axes` is None, the result is the 0-d sum of all."""
        tensors = together(*tensors)
        dtype = tensors[0]._layout.dtype
        if not dtype.is_floating_point or [x for x in tensors if x._layout.dtype is not dtype]:
            dtype = floating(result_type(*tensors))
        every = tuple(range(max([x._layout.rank for x in tensors]))) if axes is None else axes
        result = self._reduce(tensors, every, axes is not None, dtype, divisor)
        if not needs_grad(*tensors):
            return result
        share = 1 / max(divisor, 1)
        rules = [(x, self._slope(number), *tensors, share) for number, x in enumerate(tensors)]
        return record(f"{self.name}Backward0", result, *rules)
