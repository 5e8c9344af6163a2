"""Merges elementwise work into its neighbours, so that values stay in registers.

A Map is *pulled* into the kernel that reads its result, or *pushed* into the tail of the kernel
that wrote its input. Either way the reader's place in the order is kept.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

from tensorweb.backends import kernels
from tensorweb.compiler.graph import Memory, Operation, Varying, View, writers_of
from tensorweb.compiler.restride import follow
from tensorweb.core.layout import Layout
from tensorweb.formula.expression import Expr, constant, node, operand, position, scalar, walk

_MOST_INPUTS = 10  # WebGL promises 16 samplers, and kernels need a few of their own
_MOST_SCALARS = 16
_MOST_NODES = 150
_MOST_TAIL_NODES = 60

# Numbers that are written into the kernel, where they can be simplified. They are few, so that
# other values, such as quantisation scales, share kernels.
_LITERALS = {0, 1, -1, 2, 3, 6, 0.5}

# While formulas are being merged, a leaf holds what it reads and not a number: a View for an
# operand, and a number or Varying for a scalar. `_Numbering` turns that back.


def _rewritten(root: Expr, leaf: Any) -> Expr:
    new: dict[Expr, Expr] = {}
    for expr in walk(root):
        if expr.op in ("operand", "scalar"):
            new[expr] = leaf(expr)
        else:
            new[expr] = node(expr.op, expr.dtype, tuple([new[a] for a in expr.args]), expr.value)
    return new[root]


def _bound(formula: Expr, inputs: Sequence[Any], scalars: Sequence[Any]) -> Expr:
    """A formula whose leaves hold what they read. An input may also be a bound formula."""

    def leaf(expr: Expr) -> Expr:
        if expr.op == "operand":
            source = inputs[expr.value]
            return source if isinstance(source, Expr) else node("operand", expr.dtype, (), source)
        value = scalars[expr.value]
        if type(value) is not Varying and value in _LITERALS:
            return constant(value, expr.dtype)
        # Each scalar is its own leaf, or kernels would differ by which values happen to be equal.
        return node("scalar", expr.dtype, (), (id(scalars), expr.value, value))

    return _rewritten(formula, leaf)


class _Numbering:
    """Collects what bound formulas read, and numbers their leaves."""

    def __init__(self) -> None:
        self.scalars: dict[Expr, int] = {}

    def values(self) -> list[Any]:
        return [expr.value[-1] for expr in self.scalars]

    def number(self, formula: Expr, views: list[Any]) -> Expr:
        """`views` lists the inputs so far, and gets the new ones."""

        def leaf(expr: Expr) -> Expr:
            if expr.op == "scalar":
                return scalar(self.scalars.setdefault(expr, len(self.scalars)), expr.dtype)
            if expr.value not in views:
                views.append(expr.value)
            return operand(views.index(expr.value), expr.dtype)

        return _rewritten(formula, leaf)


_MAIN_RESULT = "the main result"


def _rebuilt(
    base: Operation, outputs: list[View], main: list[Any], tail: Expr | None
) -> Operation | None:
    """An operation like `base`, or None if it would be too large.

    `main` holds the bound formulas of a Map or Reduce, and any other kernel's main inputs.
    """
    numbering, kernel = _Numbering(), base.kernel
    inputs: list[Any] = []
    formulas = []
    if isinstance(kernel, (kernels.Map, kernels.Reduce)):
        formulas = [numbering.number(formula, inputs) for formula in main]
    if isinstance(kernel, kernels.Map):
        kernel = kernels.Map(tuple(formulas))
    elif isinstance(kernel, kernels.Reduce):
        if not inputs:
            return None  # nothing would be left to give the shape
        kernel = kernel._replace(before=formulas[0], arity=len(inputs))
    else:
        inputs = main
    if tail is not None:
        further: list[Any] = [_MAIN_RESULT]
        kernel = kernel._replace(tail=numbering.number(tail, further))
        inputs = inputs + further[1:]
        if len(walk(tail)) > _MOST_TAIL_NODES:
            return None
    too_large = len(walk(*formulas)) > _MOST_NODES or len(numbering.scalars) > _MOST_SCALARS
    if too_large or len(inputs) > _MOST_INPUTS:
        return None
    return Operation(kernel, outputs, inputs, numbering.values(), base.origin)


def _main_of(operation: Operation, inputs: Sequence[Any]) -> list[Any]:
    kernel = operation.kernel
    if isinstance(kernel, kernels.Map):
        return [_bound(formula, inputs, operation.scalars) for formula in kernel.formulas]
    if isinstance(kernel, kernels.Reduce):
        return [_bound(kernel.before, inputs, operation.scalars)]
    return list(inputs[: getattr(kernel, "arity", len(inputs))])


def _tail_of(operation: Operation, inputs: Sequence[Any]) -> Expr | None:
    kernel = operation.kernel
    if not hasattr(kernel, "tail"):
        return None
    return _bound(kernel.tail, [_MAIN_RESULT, *inputs[kernel.arity :]], operation.scalars)


def _innermost(layout: Layout) -> int | None:
    """The axis along which the elements are neighbours."""
    pairs = zip(layout.shape, layout.strides, strict=True)
    return next((axis for axis, (size, step) in enumerate(pairs) if size > 1 and step == 1), None)


class _Fuser:
    def __init__(
        self, operations: list[Operation], steady: Container[Memory], frozen: Container[int]
    ) -> None:
        self.operations = {operation.origin: operation for operation in operations}
        self.steady = steady
        self.frozen = frozen
        # Places in the order. A merged operation takes the later of its two.
        self.writes = {
            memory: [writer.origin for writer in writers]
            for memory, writers in writers_of(operations).items()
        }
        self.readers: Counter[Memory] = Counter()
        for operation in operations:
            self.readers.update({view.memory for view in operation.inputs})

    def producer(self, memory: Memory, place: int) -> tuple[int, Operation] | None:
        """The one writer of all of a memory, if it could as well run at a later place."""
        writes = self.writes.get(memory, ())
        if len(writes) != 1 or not memory.is_temporary or writes[0] >= place:
            return None
        operation = self.operations[writes[0]]
        if len(operation.outputs) > 1 or not operation.overwrites(operation.outputs[0]):
            return None
        if operation.is_transfer or not all(v.layout.size for v in operation.inputs):
            return None
        for view in operation.inputs:
            later = self.writes.get(view.memory, ())
            if bisect_left(later, place) > bisect_right(later, writes[0]):
                return None
        return writes[0], operation

    def replace(self, place: int, merged: Operation | None, producer_place: int) -> bool:
        """Put a merged operation at its reader's place, and drop the producer if it is unread."""
        if merged is None or merged.origin in self.frozen:
            return False
        written = {view.memory for view in merged.outputs}
        is_map = isinstance(merged.kernel, kernels.Map)
        for view in merged.inputs:
            if view.memory in written and not (is_map and view in merged.outputs):
                return False
        producer = self.operations[producer_place]
        self.readers.subtract({view.memory for view in self.operations[place].inputs})
        self.readers.update({view.memory for view in merged.inputs})
        self.operations[place] = merged
        if not self.readers[producer.outputs[0].memory]:
            self.readers.subtract({view.memory for view in producer.inputs})
            del self.operations[producer_place], self.writes[producer.outputs[0].memory]
        return True

    def pull(self, place: int, view: View) -> bool:
        """Compute one of an operation's inputs inside it."""
        reader = self.operations[place]
        found = self.producer(view.memory, place)
        if found is None or found[1].formula is None or reader.is_transfer:
            return False
        producer, result = found[1], found[1].outputs[0]
        is_free = producer.is_copy or not producer.formula.args
        if view.memory in self.steady and reader.outputs[0].memory not in self.steady:
            if producer.inputs or not is_free:
                return False  # better computed once, ahead of all calls
        elif not is_free and (self.readers[view.memory] > 1 or view.layout.may_overlap):
            return False
        if not is_free and any(v.memory is view.memory and v != view for v in reader.inputs):
            return False
        moved = [follow(view, result, source) for source in producer.inputs]
        if None in moved:
            return False

        arity = getattr(reader.kernel, "arity", len(reader.inputs))
        takes_formulas = isinstance(reader.kernel, (kernels.Map, kernels.Reduce))
        if producer.is_copy:
            assert moved[0] is not None
            # A copy that transposes, or gathers scattered values for many readings, earns its keep.
            keeps_rows = _innermost(moved[0].layout) == _innermost(view.layout)
            is_cheap = keeps_rows or (takes_formulas and self.readers[view.memory] == 1)
            if not is_cheap or not (takes_formulas or _reads_any_rows(reader.kernel, moved[0])):
                return False
            source: Any = moved[0]
        elif not takes_formulas and view in reader.inputs[:arity]:
            return False
        else:
            source = _bound(producer.formula, moved, producer.scalars)
            if position() in walk(source) and not _counts_alike(reader, view, result):
                return False
        inputs = [source if each == view else each for each in reader.inputs]
        merged = _rebuilt(
            reader, reader.outputs, _main_of(reader, inputs), _tail_of(reader, inputs)
        )
        return self.replace(place, merged, found[0])

    def push(self, place: int, view: View) -> bool:
        """Do a Map's work in the tail of the kernel that writes one of its inputs."""
        reader = self.operations[place]
        found = self.producer(view.memory, place)
        if found is None or self.readers[view.memory] > 1 or not view.is_whole:
            return False
        producer, result = found[1], found[1].outputs[0]
        if (view.memory in self.steady) != (reader.outputs[0].memory in self.steady):
            return False
        if any(each.memory is view.memory and each != view for each in reader.inputs):
            return False
        output = follow(result, view, reader.outputs[0])
        moved = [follow(result, view, each) for each in reader.inputs]
        if output is None or None in moved or position() in walk(reader.formula):
            return False
        if not _writes_any_rows(producer.kernel, result, output):
            return False
        tail = _tail_of(producer, producer.inputs)
        if tail is not None:
            sources = [tail if each == view else new for each, new in zip(reader.inputs, moved)]
            tail = _bound(reader.formula, sources, reader.scalars)
        elif not reader.is_copy:
            return False
        merged = _rebuilt(producer, [output], _main_of(producer, producer.inputs), tail)
        return self.replace(place, merged, found[0])

    def sweep(self, step: Any, places: list[int]) -> None:
        for place in places:
            while place in self.operations and self.is_open(step, self.operations[place]):
                if not any(step(place, view) for view in self.operations[place].inputs):
                    break

    def is_open(self, step: Any, operation: Operation) -> bool:
        if not all(view.layout.size for view in operation.inputs):
            return False
        return step == self.pull or operation.formula is not None


