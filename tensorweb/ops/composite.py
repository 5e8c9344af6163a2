"""Tensors that are made of plain ones: the base of complex and sparse tensors.

They have no memory of their own, so every operation on plain tensors fails on one at its first look
at the layout. A public function then goes to the kind's own version, if there is one. That keeps
all tests for these kinds off the usual path, and no operation can take one for a plain tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

from tensorweb.core.devices import Device
from tensorweb.core.shapes import wrap_axis
from tensorweb.ops.registry import Definition, NotStridedError, attach, attach_property, publish
from tensorweb.tensor import Tensor


class Composite(Tensor):
    """A subclass has a `shape` and a `dtype`, and keeps its values in the plain `_carrier`."""

    _carrier: Tensor
    _functions: ClassVar[dict[str, Callable[..., Any]]]
    _title: ClassVar[str]
    _way_out: ClassVar[str]

    def __new__(cls, *parts: Any, **options: Any) -> Self:
        return object.__new__(cls)

    def _with(self, carrier: Tensor) -> Self:
        """The same tensor with other values."""
        raise NotImplementedError

    @classmethod
    def offers(cls, *names: str, method: bool = True) -> Callable[[Definition], Definition]:
        """Make a definition the kind's version of the functions and methods with these names."""

        def register(definition: Definition) -> Definition:
            for name in names or (definition.__name__,):
                cls._functions[name] = definition
                if method:
                    setattr(cls, name, definition)
            return definition

        return register

    @classmethod
    def offer_operator(cls, name: str, definition: Callable[[Any, Any], Tensor]) -> None:
        cls.offers(f"__{name}__")(definition)
        setattr(cls, f"__r{name}__", lambda right, left: definition(left, right))

    @classmethod
    def function(cls, name: str) -> Callable[..., Any]:
        if name not in cls._functions:
            message = f"{name}() is not offered for {cls._title} tensors: {cls._way_out}"
            raise NotImplementedError(message) from None
        return cls._functions[name]

    def _refuse(self) -> Any:
        error = NotStridedError(f"this is not offered for {self._title} tensors: {self._way_out}")
        error.kind = type(self)
        try:
            raise error
        finally:
            del error  # this frame is in its traceback, which would make a cycle

    _layout = _storage = _offset = property(_refuse)
    _edge = _refuse

    @property
    def device(self) -> Device:
        return self._carrier.device

    def dim(self) -> int:
        return len(self.shape)

    ndim, ndimension = property(dim), dim

    def _axis(self, dim: int) -> int:
        return wrap_axis(dim, self.ndim)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def numel(self) -> int:
        return self.shape.numel()

    nelement = numel

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    is_cuda = property(lambda self: self._carrier.is_cuda)
    is_cpu = property(lambda self: self._carrier.is_cpu)
    grad_fn = property(lambda self: self._carrier.grad_fn)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self._carrier.requires_grad_(requires_grad)
        return self

    requires_grad = property(
        lambda self: self._carrier.requires_grad, lambda self, flag: self.requires_grad_(flag)
    )

    @property
    def grad(self) -> Self | None:
        grad = self._carrier.grad
        return None if grad is None else self._with(grad)

    @grad.setter
    def grad(self, grad: Self | None) -> None:
        self._carrier.grad = None if grad is None else self._refuse()

    def detach(self) -> Self:
        return self._with(self._carrier.detach())

    def clone(self) -> Self:
        return self._with(self._carrier.clone())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__reduce_ex__(self, protocol)

    __copy__ = __deepcopy__ = None  # so that `copy` goes by the attributes, as pickle does


# What the functions of these kinds do for plain tensors.


@attach
def to_dense(self: Tensor) -> Tensor:
    return self


def real(input: Tensor) -> Tensor:
    return input.real if input.dtype.is_complex else input


def imag(input: Tensor) -> Tensor:
    if not input.dtype.is_complex:
        raise RuntimeError("imag is not implemented for tensors with non-complex dtypes.")
    return input.imag


for _part in (real, imag):
    publish(method=False)(attach_property(_part))


@publish("conj_physical")
def conj(input: Tensor) -> Tensor:
    return input.conj() if input.dtype.is_complex else input


@publish("resolve_neg")
def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself, because `conj` leaves nothing to be done later."""
    return input
