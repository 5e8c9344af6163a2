"""Keeps the images that pass between convolutions channels-last."""

from __future__ import annotations

from collections import deque
from collections.abc import Container

from tensorweb.backends import kernels
from tensorweb.backends.interface import backend_of
from tensorweb.compiler.graph import Memory, Operation, View
from tensorweb.compiler.restride import follow
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import channels_last_order, dense_strides

_FEWEST_CHANNELS = 4  # one vector

# For each kernel on images, the places of its images among its outputs and inputs.
_IMAGES: dict[type, tuple[int, ...]] = {
    kernels.Convolution: (0, 1),
    kernels.ConvolutionInputGradient: (0, 1),
    kernels.ConvolutionWeightGradient: (1, 2),
    kernels.Pool: (0, 1),
    kernels.MaxPoolGradient: (0, 1, 2),
}


def choose_layouts(operations: list[Operation], frozen: Container[int]) -> None:
    """Rearrange each temporary image, and each that elementwise work links to one."""
    users: dict[Memory, list[Operation]] = {}
    waiting: deque[View] = deque()
    for operation in operations:
        views = operation.views
        for memory in {view.memory for view in views}:
            users.setdefault(memory, []).append(operation)
        waiting += [views[place] for place in _IMAGES.get(type(operation.kernel), ())]

    tried: set[Memory] = set()
    while waiting:
        memory, layout, _ = waiting.popleft()
        if memory in tried or not memory.is_temporary:
            continue
        if layout.size != memory.size or not layout.is_dense:
            layout = memory.layout  # a part of it, as in a concatenation
        if not _is_image(layout) or layout.size != memory.size:
            continue
        tried.add(memory)
        if any(user.origin in frozen or user.is_transfer for user in users[memory]):
            continue
        if _rearrange(memory, layout, users[memory]):
            for user in users[memory]:
                if isinstance(user.kernel, kernels.Map) or type(user.kernel) in _IMAGES:
                    tail = user.inputs[getattr(user.kernel, "arity", 0) :]
                    waiting += [v for v in user.outputs + tail if not v.layout.may_overlap]


def _is_image(layout: Layout) -> bool:
    return (
        layout.rank >= 4
        and layout.is_dense
        and layout.shape[1] >= _FEWEST_CHANNELS
        and backend_of(layout.device).prefers_channels_last
    )


def _rearrange(memory: Memory, layout: Layout, users: list[Operation]) -> bool:
    """Make a memory channels-last, if every view of it can follow."""
    strides = dense_strides(layout.shape, channels_last_order(layout.rank))
    old, new = View(memory, layout, 0), View(memory, layout.restrided(layout.shape, strides), 0)
    moved = {
        view: new if view == old else follow(view, old, new)
        for user in users
        for view in user.views
        if view.memory is memory
    }
    if None in moved.values():
        return False
    for user in users:
        for views in (user.outputs, user.inputs):
            views[:] = [moved.get(view) or view for view in views]
    return True