def _counts_alike(reader: Operation, view: View, result: View) -> bool:
    """Whether a reader's positions are those of the Map that wrote what it reads."""
    both_in_order = view.layout.is_contiguous and result.layout.is_contiguous
    return isinstance(reader.kernel, kernels.Map) and both_in_order and view.is_whole


def _reads_any_rows(kernel: Any, view: View) -> bool:
    """Whether a kernel is as quick on this view as on a packed copy of it."""
    by_rows = isinstance(kernel, (kernels.Matmul, kernels.Attention, kernels.Gather))
    forwards = min(view.layout.strides, default=0) >= 0
    return view.layout.is_dense or (by_rows and forwards)


def _writes_any_rows(kernel: Any, result: View, output: View) -> bool:
    """Whether a kernel is as quick at writing `output` as at writing its own `result`."""
    same_rows = _innermost(output.layout) == _innermost(result.layout)
    forwards = min(output.layout.strides, default=0) >= 0
    return not isinstance(kernel, kernels.Map) and same_rows and forwards


def fuse(
    operations: list[Operation], steady: Container[Memory], frozen: Container[int]
) -> list[Operation]:
    """Merge what can be merged. The operations with a `frozen` origin stay as they are."""
    fuser = _Fuser(operations, steady, frozen)
    maps = [each.origin for each in operations if isinstance(each.kernel, kernels.Map)]
    # Whole chains form first: a tail can take a value that is used twice only if one Map uses it.
    fuser.sweep(fuser.pull, maps[::-1])
    fuser.sweep(fuser.push, maps)
    fuser.sweep(fuser.pull, list(fuser.operations)[::-1])
    return list(fuser.operations.values())
