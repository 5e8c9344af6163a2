"""Elementwise operations from formulas: promotion, broadcasting, in-place forms and gradients.

All of that is worked out once for each combination of layouts. After that, an operation is one
lookup, one allocation and one launch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.autograd.tape import needs_grad, record, unchanged
from tensorweb.backends.dispatch import allocator_for, launch, plan_for, watch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Map
from tensorweb.core.defaults import defaults
from tensorweb.core.dtypes import DType, Number, common_type
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import broadcast_shapes, dense_strides, memory_order
from tensorweb.formula.derivative import gradient
from tensorweb.formula.expression import Expr, cast, leaves, operand, scalar, substitute, widen
from tensorweb.ops.launch import common_device, complex_module, from_host, move, producer
from tensorweb.ops.registry import NotStridedError
from tensorweb.tensor import Tensor

Operand = Tensor | Number

# From the common type of the operands to the type that they are cast to. It may refuse by raising.
DTypeRule = Callable[[DType], DType]

_MOST_CALLS = 4096
_calls: dict[tuple[Any, ...], _Call] = {}
_blank = object.__new__


def promoted(common: DType) -> DType:
    return common


def floating(common: DType) -> DType:
    return common if common.is_floating_point else defaults.dtype


def forget_calls() -> None:
    """Drop what was worked out, as a change of the default dtype requires."""
    _calls.clear()


class _Typed:
    """A formula for operands of known dtypes. Its gradients are such formulas too."""

    def __init__(self, title: str, expr: Expr, tensors: int, reuses_result: bool) -> None:
        self.title = title
        self.expr = expr
        self.tensors = tensors
        self.reuses_result = reuses_result
        self._rules: dict[int, tuple[Callable[..., Tensor], list[int]]] = {}

    def rule(self, number: int, dtype: DType) -> tuple[Callable[..., Tensor], list[int]]:
        """An operand's gradient rule, and what it saves out of `(*tensors, *scalars, result)`."""
        if number not in self._rules:
            self._rules[number] = self._derive(operand(number, dtype))
        return self._rules[number]

    def _derive(self, leaf: Expr) -> tuple[Callable[..., Tensor], list[int]]:
        grad, result = operand(-2, self.expr.dtype), operand(-1, self.expr.dtype)
        expr = gradient(self.expr, grad, leaf)
        if self.reuses_result:
            unrounded = self.expr.args[0] if self.expr.op == "cast" else self.expr
            expr = substitute(expr, {unrounded: cast(result, unrounded.dtype)})
        if expr is grad:
            return unchanged, []
        tensors = [grad, *(read for read in leaves("operand", expr) if read is not grad)]
        scalars = leaves("scalar", expr)
        renumbered = {old: operand(new, old.dtype) for new, old in enumerate(tensors)}
        renumbered |= {old: scalar(new, old.dtype) for new, old in enumerate(scalars)}
        typed = _typed(self.title, substitute(expr, renumbered), len(tensors), False)
        saved = [read.value for read in tensors[1:]] + [self.tensors + s.value for s in scalars]
        return typed.apply, saved

    def apply(self, *operands: Any) -> Tensor:
        """Compute on `(*tensors, *scalars)`."""
        layouts = [tensor._layout for tensor in operands[: self.tensors]]
        key = (self, *layouts)
        call = _calls.get(key) or _remember(key, _Call(self, layouts, None))
        return call.run(operands) if is_grad_enabled() else call.produce(*operands)


_typed = lru_cache(maxsize=1024)(_Typed)


