"""A recorded program: operations in order, on views of memories."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tensorweb.backends import dispatch, kernels
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout
from tensorweb.core.storage import Storage


class Memory(Storage):
    """Stands for a storage. It is an input, a constant, or else made by the program."""

    def __init__(self, layout: Layout, size: int | None = None) -> None:
        self.layout = layout  # the one it was made for, or first seen in
        self.dtype = layout.dtype
        self.size = layout.reach[1] if size is None else size
        self.input: int | None = None  # the number of the tensor that brings it to each call
        self.constant: Storage | None = None
        self.kept = False  # whether it must be made though nothing reads it, as a result is

    def allocate(self) -> Storage:
        return dispatch.watcher().allocate(self.layout.restrided((self.size,)))

    @property
    def is_made(self) -> bool:
        return self.input is None and self.constant is None

    @property
    def is_temporary(self) -> bool:
        return self.is_made and not self.kept


class View(NamedTuple):
    memory: Memory
    layout: Layout
    offset: int

    @property
    def is_whole(self) -> bool:
        """Whether it shows each element of its memory once."""
        return self.layout.is_dense and self.layout.size == self.memory.size


class Varying(NamedTuple):
    """A scalar that is produced anew for each replay."""

    number: int


class Transfer(NamedTuple):
    """The kernel of a move between devices, which makes its output's storage."""


class Operation:
    __slots__ = ("inputs", "kernel", "origin", "outputs", "scalars")

    def __init__(
        self, kernel: Any, outputs: list[View], inputs: list[View], scalars: list[Any], origin: int
    ) -> None:
        self.kernel = kernel
        self.outputs = outputs
        self.inputs = inputs
        self.scalars = scalars  # numbers and Varyings
        self.origin = origin  # its place in the recording

    def __repr__(self) -> str:
        return f"{self.kernel} {[view.layout for view in self.views]}"

    def copy(self) -> Operation:
        return Operation(self.kernel, [*self.outputs], [*self.inputs], [*self.scalars], self.origin)

    @property
    def views(self) -> list[View]:
        return self.outputs + self.inputs

    @property
    def is_transfer(self) -> bool:
        return type(self.kernel) is Transfer

    def overwrites(self, output: View) -> bool:
        """Whether nothing that an output's memory held before is left afterwards."""
        return output.is_whole and not isinstance(self.kernel, kernels.Scatter)

    @property
    def formula(self) -> Any:
        """The formula of a Map with one output, and otherwise None."""
        is_simple = isinstance(self.kernel, kernels.Map) and len(self.outputs) == 1
        return self.kernel.formulas[0] if is_simple else None

    @property
    def is_copy(self) -> bool:
        return self.formula is not None and self.formula.op == "operand" and len(self.inputs) == 1


class Graph(NamedTuple):
    operations: list[Operation]
    producers: list[Callable[[], tuple[Number, ...]]]  # of the varying scalars, in their order


def writers_of(operations: Iterable[Operation]) -> dict[Memory, list[Operation]]:
    writers: dict[Memory, list[Operation]] = {}
    for operation in operations:
        for memory in {view.memory for view in operation.outputs}:
            writers.setdefault(memory, []).append(operation)
    return writers
