"""`view(dtype)`: the same bytes as another dtype.

A storage has one dtype, so the view lies on a second storage that mirrors a part of the first. On
`cpu` the two share their memory, which numpy may write at any time. On other devices only
operations write, and each write to either storage is copied to the other.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Map, copy_kernel
from tensorweb.core.devices import CPU
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.storage import Storage
from tensorweb.formula.expression import bitcast, operand
from tensorweb.ops.creation import from_numpy
from tensorweb.ops.launch import compute, seen_as, through_host
from tensorweb.ops.registry import attach
from tensorweb.tensor import Tensor, new, wrap


def _layout_as(layout: Layout, dtype: DType) -> Layout:
    """The layout of the same bytes, in which the last axis makes up for another item size."""
    old, wanted = layout.dtype.itemsize, dtype.itemsize
    shape, strides = layout.shape, layout.strides
    if old != wanted:
        counts = (*strides[:-1], *shape[-1:])
        if strides[-1:] != (1,) or any(count * old % wanted for count in counts):
            raise RuntimeError(
                f"the last dimension of {layout} must have stride 1, and its size and the other "
                f"strides must divide into {dtype} values"
            )
        *steps, length = (count * old // wanted for count in counts)
        shape, strides = (*shape[:-1], length), (*steps, 1)
    return layout_of(layout.device, dtype, shape, strides)


def _bytes_as(memory: Tensor, dtype: DType) -> Tensor:
    """A flat tensor's bytes in another dtype: the very same on `cpu`, and elsewhere a copy."""
    if memory.device is CPU:
        return from_numpy(memory.numpy().view(dtype.numpy))
    if dtype.itemsize == memory.itemsize >= 4:
        kernel = Map((bitcast(operand(0, memory.dtype), dtype),))
        return compute(kernel, memory._layout.packed(dtype), (memory,))
    return through_host("view(dtype)", lambda values: values.view(dtype.numpy), memory)


@attach
def _reinterpreted(self: Tensor, dtype: DType) -> Tensor:
    if dtype is self.dtype:
        return self.detach()
    layout = _layout_as(self._layout, dtype)
    if not layout.size:
        return new(layout)
    memory = seen_as(self, self._layout.restrided((self._layout.reach[1],)))
    mirror = _bytes_as(memory, dtype)
    mirror._storage.original = self._storage
    for here, there in ((memory, mirror), (mirror, memory)):
        if here._storage.mirrors is None:
            here._storage.mirrors = WeakKeyDictionary()
        here._storage.mirrors[there._storage] = here._layout, here._offset
    return seen_as(mirror, layout)


@attach
def _update_mirrors(self: Tensor) -> None:
    dispatch.watcher().unrepeatable("it writes to a tensor while a view(dtype) of it is in use")
    _pass_on(self._storage, None, self._silent)


def _pass_on(written: Storage, origin: Storage | None, is_silent: bool) -> None:
    """Repeat a write in each mirror but the one that it came from."""
    for other, place in list(written.mirrors.items()):
        if other is not origin:
            source, target = wrap(written, *place), wrap(other, *other.mirrors[written])
            if source.device is not CPU:
                fresh = _bytes_as(source, other.dtype)
                dispatch.run(copy_kernel(other.dtype, other.dtype), (target,), (fresh,))
            other.writes += 1
            other.version += not is_silent
            _pass_on(other, written, is_silent)
