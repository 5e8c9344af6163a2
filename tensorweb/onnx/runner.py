"""Chooses how a call runs: replayed on prepared weights, or from the weights themselves."""

from __future__ import annotations

from typing import Any

from tensorweb.autograd.mode import is_grad_enabled, no_grad
from tensorweb.autograd.tape import needs_grad
from tensorweb.backends.dispatch import watch
from tensorweb.compiler.compiled import Compiled
from tensorweb.compiler.recorder import Recorder
from tensorweb.core.devices import Device
from tensorweb.onnx.plan import Plan
from tensorweb.onnx.steps import Context
from tensorweb.onnx.values import as_tensor
from tensorweb.ops.conversion import contiguous_format
from tensorweb.tensor import Tensor

# For each weight's name in the graph: the dict of a module that holds it, and its key there.
Slots = dict[str, tuple[dict[str, Any], str]]


class _FromWeights:
    """A whole call, the work on weights included, so that gradients and recordings reach those."""

    def __init__(self, plan: Plan, slots: Slots) -> None:
        self.plan, self.slots = plan, slots

    def _guarded_state(self) -> list[Tensor]:
        return [holder[key] for holder, key in self.slots.values()]

    def prepare(self, device: Device, compiled: bool) -> Context:
        return self.plan.prepare(dict(zip(self.slots, self._guarded_state())), device, compiled)

    def __call__(self, feeds: dict[str, Any], device: Device) -> list[Any]:
        return _outputs(self.plan, feeds, self.prepare(device, compiled=False))


class Runner:
    def __init__(self, plan: Plan, slots: Slots, training: bool) -> None:
        self.plan = plan
        self._training = training
        self._from_weights = _FromWeights(plan, slots)
        # Inference without `no_grad` is replayed too, until a gradient is first asked for.
        self._deferring = Compiled(self._from_weights, quiet=True)
        self._context: Context | None = None
        self._prepared_for: list[Any] = []

    def __call__(self, feeds: dict[str, Any], device: Device) -> list[Any]:
        plan, weights = self.plan, self._from_weights._guarded_state()
        if self._training or isinstance(watch.current, Recorder):
            return self._from_weights(feeds, device)
        if is_grad_enabled():
            fed = [x for feed in feeds.values() for x in (feed if type(feed) is list else [feed])]
            if needs_grad(*fed):
                return self._from_weights(feeds, device)
            if needs_grad(*weights):
                call = self._deferring if plan.program.is_static else self._from_weights
                return call(feeds, device)

        state = [device, *[(t._storage, t._storage.writes, t._layout, t._offset) for t in weights]]
        with no_grad():
            if self._context is None or state != self._prepared_for:
                self._context = None  # free the stale weights first
                self._context = self._from_weights.prepare(device, compiled=True)
                self._prepared_for = state
            return _outputs(plan, feeds, self._context)


def _outputs(plan: Plan, feeds: dict[str, Any], context: Context) -> list[Any]:
    results = plan.program.run(feeds, context)
    return [_handed_out(*pair, context.device) for pair in zip(results, plan.may_be_shared)]


def _handed_out(value: Any, may_be_shared: bool, device: Device) -> Any:
    """A result that the caller may write to without changing the model."""
    if isinstance(value, list):
        return [_handed_out(item, True, device) for item in value]
    if value is None:
        return None
    tensor = as_tensor(value, device)
    return tensor.clone(memory_format=contiguous_format) if may_be_shared else tensor.contiguous()
