"""One recorded call: when it applies, and how to give its results and effects again."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from tensorweb.autograd.mode import is_anomaly_enabled, is_grad_enabled
from tensorweb.backends import dispatch
from tensorweb.compiler.executable import Executable
from tensorweb.compiler.graph import View, writers_of
from tensorweb.compiler.recorder import Obstacle, Recorder
from tensorweb.compiler.state import Slot, State, is_constant, is_dense_tensor
from tensorweb.compiler.trees import flatten, unflatten
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU
from tensorweb.tensor import Tensor, wrap

_storage = attrgetter("_storage")
_gradient = attrgetter("_grad")
_describe = attrgetter(
    "_layout",
    "_offset",
    "_storage.size",
    "_requires_grad",
    "_tracked",
    "_hooks",
    "_accumulate_hooks",
)


class _Before(NamedTuple):
    """An input tensor as the call found it."""

    data: Tensor
    requires_grad: bool
    grad: Tensor | None
    history: Any
    version: int


def _inputs_and_signature(tensors: list[Any]) -> tuple[list[Any], Any]:
    """The tensors and their gradients, and what a recording assumes about them."""
    gradients = list(map(_gradient, tensors))
    inputs = tensors + [gradient for gradient in gradients if gradient is not None]
    storages = list(map(_storage, inputs))
    last_with = dict(zip(storages, range(len(storages))))
    sharing = None
    if len(last_with) < len(storages):
        # Two tensors on one storage get a gradient each, unlike one tensor that comes twice.
        last_is = dict(zip(map(id, inputs), range(len(inputs))))
        sharing = [
            *map(last_with.__getitem__, storages),
            *map(last_is.__getitem__, map(id, inputs)),
        ]
    return inputs, (list(map(_describe, inputs)), list(map(type, gradients)), sharing)


def settings() -> tuple[Any, ...]:
    """What changes the meaning of any operation."""
    return is_grad_enabled(), is_anomaly_enabled(), defaults.device, defaults.dtype


def _random_states() -> list[Any]:
    """Where Python's and numpy's own generators stand, if they have been imported."""
    plain, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    state = numpy and numpy.get_state()
    return [plain and plain.getstate(), state and (state[1].tobytes(), *state[2:])]


def _refuse_gradient(recorder: ref[Recorder], grad: Tensor) -> None:
    """The graph behind an input belongs to one call, so a pass through it cannot be repeated."""
    if alive := recorder():
        alive.refuse("its backward goes on into a graph that was built before the call")


def _live_leaves(tensors: list[Any]) -> list[Any]:
    """The leaves that gradients could still flow to. None do once backward has used the graph."""
    nodes = set()
    leaves = {}
    edges = [tensor._edge() for tensor in tensors if not tensor._requires_grad]
    while edges:
        edge = edges.pop()
        if type(edge) is not tuple:
            leaves[id(edge)] = edge
        elif edge[0].freed:
            return []
        elif edge[0] not in nodes:
            nodes.add(edge[0])
            edges += edge[0].edges
    return [leaf for leaf in leaves.values() if leaf is not None]


class Recording:
    """`record` runs the call. If it meets no `obstacle`, `replay` can stand in for it later.

    The outputs are the tensors that the call returned, then those that it put in slots, then those
    that it made another tensor's `.grad` or `.data`.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.obstacle: Obstacle | None = None
        self.executable: Executable | None = None
        self.writes: list[tuple[int, bool]] = []  # an input's number, and if autograd notices
        self.slot_effects: list[Slot] = []
        self.tensor_effects: list[tuple[int, str]] = []  # an input's number, and its attribute
        self.plain_effects: list[tuple[int, str, Any]] = []
        self.differentiable: list[bool] = []  # for each output, if any still needs gradients
        self.leaves: list[int] | None = []  # their inputs, or None if some are not inputs

    def inputs_for(self, arguments: list[Tensor]) -> list[Any] | None:
        """The input tensors of a new call, or None if this recording does not apply to it."""
        found = self.state.tensors()
        if found is None:
            return None
        try:
            inputs, signature = _inputs_and_signature(arguments + found)
        except AttributeError:  # a slot no longer holds a tensor
            return None
        if signature != self.signature:
            return None
        for number, _ in self.writes:
            storage = inputs[number]._storage
            if storage.mirrors or storage.original is not None:
                return None
        return None if self._writes_shared_memory(inputs) else inputs

    def _writes_shared_memory(self, inputs: list[Any]) -> bool:
        """Whether it writes to a storage that numpy has laid over another input's memory."""
        if not self._writes_to_cpu:
            return False
        storages = {tensor._storage for tensor in inputs if tensor._layout.device is CPU}
        borrowed = [storage for storage in storages if storage.data.base is not None]
        written = {inputs[number]._storage for number, _ in self.writes}
        return any(
            one is not other
            and (one in written or other in written)
            and np.may_share_memory(one.data, other.data)
            for one in borrowed
            for other in storages
        )

    def record(self, call: Callable[[], Any], arguments: list[Tensor]) -> Any:
        inputs, self.signature = _inputs_and_signature(arguments + (self.state.tensors() or []))
        self.arguments = len(arguments)
        before = [
            _Before(t.detach(), t._requires_grad, t._grad, t._history, t._version) for t in inputs
        ]
        random_before, settings_before = _random_states(), settings()
        recorder = Recorder(inputs)
        with ExitStack() as hooks:
            leave = partial(_refuse_gradient, ref(recorder))
            for tensor in inputs:
                if not tensor.is_leaf:
                    hooks.enter_context(tensor.register_hook(leave))
            result = dispatch.watched_by(recorder, call)
        if settings() != settings_before:
            recorder.refuse("it changes the grad mode, or the default device or dtype")
        if any(old and old != new for old, new in zip(random_before, _random_states())):
            recorder.refuse("it draws numbers from Python's or numpy's random generator")
        self.graph = recorder.graph
        if recorder.obstacle is None:
            outputs = self._note_result(recorder, result)
            outputs += self._note_slots(recorder, inputs) + self._note_tensors(
                recorder, inputs, before
            )
            self._note_outputs(recorder, outputs, inputs, before)
        self.obstacle = recorder.obstacle
        return result

    def _note_result(self, recorder: Recorder, result: Any) -> list[Any]:
        outputs: list[Any] = []
        objects: list[Any] = []
        self.structure = flatten(result, outputs, objects, self.state.seen)
        for value in objects:
            if id(value) not in self.state.seen and not is_constant(value):
                recorder.refuse(f"it returns a new {type(value).__name__}")
        return outputs

    def _note_slots(self, recorder: Recorder, inputs: list[Any]) -> list[Any]:
        now, slots = self.state.tensors(), self.state.tensor_slots()
        changed = [at for at, new in enumerate(now or ()) if new is not inputs[self.arguments + at]]
        if now is None or not all(at < len(slots) and is_dense_tensor(now[at]) for at in changed):
            recorder.refuse("it changes a Python variable, attribute or container", may_pass=True)
            return []
        self.slot_effects = [slots[at] for at in changed]
        return [now[at] for at in changed]

    def _note_tensors(
        self, recorder: Recorder, inputs: list[Any], before: list[_Before]
    ) -> list[Any]:
        outputs = []
        for number in {id(tensor): number for number, tensor in enumerate(inputs)}.values():
            tensor, old = inputs[number], before[number]
            if tensor._history is not old.history and tensor._storage.version != old.version:
                recorder.refuse("it writes a value that needs a gradient into an input")
            if tensor._requires_grad != old.requires_grad:
                self.plain_effects.append((number, "requires_grad", tensor._requires_grad))
            if recorder.view(tensor) != recorder.view(old.data):
                self.tensor_effects.append((number, "data"))
                outputs.append(tensor.detach())
            if tensor._grad is None and old.grad is not None:
                self.plain_effects.append((number, "_grad", None))
            elif tensor._grad is not old.grad:
                self.tensor_effects.append((number, "_grad"))
                outputs.append(tensor._grad)
        return outputs

    def _note_outputs(
        self, recorder: Recorder, outputs: list[Any], inputs: list[Any], before: list[_Before]
    ) -> None:
        if not all(map(is_dense_tensor, outputs)):
            recorder.refuse("it makes a sparse gradient")
            return
        numbers = {id(tensor): number for number, tensor in enumerate(inputs)}
        self.outputs: list[Any] = [
            numbers[id(t)] if id(t) in numbers else recorder.view(t) for t in outputs
        ]
        made = [tensor for tensor in outputs if id(tensor) not in numbers]
        self.new_leaves = [
            at for at, t in enumerate(outputs) if t._requires_grad and id(t) not in numbers
        ]
        places = {id(tensor): at for at, tensor in enumerate([*inputs, *outputs])}
        self.views = [
            (at, places[id(t._base)])
            for at, t in enumerate(outputs)
            if id(t._base) in places and id(t) not in numbers and not t.requires_grad
        ]
        memories = [recorder.view(tensor).memory for tensor in outputs]
        for memory in memories:
            memory.kept = True
        written = writers_of(self.graph.operations)
        self.writes = [
            (memory.input, before[memory.input].data._version != before[memory.input].version)
            for memory in written
            if memory.input is not None
        ]
        self._writes_to_cpu = any(inputs[at]._layout.device is CPU for at, _ in self.writes)
        if self._writes_shared_memory(inputs):
            recorder.refuse("it writes to a tensor whose numpy array another tensor shares")
        self.only_reads_arguments = all(
            memory.input is None or memory.input >= self.arguments
            for memory in [*written, *memories]
        )

        leaves = _live_leaves(made)
        if leaves:
            self.differentiable = [id(t) not in numbers and t.requires_grad for t in outputs]
            known = all(id(leaf) in numbers and not leaf._hooks for leaf in leaves)
            self.leaves = [numbers[id(leaf)] for leaf in leaves] if known else None
            return
        for tensor in made:
            tensor._set_history(None)  # a replay's results have no spent graph either
        if any(m.is_temporary and m in recorder.changing for m in recorder.memories.values()):
            recorder.refuse("it keeps a new tensor outside its results", may_pass=True)

    @property
    def has_effects(self) -> bool:
        effects = (self.writes, self.slot_effects, self.tensor_effects, self.plain_effects)
        return any(effects) or bool(self.graph.producers)

    def writes_to(self, inputs: list[Any], tensors: Sequence[Tensor]) -> bool:
        """Whether a replay on these inputs would write to the memory of one of the tensors."""
        written = {inputs[number]._storage for number, _ in self.writes}
        return not written.isdisjoint(map(_storage, tensors))

    def replay(self, inputs: list[Any]) -> list[Any]:
        """Do what the call would do, and give its outputs."""
        if self.executable is None:
            self.executable = Executable(self.graph, self.arguments)
        storages = list(map(_storage, inputs))
        for number, is_versioned in self.writes:  # first, for the run may stop halfway
            storages[number].writes += 1
            storages[number].version += is_versioned
        made = self.executable.run(storages)

        def tensor_for(view: View) -> Tensor:
            memory = view.memory
            if memory.input is not None:
                return wrap(storages[memory.input], view.layout, view.offset)
            if memory not in made:  # empty, or a constant
                made[memory] = memory.constant or memory.allocate()
            return wrap(made[memory], view.layout, view.offset)

        outputs = [inputs[out] if type(out) is int else tensor_for(out) for out in self.outputs]
        for at, base in self.views:
            outputs[at]._become_view_of([*inputs, *outputs][base])
        for at in self.new_leaves:
            outputs[at].requires_grad_()
        rest = iter(outputs[len(outputs) - len(self.slot_effects) - len(self.tensor_effects) :])
        for owner, key in self.slot_effects:
            owner[key] = next(rest)
        for number, name in self.tensor_effects:
            setattr(inputs[number], name, next(rest))
        for number, name, value in self.plain_effects:
            setattr(inputs[number], name, value)
        return outputs

    def result_from(self, outputs: list[Any]) -> Any:
        return unflatten(self.structure, iter(outputs))
