"""Moving the values of images between their channels and their spatial axes."""

from __future__ import annotations

from math import prod

from tensorweb.nn.functional.spatial import check_batched
from tensorweb.ops.conversion import contiguous_format
from tensorweb.ops.windows import Sizes, count_positions, overlap_add, per_axis, window_of, windows
from tensorweb.tensor import Tensor


def _copy_as(values: Tensor, *shape: int) -> Tensor:
    return values.clone(memory_format=contiguous_format).view(shape)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The windows of images `[N, C, H, W]` as columns `[N, C * kernel, places]`."""
    if input.ndim == 3:
        return unfold(input.unsqueeze(0), kernel_size, dilation, padding, stride).squeeze(0)
    check_batched("unfold", input._layout, 2)
    window = window_of(2, kernel_size, stride, padding, dilation)
    patches = windows(input, window, count_positions(window, input._layout.shape[2:]))
    return _copy_as(patches, len(input), prod(patches.shape[1:4]), prod(patches.shape[4:]))


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The images in which columns like those of `unfold` are summed."""
    if input.ndim == 2:
        return fold(input.unsqueeze(0), output_size, kernel_size, dilation, padding, stride)[0]
    check_batched("fold", input._layout, 1)
    window = window_of(2, kernel_size, stride, padding, dilation)
    spatial = per_axis(output_size, 2, "output_size")
    positions, (batch, rows, columns) = count_positions(window, spatial), input.shape
    if rows % prod(window.size) or columns != prod(positions):
        raise RuntimeError(
            f"fold() into {spatial} needs {prod(positions)} columns whose length is a multiple of "
            f"{prod(window.size)}, but got an input of shape {list(input.shape)}"
        )
    values = input.reshape(batch, rows // prod(window.size), *window.size, *positions)
    return overlap_add(values, window, spatial)


def _check_divides(name: str, input: Tensor, factor: int, divisor: int, *axes: int) -> None:
    if input.ndim < 3 or factor < 1 or any(input.shape[axis] % divisor for axis in axes):
        raise RuntimeError(
            f"{name} expects at least 3 dimensions, with dimensions {list(axes)} divisible by "
            f"{divisor}, but got an input of shape {list(input.shape)} and a factor of {factor}"
        )


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From `[*, C * r * r, H, W]` to `[*, C, H * r, W * r]`."""
    r = upscale_factor
    _check_divides("pixel_shuffle", input, r, r * r, -3)
    *batch, channels, height, width = input.shape
    parts = input.reshape(prod(batch), channels // r**2, r, r, height, width)
    return _copy_as(
        parts.permute(0, 1, 4, 2, 5, 3), *batch, channels // r**2, height * r, width * r
    )


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """From `[*, C, H * r, W * r]` to `[*, C * r * r, H, W]`."""
    r = downscale_factor
    _check_divides("pixel_unshuffle", input, r, r, -2, -1)
    *batch, channels, height, width = input.shape
    parts = input.reshape(prod(batch), channels, height // r, r, width // r, r)
    return _copy_as(
        parts.permute(0, 1, 3, 5, 2, 4), *batch, channels * r * r, height // r, width // r
    )


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave the groups of channels."""
    _check_divides("channel_shuffle", input, groups, groups, 1)
    return _copy_as(
        input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2), *input.shape
    )
