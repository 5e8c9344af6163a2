"""Watches a call run eagerly, and writes down its launches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.dispatch import Watcher
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import copy_kernel
from tensorweb.compiler.graph import Graph, Memory, Operation, Transfer, Varying, View
from tensorweb.core import bridge, dtypes
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.storage import Array, Storage


class _VaryingFloat(float):
    source: Varying


class _VaryingInt(int):
    source: Varying


class Obstacle:
    """Why a call cannot be replayed, and the line of the user's code where that showed."""

    def __init__(self, reason: str, may_pass: bool = False) -> None:
        self.reason = reason
        self.may_pass = may_pass  # as setting up state does, after the first calls
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "tensorweb":
            frame = frame.f_back
        self.file, self.line = frame.f_code.co_filename, frame.f_lineno


class Recorder(Watcher):
    """Lets every launch happen, and keeps no storage alive but its own constants."""

    records = True

    def __init__(self, inputs: Sequence[Array]) -> None:
        self.outer = dispatch.watcher()
        self.graph = Graph([], [])
        self.obstacle: Obstacle | None = None
        self.memories: WeakKeyDictionary[Storage, Memory] = WeakKeyDictionary()
        # The memories whose values may differ from call to call.
        self.changing: set[Memory] = set()
        self.varying = 0
        for number, array in enumerate(inputs):
            if array._storage not in self.memories:
                memory = self._register(array._storage, array._layout)
                memory.input = number
                self.changing.add(memory)

    def refuse(self, reason: str, may_pass: bool = False) -> None:
        self.obstacle = self.obstacle or Obstacle(reason, may_pass)

    def view(self, array: Array, layout: Layout | None = None) -> View:
        memory = self.memories.get(array._storage)
        if memory is None:
            # No argument or attribute leads to it, so it is a table that an operation keeps.
            memory = self._register(array._storage, array._layout)
            memory.constant = array._storage
            self.changing.add(memory)
        return View(memory, layout or array._layout, array._offset)

    def _register(self, storage: Storage, layout: Layout) -> Memory:
        memory = self.memories[storage] = Memory(layout, storage.size)
        return memory

    def _note(
        self, kernel: Any, outputs: list[View], inputs: list[View], scalars: list[Any]
    ) -> None:
        if any(view.memory.constant is not None for view in outputs):
            self.refuse("it writes to a tensor that no argument, variable or attribute leads to")
        if Varying in map(type, scalars) or any(view.memory in self.changing for view in inputs):
            self.changing.update(view.memory for view in outputs)
        operations = self.graph.operations
        if self.obstacle is None and any(view.layout.size for view in outputs):
            operations.append(Operation(kernel, outputs, inputs, scalars, len(operations)))

    def _unrecorded(self, action: Callable[..., Any], *args: Any) -> Any:
        """Do something whose inner launches are not the program's own."""
        return dispatch.watched_by(self.outer, action, *args)

    def allocate(self, layout: Layout) -> Storage:
        storage = self.outer.allocate(layout)
        self._register(storage, layout)
        return storage

    def launch(self, plan: Plan, operands: tuple[Any, ...]) -> None:
        written, layouts = len(plan.outputs), plan.outputs + plan.inputs
        arrays, numbers = operands[: len(layouts)], operands[len(layouts) :]
        plain = [number.real if hasattr(number, "source") else number for number in numbers]
        self._unrecorded(self.outer.launch, plan, (*arrays, *plain))
        views = [self.view(array, layout) for array, layout in zip(arrays, layouts, strict=True)]
        scalars = [getattr(number, "source", number) for number in numbers]
        self._note(plan.kernel, views[:written], views[written:], scalars)

    def upload(self, values: np.ndarray, device: Device) -> Storage:
        storage = self.outer.upload(values, device)
        self._start_from(storage, values, device)
        return storage

    def _start_from(self, storage: Storage, values: np.ndarray, device: Device) -> None:
        """Note that a new storage starts as a copy of a constant, for it may be written later."""
        layout = layout_of(device, dtypes.from_numpy(values.dtype), values.shape)
        made, constant = self._register(storage, layout), Memory(layout)
        if self.obstacle is None and values.size:
            constant.constant = self.outer.upload(values, device)
            kernel = copy_kernel(layout.dtype, layout.dtype)
            self._note(kernel, [View(made, layout, 0)], [View(constant, layout, 0)], [])

    def transfer(self, source: Array, layout: Layout) -> Storage:
        storage = self._unrecorded(self.outer.transfer, source, layout)
        target = View(self._register(storage, layout), layout, 0)
        self._note(Transfer(), [target], [self.view(source)], [])
        return storage

    def download(self, array: Array) -> np.ndarray:
        if self.view(array).memory in self.changing:
            self.refuse("it reads a tensor's value in Python, or makes a shape that depends on one")
        return self._unrecorded(self.outer.download, array)

    def keep(self, array: Array) -> None:
        self.view(array).memory.kept = True

    def expose(self, array: Array) -> None:
        if array._storage in self.memories:
            self.refuse("it hands a tensor's memory to numpy")
        else:
            self._start_from(array._storage, array._storage.data, array._layout.device)

    def host_trip(self, name: str) -> None:
        self.refuse(f"{name} works outside the device's kernels")
        self.outer.host_trip(name)

    def unrepeatable(self, reason: str) -> None:
        self.refuse(reason)

    def runtime_scalars(self, produce: Callable[[], tuple[Number, ...]]) -> tuple[Number, ...]:
        self.graph.producers.append(produce)
        marked = []
        for value in self._unrecorded(produce):
            number = (_VaryingInt if isinstance(value, int) else _VaryingFloat)(value)
            number.source = Varying(self.varying)
            self.varying += 1
            marked.append(number)
        return tuple(marked)

    def derived(self, source: Array, key: Hashable, make: Callable[[], Any]) -> Any:
        return make()  # recorded like any other work, and later hoisted out of the replay


def _notice_files(event: str, details: tuple[Any, ...]) -> None:
    """An audit hook, since no guard can tell that a file has changed."""
    if event == "open" and isinstance(recorder := dispatch.watch.current, Recorder):
        opener = sys._getframe(1).f_globals.get("__name__", "")
        if "importlib" not in opener and opener not in ("zipimport", bridge.__name__):
            recorder.refuse("it opens a file", may_pass=True)


sys.addaudithook(_notice_files)
