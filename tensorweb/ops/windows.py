"""Sliding windows over `[N, C, *spatial]`: what convolution, pooling, unfold and fold share."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from operator import index as as_integer
from operator import mul
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Window
from tensorweb.core.dtypes import Number
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, channels_last_order, dense_strides, divide_up
from tensorweb.ops.launch import Producer, producer, seen_as
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor

# One number for all spatial axes, or one for each.
Sizes = int | Sequence[int]


def hashable(value: Any) -> Any:
    return tuple(value) if type(value) is list else value


def per_axis(value: Any, count: int, name: str, least: int | None = None) -> Shape:
    """An option that may be one number for all spatial axes, as one number for each."""
    sizes = tuple(map(as_integer, value if isinstance(value, Sequence) else (value,)))
    if len(sizes) not in (1, count):
        raise RuntimeError(f"{name} must be one integer or {count} of them, but got {value}")
    if least is not None and min(sizes) < least:
        raise RuntimeError(f"{name} must be at least {least}, but got {value}")
    return sizes * (count // len(sizes))


def window_of(count: int, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Window:
    return Window(
        per_axis(size, count, "kernel_size", 1),
        per_axis(stride, count, "stride", 1),
        per_axis(padding, count, "padding", 0),
        per_axis(dilation, count, "dilation", 1),
    )


def count_positions(window: Window, spatial: Shape, ceil_mode: bool = False) -> Shape:
    """How often a window fits along each axis. In `ceil_mode`, the last may hang over the end."""
    counts = []
    for length, span, step, padding in zip(spatial, window.spans, window.stride, window.padding):
        count = (length + 2 * padding - span + (step - 1) * ceil_mode) // step + 1
        counts.append(min(count, (length + padding - 1) // step + 1) if ceil_mode else count)
    if min(counts) < 1 or min(spatial) < 1:
        raise RuntimeError(
            f"Kernel size can't be greater than actual input size: a window of {window.spans} "
            f"does not fit in {spatial} with padding {window.padding}"
        )
    return tuple(counts)


def has_channels_last(layout: Layout) -> bool:
    if layout.rank < 4 or layout.is_contiguous or 0 in layout.strides:
        return False
    steps = [layout.strides[a] for a in (1, *range(layout.rank - 1, 1, -1)) if layout.shape[a] > 1]
    return layout.shape[1] > 1 and steps == sorted(steps)


def image_layout(like: Layout, shape: Shape, channels_last: bool) -> Layout:
    order = channels_last_order(len(shape)) if channels_last else None
    return like.restrided(shape, dense_strides(shape, order))


def plan_tuned(kernel: Any, output: Layout, *inputs: Layout) -> Producer | None:
    """Plan a kernel with a window. One axis is shown as two, so back ends need only tune those."""
    layouts = [output, *inputs]
    if output.rank == 3:
        size, stride, padding, dilation = kernel.window
        window = Window((1, *size), (1, *stride), (0, *padding), (1, *dilation))
        kernel = kernel._replace(window=window)
        layouts = [_as_row(layout) for layout in layouts]
    plan = dispatch.plan_for(kernel, (layouts[0],), tuple(layouts[1:]))
    return None if plan is None else producer(plan, output)


def _as_row(layout: Layout) -> Layout:
    (*shape, length), (*strides, step) = layout.shape, layout.strides
    return layout.restrided((*shape, 1, length), (*strides, length * step, step))


def along_channels(vector: Layout, shape: Shape) -> Layout:
    """The layout that repeats one value for each channel over `[N, C, *spatial]`."""
    return vector.restrided(shape, (0, *vector.strides) + (0,) * (len(shape) - 2))


def block_of(tensor: Tensor, starts: Sequence[int], shape: Sequence[int]) -> Tensor:
    """A box of a tensor's elements, outside the graph."""
    layout = tensor._layout
    shift = sum(map(mul, starts, layout.strides))
    return seen_as(tensor, layout.restrided(shape, layout.strides), shift)


def padded_shape(shape: Shape, window: Window, positions: Shape) -> Shape:
    """The shape that holds both an image and all of its windows."""
    axes = zip(shape[2:], window.padding, window.extent(positions))
    return shape[:2] + tuple(max(before + length, reach) for length, before, reach in axes)


def interior(padded: Tensor, window: Window, shape: Shape) -> Tensor:
    return block_of(padded, (0, 0, *window.padding), shape)


def slide(padded: Tensor, window: Window, positions: Shape) -> Tensor:
    """The view `[N, C, *window.size, *positions]` of a padded image, outside the graph."""
    layout = padded._layout
    steps = layout.strides[2:]
    strides = (
        *layout.strides[:2],
        *map(mul, steps, window.dilation),
        *map(mul, steps, window.stride),
    )
    return seen_as(padded, layout.restrided(layout.shape[:2] + window.size + positions, strides))


def add_windows(target: Tensor, values: Tensor, window: Window) -> None:
    """`target += values` for a view from `slide`, in as few parts as keep its windows apart."""
    shape, count = target._layout.shape, len(window.size)
    widths = list(map(divide_up, window.stride, window.dilation))
    for first in product(*map(range, [0] * count, window.size, widths)):
        taps = [min(width, size - at) for width, size, at in zip(widths, window.size, first)]
        box = (0, 0, *first), (*shape[:2], *taps, *shape[2 + count :])
        block_of(target, *box).add_(block_of(values, *box))


def windows(image: Tensor, window: Window, positions: Shape, fill: Number = 0) -> Tensor:
    """Every window of an image as `[N, C, *window.size, *positions]`, to read and not to write."""
    layout, padded = image._layout, image.detach()
    shape = padded_shape(layout.shape, window, positions)
    if shape != layout.shape:
        padded = filled(image_layout(layout, shape, has_channels_last(layout)), fill)
        interior(padded, window, layout.shape).copy_(image.detach())
    rule = image, lambda grad: overlap_add(grad, window, layout.shape[2:])
    return record("Im2ColBackward0", slide(padded, window, positions), rule)


def overlap_add(values: Tensor, window: Window, spatial: Shape) -> Tensor:
    """The image in which the values of all windows are summed: the adjoint of `windows`."""
    layout = values._layout
    shape, positions = layout.shape[:2] + spatial, layout.shape[2 + len(spatial) :]
    padded = filled(layout.restrided(padded_shape(shape, window, positions)), 0)
    add_windows(slide(padded, window, positions), values, window)
    image = interior(padded, window, shape).contiguous()
    rule = values, lambda grad: windows(grad, window, positions)
    return record("Col2ImBackward0", image, rule)
