"""Chooses how a call runs: replayed on prepared weights, or from the weights themselves."""

from __future__ import annotations

from operator import attrgetter, getitem
from typing import Any

from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.autograd.tape import needs_grad
from tensorweb.backends.dispatch import watcher
from tensorweb.compiler.compiled import Compiled
from tensorweb.core.devices import CPU, Device
from tensorweb.onnx.plan import Plan
from tensorweb.onnx.steps import Context
from tensorweb.onnx.values import as_tensor
from tensorweb.ops.conversion import contiguous_format
from tensorweb.tensor import Tensor

# For each weight's name in the graph: the dict of a module that holds it, and its key there.
Slots = dict[str, tuple[dict[str, Any], str]]


_state_of = attrgetter("_storage", "_storage.writes", "_layout", "_offset")


class _FromWeights:
    """A whole call, the work on weights included, so that gradients and recordings reach those."""

    def __init__(self, plan: Plan, slots: Slots) -> None:
        self.plan, self.names = plan, list(slots)
        self._holders = [holder for holder, _ in slots.values()]
        self._keys = [key for _, key in slots.values()]

    def weights(self) -> list[Tensor]:
        return list(map(getitem, self._holders, self._keys))

    _guarded_state = weights

    def __call__(self, feeds: dict[str, Any], device: Device) -> list[Any]:
        context = Context(device)
        self.plan.prepare(zip(self.names, self.weights()), context)
        return _outputs(self.plan, feeds, context)


class Runner:
    def __init__(self, plan: Plan, slots: Slots, training: bool) -> None:
        self.plan = plan
        self._training = training
        self._from_weights = _FromWeights(plan, slots)
        # Inference without `no_grad` is replayed too, until a gradient is first asked for.
        self._deferring = Compiled(self._from_weights, quiet=True)
        self._context: Context | None = None
        self._prepared_for: Any = None

    def __call__(self, feeds: dict[str, Any], device: Device) -> list[Any]:
        if self._training or watcher().records:
            return self._from_weights(feeds, device)
        weights = self._from_weights.weights()
        if is_grad_enabled():
            fed = [x for feed in feeds.values() for x in (feed if type(feed) is list else [feed])]
            if needs_grad(*fed):
                return self._from_weights(feeds, device)
            if needs_grad(*weights):
                call = self._deferring if self.plan.program.is_static else self._from_weights
                return call(feeds, device)
        return _outputs(self.plan, feeds, self._context_for(weights, device))

    def _context_for(self, weights: list[Tensor], device: Device) -> Context:
        state, context = (device, list(map(_state_of, weights))), self._context
        is_stale = state != self._prepared_for
        if context is None or is_stale:
            self._context = self._prepared_for = None  # free the stale weights first
            context = Context(device, compiles=True)
        if is_stale or device is CPU:  # numpy can write to `cpu` memory unseen
            self.plan.prepare(zip(self._from_weights.names, weights), context)
            self._context, self._prepared_for = context, state
        return context


def _outputs(plan: Plan, feeds: dict[str, Any], context: Context) -> list[Any]:
    results, device = plan.program.run(feeds, context), context.device
    return [
        _handed_out(value, shared, device) for value, shared in zip(results, plan.may_be_shared)
    ]


def _handed_out(value: Any, may_be_shared: bool, device: Device) -> Any:
    """A result that the caller may write to without changing the model."""
    if type(value) is Tensor and value._layout.is_contiguous and not may_be_shared:
        return value
    if isinstance(value, list):
        return [_handed_out(item, True, device) for item in value]
    if value is None:
        return None
    tensor = as_tensor(value, device)
    return tensor.clone(memory_format=contiguous_format) if may_be_shared else tensor.contiguous()
