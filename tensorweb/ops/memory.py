"""The memory behind a tensor, as programs see it. Imported on first use."""

from __future__ import annotations

from typing import Any

from tensorweb.ops.registry import attach
from tensorweb.tensor import Tensor, wrap


class UntypedStorage:
    """The memory behind a tensor, as far as it can be asked about."""

    def __init__(self, tensor: Tensor) -> None:
        self._storage = tensor._storage
        self.device = tensor.device

    def data_ptr(self) -> int:
        """A number that tells storages apart. It is not an address that C code could use."""
        return id(self._storage) << 34  # more than any storage has bytes

    def nbytes(self) -> int:
        return self._storage.size * self._storage.dtype.itemsize

    size = __len__ = nbytes


@attach
def untyped_storage(self: Tensor) -> UntypedStorage:
    return UntypedStorage(self)


class TypedStorage:
    """All the elements in the memory behind a tensor, as a sequence of numbers."""

    def __init__(self, tensor: Tensor) -> None:
        storage = tensor._storage
        self._flat = wrap(storage, tensor._layout.restrided((storage.size,)))
        self.dtype, self.device = tensor.dtype, tensor.device
        self.data_ptr, self.tolist = self._flat.data_ptr, self._flat.tolist

    def __len__(self) -> int:
        return len(self._flat)

    size = __len__

    def __getitem__(self, index: int) -> Any:
        return self._flat[index].tolist()

    def __setitem__(self, index: int, value: Any) -> None:
        self._flat[index] = value

    def __repr__(self) -> str:
        title = f"TypedStorage(dtype={self.dtype}, device={self.device}) of size {len(self)}"
        return "".join(f" {value}\n" for value in self.tolist()) + f"[torch.storage.{title}]"


@attach
def storage(self: Tensor) -> TypedStorage:
    return TypedStorage(self)


@attach
def data_ptr(self: Tensor) -> int:
    return UntypedStorage(self).data_ptr() + self._offset * self.itemsize


@attach
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    return data_ptr(self) == data_ptr(tensor) and self._layout is tensor._layout


@attach
def pin_memory(self: Tensor) -> Tensor:
    """This tensor: no device here reads pinned memory any faster."""
    return self


@attach
def is_pinned(self: Tensor) -> bool:
    return False


@attach
def share_memory_(self: Tensor) -> Tensor:
    """This tensor: there is no other process to share it with."""
    return self
