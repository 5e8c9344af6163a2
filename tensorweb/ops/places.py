"""Reading and writing at places that index tensors pick: the Gather and Scatter kernels, made
differentiable. Every indexed operation is one of these two, with its own `Places`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tensorweb.autograd.tape import Partial, needs_grad, record, unchanged
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Gather, Scatter
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, WASM, WEBGL
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.ops.launch import Producer, common_device, move, producer_for
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor


class Places(NamedTuple):
    """A place in a tensor for each position of `shape`.

    `axes` has an entry for each axis of the tensor: the axis of `shape` that it runs along, or None
    where the next index tensor picks. Index tensors broadcast to `shape`. A negative index counts
    from the end if `wraps`, and is otherwise out of bounds.

    >>> rows_of_a_table = Places((count, width), (None, 1))  # with indices of shape [count, 1]
    """

    shape: Shape
    axes: tuple[int | None, ...]
    wraps: bool = False


def _indexed_layout(layout: Layout, places: Places) -> Layout:
    """A tensor's layout as the kernels see it: the picked axes, then those of the positions."""
    picked = layout.permuted([axis for axis, along in enumerate(places.axes) if along is None])
    shape, strides = [1] * len(places.shape), [0] * len(places.shape)
    for axis, (size, along) in enumerate(zip(layout.shape, places.axes, strict=True)):
        if along is not None:
            if places.shape[along] > size:
                raise RuntimeError(
                    f"Size does not match at dimension {axis}: expected index "
                    f"{list(places.shape)} to be no larger than self {list(layout.shape)}"
                )
            shape[along], strides[along] = places.shape[along], layout.strides[axis]
    return layout.restrided((*picked.shape, *shape), (*picked.strides, *strides))


def _index_layouts(indices: Sequence[Layout], shape: Shape) -> tuple[Layout, ...]:
    for index in indices:
        if index.dtype not in dtypes.INDICES and index.size:
            raise RuntimeError(f"Expected dtype int32 or int64 for index, but got {index.dtype}")
    return tuple(index.broadcast(shape) for index in indices)


@lru_cache(maxsize=4096)
def _plan_take(source: Layout, places: Places, *indices: Layout) -> Producer:
    inputs = (_indexed_layout(source, places), *_index_layouts(indices, places.shape))
    kernel = Gather(len(indices), places.wraps)
    return producer_for(kernel, source.restrided(places.shape), *inputs)


@lru_cache(maxsize=4096)
def _plan_put(
    target: Layout, places: Places, combine: str, values: Layout, *indices: Layout
) -> Plan | None:
    if values.dtype is not target.dtype:
        raise RuntimeError(
            f"Expected the source and destination dtypes to match, but got {target.dtype} for the "
            f"destination and {values.dtype} for the source."
        )
    if target.dtype is dtypes.bool_:
        combine = {"sum": "max", "prod": "min"}.get(combine, combine)
    inputs = (values.broadcast(places.shape), *_index_layouts(indices, places.shape))
    kernel = Scatter(len(indices), places.wraps, combine)
    return dispatch.plan_for(kernel, (_indexed_layout(target, places),), inputs)


def _beside(tensor: Tensor, index: Tensor) -> Tensor:
    """An index on the tensor's device. As with CUDA, host indices may pick from a GPU tensor."""
    device = tensor._layout.device
    if index._layout.device is device:
        return index
    if index._layout.device is WEBGL and index.ndim:
        raise RuntimeError(
            f"indices on webgl cannot pick from a tensor on {device}. Move one with .to()."
        )
    return index.to(device)


def take_at(title: str, source: Tensor, places: Places, indices: Sequence[Tensor]) -> Tensor:
    """A new tensor with the elements of `source` at the places."""
    nearby = [_beside(source, index) for index in indices]
    result = _plan_take(source._layout, places, *[x._layout for x in nearby])(source, *nearby)
    if source._tracked:
        record(title, result, (source, _spread_back, places, *nearby))
    # Where the devices mix, only what was picked moves, and not all of the source.
    if source._layout.device is CPU and any(index.device is WASM for index in indices):
        return result.to(WASM)
    return result


def _spread_back(grad: Tensor, places: Places, *indices: Tensor) -> Partial:
    return Partial(lambda total, values: put_at(total, places, indices, values, "sum"), grad)


def put_at(
    target: Tensor,
    places: Places,
    indices: Sequence[Tensor],
    values: Tensor,
    combine: str = "set",
    title: str = "IndexPutBackward0",
) -> Tensor:
    """Write `values`, which broadcast, to the places of `target`, and return it.

    `combine` is set or sum; or prod, min or max, where no gradient is needed.
    """
    target._check_writable(values)
    if values._layout.device is not target._layout.device:
        common_device(target._layout, values._layout)  # refuses those that do not mix
        values = move(values, target._layout.device)
    values, *nearby = (
        operand.clone() if operand._storage is target._storage else operand
        for operand in (values, *[_beside(target, index) for index in indices])
    )
    layouts = [index._layout for index in nearby]
    plan = _plan_put(target._layout, places, combine, values._layout, *layouts)
    assert plan is not None
    dispatch.launch(plan, target, values, *nearby)
    target._count_write()
    if not needs_grad(target, values):
        return target
    assert combine in ("set", "sum")
    kept = (_cleared, places, *nearby) if combine == "set" else (unchanged,)
    rules = (target, *kept), (values, _picked, places, *nearby)
    return target._adopt(record(title, target.detach(), *rules))


def _cleared(grad: Tensor, places: Places, *indices: Tensor) -> Tensor:
    return put_at(grad.clone(), places, indices, filled(grad._layout.restrided(()), 0))


def _picked(grad: Tensor, places: Places, *indices: Tensor) -> Tensor:
    return take_at("IndexBackward0", grad, places, indices)
