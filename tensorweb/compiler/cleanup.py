"""Passes that take work away: needless writes in place, dead work, and work that never changes."""

from __future__ import annotations

from collections.abc import Container

from tensorweb.compiler.graph import Memory, Operation, Varying, writers_of


def separate_lifetimes(operations: list[Operation]) -> None:
    """Give each complete overwrite of a memory, such as `relu_`, a memory of its own.

    Most memories then have one writer, which the other passes need. The last contents keep the
    memory's identity, as results refer to it.
    """
    earlier: dict[Memory, Memory] = {}
    for operation in reversed(operations):
        overwritten = [
            view.memory
            for view in operation.outputs
            if view.memory.is_made and operation.overwrites(view)
        ]
        for views in (operation.outputs, operation.inputs):
            views[:] = [
                view._replace(memory=earlier[view.memory]) if view.memory in earlier else view
                for view in views
            ]
            if views is operation.outputs:
                earlier.update(
                    {memory: Memory(memory.layout, memory.size) for memory in overwritten}
                )


def without_dead_work(operations: list[Operation]) -> list[Operation]:
    read: set[Memory] = set()
    alive = []
    for operation in reversed(operations):
        if any(not view.memory.is_temporary or view.memory in read for view in operation.outputs):
            read.update(view.memory for view in operation.inputs)
            alive.append(operation)
    return alive[::-1]


def steady_memories(operations: list[Operation], steady_inputs: Container[Memory]) -> set[Memory]:
    """The memories that hold the same values in every call, while the steady inputs do."""
    steady = {
        view.memory
        for operation in operations
        for view in operation.views
        if view.memory.is_temporary or view.memory.constant or view.memory in steady_inputs
    }
    # A memory that is written after being read has no one value, so it cannot be computed ahead.
    read: set[Memory] = set()
    for operation in operations:
        read.update(view.memory for view in operation.inputs)
        steady.difference_update(view.memory for view in operation.outputs if view.memory in read)
    steady.difference_update(memory for memory in writers_of(operations) if not memory.is_made)

    count = None
    while count != len(steady):
        count = len(steady)
        for operation in operations:
            varies = Varying in map(type, operation.scalars)
            if varies or any(view.memory not in steady for view in operation.views):
                steady.difference_update(view.memory for view in operation.outputs)
    return steady
