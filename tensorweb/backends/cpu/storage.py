"""Storage that is a numpy array, and numpy views of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.devices import CPU
from tensorweb.core.errors import OutOfMemoryError
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.storage import Array, Storage, view_of


class CpuStorage(Storage):
    allocated = 0

    def __init__(self, data: np.ndarray, dtype: dtypes.DType) -> None:
        self.data = data
        self.dtype = dtype
        self.size = data.size
        CpuStorage.allocated += data.nbytes

    def __del__(self) -> None:
        type(self).allocated -= self.data.nbytes


def out_of_memory(nbytes: int) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"cpu cannot allocate {nbytes:,} bytes beside the {CpuStorage.allocated:,} in use (in a "
        "browser, a numpy array stays under 2 GiB and the heap under 4 GiB). Free tensors, or work "
        "in parts."
    )


def host_array(size: int, dtype: Any) -> np.ndarray:
    """A flat array with any contents."""
    try:
        return np.empty(size, dtype)
    except (MemoryError, ValueError):
        raise out_of_memory(size * np.dtype(dtype).itemsize) from None


def viewer(layout: Layout) -> Callable[[Array], np.ndarray]:
    """A function that shows an array's memory to numpy in the given layout."""
    shape, dtype, itemsize = layout.shape, layout.dtype.numpy, layout.dtype.itemsize
    if not layout.size:
        return lambda array: np.empty(shape, dtype)
    strides = tuple(step * itemsize for step in layout.strides)
    return lambda array: np.ndarray(
        shape, dtype, array._storage.data, array._offset * itemsize, strides
    )


def share(values: np.ndarray) -> Array:
    """An array on the memory of a numpy array, or on a copy if that memory cannot be written."""
    dtype = dtypes.from_numpy(values.dtype)
    if any(step < 0 and size > 1 for step, size in zip(values.strides, values.shape, strict=True)):
        raise ValueError(
            "At least one stride in the given numpy array is negative, and tensors with negative "
            "strides are not supported. Make a copy with array.copy()."
        )
    uneven = any(step % dtype.itemsize for step in values.strides)
    if uneven or not values.size or not values.flags.writeable:
        values = values.copy()
    strides = tuple(abs(step) // dtype.itemsize for step in values.strides)
    layout = layout_of(CPU, dtype, values.shape, strides if values.size else None)
    data = np.lib.stride_tricks.as_strided(values, (layout.reach[1],), (dtype.itemsize,))
    return view_of(CpuStorage(data, dtype), layout)
