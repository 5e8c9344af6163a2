"""The part of a tensor that autograd owns: its history, its gradient and its hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self
from weakref import ref

from tensorweb import autograd
from tensorweb.autograd.hooks import Hooks, RemovableHandle
from tensorweb.autograd.tape import Edge, History, Node
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Size
from tensorweb.core.storage import Array


class Variable(Array):
    # The defaults live on the class, so that making a tensor sets none of them.
    _tracked = False  # the quick test: false means that no gradient can be needed
    _requires_grad = False  # of a leaf
    _history: History | None = None
    _grad: Any = None
    _hooks: Hooks | None = None
    _accumulate_hooks: Hooks | None = None
    _base: Any = None  # the tensor that this one is a view of
    _base_history: History | None = None  # the base's history when this view's was made
    _unlinked_base: Any = None  # a weak reference to the base, of a view made outside the graph
    _silent = False  # a write through this tensor leaves the version as it is

    def __new__(cls, data: Variable, requires_grad: bool = False) -> Any:
        """`autograd.Variable(tensor)` is a new leaf on the tensor's memory."""
        return data.detach().requires_grad_(requires_grad)

    def detach(self) -> Self:
        raise NotImplementedError

    def _follow_base(self) -> None:
        """Derive a view's history anew from its base's."""
        raise NotImplementedError

    def _become_view_of(self, source: Variable) -> None:
        self._base = base = source if source._base is None else source._base
        self._base_history, self._tracked = base._history, True

    def _edge(self) -> Edge:
        """Where this tensor's gradient goes, or None if it needs none."""
        if self._base is not None and self._base._history is not self._base_history:
            self._follow_base()
        return self._history or (self if self._requires_grad else None)

    def _set_history(self, history: History | None) -> None:
        old = self._history
        self._history = history
        self._tracked = history is not None or self._requires_grad or self._base is not None
        if old and old[0].retained and old[0].retained.pop(old[1], None) and history:
            self._retain(history)

    def _retain(self, history: History) -> None:
        node, slot = history
        node.retained = {**(node.retained or {}), slot: ref(self)}

    @property
    def shape(self) -> Size:
        return self._layout.public_shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def device(self) -> Device:
        return self._layout.device

    @property
    def _version(self) -> int:
        return self._storage.version

    @property
    def requires_grad(self) -> bool:
        return self._tracked and self._edge() is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        if not self.is_leaf:
            if not requires_grad:
                raise RuntimeError(
                    "you can only change requires_grad flags of leaf variables. To use a computed "
                    "tensor where no gradient is needed, call detach() on it."
                )
            return self
        if requires_grad and not self.dtype.is_floating_point:
            raise RuntimeError("only Tensors of floating point dtype can require gradients")
        if requires_grad:
            self._base = self._unlinked_base = None  # a view becomes a leaf in its own right
        self._requires_grad = bool(requires_grad)
        self._set_history(None)
        return self

    @property
    def grad_fn(self) -> Node | None:
        edge = self._edge()
        return edge[0] if type(edge) is tuple else None

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def grad(self) -> Any:
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None:
            if not isinstance(grad, Variable):
                raise TypeError(
                    f"assigned grad must be a Tensor or None, not {type(grad).__name__}"
                )
            for name in ("shape", "dtype", "device"):
                if getattr(grad, name) != getattr(self, name):
                    raise RuntimeError(
                        f"attempting to assign a gradient of {name} {getattr(grad, name)} "
                        f"to a tensor of {name} {getattr(self, name)}"
                    )
        self._grad = grad

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Self:
        """The same values outside autograd, which does not notice writes to them."""
        alias = self.detach()
        alias._silent = True
        return alias

    @data.setter
    def data(self, values: Variable) -> None:
        if not isinstance(values, Variable):
            raise TypeError(f"Variable data has to be a tensor, but got {type(values).__name__}")
        if self.requires_grad and not values.dtype.is_floating_point:
            raise RuntimeError(
                "data set to a tensor that requires gradients must be floating point"
            )
        self._storage, self._layout, self._offset = values._storage, values._layout, values._offset
        self._base = None

    def detach_(self) -> Self:
        self._base, self._requires_grad = None, False
        self._set_history(None)
        return self

    def backward(
        self,
        gradient: Variable | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it was computed from."""
        autograd.backward(self, gradient, retain_graph, create_graph, inputs)

    def retain_grad(self) -> None:
        """Fill `.grad` during backward, although this tensor is not a leaf."""
        edge = self._edge()
        if edge is None:
            raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
        if edge is not self:
            self._retain(edge)

    @property
    def retains_grad(self) -> bool:
        edge = self._edge()
        return type(edge) is tuple and edge[1] in (edge[0].retained or ())

    def register_hook(self, hook: Callable[[Any], Any]) -> RemovableHandle:
        """Call `hook` with this tensor's gradient. If it returns a tensor, that replaces it."""
        edge = self._edge()
        if edge is None:
            raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
        if edge is self:
            if self._hooks is None:
                self._hooks = {}
            return RemovableHandle(self._hooks, hook)
        node, slot = edge
        node.hooks = node.hooks or {}
        return RemovableHandle(node.hooks.setdefault(slot, {}), hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Any], None]) -> RemovableHandle:
        """Call `hook` with this leaf once backward has updated its `.grad`."""
        if self._edge() is not self:
            raise RuntimeError("this hook can only be registered on a leaf that requires gradient")
        if self._accumulate_hooks is None:
            self._accumulate_hooks = {}
        return RemovableHandle(self._accumulate_hooks, hook)