class _Call:
    """A formula planned for certain layouts, into a new tensor or into `target`."""

    __slots__ = ("allocate", "launch", "layout", "order", "plan", "produce", "typed")

    def __init__(self, typed: _Typed, layouts: Sequence[Layout], target: Layout | None) -> None:
        shape = broadcast_shapes(
            *[layout.shape for layout in layouts], target.shape if target else ()
        )
        if target and target.shape != shape:
            raise RuntimeError(
                f"output with shape {list(target.shape)} doesn't match the broadcast shape "
                f"{list(shape)}"
            )
        inputs = tuple(layout.broadcast(shape) for layout in layouts)
        self.typed = typed
        self.layout = target or _result_layout(typed.expr.dtype, inputs)
        plan = plan_for(Map((typed.expr,)), (self.layout,), inputs)
        assert plan is not None
        self.plan: Plan = plan
        self.produce = producer(plan)
        self.launch = plan.launch
        self.allocate = allocator_for(self.layout)
        self.order: list[int] | None = None  # puts the caller's tensors before its numbers

    def run(self, operands: Sequence[Any]) -> Tensor:
        result = self.produce(*operands)
        if is_grad_enabled():
            self._record(result, operands)
        return result

    def run_into(self, target: Tensor, operands: Sequence[Any]) -> Tensor:
        count = self.typed.tensors
        recording = is_grad_enabled() and needs_grad(target, *operands[:count])
        recording = recording and self.layout.dtype.is_floating_point
        target._check_writable(*operands)
        sources = list(operands)
        for number in range(count):
            tensor = operands[number]
            if tensor._storage is target._storage and (
                tensor._layout is not target._layout
                or tensor._offset != target._offset
                or (recording and self._saves(number, operands))
            ):
                sources[number] = tensor.clone()
                if sources[number]._layout is not tensor._layout:
                    layouts = [source._layout for source in sources[:count]]
                    return _Call(self.typed, layouts, self.layout).run_into(target, sources)
        launch(self.plan, target, *sources)
        target._count_write()
        if recording:
            result = target.detach()
            self._record(result, sources)
            target._adopt(result)
        return target

    def _saves(self, number: int, operands: Sequence[Any]) -> bool:
        """Whether a gradient that is needed reads this operand."""
        return any(
            needs_grad(tensor) and number in self.typed.rule(other, tensor.dtype)[1]
            for other, tensor in enumerate(operands[: self.typed.tensors])
        )

    def _record(self, result: Tensor, operands: Sequence[Any]) -> None:
        typed = self.typed
        rules = []
        for number in range(typed.tensors):
            tensor = operands[number]
            if (
                tensor._tracked
                and self.layout.dtype.is_floating_point
                and tensor._edge() is not None
            ):
                rule, saved = typed.rule(number, tensor._layout.dtype)
                rules.append((tensor, rule, *[result if at < 0 else operands[at] for at in saved]))
        if rules:
            record(typed.title, result, *rules)


def _remember(key: tuple[Any, ...], call: _Call) -> _Call:
    if len(_calls) >= _MOST_CALLS:
        del _calls[next(iter(_calls))]
    _calls[key] = call
    return call


def _result_layout(dtype: DType, inputs: Sequence[Layout]) -> Layout:
    shape = inputs[0].shape
    if all(layout.is_contiguous for layout in inputs):
        return layout_of(inputs[0].device, dtype, shape)
    order = memory_order(shape, *[layout.strides for layout in inputs])
    return layout_of(inputs[0].device, dtype, shape, dense_strides(shape, order))


def as_number(value: Any) -> Any:
    """A numpy scalar, or a tensor of one element, as a Python number."""
    return value.item() if isinstance(value, (Tensor, np.generic)) else value


def result_type(*operands: Operand) -> DType:
    """The dtype that PyTorch promotes these tensors and numbers to."""
    layouts = [value._layout for value in operands if isinstance(value, Tensor)]
    return common_type(
        [layout.dtype for layout in layouts if layout.rank],
        [layout.dtype for layout in layouts if not layout.rank],
        [defaults.dtype_of(type(as_number(x))) for x in operands if not isinstance(x, Tensor)],
    )


