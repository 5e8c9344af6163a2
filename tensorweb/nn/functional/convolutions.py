"""Convolution and transposed convolution in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import index
from typing import Any

from tensorweb.backends.kernels import Window
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.nn.functional.spatial import check_batched, covered, named
from tensorweb.ops.convolution import Convolution
from tensorweb.ops.launch import together
from tensorweb.ops.windows import (
    Sizes,
    count_positions,
    has_channels_last,
    hashable,
    image_layout,
    per_axis,
    window_of,
)
from tensorweb.tensor import Tensor


def same_padding(size: Shape, dilation: Shape) -> tuple[Shape, Shape]:
    """The padding before and after each axis that keeps its length."""
    totals = [gap * (length - 1) for length, gap in zip(size, dilation)]
    return tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)


def _check(
    rank: int, input: Layout, weight: Layout, bias: Layout | None, groups: int, transposed: bool
) -> int:
    """Refuse operands that do not fit each other, and give the number of output channels."""
    check_batched(f"conv{'_transpose' * transposed}{rank}d", input, rank)
    described = f"Given groups={groups}, weight of size {list(weight.shape)}"
    if weight.rank != rank + 2 or groups < 1 or weight.shape[0] % groups:
        raise RuntimeError(
            f"{described}, expected {rank + 2} dimensions, the first of them divisible by groups"
        )
    made, taken = weight.shape[0], weight.shape[1] * groups
    made, taken = (taken, made) if transposed else (made, taken)
    if input.shape[1] != taken:
        raise RuntimeError(
            f"{described}, expected input{list(input.shape)} to have {taken} channels, "
            f"but got {input.shape[1]} channels instead"
        )
    if bias is not None and bias.shape != (made,):
        raise RuntimeError(f"{described}, expected {made} biases, but got {list(bias.shape)}")
    for name, other in (("weight", weight), ("bias", bias or weight)):
        if other.dtype is not input.dtype or other.dtype is dtypes.bool_:
            raise RuntimeError(
                f"Input type ({input.dtype}) and {name} type ({other.dtype}) should be the same "
                "numeric type"
            )
    return made


def _between(
    image: Shape, weight: Layout, output: Shape, like: Layout, window: Window, groups: int
) -> Convolution:
    """The convolution from one shape to the other, for an input laid out `like` this."""
    channels_last = has_channels_last(like) or has_channels_last(weight)
    layouts = [image_layout(like, shape, channels_last) for shape in (image, output)]
    return Convolution(window, index(groups), layouts[0], weight.packed(), layouts[1])


@lru_cache(maxsize=1024)
def _forward(rank: int, input: Layout, weight: Layout, bias: Any, *options: Any) -> Convolution:
    stride, padding, dilation, groups = options
    channels = _check(rank, input, weight, bias, groups, False)
    amounts = 0 if padding in ("same", "valid") else padding
    window = window_of(rank, weight.shape[2:], stride, amounts, dilation)
    if padding != "same":
        positions = count_positions(window, input.shape[2:])
    elif max(window.stride) > 1:
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    else:
        positions = input.shape[2:]
        window = window._replace(padding=same_padding(window.size, window.dilation)[0])
    output = (input.shape[0], channels, *positions)
    return _between(input.shape, weight, output, input, window, groups)


@lru_cache(maxsize=1024)
def _transposed(rank: int, input: Layout, weight: Layout, bias: Any, *options: Any) -> Convolution:
    stride, padding, output_padding, groups, dilation = options
    channels = _check(rank, input, weight, bias, groups, True)
    window = window_of(rank, weight.shape[2:], stride, padding, dilation)
    extra = per_axis(output_padding, rank, "output_padding", 0)
    if any(more >= max(steps) for more, *steps in zip(extra, window.stride, window.dilation)):
        raise RuntimeError("output padding must be smaller than either stride or dilation")
    spatial = [size + more for size, more in zip(covered(window, input.shape[2:]), extra)]
    if min(spatial) < 1 or 0 in input.shape[2:]:
        raise RuntimeError(
            f"Given input size {list(input.shape)}, output size {spatial} is too small"
        )
    image = (input.shape[0], channels, *spatial)
    return _between(image, weight, input.shape, input, window, groups)


def convolve(rank: int, input: Tensor, weight: Tensor, bias: Any, *options: Any) -> Tensor:
    """The options are stride, padding, dilation and groups."""
    if input._layout.rank == rank + 1:
        return convolve(rank, input.unsqueeze(0), weight, bias, *options).squeeze(0)
    input, weight, bias = together(input, weight, bias)
    biases = None if bias is None else bias._layout
    try:
        convolution = _forward(rank, input._layout, weight._layout, biases, *options)
    except TypeError:  # an option is a list, which is too rare to look for on every call
        convolution = _forward(rank, input._layout, weight._layout, biases, *map(hashable, options))
    return convolution.forward(input, weight, bias)


def convolve_transposed(
    rank: int, input: Tensor, weight: Tensor, bias: Any, *options: Any
) -> Tensor:
    """The options are stride, padding, output padding, groups and dilation."""
    if input._layout.rank == rank + 1:
        return convolve_transposed(rank, input.unsqueeze(0), weight, bias, *options).squeeze(0)
    input, weight, bias = together(input, weight, bias)
    layouts = input._layout, weight._layout, None if bias is None else bias._layout
    return _transposed(rank, *layouts, *map(hashable, options)).transposed(input, weight, bias)


def _conv(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide weights `[O, C / groups, *kernel]` over an input `[N, C, *spatial]`."""
        return convolve(rank, input, weight, bias, stride, padding, dilation, groups)

    return conv


def _conv_transpose(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        """Spread an input `[N, C, *spatial]` by weights `[C, O / groups, *kernel]`."""
        options = stride, padding, output_padding, groups, dilation
        return convolve_transposed(rank, input, weight, bias, *options)

    return conv_transpose


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))
