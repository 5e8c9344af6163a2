"""A recorded graph, improved and ready to run on the storages of each call."""

from __future__ import annotations

from collections.abc import Sequence

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import backend_of
from tensorweb.compiler.cleanup import separate_lifetimes, steady_memories, without_dead_work
from tensorweb.compiler.fusion import fuse
from tensorweb.compiler.graph import Graph, Memory, Operation, writers_of
from tensorweb.compiler.layouts import choose_layouts
from tensorweb.compiler.linking import Stage, Storages, link, run_eagerly
from tensorweb.core.devices import CPU
from tensorweb.core.storage import Storage


def _is_declined(operation: Operation) -> bool:
    outputs = tuple(view.layout for view in operation.outputs)
    inputs = tuple(view.layout for view in operation.inputs)
    return (
        not operation.is_transfer and dispatch.plan_for(operation.kernel, outputs, inputs) is None
    )


def _improved(
    recorded: list[Operation], steady_inputs: set[Memory]
) -> tuple[list[Operation], list[Operation]]:
    """The operations to run when a steady input has changed, and those to run in every call."""
    frozen: set[int] = set()
    while True:
        operations = [operation.copy() for operation in recorded]
        separate_lifetimes(operations)
        operations = without_dead_work(operations)
        steady = steady_memories(operations, steady_inputs)
        choose_layouts(operations, frozen)
        operations = without_dead_work(fuse(operations, steady, frozen))
        # Planning generates code, so the passes assume that a device takes what they make.
        declined = {operation.origin for operation in operations if _is_declined(operation)}
        if not declined:
            break
        assert not declined <= frozen
        frozen |= declined
    ahead = [each for each in operations if each.outputs[0].memory in steady]
    return ahead, [each for each in operations if each.outputs[0].memory not in steady]


class Executable:
    """Inputs that are neither arguments nor written, such as weights, are taken to be steady.

    What depends on them alone is computed once, and again when one of them changes. An input that
    changes in two calls running is no longer taken to be steady.
    """

    def __init__(self, graph: Graph, arguments: int) -> None:
        self.graph = graph
        views = [view for each in graph.operations for view in each.views]
        memories = list(dict.fromkeys(view.memory for view in views))
        self.inputs = [memory for memory in memories if memory.input is not None]
        self.constants = {m: m.constant for m in memories if m.constant is not None}
        written = writers_of(graph.operations)
        # numpy can write to `cpu` memory unseen.
        steady = [
            memory
            for memory in self.inputs
            if (memory.input or 0) >= arguments
            and memory not in written
            and memory.layout.device is not CPU
        ]
        # With no other input, all the work would be skipped, which no caller is asking for.
        self._optimise(steady if len(steady) < len(self.inputs) else [])

    def _optimise(self, steady: list[Memory]) -> None:
        numbers = _numbered(steady)
        brought = _numbered([memory for memory in self.inputs if memory not in numbers])
        # No call follows this one, so an interrupt changes all of these or none.
        self.ahead, self.operations = _improved(self.graph.operations, set(steady))
        self.steady, self.brought = numbers, brought
        self.stages: list[Stage] | None = None
        self.just_changed: set[Memory] = set()

    def _steady_storages(self, inputs: Sequence[Storage]) -> list[Storage]:
        return [inputs[number] for number in self.steady.values()] + [*self.constants.values()]

    def _prepare(self, inputs: Sequence[Storage]) -> None:
        self.stages = None
        self.storages = self._steady_storages(inputs)
        self.writes = [storage.writes for storage in self.storages]
        self.prepared = dict(zip([*self.steady, *self.constants], self.storages, strict=True))
        wanted = {view.memory for operation in self.operations for view in operation.inputs}
        run_eagerly(self.ahead, self.prepared, (), wanted)
        for operation in self.ahead:
            if isinstance(operation.kernel, (kernels.Gather, kernels.Scatter)):
                # No replay would find a bad index again, so a device must not report it late.
                backend_of(operation.outputs[0].layout.device).synchronize()
        self.stages = link(self.operations, self.prepared)

    def _refresh(self, inputs: Sequence[Storage]) -> None:
        if self.stages is not None:
            current = self._steady_storages(inputs)
            if current == self.storages and [each.writes for each in current] == self.writes:
                self.just_changed.clear()
                return
            changed = {
                memory
                for memory, now, before, writes in zip(
                    self.steady, current, self.storages, self.writes
                )
                if now is not before or now.writes != writes
            }
            if changed & self.just_changed:
                self._optimise([memory for memory in self.steady if memory not in changed])
            self.just_changed = changed
        self._prepare(inputs)

    def run(self, inputs: Sequence[Storage]) -> Storages:
        """Run on the storages of the input tensors, and give those of the kept memories."""
        self._refresh(inputs)
        varying = [value for produce in self.graph.producers for value in produce()]
        storages = {memory: inputs[number] for memory, number in self.brought.items()}
        if dispatch.watch.current is None:
            for stage in self.stages or ():
                stage(storages, varying)
        else:
            # A profile shows each kernel of the improved program.
            storages |= self.prepared
            kept = {memory for memory in writers_of(self.operations) if memory.kept}
            run_eagerly(self.operations, storages, varying, kept)
        return storages


def _numbered(memories: list[Memory]) -> dict[Memory, int]:
    return {memory: memory.input for memory in memories if memory.input is not None}