class Pointwise:
    """An elementwise operation on tensors and Python numbers, differentiable to any order.

    The formula gets its arguments in the type that `rule` makes of their common type. A result of
    that type is stored as such, and any other as it is. The first `uncast` arguments, such as
    masks, keep their own types. If `reuses_result`, gradients read the result where they can, and
    not the operands that it came from.

    >>> lerp = Pointwise("Lerp", lambda start, end, weight: start + weight * (end - start))
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Expr],
        rule: DTypeRule = promoted,
        *,
        uncast: int = 0,
        reuses_result: bool = False,
    ) -> None:
        self.name = name
        self.formula = formula
        self.rule = rule
        self.uncast = uncast
        self.reuses_result = reuses_result

    def compute(self, *operands: Any, into: Tensor | None = None) -> Tensor:
        """Compute into a new tensor, or else into `into`, which is then returned."""
        key = (self, *[x._layout if isinstance(x, Tensor) else type(x) for x in operands])
        if into is not None:
            key = (into._layout, *key)
        call = _calls.get(key)
        if call is None:
            adapted = self._adapt(operands, into)
            if adapted is not None:
                return adapted
            call = _remember(key, self._plan(operands, into))
        arranged = operands if call.order is None else [operands[at] for at in call.order]
        return call.run(arranged) if into is None else call.run_into(into, arranged)

    __call__ = compute  # Python calls a method more quickly than it calls an object

    def _adapt(self, operands: Sequence[Any], into: Tensor | None) -> Tensor | None:
        """Compute after converting and moving the operands, or give None if none needs that."""
        layouts = [x._layout for x in (*operands, into) if isinstance(x, Tensor)]
        device = common_device(*layouts) if layouts else defaults.device
        adapted = []
        for value in operands:
            if isinstance(value, Tensor):
                value = move(value, device) if value.device is not device else value
            elif isinstance(value, np.ndarray):
                value = from_host(value, device)
            elif not isinstance(value, (int, float)):
                if not isinstance(value, np.generic):
                    raise TypeError(
                        f"{self.name.lower()}() takes tensors and numbers, "
                        f"not {type(value).__name__}"
                    )
                value = value.item()
            adapted.append(value)
        if not layouts and not any(isinstance(value, Tensor) for value in adapted):
            dtype = defaults.dtype_of(type(adapted[0]))
            adapted[0] = from_host(np.array(adapted[0], dtype.numpy), device)
        if into is not None and into.device is not device:
            return into._assign(self(*adapted))
        if all(after is before for after, before in zip(adapted, operands, strict=True)):
            return None
        return self(*adapted, into=into)

    def _plan(self, operands: Sequence[Any], into: Tensor | None) -> _Call:
        tensors = [at for at, value in enumerate(operands) if isinstance(value, Tensor)]
        numbers = [at for at in range(len(operands)) if at not in tensors]
        dtype = self.rule(result_type(*operands[self.uncast :]))
        arguments = []
        for at, value in enumerate(operands):
            wanted = dtype if at >= self.uncast else result_type(value)
            if at in tensors:
                arguments.append(widen(cast(operand(tensors.index(at), value.dtype), wanted)))
            else:
                arguments.append(scalar(numbers.index(at), wanted.compute))
        expr = self.formula(*arguments)
        if expr.dtype is dtype.compute:
            expr = cast(expr, dtype)
        if into is not None:
            check_castable(expr.dtype, into.dtype)
            expr = cast(expr, into.dtype)
        typed = _typed(f"{self.name}Backward0", expr, len(tensors), self.reuses_result)
        layouts = [operands[at]._layout for at in tensors]
        call = _Call(typed, layouts, None if into is None else into._layout)
        if numbers and numbers[0] < len(tensors):
            call.order = tensors + numbers
        return call

    def operator(self, name: str) -> Callable[[Tensor, Any], Tensor]:
        """This operation as a method such as `__add__`, with the shortest path that there is."""
        lookup = _calls.get

        def method(left: Tensor, right: Any) -> Tensor:
            if isinstance(right, Tensor):
                call = lookup((self, left._layout, right._layout))
                tracked = left._tracked or right._tracked
            else:
                call = lookup((self, left._layout, type(right)))
                tracked = left._tracked
            if call is None:
                is_usual = isinstance(right, OPERAND_TYPES) and not isinstance(right, complex)
                return self.compute(left, right) if is_usual else _with_complex(name, left, right)
            if tracked or watch.current is not None:
                return call.run((left, right))
            result = _blank(Tensor)  # what `produce` does, without its call: a tenth of the time
            result._storage = call.allocate()
            result._layout = call.layout
            result._offset = 0
            call.launch(result, left, right)
            return result

        return method

    def attach_operators(self, name: str) -> None:
        """Give Tensor `__name__`, `__rname__` and `__iname__`."""

        def reflected(right: Tensor, left: Any) -> Tensor:
            is_usual = isinstance(left, OPERAND_TYPES) and not isinstance(left, complex)
            return self.compute(left, right) if is_usual else _with_complex(name, left, right)

        def in_place(left: Tensor, right: Any) -> Tensor:
            try:
                return self.compute(left, right, into=left)
            except NotStridedError as error:
                result = error.kind.function(f"__{name}__")(left.clone(), right)
                return left._assign(result)

        for prefix, method in (("", self.operator(name)), ("r", reflected), ("i", in_place)):
            setattr(Tensor, f"__{prefix}{name}__", method)


OPERAND_TYPES = (Tensor, int, float, np.ndarray, np.number, np.bool_)


def _with_complex(operator: str, left: Any, right: Any) -> Any:
    """The result of an operator such as `1j * tensor`, or else NotImplemented."""
    if isinstance(left, complex) or isinstance(right, complex):
        return complex_module().ComplexTensor.function(f"__{operator}__")(left, right)
    return NotImplemented


def check_castable(source: DType, target: DType) -> None:
    """Refuse to store a result in a dtype of a lower category, as PyTorch does."""
    if source.category > target.category:
        raise RuntimeError(
            f"result type {source} can't be cast to the desired output type {target}"
        )
