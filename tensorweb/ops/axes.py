"""Further ways to rearrange axes, all built on the basic views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.core import shapes
from tensorweb.core.shapes import Size, integers, wrap_axis
from tensorweb.ops.registry import attach, attach_property, publish
from tensorweb.ops.views import inferred, permute, unsqueeze
from tensorweb.tensor import Tensor


@attach
def view_as(self: Tensor, other: Tensor) -> Tensor:
    return self.view(other.shape)


@attach
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return self.reshape(other.shape)


@attach
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return self.expand(other.shape)


@publish()
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return input.expand(size)


@publish(method=False)
def broadcast_shapes(*sizes: Any) -> Size:
    listed = [integers([size]) for size in sizes]
    if any(length < 0 for shape in listed for length in shape):
        raise RuntimeError(f"Trying to broadcast shapes with a negative dimension: {listed}")
    return Size(shapes.broadcast_shapes(*listed))


def listed_tensors(arguments: Sequence[Any]) -> Sequence[Tensor]:
    """The tensors of a call such as `meshgrid(x, y)` or `meshgrid([x, y])`."""
    is_nested = len(arguments) == 1 and isinstance(arguments[0], (tuple, list))
    return arguments[0] if is_nested else arguments


@publish(method=False)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = shapes.broadcast_shapes(*[tensor.shape for tensor in tensors])
    return tuple(tensor.expand(shape) for tensor in tensors)


@publish()
def ravel(input: Tensor) -> Tensor:
    return input.contiguous().view(-1)


@publish()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    shape, axis = input.shape, input._axis(dim)
    if not sizes:
        raise RuntimeError("unflatten: sizes must be non-empty")
    return input.view(*shape[:axis], *inferred(integers([sizes]), shape[axis]), *shape[axis + 1 :])


@publish("moveaxis")
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    rank = input.ndim
    old, new = (
        [wrap_axis(dim, rank) for dim in integers([dims])] for dims in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise RuntimeError(
            f"movedim: source {source} and destination {destination} must have the same number of "
            "dims, and none repeated"
        )
    moved = dict(zip(new, old))
    others = (axis for axis in range(rank) if axis not in old)
    return permute(input, [moved[axis] if axis in moved else next(others) for axis in range(rank)])


@publish()
def adjoint(input: Tensor) -> Tensor:
    return input.transpose(-2, -1).conj()


@attach_property
def mH(self: Tensor) -> Tensor:
    return self.mT.conj()


@attach_property
def H(self: Tensor) -> Tensor:
    if self.ndim not in (0, 2):
        raise RuntimeError(f"tensor.H is only supported on matrices, not on {self.ndim}-D tensors")
    return self.T.conj()


def _at_least(rank: int, *new_axes: Sequence[int]) -> Callable[..., Any]:
    """`atleast_<rank>d`, which gives a tensor of each lower rank the listed new axes."""

    def widened(tensor: Tensor) -> Tensor:
        for axis in new_axes[tensor.ndim] if tensor.ndim < rank else ():
            tensor = unsqueeze(tensor, axis)
        return tensor

    def at_least(*tensors: Any) -> Any:
        if len(tensors) == 1 and isinstance(tensors[0], Tensor):
            return widened(tensors[0])
        return tuple(map(widened, listed_tensors(tensors)))

    at_least.__name__ = f"atleast_{rank}d"
    return publish(method=False)(at_least)


atleast_1d = _at_least(1, [0])
atleast_2d = _at_least(2, [0, 0], [0])
atleast_3d = _at_least(3, [0, 0, 0], [0, 2], [2])


@publish(method=False)
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    vectors = listed_tensors(tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid: indexing must be "xy" or "ij", but received: {indexing}')
    if len({vector.dtype for vector in vectors}) != 1 or any(vector.ndim > 1 for vector in vectors):
        raise RuntimeError("meshgrid expects 0D or 1D tensors, at least one, of the same dtype")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].numel() for axis in axes]
    return tuple(
        vector.view(vector.numel(), *[1] * (len(shape) - axis - 1)).expand(shape)
        for vector, axis in zip(vectors, axes)
    )
