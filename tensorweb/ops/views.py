"""Tensors that share memory with another. A view is a change of layout, and launches nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from operator import index as as_integer
from typing import Any
from weakref import ref

from tensorweb.autograd.mode import enable_grad, is_grad_enabled
from tensorweb.autograd.tape import Partial, record, unchanged
from tensorweb.backends.kernels import Map
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import Shape, integers, wrap_axes, wrap_axis
from tensorweb.core.storage import check_bounds
from tensorweb.formula.expression import position
from tensorweb.ops.launch import compute, seen_as
from tensorweb.ops.places import Places, put_at
from tensorweb.ops.registry import attach, attach_property, publish
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor, wrap

# From a layout, and any further arguments, to the layout of a part of it, and how far into the
# storage the part starts.
Selection = Callable[..., tuple[Layout, int]]


def make_view(
    title: str,
    source: Tensor,
    layout: Layout,
    shift: int,
    gradient: Callable[..., Any],
    *saved: Any,
) -> Tensor:
    """A view of `source` that stays in step with its history through later writes to either."""
    view = wrap(source._storage, layout, source._offset + shift)
    if source._silent:
        view._silent = True
    if not layout.dtype.is_floating_point:
        return view
    if not is_grad_enabled():
        base = source if source._base is None else source._base
        view._unlinked_base = base._unlinked_base or ref(base)
        return view
    view._become_view_of(source)
    if source._tracked:
        record(title, view, (source, gradient, *saved))
    return view


def select_part(title: str, source: Tensor, selection: Selection, *arguments: Any) -> Tensor:
    """The view of some of a tensor's elements, each at most once."""
    layout, shift = selection(source._layout, *arguments)
    return make_view(title, source, layout, shift, _part_gradient, title, selection, *arguments)


def _part_gradient(grad: Tensor, title: str, selection: Selection, *arguments: Any) -> Partial:
    def add_to(total: Tensor, values: Tensor) -> None:
        select_part(title, total, selection, *arguments).add_(values)

    return Partial(add_to, grad)


@attach
def _follow_base(self: Tensor) -> None:
    base = self._base
    self._base_history = base._history
    if base._storage is not self._storage:
        self._base = None  # the base has been given other memory
        return
    with enable_grad():
        layout = self._layout
        self._set_history(as_strided(base, layout.shape, layout.strides, self._offset)._history)


@publish()
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Any view of the tensor's storage."""
    if len(size) != len(stride) or min(stride, default=0) < 0:
        raise RuntimeError(f"as_strided needs a stride of 0 or more for each of {list(size)}")
    whole, part = input._layout, input._layout.restrided(integers([size]), integers([stride]))
    shift = 0 if storage_offset is None else as_integer(storage_offset) - input._offset
    if input._offset + shift < 0:
        raise RuntimeError(f"Tensor: invalid storage offset {storage_offset}")
    check_bounds(input._storage, part, input._offset + shift)

    def gradient(grad: Tensor) -> Tensor:
        start = max(-shift, 0)
        length = start + max(whole.reach[1], shift + part.reach[1])
        memory = _spread(grad, length, part, start + shift)
        if whole.may_overlap:
            memory = memory / _spread(filled(whole.packed(), 1), length, whole, start)
        return as_strided(memory, whole.shape, whole.strides, start)

    return make_view("AsStridedBackward0", input, part, shift, gradient)


def _spread(values: Tensor, length: int, layout: Layout, offset: int) -> Tensor:
    """Flat zeros with `values` added at the places of a view: the adjoint of `as_strided`."""
    memory = filled(layout.restrided((length,)), 0)
    if not layout.may_overlap:
        seen_as(memory, layout, offset).copy_(values.detach())
    else:
        numbers = compute(Map((position(),)), layout_of(layout.device, dtypes.int32, (length,)), ())
        places = seen_as(numbers, numbers._layout.restrided(layout.shape, layout.strides), offset)
        put_at(memory, Places(layout.shape, (None,)), (places,), values.detach(), "sum")

    def gradient(grad: Tensor) -> Tensor:
        grad = grad.contiguous()
        return as_strided(grad, layout.shape, layout.strides, grad._offset + offset)

    return record("SpreadBackward0", memory, (values, gradient))


