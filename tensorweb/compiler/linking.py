"""Turns operations into programs for the back ends, once the steady values are at hand."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.dispatch import Watcher
from tensorweb.backends.interface import Buffer, Plan, Program, Step, backend_of
from tensorweb.compiler.graph import Memory, Operation, Varying, View
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Array, Storage, view_of

Storages = MutableMapping[Memory, Any]

# Runs a stretch of the program on the storages so far and the varying scalars.
Stage = Callable[[Storages, Sequence[Number]], None]


def _arrays(views: Iterable[View], storages: Storages) -> list[Array]:
    return [view_of(storages.get(memory, memory), layout, at) for memory, layout, at in views]


def run_eagerly(
    operations: Sequence[Operation],
    storages: Storages,
    varying: Sequence[Number],
    wanted: set[Memory],
) -> None:
    """Launch operations one by one. What they make stays in `storages` only if it is `wanted`."""
    last_user = {view.memory: each for each in operations for view in each.views}
    for operation in operations:
        views = operation.views
        if operation.is_transfer:
            _transfer(operation, storages)
        else:
            for memory, _, _ in views:
                if memory not in storages:
                    storages[memory] = memory.allocate()
            scalars = [varying[s.number] if type(s) is Varying else s for s in operation.scalars]
            outputs = _arrays(operation.outputs, storages)
            inputs = _arrays(operation.inputs, storages)
            dispatch.run(operation.kernel, outputs, inputs, scalars)
        for memory, _, _ in views:
            if last_user[memory] is operation and memory.is_made and memory not in wanted:
                storages.pop(memory, None)


def _transfer(operation: Operation, storages: Storages) -> None:
    (target,), (source,) = operation.outputs, _arrays(operation.inputs, storages)
    storages[target.memory] = dispatch.transfer(source, target.layout)


class _Expander(Watcher):
    """Follows recipes down to single launches, and launches nothing.

    A steady value is a real storage here, and any other is its Memory.
    """

    def __init__(self) -> None:
        self.outer = dispatch.watcher()
        self.launches: list[tuple[Plan, list[Array], tuple[Any, ...]]] = []
        self.copies: dict[Any, Any] = {}
        self.writes: dict[Any, int] = {}

    def allocate(self, layout: Layout) -> Storage:
        return Memory(layout)

    def upload(self, values: np.ndarray, device: Device) -> Storage:
        return self.outer.upload(values, device)

    def launch(self, plan: Plan, operands: tuple[Any, ...]) -> None:
        if plan.is_recipe:
            plan.launch(*operands)
            return
        count = len(plan.outputs) + len(plan.inputs)
        self.launches.append((plan, list(operands[:count]), operands[count:]))
        for array in operands[: len(plan.outputs)]:
            self.writes[array._storage] = len(self.launches)

    def is_steady(self, array: Array) -> bool:
        return not isinstance(array._storage, Memory)

    def derived(self, source: Array, key: Hashable, make: Callable[[], Any]) -> Any:
        storage = source._storage
        if not isinstance(storage, Memory):
            return dispatch.watched_by(self.outer, self.outer.derived, source, key, make)
        key = (key, storage, source._layout, source._offset, self.writes.get(storage))
        if key not in self.copies:
            self.copies[key] = make()
        return self.copies[key]


def link(operations: Sequence[Operation], steady: Storages) -> list[Stage]:
    """One stage for each stretch on one device, and one for each move between devices."""

    def stretch_of(operation: Operation) -> Any:
        return operation if operation.is_transfer else operation.outputs[0].layout.device

    stretches = [(key, list(group)) for key, group in groupby(operations, stretch_of)]
    stretches_using: dict[Memory, set[int]] = {}
    for number, (_, stretch) in enumerate(stretches):
        for operation in stretch:
            for view in operation.views:
                stretches_using.setdefault(view.memory, set()).add(number)
    shared = {memory for memory, users in stretches_using.items() if len(users) > 1}
    return [
        _link_stretch(key, stretch, steady, shared)
        if isinstance(key, Device)
        else _link_transfer(key, steady)
        for key, stretch in stretches
    ]


def _link_transfer(operation: Operation, steady: Storages) -> Stage:
    def stage(storages: Storages, varying: Sequence[Number]) -> None:
        _transfer(operation, ChainMap(storages, steady))

    return stage


def _link_stretch(
    device: Device, operations: list[Operation], steady: Storages, shared: set[Memory]
) -> Stage:
    expander = _Expander()
    for each in operations:
        outputs, inputs = _arrays(each.outputs, steady), _arrays(each.inputs, steady)
        dispatch.watched_by(expander, dispatch.run, each.kernel, outputs, inputs, each.scalars)

    used = dict.fromkeys(array._storage for _, arrays, _ in expander.launches for array in arrays)
    fixed = [storage for storage in used if not isinstance(storage, Memory)]
    memories = [memory for memory in used if isinstance(memory, Memory)]
    brought = [memory for memory in memories if not memory.is_temporary or memory in shared]
    ordered = list(dict.fromkeys([*fixed, *brought, *memories]))
    numbers = {storage: number for number, storage in enumerate(ordered)}

    constants = [
        s for _, _, scalars in expander.launches for s in scalars if type(s) is not Varying
    ]
    next_constant = iter(range(len(constants)))
    steps = tuple(
        Step(
            plan,
            tuple((numbers[array._storage], array._offset) for array in arrays),
            tuple(
                len(constants) + s.number if type(s) is Varying else next(next_constant)
                for s in scalars
            ),
        )
        for plan, arrays, scalars in expander.launches
    )
    buffers = tuple(Buffer(storage.dtype, storage.size) for storage in ordered)
    program = Program(steps, buffers, len(fixed) + len(brought), tuple(constants))
    backend = backend_of(device)
    replay = backend.link(program)
    made = [(m, backend.allocator(m.dtype, m.size)) for m in brought if m.is_made]

    def stage(storages: Storages, varying: Sequence[Number]) -> None:
        for memory, allocate in made:
            if memory not in storages:
                storages[memory] = allocate()
        replay(fixed + [storages[memory] for memory in brought], varying)

    return stage
