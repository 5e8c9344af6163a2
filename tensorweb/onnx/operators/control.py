"""Branches, loops, sequences and optionals."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

import tensorweb as tw
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.onnx.graph import Port
from tensorweb.onnx.operators.registry import Ints, operator, single
from tensorweb.onnx.stored import DTYPES
from tensorweb.onnx.values import Known, as_numbers, as_tensor
from tensorweb.tensor import Tensor

if TYPE_CHECKING:
    from tensorweb.onnx.program import Subgraph

Values = tuple[Any, ...]


@operator("If", "control")
def branch(
    condition: Any, *, then_branch: Subgraph, else_branch: Subgraph, device: Device
) -> Values:
    return tuple((then_branch if single(as_numbers(condition)) else else_branch)())


def _stacked(items: list[Any], port: Port, axis: int, device: Device) -> Tensor:
    if items:
        return tw.stack([as_tensor(item, device) for item in items], axis)
    shape = [size if isinstance(size, int) else 0 for size in port.shape or ()]
    dtype = DTYPES.get(port.element_type or "float")
    return tw.empty(0, *shape, dtype=dtype, device=device).movedim(0, axis)


@operator("Loop", "control")
def loop(
    limit: Any = None, condition: Any = None, *carried: Any, body: Subgraph, device: Device
) -> Values:
    true = Known.of(np.full(getattr(condition, "shape", ()), True))
    going_on = condition is None or single(as_numbers(condition))
    ports = body.results[1 + len(carried) :]
    collected: list[list[Any]] = [[] for _ in ports]
    for turn in count() if limit is None else range(single(as_numbers(limit))):
        if not going_on:
            break
        # Tensors, because each Known value would be a new signature to the compiled body.
        number = tw.full((), turn, dtype=tw.int64, device=device)
        condition, *results = body(number, true, *[as_tensor(x, device) for x in carried])
        going_on = single(as_numbers(condition))
        carried = tuple(results[: len(carried)])
        for items, item in zip(collected, results[len(carried) :], strict=True):
            items.append(item)
    return *carried, *[_stacked(*pair, 0, device) for pair in zip(collected, ports)]


@operator("Scan", "control")
def scan(
    *values: Any,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Ints = (),
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
    device: Device,
    opset: int,
) -> Values:
    def one_scan(tensors: list[Tensor]) -> Values:
        carried, scanned = tensors[:-num_scan_inputs], tensors[-num_scan_inputs:]
        backwards = _for_each(directions or scan_input_directions, scanned)
        slices = [
            x.unbind(axis)[:: -1 if reverse else 1]
            for x, axis, reverse in zip(scanned, _for_each(scan_input_axes, scanned), backwards)
        ]
        ports, turns = body.results[len(carried) :], []
        for items in zip(*slices, strict=True):
            results = [as_tensor(result, device) for result in body(*carried, *items)]
            carried = results[: len(carried)]
            turns.append(results[len(carried) :])
        ways = zip(_for_each(scan_output_axes, ports), _for_each(scan_output_directions, ports))
        return *carried, *[
            _stacked([turn[at] for turn in turns][:: -1 if reverse else 1], ports[at], axis, device)
            for at, (axis, reverse) in enumerate(ways)
        ]

    tensors = [as_tensor(value, device) for value in values]
    if opset >= 9:
        return one_scan(tensors)

    # Opset 8 has a batch axis in front, and first an input with each row's length.
    lengths, *tensors = tensors
    longest, kept, rows = tensors[-1].shape[1], len(tensors) - num_scan_inputs, []
    for row, length in enumerate(
        [longest] * len(tensors[0]) if lengths is None else lengths.tolist()
    ):
        results = one_scan(
            [x[row] for x in tensors[:kept]] + [x[row, :length] for x in tensors[kept:]]
        )
        filled = [tw.cat([y, y.new_zeros(longest - length, *y.shape[1:])]) for y in results[kept:]]
        rows.append([*results[:kept], *filled])
    return tuple(map(tw.stack, zip(*rows)))


def _for_each(numbers: Ints, items: Any) -> Ints:
    return numbers or [0] * len(items)


@operator("SequenceMap", "control")
def sequence_map(first: list[Tensor], *rest: Any, body: Subgraph, device: Device) -> Values:
    columns = [x if isinstance(x, list) else [x] * len(first) for x in (first, *rest)]
    turns = [body(*items) for items in zip(*columns, strict=True)]
    return tuple([as_tensor(turn[at], device) for turn in turns] for at in range(len(body.results)))


@operator("SequenceEmpty", "unfolded")
def empty_sequence(*, dtype: DType | None = None) -> list[Tensor]:
    return []


@operator("SequenceConstruct", "unfolded")
def construct_sequence(*items: Tensor) -> list[Tensor]:
    return list(items)


@operator("SequenceLength", "measure")
def sequence_length(length: int) -> np.ndarray:
    return np.array(length, np.int64)


@operator("SequenceAt", reads="position")
def item_at(sequence: list[Tensor], position: Any) -> Tensor:
    return sequence[single(position)]


@operator("SequenceInsert", reads="position")
def with_item(sequence: list[Tensor], item: Tensor, position: Any = None) -> list[Tensor]:
    at = len(sequence) if position is None else single(position)
    if abs(at) > len(sequence):
        raise IndexError(f"position {at} is out of range for a sequence of {len(sequence)}")
    return [*sequence[:at], item, *sequence[at:]]


@operator("SequenceErase", reads="position")
def without_item(sequence: list[Tensor], position: Any = None) -> list[Tensor]:
    rest = list(sequence)
    del rest[-1 if position is None else single(position)]
    return rest


@operator("SplitToSequence", "unfolded", reads="split")
def split_to_sequence(
    x: Tensor, split: Any = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is None and not keepdims:
        return list(x.unbind(axis))
    return list(x.split(1 if split is None else split, axis))


@operator("ConcatFromSequence")
def join_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return (tw.stack if new_axis else tw.cat)(sequence, axis)


@operator("Optional", "unfolded")
def optional(x: Any = None, *, type: None = None) -> Any:
    return x


@operator("OptionalHasElement", "measure")
def has_element(size: Any = None) -> np.ndarray:
    return np.array(size is not None)


@operator("OptionalGetElement", "unfolded")
def get_element(x: Any) -> Any:
    if x is None:
        raise ValueError("the optional is empty")
    return x
