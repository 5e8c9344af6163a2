"""One recorded call: when it applies, and how to give its results and effects again."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple
from weakref import ref

from tensorweb.autograd.mode import is_anomaly_enabled, is_grad_enabled
from tensorweb.autograd.tape import leaves_under, nodes_under
from tensorweb.backends import dispatch
from tensorweb.compiler.assumptions import Assumptions, with_gradients
from tensorweb.compiler.executable import Executable
from tensorweb.compiler.graph import Graph, View, writers_of
from tensorweb.compiler.linking import Storages
from tensorweb.compiler.recorder import Obstacle, Recorder
from tensorweb.compiler.state import Slot, State
from tensorweb.compiler.trees import Structure, flatten, unflatten
from tensorweb.compiler.values import is_constant, is_dense_tensor
from tensorweb.core.defaults import defaults
from tensorweb.core.storage import Storage
from tensorweb.tensor import Tensor, wrap


class _Before(NamedTuple):
    """An input tensor as the call found it."""

    data: Tensor
    requires_grad: bool
    grad: Tensor | None
    history: Any
    version: int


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
    roots = [tensor._edge() for tensor in tensors if not tensor._requires_grad]
    return [] if any(node.freed for node in nodes_under(roots)) else list(leaves_under(roots))


class Recording:
    """`record` runs the call. If it meets no `obstacle`, `replay` can stand in for it later.

    The outputs are the tensors that the call returned, then those that it put in slots, then those
    that it made another tensor's `.grad` or `.data`.
    """

    # What `record` finds out.
    arguments: int  # how many of the inputs are arguments
    assumptions: Assumptions
    graph: Graph
    structure: Structure  # of the result
    outputs: list[Any]  # for each: an input's number, or a View
    new_leaves: list[int]  # the outputs that require a gradient
    views: list[tuple[int, int]]  # an output, and its base's place among inputs and outputs
    only_reads_arguments: bool

    def __init__(self, state: State) -> None:
        self.state = state
        self.obstacle: Obstacle | None = None
        self.executable: Executable | None = None
        self.objects: list[Any] = []  # those in the result that were there before the call
        self.writes: list[tuple[int, bool]] = []  # an input's number, and if autograd notices
        self.slot_effects: list[Slot] = []
        self.tensor_effects: list[tuple[int, str]] = []  # an input's number, and its attribute
        self.plain_effects: list[tuple[int, str, Any]] = []
        self.differentiable: list[bool] = []  # for each output, if any still needs gradients
        self.leaves: list[int] | None = []  # their inputs, or None if some are not inputs

    def inputs_for(self, arguments: list[Tensor]) -> list[Any] | None:
        """The input tensors of a new call, or None if this recording does not apply to it."""
        found = self.state.tensors()
        return None if found is None else self.assumptions.inputs_among(arguments + found)

    def record(self, call: Callable[[], Any], arguments: list[Tensor]) -> Any:
        inputs = with_gradients(arguments + (self.state.tensors() or []))
        self.arguments, self.assumptions = len(arguments), Assumptions(inputs)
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
            outputs += self._note_slots(recorder, inputs)
            outputs += self._note_tensors(recorder, inputs, before)
            self._note_outputs(recorder, outputs, inputs, before)
        self.obstacle = recorder.obstacle
        return result

    def _note_result(self, recorder: Recorder, result: Any) -> list[Any]:
        outputs: list[Any] = []
        try:
            self.structure = flatten(result, outputs, self.objects, self.state.seen)
        except RecursionError:
            recorder.refuse("it returns an object that refers to itself")
        for value in self.objects:
            if id(value) not in self.state.seen and not is_constant(value):
                recorder.refuse(f"it returns a new {type(value).__name__}")
        return outputs

    def _note_slots(self, recorder: Recorder, inputs: list[Any]) -> list[Any]:
        now, slots = self.state.tensors(), self.state.tensor_slots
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
        if any(tensor._storage.original is not None for tensor in made):
            recorder.refuse("it returns a view(dtype), which has to follow later writes")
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
        self.assumptions.written = [number for number, _ in self.writes]
        if self.assumptions.writes_shared_memory(inputs):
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

    def replay(self, inputs: list[Any]) -> list[Any]:
        """Do what the call would do, and give its outputs."""
        if self.executable is None:
            self.executable = Executable(self.graph, self.arguments)
        storages = [tensor._storage for tensor in inputs]
        for number, is_versioned in self.writes:  # first, for the run may stop halfway
            storages[number].writes += 1
            storages[number].version += is_versioned
        made = self.executable.run(storages)
        outputs = [
            inputs[output] if type(output) is int else _tensor_for(output, storages, made)
            for output in self.outputs
        ]
        for at, base in self.views:
            outputs[at]._become_view_of([*inputs, *outputs][base])
        for at in self.new_leaves:
            outputs[at].requires_grad_()
        if self.slot_effects or self.tensor_effects or self.plain_effects:
            self._repeat_effects(inputs, outputs)
        return outputs

    def _repeat_effects(self, inputs: list[Any], outputs: list[Any]) -> None:
        rest = iter(outputs[len(outputs) - len(self.slot_effects) - len(self.tensor_effects) :])
        for owner, key in self.slot_effects:
            owner[key] = next(rest)
        for number, name in self.tensor_effects:
            setattr(inputs[number], name, next(rest))
        for number, name, value in self.plain_effects:
            setattr(inputs[number], name, value)

    def result_from(self, outputs: list[Any]) -> Any:
        return unflatten(self.structure, iter(outputs), iter(self.objects))


def _tensor_for(view: View, inputs: list[Storage], made: Storages) -> Tensor:
    memory, layout, offset = view
    if memory.input is not None:
        return wrap(inputs[memory.input], layout, offset)
    if memory not in made:  # empty, or a constant
        made[memory] = memory.constant or memory.allocate()
    return wrap(made[memory], layout, offset)
