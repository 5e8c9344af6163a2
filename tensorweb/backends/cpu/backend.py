"""The five kernel families, and the tuned kernels that numpy has, on numpy views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorweb.backends import kernels
from tensorweb.backends.cpu.formulas import evaluator
from tensorweb.backends.cpu.storage import CpuStorage, host_array, out_of_memory, viewer
from tensorweb.backends.faults import index_error
from tensorweb.backends.interface import Backend, Launch, Layouts
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.storage import Array, Storage
from tensorweb.formula.expression import Expr

Views = Sequence[np.ndarray]
Scalars = Sequence[Number]

_COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def _map(kernel: kernels.Map, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    results = evaluator(*kernel.formulas)(outputs[0].shape, inputs, scalars)
    if len(outputs) > 1:
        # A result that is an input's own memory could change when another output is written.
        results = tuple(value if value.base is None else value.copy() for value in results)
    for output, result in zip(outputs, results, strict=True):
        output[...] = result


def _finish(tail: Expr, output: np.ndarray, result: Any, rest: Views, scalars: Scalars) -> None:
    (output[...],) = evaluator(tail)(output.shape, (result, *rest), scalars)


def _reduce(kernel: kernels.Reduce, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    shape, axes = inputs[0].shape, kernel.axes
    (values,) = evaluator(kernel.before)(shape, inputs, scalars)
    values = np.broadcast_to(values, shape)
    if kernel.combine.startswith("arg"):
        rows = np.moveaxis(values, axes, range(-len(axes), 0)).reshape(*outputs[0].shape, -1)
        result = getattr(np, kernel.combine)(rows, axis=-1)
    else:
        # numpy sums pairwise only along the innermost axis, and so loses digits along the others.
        wide = np.float64 if kernel.combine == "sum" and values.dtype.kind == "f" else values.dtype
        result = _COMBINE[kernel.combine].reduce(values, axes, wide, keepdims=True)
    result = result.astype(kernels.reduced_dtype(kernel).numpy)
    _finish(kernel.tail, outputs[0], result, inputs[kernel.arity :], scalars)


def _matmul(kernel: kernels.Matmul, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    wide = dtypes.from_numpy(inputs[0].dtype).compute.numpy
    product = np.matmul(inputs[0], inputs[1], dtype=wide)
    _finish(kernel.tail, outputs[0], product, inputs[2:], scalars)


def _selection(array: np.ndarray, indices: Views, wraps: bool) -> tuple[np.ndarray, ...]:
    """The numpy index that picks a Gather's or Scatter's places from its indexed array."""
    checked = []
    for index, size in zip(indices, array.shape, strict=False):
        distinct = index[tuple(slice(None) if step else slice(1) for step in index.strides)]
        for extreme in (int(distinct.min()), int(distinct.max())):
            if not -size * wraps <= extreme < size:
                raise index_error(size, extreme)
        checked.append(distinct.astype(np.intp))
    checked[0] = np.broadcast_to(checked[0], indices[0].shape)
    return (*checked, *np.indices(array.shape[len(indices) :], np.intp, sparse=True))


def _gather(kernel: kernels.Gather, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    outputs[0][...] = inputs[0][_selection(inputs[0], inputs[1:], kernel.wraps)]


def _scatter(kernel: kernels.Scatter, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    selection = _selection(outputs[0], inputs[1:], kernel.wraps)
    if kernel.combine == "set":
        outputs[0][selection] = inputs[0]
        return
    # `ufunc.at` copies an array that overlaps itself, so it is given flat memory and places in it.
    target, itemsize = outputs[0], outputs[0].itemsize
    axes = zip(selection, target.shape, target.strides, strict=True)
    places = sum(index % size * (step // itemsize) for index, size, step in axes)
    flat = np.lib.stride_tricks.as_strided(target, (int(np.max(places)) + 1,), (itemsize,))
    _COMBINE[kernel.combine].at(flat, np.ravel(places), np.ravel(inputs[0]))


def _scan(kernel: kernels.Scan, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    wide = np.float64 if inputs[0].dtype.kind == "f" else outputs[0].dtype
    outputs[0][...] = _COMBINE[kernel.combine].accumulate(inputs[0], kernel.axis, wide)


def _sort(kernel: kernels.Sort, outputs: Views, inputs: Views, scalars: Scalars) -> None:
    values, axis = inputs[0], kernel.axis
    if kernel.descending:
        # Sorting the reversed values and reversing the result keeps ties in their order.
        rising = np.argsort(np.flip(values, axis), axis, kind="stable")
        order = values.shape[axis] - 1 - np.flip(rising, axis)
    else:
        order = np.argsort(values, axis, kind="stable")
    outputs[0][...] = np.take_along_axis(values, order, axis)
    outputs[1][...] = order


_KERNELS: dict[type, Callable[[Any, Views, Views, Scalars], None]] = {
    kernels.Map: _map,
    kernels.Reduce: _reduce,
    kernels.Matmul: _matmul,
    kernels.Gather: _gather,
    kernels.Scatter: _scatter,
    kernels.Scan: _scan,
    kernels.Sort: _sort,
}


class CpuBackend(Backend):
    prefers_channels_last = False

    def allocator(self, dtype: DType, size: int) -> Callable[[], Storage]:
        return lambda: CpuStorage(host_array(size, dtype.numpy), dtype)

    def upload(self, values: np.ndarray) -> Storage:
        data = host_array(values.size, values.dtype)
        data[:] = values
        return CpuStorage(data, dtypes.from_numpy(values.dtype))

    def download(self, array: Array) -> np.ndarray:
        return array._storage.data[array._offset : array._offset + array._layout.size]

    def allocated_bytes(self) -> int:
        return CpuStorage.allocated

    def info(self) -> dict[str, Any]:
        return {"numpy": np.__version__}

    def plan(self, kernel: kernels.Kernel, outputs: Layouts, inputs: Layouts) -> Launch | None:
        compute = _KERNELS.get(type(kernel))
        if compute is None:
            return None
        viewers = [viewer(layout) for layout in outputs + inputs]
        written, count = len(outputs), len(viewers)

        @np.errstate(all="ignore")
        def launch(*operands: Any) -> None:
            views = [view(array) for view, array in zip(viewers, operands, strict=False)]
            try:
                compute(kernel, views[:written], views[written:], operands[count:])
            except MemoryError:  # numpy makes temporaries as large as the operands
                raise out_of_memory(max(view.nbytes for view in views)) from None

        return launch
