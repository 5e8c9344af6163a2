"""Tensors that a Module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any

from tensorweb.ops.creation import empty
from tensorweb.tensor import Tensor


class _Registered(Tensor):
    def __new__(cls, *args: Any, **options: Any) -> Any:
        return object.__new__(cls)


class Parameter(_Registered):
    """A tensor that a module learns. It shares the memory of `data`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        self.data = empty(0) if data is None else data
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class Buffer(_Registered):
    """A tensor that belongs to a module's state, and is not learnt."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.data = empty(0) if data is None else data
        self.requires_grad_(data is not None and data.requires_grad)
        self.persistent = persistent

    def __repr__(self) -> str:
        return repr(self.detach())


class Uninitialized(_Registered):
    """A tensor of a lazy module, which has no shape until the module sees its first input."""

    becomes: type

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        self.data = empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.becomes

    @property
    def shape(self) -> Any:
        raise RuntimeError(
            "Can't access the shape of an uninitialized parameter or buffer. "
            "Call the module once, so that it learns its sizes from the input."
        )

    def numel(self) -> int:
        return self.shape.numel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(Uninitialized, Parameter):
    becomes = Parameter

    def __init__(self, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> None:
        super().__init__(empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(Uninitialized, Buffer):
    becomes = Buffer

    def __init__(self, device: Any = None, dtype: Any = None, persistent: bool = True) -> None:
        super().__init__(empty(0, device=device, dtype=dtype), persistent=persistent)


def is_lazy(param: Any) -> bool:
    return isinstance(param, Uninitialized)


def new_parameter(*shape: int, device: Any = None, dtype: Any = None) -> Parameter:
    """A parameter with any contents, for `reset_parameters` to fill."""
    return Parameter(empty(shape, device=device, dtype=dtype))
