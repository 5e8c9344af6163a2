"""Views and copies of `[N, C, *spatial]` images, from which windows can be read without checks."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import mul

from tensorweb.backends.kernels import Window
from tensorweb.backends.wasm.products import staging
from tensorweb.backends.wasm.products.staging import Part, Staged
from tensorweb.core.layout import MAX_ELEMENTS, Layout
from tensorweb.core.shapes import channels_last_order


def is_channels_last(layout: Layout) -> bool:
    return layout.strides[1] == 1 or layout.shape[1] == 1


def with_adjacent_channels(image: Layout) -> Staged:
    """An image in a compute dtype, whose channels fill a vector with one load."""
    if image.dtype is image.dtype.compute and is_channels_last(image):
        return staging.as_given(image)
    return staging.copied(image, channels_last_order(image.rank))


def padded(image: Layout, window: Window, counts: Sequence[int], channels_last: bool) -> Staged:
    """An image in a compute dtype, with zeros around it as far as so many windows reach.

    Negative padding cuts it short. Unless its channels must be last, a copy is contiguous.
    """
    before, extent = window.padding, window.extent(counts)
    skipped = [max(-count, 0) for count in before]
    axes = zip(image.shape[2:], before, extent)
    kept = [max(min(size + count, total) - max(count, 0), 0) for size, count, total in axes]
    source = image.restrided((*image.shape[:2], *kept), image.strides)
    source_shift = sum(map(mul, skipped, image.strides[2:]))
    is_whole = tuple(kept) == extent
    is_in_order = is_channels_last(image) or not channels_last
    if is_whole and is_in_order and image.dtype is image.dtype.compute:
        return staging.as_given(source, source_shift)
    order = channels_last_order(image.rank) if channels_last else None
    target = staging.widened(image, (*image.shape[:2], *extent), order)
    shift = sum(max(count, 0) * step for count, step in zip(before, target.strides[2:]))
    inside = Part(target.restrided(source.shape, target.strides), shift, source, source_shift)
    return staging.assembled(target, *([] if is_whole else [Part(target)]), inside)


def sampled(image: Layout, counts: Sequence[int], steps: Sequence[int]) -> Layout:
    """So many pixels along each of the last axes, so many steps apart."""
    kept = image.rank - len(counts)
    strides = (*image.strides[:kept], *map(mul, image.strides[kept:], steps))
    return image.restrided((*image.shape[:kept], *counts), strides)


def has_view_of_windows(output: Layout, window: Window) -> bool:
    """Whether an element for each tap of each output is within the limit of a layout."""
    return output.size * prod(window.size) <= MAX_ELEMENTS


def windows_of(image: Layout, window: Window, counts: Sequence[int]) -> Layout:
    """`[N, C, *counts, *window.size]`, the windows of an image that is already padded."""
    corners, taps = (
        sampled(image, counts, window.stride),
        sampled(image, window.size, window.dilation),
    )
    return image.restrided(corners.shape + window.size, corners.strides + taps.strides[2:])
