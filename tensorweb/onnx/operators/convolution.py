"""Convolution and pooling. Their kernels take uneven padding as it is, without a padded copy."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import tensorweb as tw
from tensorweb.backends.kernels import Window
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import Ints, operator
from tensorweb.ops import pooling
from tensorweb.ops.convolution import Convolution
from tensorweb.ops.windows import overlap_add, window_of
from tensorweb.tensor import Tensor


class Sliding(NamedTuple):
    """The attributes that say how a window moves. An operator takes them as `**sliding`."""

    auto_pad: str = "NOTSET"
    dilations: Shape = ()
    kernel_shape: Shape = ()
    pads: Shape = ()
    strides: Shape = ()

    def window(self, size: Shape) -> Window:
        if self.kernel_shape not in ((), size) or len(self.pads) not in (0, 2 * len(size)):
            raise ValueError(f"kernel_shape or pads do not suit a window of {list(size)}")
        before = self.pads[: len(size)] if self.auto_pad == "NOTSET" else ()
        return window_of(len(size), size, self.strides or 1, before or 0, self.dilations or 1)

    def after(self, rank: int) -> Shape:
        return (self.pads[rank:] if self.auto_pad == "NOTSET" else ()) or (0,) * rank

    def split(self, totals: list[int]) -> tuple[Shape, Shape]:
        """The padding before and after each axis."""
        halves = tuple(max(n, 0) // 2 for n in totals), tuple((max(n, 0) + 1) // 2 for n in totals)
        return halves if self.auto_pad == "SAME_UPPER" else halves[::-1]


def sliding_operator(name: str, **options: Any) -> Callable[[Any], Any]:
    paddings = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    return operator(name, others=Sliding._fields, auto_pad=paddings, **options)


@lru_cache(maxsize=1024)
def geometry(
    sliding: Sliding, spatial: Shape, size: Shape, ceil_mode: int = 0
) -> tuple[Window, Shape, Shape]:
    """The window, how often it fits along each axis, and the padding after each."""
    if len(spatial) != len(size) or not size:
        raise ValueError(f"a window of {list(size)} cannot slide over {list(spatial)}")
    window, after = sliding.window(size), sliding.after(len(size))
    axes = list(zip(spatial, window.stride, window.spans))
    if sliding.auto_pad.startswith("SAME"):
        before, after = sliding.split([(n - 1) // step * step + span - n for n, step, span in axes])
        window = window._replace(padding=before)
    positions = []
    for (length, step, span), first, last in zip(axes, window.padding, after):
        count = (length + first + last - span + (step - 1) * bool(ceil_mode)) // step + 1
        # A window that only rounding up adds must start before the padding at the end.
        positions.append(count - bool(ceil_mode and (count - 1) * step >= length + first))
    if min(positions) < 1 or min(after) < 0:
        raise ValueError(f"a window of {list(window.spans)} does not fit in {list(spatial)}")
    return window, tuple(positions), after


def _checked(image: Layout, weight: Layout, channels: int, groups: int) -> None:
    if image.dtype is not weight.dtype:
        raise ValueError(f"the input is {image.dtype.name} and the weight {weight.dtype.name}")
    if image.shape[1] != channels or groups < 1 or weight.shape[0] % groups:
        raise ValueError(f"the weight, in {groups} groups, takes {channels} channels")


def _fitted(bias: Tensor | None, x: Tensor, channels: int) -> Tensor | None:
    if bias is not None and (bias.shape != (channels,) or bias.dtype is not x.dtype):
        raise ValueError(f"the bias must be {channels} values of {x.dtype.name}")
    return bias


@lru_cache(maxsize=1024)
def _forward(image: Layout, weight: Layout, groups: int, sliding: Sliding) -> Convolution:
    window, positions, _ = geometry(sliding, image.shape[2:], weight.shape[2:])
    _checked(image, weight, weight.shape[1] * groups, groups)
    shapes = image.shape, weight.shape, (image.shape[0], weight.shape[0], *positions)
    return Convolution(window, groups, *map(image.restrided, shapes))


@sliding_operator("Conv")
def convolution(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, group: int = 1, **sliding: Any
) -> Tensor:
    sized = _forward(x._layout, w._layout, group, Sliding(**sliding))
    return sized.forward(x, w, _fitted(bias, x, len(w)))


@lru_cache(maxsize=256)
def _backward(
    x: Layout, weight: Layout, groups: int, sliding: Sliding, extra: Shape, wanted: Shape
) -> Convolution:
    """The convolution of which a transposed one is the gradient."""
    window, positions = sliding.window(weight.shape[2:]), x.shape[2:]
    _checked(x, weight, weight.shape[0], groups)
    axes = zip(window.extent(positions), extra or [0] * len(positions), strict=True)
    whole = [reach + more for reach, more in axes]
    if not wanted and sliding.auto_pad.startswith("SAME"):
        wanted = tuple(count * step for count, step in zip(positions, window.stride))
    if wanted:
        spatial = wanted[-len(positions) :]
        before, _ = sliding.split([a - b for a, b in zip(whole, spatial, strict=True)])
        window = window._replace(padding=before)
    else:
        cuts = zip(whole, window.padding, sliding.after(len(positions)))
        spatial = tuple(length - first - last for length, first, last in cuts)
    shapes = (x.shape[0], weight.shape[1] * groups, *spatial), weight.shape, x.shape
    return Convolution(window, groups, *map(x.restrided, shapes))


@sliding_operator("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    output_padding: Shape = (),
    output_shape: Shape = (),
    **sliding: Any,
) -> Tensor:
    sized = _backward(x._layout, w._layout, group, Sliding(**sliding), output_padding, output_shape)
    return sized.transposed(x, w, _fitted(bias, x, w.shape[1] * group))


def _pool_geometry(x: Tensor, sliding: Any, ceil_mode: int) -> tuple[Window, Shape, Shape]:
    size = sliding.get("kernel_shape", ())
    return geometry(Sliding(**sliding), x._layout.shape[2:], size, ceil_mode)


@sliding_operator("MaxPool")
def max_pool(
    x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, outputs: int, **sliding: Any
) -> Any:
    window, positions, _ = _pool_geometry(x, sliding, ceil_mode)
    maxima = pooling.max_pool(x, window, positions)
    if outputs == 1:
        return maxima
    indices, spatial = pooling.max_pool_indices(x, window, positions), x.shape[2:]
    if storage_order:
        column_major = tw.arange(prod(spatial), device=x.device).view(spatial[::-1]).T
        indices = column_major.flatten()[indices]
    channels = tw.arange(prod(x.shape[:2]), device=x.device).view(*x.shape[:2], *[1] * len(spatial))
    return maxima, indices + channels * prod(spatial)


@sliding_operator("AveragePool")
def average_pool(
    x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    window, positions, after = _pool_geometry(x, sliding, ceil_mode)
    if count_include_pad and max(window.dilation) > 1:
        # The standard also counts what `ceil_mode` lets hang over the padding. PyTorch and ONNX
        # Runtime do not, so windows that their models can have follow them.
        return pooling.sum_pool(x, window, positions, prod(window.size))
    return pooling.mean_pool(x, window, positions, after if count_include_pad else None)


@sliding_operator("LpPool")
def norm_pool(x: Tensor, *, p: int = 2, ceil_mode: int = 0, **sliding: Any) -> Tensor:
    window, positions, _ = _pool_geometry(x, sliding, ceil_mode)
    return (pooling.sum_pool(widened(x).abs() ** p, window, positions) ** (1 / p)).to(x.dtype)


def _globally(x: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    return reduce(x, dim=tuple(range(2, x.ndim)), keepdim=True) if x.ndim > 2 else x


@operator("GlobalAveragePool")
def global_average(x: Tensor) -> Tensor:
    return _globally(x, tw.mean)


@operator("GlobalMaxPool")
def global_maximum(x: Tensor) -> Tensor:
    return _globally(x, tw.amax)


@operator("GlobalLpPool")
def global_norm(x: Tensor, *, p: int = 2) -> Tensor:
    return _globally(x, lambda x, **axes: x.norm(p, **axes))


@operator("MaxUnpool", reads="output_shape")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Shape,
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    sliding = Sliding(pads=pads, strides=strides)
    window = sliding.window(kernel_shape)
    axes = zip(x.shape[2:], window.stride, window.size, window.padding, sliding.after(x.ndim - 2))
    spatial = [(count - 1) * step + size - first - last for count, step, size, first, last in axes]
    shape = output_shape or (*x.shape[:2], *spatial)
    return x.new_zeros(prod(shape)).scatter(0, indices.flatten(), x.flatten()).view(shape)


@operator("Col2Im", reads="image_shape block_shape")
def columns_to_image(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Shape = (),
    pads: Shape = (),
    strides: Shape = (),
) -> Tensor:
    sliding = Sliding(dilations=dilations, pads=pads, strides=strides)
    window, positions, _ = geometry(sliding, tuple(image_shape), tuple(block_shape))
    return overlap_add(x.reshape(len(x), -1, *block_shape, *positions), window, tuple(image_shape))
