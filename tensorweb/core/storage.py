"""Blocks of device memory, and the strided views of them that kernels work on."""

from __future__ import annotations

from typing import Any

from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout


class Storage:
    """A run of `size` elements on a device. Each back end's subclass frees itself in `__del__`."""

    dtype: DType
    size: int
    # Rises with every write after the first, for whatever keeps a converted copy.
    writes = 0
    # Counts the writes that autograd must notice, which leaves out those through `.data`.
    version = 0
    # `view(dtype)` makes two storages mirror each other, and the new one keeps its original alive.
    original: Storage | None = None
    mirrors: Any = None  # by each mirror, weakly, the layout and offset here of the shared bytes
    # Converted copies, such as packed weights; see `backends.dispatch.derived`.
    derived: dict[Any, Any] | None = None
    last_asked: Any = None  # see `backends.dispatch.is_steady`


class Array:
    """A view of a storage, without autograd. `Tensor` is a subclass."""

    _storage: Any  # the back end's own subclass of Storage
    _layout: Layout
    _offset: int


def view_of(storage: Storage, layout: Layout, offset: int = 0) -> Array:
    array = Array()
    array._storage = storage
    array._layout = layout
    array._offset = offset
    return array


def check_bounds(storage: Storage, layout: Layout, offset: int) -> None:
    """Refuse a view that reaches outside its storage. Kernels rely on there being none."""
    low, high = layout.reach
    if layout.size and (offset + low < 0 or offset + high > storage.size):
        raise RuntimeError(
            f"sizes {list(layout.shape)}, strides {list(layout.strides)} and storage offset "
            f"{offset} are out of bounds for storage of {storage.size} elements"
        )
