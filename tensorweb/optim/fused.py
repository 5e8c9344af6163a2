"""Runs an optimiser's rule as one kernel for each parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import NoneType, SimpleNamespace
from typing import Any

from tensorweb.autograd.mode import enable_grad
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Map
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WEBGL, Device
from tensorweb.core.layout import Layout
from tensorweb.formula.expression import Expr, cast, operand, scalar, widen
from tensorweb.ops.creation import full_like, tensor
from tensorweb.optim.optimizer import HOST_NUMBERS, Group, Optimizer, Parameters
from tensorweb.tensor import Tensor

State = dict[str, Any]
On = frozenset[str]  # the switches that are on

# PyTorch's choices among its own implementations. There is one here, so they change nothing.
_HINTS = ("foreach", "fused", "capturable")


def decayed(on: On, param: Expr, grad: Expr, decay: Expr) -> Expr:
    """The gradient with an L2 penalty."""
    return grad + decay * param if "weight_decay" in on else grad


def toward(average: Expr, value: Expr, share: Expr) -> Expr:
    """A running average after one more value."""
    return average + share * (value - average)


class FusedOptimizer(Optimizer):
    """A subclass gives its rule as a formula, and the numbers that go into it.

    The numbers are launch arguments, so a changing rate neither generates a kernel nor stops a
    compiled step from replaying. Only the `switches`, the options that are on or off, shape it.
    """

    switches: tuple[str, ...] = ()
    counts_steps = True

    def __init__(self, params: Parameters, options: Group, **defaults: Any) -> None:
        unknown = options.keys() - {"maximize", "differentiable", *_HINTS}
        if unknown:
            raise TypeError(f"{type(self).__name__}() got unexpected arguments {sorted(unknown)}")
        if options.get("differentiable"):
            raise NotImplementedError("tensorweb's optimisers cannot be differentiated through")
        for name, value in defaults.items():
            if not isinstance(value, (tuple, Tensor, NoneType)) and not value >= 0:
                raise ValueError(f"Invalid {name} value: {value}")
        if not all(0 <= beta < 1 for beta in defaults.get("betas", ())):
            raise ValueError(f"Invalid beta parameters: {defaults['betas']}")
        common = {"maximize": False, "foreach": None, "differentiable": False}
        super().__init__(params, defaults | common | options)

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        """The names of the tensors that the rule keeps for each parameter."""
        raise NotImplementedError

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        """The rule's numbers for a parameter's step, which counts from 1."""
        raise NotImplementedError

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        """The new parameter. The buffers are attributes of `kept`, which the rule replaces."""
        raise NotImplementedError

    def _on(self, group: Group) -> On:
        return frozenset([name for name in (*self.switches, "maximize") if group.get(name)])

    def _guarded_state(self) -> Iterator[Any]:
        for group in self.param_groups:
            yield from (group, *[bool(group.get(name)) for name in (*self.switches, "maximize")])
            for param in group["params"]:
                state = self.state.get(param)
                yield from (param, state)
                if state:
                    yield from [value for name, value in state.items() if name not in HOST_NUMBERS]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure` computes the loss first."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            on = self._on(group)
            names = self.buffers(on)
            for param in group["params"]:
                if param._grad is not None:
                    self._update(param, group, on, names)
        return loss

    def _update(self, param: Tensor, group: Group, on: On, names: tuple[str, ...]) -> None:
        state = self.state[param] if names or self.counts_steps else {}
        is_first, device = False, param._layout.device
        for name in names:
            if state.get(name) is None:
                is_first = True
                state[name] = full_like(param, group.get("initial_accumulator_value", 0))
            elif state[name]._layout.device is not device:
                state[name] = _following(state[name], device)
        if self.counts_steps and not isinstance(state.get("step"), Tensor):
            state["step"] = tensor(state.get("step", 0), dtypes.float32, device="cpu")
        numbers = dispatch.runtime_scalars(partial(self._next_numbers, group, state, is_first))
        grad = param._grad
        if grad._layout.device is not device:
            grad = _following(grad, device)
        written = (param, *[state[name] for name in names])
        layouts = tuple([each._layout for each in written])
        plan = _plan(self.rule, names, on, layouts, grad._layout, len(numbers))
        try:
            dispatch.launch(plan, *written, *written, grad, *numbers)
        finally:  # an interrupt mostly comes just as a kernel has finished
            param._storage.writes += 1
        for each in written:
            each._count_write()

    def _next_numbers(self, group: Group, state: State, is_first: bool) -> tuple[float, ...]:
        step = 1.0 if is_first else 2.0  # a rule that counts no steps only tells the first apart
        if self.counts_steps:
            step = self._advance(state, "step", lambda count: count + 1)
        return tuple(map(float, self.numbers(group, step)))

    @staticmethod
    def _advance(state: State, name: str, change: Callable[[float], float]) -> float:
        """The number is a tensor only because it is one in PyTorch. No kernel is spent on it."""
        number = state[name]
        if number._layout.device is not CPU:  # programs that resume often move all of the state
            number = state[name] = number.cpu()
        values, at = number._storage.data, number._offset
        values[at] = changed = change(float(values[at]))
        return changed


def _following(value: Tensor, device: Device) -> Tensor:
    """A gradient or buffer whose parameter has moved between `cpu` and `wasm`, which mix freely."""
    return value if WEBGL in (value.device, device) else value.detach().to(device)


@lru_cache(maxsize=1024)
def _plan(
    rule: Callable[..., Expr],
    names: tuple[str, ...],
    on: On,
    written: tuple[Layout, ...],
    grad: Layout,
    count: int,
) -> Plan:
    inputs, param = (*written, grad), written[0]
    if any((each.shape, each.device) != (param.shape, param.device) for each in inputs):
        raise RuntimeError(
            "A parameter, its gradient and its optimiser state must have one shape and device, "
            f"but are {inputs}. Move the model before its first step."
        )
    dtype = param.dtype.compute
    value, *buffers, gradient = (
        cast(widen(operand(at, each.dtype)), dtype) for at, each in enumerate(inputs)
    )
    kept = SimpleNamespace(**dict(zip(names, buffers, strict=True)))
    numbers = [scalar(at, dtype) for at in range(count)]
    value = rule(on, value, -gradient if "maximize" in on else gradient, kept, *numbers)
    results = zip((value, *vars(kept).values()), written, strict=True)
    plan = dispatch.plan_for(
        Map(tuple(cast(new, old.dtype) for new, old in results)), written, inputs
    )
    assert plan is not None
    return plan
