"""The Tensor class. Its operations are attached by the modules in `ops`, family by family."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tensorweb.autograd.variable import Variable
from tensorweb.backends.dispatch import allocator_for, watch
from tensorweb.core.devices import CPU, WEBGL
from tensorweb.core.layout import Layout
from tensorweb.core.names import missing
from tensorweb.core.shapes import Shape, wrap_axis
from tensorweb.core.storage import Storage


class Arrangement:
    """How a tensor holds its values, which PyTorch calls its layout."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name


strided, sparse_coo = Arrangement("strided"), Arrangement("sparse_coo")


class Tensor(Variable):
    """An array of numbers on a device, with PyTorch's interface."""

    __array_priority__ = 1000  # `ndarray + tensor` is ours to compute
    __hash__ = object.__hash__

    layout = strided
    is_sparse = is_nested = is_quantized = is_meta = is_mps = False

    def detach(self) -> Tensor:
        """The same memory, outside the graph."""
        alias = wrap(self._storage, self._layout, self._offset)
        if self._silent:
            alias._silent = True
        return alias

    @property
    def ndim(self) -> int:
        return self._layout.rank

    def dim(self) -> int:
        return self._layout.rank

    ndimension = dim

    def size(self, dim: int | None = None) -> Any:
        layout = self._layout
        return layout.public_shape if dim is None else layout.shape[self._axis(dim)]

    def stride(self, dim: int | None = None) -> Shape | int:
        strides = self._layout.strides
        return strides if dim is None else strides[self._axis(dim)]

    def _axis(self, dim: int) -> int:
        if not self._layout.rank:
            raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
        return wrap_axis(dim, self._layout.rank)

    def storage_offset(self) -> int:
        return self._offset

    def numel(self) -> int:
        return self._layout.size

    nelement = numel

    def element_size(self) -> int:
        return self._layout.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> int:
        return self._layout.size * self._layout.dtype.itemsize

    @property
    def is_cpu(self) -> bool:
        return self._layout.device is CPU

    @property
    def is_cuda(self) -> bool:
        return self._layout.device is WEBGL

    def __len__(self) -> int:
        if not self._layout.rank:
            raise TypeError("len() of a 0-d tensor")
        return self._layout.shape[0]

    def __getattr__(self, name: str) -> Any:
        raise missing(f"'{type(self).__name__}' object", name)

    if TYPE_CHECKING:
        # Type checkers cannot see what `ops` attaches.
        def __init__(self, *args: Any, **options: Any) -> None: ...
        def __iter__(self) -> Iterator[Tensor]: ...
        def _operator(self, *operands: Any) -> Tensor: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _operator
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _operator
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __neg__ = __abs__ = __invert__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _operator
        __pos__ = __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
        __getitem__ = __setitem__ = _operator
        __eq__: Any
        __ne__: Any
        __int__: Any
        __float__: Any
        __index__: Any

    @staticmethod
    def _new(layout: Layout) -> Tensor:
        """A tensor with this layout and any contents."""
        if watch.current is None:
            return wrap(allocator_for(layout)(), layout)
        return wrap(watch.current.allocate(layout), layout)


_blank = object.__new__


def wrap(storage: Storage, layout: Layout, offset: int = 0) -> Tensor:
    """A tensor on existing memory, with no history. The view must lie inside the storage."""
    tensor = _blank(Tensor)
    tensor._storage = storage
    tensor._layout = layout
    tensor._offset = offset
    return tensor


new = Tensor._new
