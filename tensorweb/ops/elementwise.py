"""Declaring an elementwise operation in one line: its function, method and in-place form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr
from tensorweb.ops.pointwise import OPERAND_TYPES, DTypeRule, Operand, Pointwise, promoted
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor

Operation = Callable[..., Tensor]


def _refusing(*categories: int) -> DTypeRule:
    def rule(common: DType) -> DType:
        if common.category in categories:
            raise NotImplementedError(
                f"This operation is not defined for {common}: convert the tensor with .to()"
            )
        return common

    return rule


numeric = _refusing(dtypes.BOOLEAN)
integral = _refusing(dtypes.FLOATING)
only_floating = _refusing(dtypes.BOOLEAN, dtypes.INTEGER)


def _declare(definition: Operation, names: str, **forms: bool) -> Operation:
    name, *aliases = names.split()
    definition.__name__ = definition.__qualname__ = name
    return publish(*aliases, **{"in_place": True} | forms)(definition)


def _pointwise(names: str, formula: Callable[..., Expr], rule: DTypeRule, reuse: bool) -> Pointwise:
    title = names.split()[0].title().replace("_", "")
    return Pointwise(title, formula, rule, reuses_result=reuse)


def unary(
    names: str,
    formula: Callable[..., Expr],
    rule: DTypeRule = promoted,
    *,
    reuses_result: bool = False,
    **forms: bool,
) -> Operation:
    """Publish an operation under the names, which spaces divide. `forms` go to `publish`."""
    pointwise = _pointwise(names, formula, rule, reuses_result)

    def definition(input: Tensor, *, into: Tensor | None = None) -> Tensor:
        return pointwise.compute(input, into=into)

    return _declare(definition, names, **forms)


def binary(
    names: str,
    formula: Callable[..., Expr],
    rule: DTypeRule = promoted,
    *,
    operator: str | None = None,
    reuses_result: bool = False,
    **forms: bool,
) -> Operation:
    """Like `unary`. An `operator` such as "mul" also gives Tensor `__mul__` and its relatives."""
    pointwise = _pointwise(names, formula, rule, reuses_result)
    if operator:
        pointwise.attach_operators(operator)

    def definition(input: Operand, other: Operand, *, into: Tensor | None = None) -> Tensor:
        return pointwise.compute(input, other, into=into)

    return _declare(definition, names, **forms)


def attach_operators(name: str, operation: Operation) -> None:
    """Give Tensor `__name__`, `__rname__` and `__iname__`, where no one formula is enough."""

    def forward(left: Tensor, right: Any) -> Tensor:
        return operation(left, right) if isinstance(right, OPERAND_TYPES) else NotImplemented

    def reflected(right: Tensor, left: Any) -> Tensor:
        return operation(left, right) if isinstance(left, OPERAND_TYPES) else NotImplemented

    def in_place(left: Tensor, right: Any) -> Tensor:
        return operation(left, right, into=left)

    for prefix, method in (("", forward), ("r", reflected), ("i", in_place)):
        setattr(Tensor, f"__{prefix}{name}__", method)
