"""In-place changes of a tensor's shape, strides or memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.autograd.mode import is_grad_enabled, set_grad_enabled
from tensorweb.core.shapes import integers
from tensorweb.ops.conversion import MemoryFormat, contiguous_format
from tensorweb.ops.launch import seen_as
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.views import as_strided, squeeze, t, transpose, unsqueeze
from tensorweb.tensor import Tensor


def _attach_in_place(view: Callable[..., Tensor], *aliases: str) -> None:
    def become_view(self: Tensor, *args: Any, **options: Any) -> Tensor:
        if self._requires_grad and is_grad_enabled():
            self._check_writable()  # refuses a leaf
        # Also under no_grad, a history must end in the shape that the tensor has.
        with set_grad_enabled(not self._requires_grad):
            result = view(self, *args, **options)
        self._layout, self._offset = result._layout, result._offset
        self._set_history(result._history)
        return self

    for name in (view.__name__, *aliases):
        setattr(Tensor, f"{name}_", become_view)


for _view in (unsqueeze, squeeze, t, as_strided):
    _attach_in_place(_view)
_attach_in_place(transpose, "swapaxes", "swapdims")


@attach
def resize_(self: Tensor, *sizes: Any, memory_format: MemoryFormat = contiguous_format) -> Tensor:
    """Show the memory from this tensor's start in a new shape. If it is too short, grow a copy."""
    shape = integers(sizes)
    if shape == self.shape:
        return self
    if self.requires_grad:
        raise RuntimeError("cannot resize variables that require grad")
    layout = memory_format.applied_to(self._layout.restrided(shape))
    available = max(self._storage.size - self._offset, 0)
    memory = seen_as(self, layout.restrided((available,)))
    if layout.size > available:
        grown = self.new_zeros(layout.size)
        grown[:available] = memory
        memory = grown
    self.data = seen_as(memory, layout)
    return self


@publish()
def resize_as_(self: Tensor, the_template: Tensor, **options: Any) -> Tensor:
    return resize_(self, the_template.shape, **options)


@attach
def set_(self: Tensor, source: Tensor | None = None) -> Tensor:
    """Share the memory and shape of `source`, or become empty."""
    self._check_writable()
    if source is not None and (source.dtype, source.device) != (self.dtype, self.device):
        raise RuntimeError(f"set_ needs a source of {self.dtype} on {self.device}")
    if not self.is_leaf or (source is not None and source.requires_grad and is_grad_enabled()):
        raise RuntimeError("set_ has no gradient: use it on detached tensors")
    self.data = self.new_empty(0) if source is None else source
    return self