def inferred(shape: Shape, count: int) -> Shape:
    """A shape of `count` elements, with its -1 filled in."""
    known = prod(size for size in shape if size != -1)
    if shape.count(-1) > 1:
        raise RuntimeError("only one dimension can be inferred")
    full = tuple(count // known if size == -1 and known else size for size in shape)
    if prod(full) != count or min(full, default=0) < 0:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {count}")
    return full


@lru_cache(maxsize=4096)
def _reshaped(layout: Layout, shape: Shape) -> tuple[Shape, Layout | None]:
    """The shape with its -1 filled in, and the layout of the view if there is one."""
    full = inferred(shape, layout.size)
    return full, layout.reshaped(full)


def _in_shape(title: str, source: Tensor, layout: Layout) -> Tensor:
    """A view of all the elements in their order."""
    return make_view(title, source, layout, 0, reshape, source._layout.shape)


@attach
def view(self: Tensor, *shape: Any, size: Any = None, dtype: DType | None = None) -> Tensor:
    if not shape:
        shape = (dtype or size,)
    if isinstance(shape[0], DType):
        return self._reinterpreted(shape[0])
    _, layout = _reshaped(self._layout, integers(shape))
    if layout is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride (at least one "
            "dimension spans across two contiguous subspaces). Use .reshape(...) instead."
        )
    return _in_shape("ViewBackward0", self, layout)


@publish()
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """A view in the new shape where the strides allow one, and otherwise a copy."""
    full, layout = _reshaped(input._layout, integers(sizes if shape is None else [shape]))
    if layout is None:
        input, layout = input.contiguous(), input._layout.restrided(full)
    return _in_shape("ViewBackward0", input, layout)


@publish()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input._layout.shape
    first, last = wrap_axis(start_dim, len(shape)), wrap_axis(end_dim, len(shape))
    if first > last:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if first == last and shape:
        return input
    return reshape(input, (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :]))


@lru_cache(maxsize=4096)
def unsqueezed(layout: Layout, dim: int) -> Layout:
    axis = wrap_axis(dim, layout.rank + 1)
    shape, strides = list(layout.shape), list(layout.strides)
    strides.insert(axis, shape[axis] * strides[axis] if axis < layout.rank else 1)
    shape.insert(axis, 1)
    return layout.restrided(shape, strides)


@publish()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return _in_shape("UnsqueezeBackward0", input, unsqueezed(input._layout, as_integer(dim)))


@lru_cache(maxsize=4096)
def _squeezed(layout: Layout, dims: Shape | None) -> Layout:
    axes = () if isinstance(dims, tuple) and not dims else wrap_axes(dims, layout.rank)
    return layout.permuted([a for a, size in enumerate(layout.shape) if size != 1 or a not in axes])


@publish()
def squeeze(input: Tensor, dim: int | Sequence[int] | None = None, *more: int) -> Tensor:
    layout = _squeezed(input._layout, None if dim is None else integers((dim, *more)))
    title = "SqueezeBackward0" if dim is None else "SqueezeBackward1"
    return _in_shape(title, input, layout)


@lru_cache(maxsize=4096)
def _permuted(layout: Layout, dims: Shape) -> tuple[Layout, Shape]:
    """The layout with its axes in a new order, and the order that undoes it."""
    axes = [wrap_axis(dim, layout.rank) for dim in dims]
    if sorted(axes) != list(range(layout.rank)):
        raise RuntimeError(f"permute(): {list(dims)} is not an order of {layout.rank} dimensions")
    return layout.permuted(axes), tuple(map(axes.index, range(layout.rank)))


@publish()
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    layout, undo = _permuted(input._layout, integers(order if dims is None else [dims]))
    return make_view("PermuteBackward0", input, layout, 0, permute, undo)


@lru_cache(maxsize=4096)
def _transposed(layout: Layout, dim0: int, dim1: int) -> Layout:
    first, second = wrap_axis(dim0, layout.rank), wrap_axis(dim1, layout.rank)
    swap = {first: second, second: first}
    return layout.permuted([swap.get(axis, axis) for axis in range(layout.rank)])


@publish("swapaxes", "swapdims")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    dim0, dim1 = as_integer(dim0), as_integer(dim1)
    layout = _transposed(input._layout, dim0, dim1)
    return make_view("TransposeBackward0", input, layout, 0, transpose, dim0, dim1)


@publish()
def t(input: Tensor) -> Tensor:
    if input._layout.rank > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return make_view("TBackward0", input, _transposed(input._layout, 0, -1), 0, t)


@attach_property
def T(self: Tensor) -> Tensor:
    return permute(self, *range(self._layout.rank - 1, -1, -1))


@attach_property
def mT(self: Tensor) -> Tensor:
    return transpose(self, -2, -1)


@lru_cache(maxsize=4096)
def _expanded(layout: Layout, sizes: Shape) -> Layout:
    own = (-1,) * (len(sizes) - layout.rank) + layout.shape
    return layout.broadcast(tuple(old if new == -1 else new for new, old in zip(sizes, own)))


@attach
def expand(self: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    layout = _expanded(self._layout, integers(sizes if size is None else [size]))
    return make_view("ExpandBackward0", self, layout, 0, unchanged)
