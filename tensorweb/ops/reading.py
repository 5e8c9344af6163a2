"""A tensor's values on their way to numpy and Python."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

import numpy as np

from tensorweb.autograd.tape import needs_grad
from tensorweb.backends import dispatch
from tensorweb.backends.cpu.storage import viewer
from tensorweb.backends.interface import backend_of
from tensorweb.core.devices import CPU, WEBGL
from tensorweb.core.dtypes import Number
from tensorweb.ops.launch import from_host, through_host
from tensorweb.ops.registry import attach
from tensorweb.tensor import Tensor


@attach
def numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    """The values as a numpy array: a view on `cpu`, and a writable copy on other devices."""
    if not force and needs_grad(self):
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
        )
    if self._layout.device is not CPU:
        return dispatch.download(self)
    dispatch.watcher().expose(self)
    return viewer(self._layout)(self)


@attach
def numpy_async(self: Tensor, *, force: bool = False) -> Awaitable[np.ndarray]:
    """`await` what `numpy()` would give now. The page stays responsive while a GPU catches up."""
    layout, pending = self._layout, None
    can_wait = layout.device is not CPU and layout.size and dispatch.watch.current is None
    if can_wait and (force or not needs_grad(self)):
        pending = backend_of(layout.device).start_download(self.detach().contiguous())
    values = numpy(self, force=force) if pending is None else None

    async def result() -> Any:
        return values if pending is None else (await pending).reshape(layout.shape)

    return result()


@attach
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(numpy(self), dtype=dtype, copy=copy)


@attach
def tolist(self: Tensor) -> Any:
    return dispatch.download(self).tolist()


@attach
def item(self: Tensor) -> Number:
    if self._layout.size != 1:
        raise RuntimeError(f"a Tensor with {self.numel()} elements cannot be converted to Scalar")
    return dispatch.download(self).item()


@attach
def __bool__(self: Tensor) -> bool:
    if self._layout.size != 1:
        amount = "more than one value" if self._layout.size else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(item(self))


def _only_element(tensor: Tensor) -> Number:
    if tensor._layout.size != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    return item(tensor)


@attach
def __float__(self: Tensor) -> float:
    return float(_only_element(self))


@attach
def __int__(self: Tensor) -> int:
    return int(_only_element(self))


@attach
def __index__(self: Tensor) -> int:
    if self._layout.size != 1 or self.dtype.is_floating_point:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(item(self))


@attach
def __format__(self: Tensor, spec: str) -> str:
    return object.__format__(self, spec) if self.ndim else format(self.item(), spec)


@attach
def __contains__(self: Tensor, element: Any) -> bool:
    if not isinstance(element, (Tensor, int, float, np.generic)):
        raise RuntimeError(f"a tensor can contain a tensor or a number, not {type(element)}")
    return bool((self == element).any())


@attach
def __array_wrap__(self: Tensor, array: np.ndarray, *context: Any) -> Tensor:
    """What a numpy function such as `np.sin` returns for a tensor."""
    values = array.astype(np.uint8) if array.dtype == bool else array
    is_refused = values.dtype == np.float64 and self.device is WEBGL
    return from_host(values, CPU if is_refused else self.device)


@attach
def apply_(self: Tensor, callable: Any) -> Tensor:
    """Replace each element by what a Python function makes of it."""
    if needs_grad(self):
        raise RuntimeError("Can't call apply_() on a tensor that requires grad: detach() it first")
    each = np.vectorize(callable, [self.dtype.numpy])
    return self.copy_(through_host("apply_", each, self))
