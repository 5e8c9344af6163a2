"""How a loss's values are reduced, and losses that are one formula for each element."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from tensorweb.core.shapes import broadcast_shapes
from tensorweb.formula.expression import Expr
from tensorweb.ops.pointwise import Pointwise, floating
from tensorweb.ops.summed import Summed
from tensorweb.tensor import Tensor

# PyTorch's older pair of flags, which still come before `reduction` in its signatures.
Flag = bool | None


def chosen(size_average: Flag, reduce: Flag, reduction: str) -> str:
    if size_average is not None or reduce is not None:
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


class Loss:
    """A formula of tensors and then numbers. Without numbers, its sum or mean is one launch."""

    def __init__(self, name: str, formula: Callable[..., Expr]) -> None:
        self.each = Pointwise(name, formula, floating)
        self.total = Summed(name, formula)

    def __call__(
        self, reduction: str, *operands: Tensor | float, weight: Tensor | None = None
    ) -> Tensor:
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        if reduction == "none" or weight is not None or len(tensors) < len(operands):
            losses = self.each(*operands)
            return reduced(losses if weight is None else losses * weight, reduction)
        count = prod(broadcast_shapes(*[tensor._layout.shape for tensor in tensors]))
        return self.total(None, tensors, count if reduction == "mean" else 1)
