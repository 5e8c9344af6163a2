"""Batch, instance, group, layer and RMS normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape, integers
from tensorweb.nn import functional as F
from tensorweb.ops import normalization
from tensorweb.ops.launch import together
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import count_along
from tensorweb.tensor import Tensor

_approach = Pointwise(
    "Lerp", lambda old, new, momentum, factor: old * (1 - momentum) + new * factor * momentum
)


@lru_cache(maxsize=1024)
def _check_layouts(name: str, input: Layout, shape: Shape, *others: Layout) -> None:
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"{name} needs a floating-point input, not {input.dtype}")
    for other in others:
        if other.shape != shape or other.dtype not in (input.dtype, input.dtype.compute):
            raise RuntimeError(
                f"{name} of a {input.dtype} input of shape {list(input.shape)} expected parameters "
                f"and statistics of that dtype and of shape {list(shape)}, but got {other.dtype} "
                f"and {list(other.shape)}"
            )


def _checked(name: str, shape: Shape, input: Tensor, *others: Tensor | None) -> Sequence[Any]:
    """The operands on one device, where all but the input must have this shape."""
    _check_layouts(name, input._layout, shape, *[x._layout for x in others if x is not None])
    return together(input, *others)


def _shaped(shape: Shape, *tensors: Tensor | None) -> list[Any]:
    return [None if tensor is None else tensor.view(shape) for tensor in tensors]


def _by_channel(
    name: str,
    axes: Shape,
    input: Tensor,
    state: tuple[Any, ...],
    measure: bool,
    momentum: Any,
    eps: float,
) -> Tensor:
    """Normalise by the moments over `axes` if `measure`, and otherwise by the running ones."""
    layout = input._layout
    if layout.rank < 2 and not layout.size:
        return input.clone()
    if layout.rank < 2:
        raise ValueError(f"{name} expected at least 2D input (got {layout.rank}D input)")
    input, mean, variance, weight, bias = _checked(name, layout.shape[1:2], input, *state)
    if not measure:
        if mean is None or variance is None:
            raise RuntimeError(f"{name} needs running_mean and running_var in evaluation mode")
        return normalization.normalize_channels(input, mean, variance, weight, bias, eps)

    axes = (*axes, *range(2, layout.rank))
    count = count_along(input, axes)
    if count == 1 and layout.size:
        raise ValueError(
            f"Expected more than 1 value per channel when training, got input size {input.shape}"
        )
    affine = _shaped(layout.shape[1:2] + (1,) * (layout.rank - 2), weight, bias)
    title = "NativeBatchNormBackward0"
    if (mean is None and variance is None) or not layout.size:
        return normalization.normalize(title, input, axes, eps, *affine)
    result, *moments = normalization.normalize_with_moments(title, input, axes, eps, *affine)
    for running, moment, factor in zip(state, moments, (1.0, count / (count - 1))):
        if running is not None:
            moment = (moment if 0 in axes else moment.mean(0)).view(-1)
            _approach(running, moment, momentum, factor, into=running.data)
    return result


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel over the batch. In training, the running statistics are updated."""
    state = running_mean, running_var, weight, bias
    return _by_channel("batch_norm", (0,), input, state, training, momentum, eps)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample."""
    state = running_mean, running_var, weight, bias
    return _by_channel("instance_norm", (), input, state, use_input_stats, momentum, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of channels of each sample."""
    shape = input._layout.shape
    if len(shape) < 2 or num_groups < 1 or shape[1] % num_groups:
        raise RuntimeError(
            "Expected number of channels in input to be divisible by num_groups, "
            f"but got input of shape {list(shape)} and num_groups={num_groups}"
        )
    input, weight, bias = _checked("group_norm", shape[1:2], input, weight, bias)
    grouped = (shape[0], num_groups, shape[1] // num_groups, input.shape[2:].numel())
    affine = _shaped((*grouped[1:3], 1), weight, bias)
    title = "NativeGroupNormBackward0"
    return normalization.normalize(title, input.reshape(grouped), (2, 3), eps, *affine).view(shape)


def _over_last_axes(
    name: str, input: Tensor, normalized_shape: Any, *affine: Tensor | None
) -> tuple[Any, ...]:
    shape, own = integers([normalized_shape]), input._layout.shape
    if not shape or own[-len(shape) :] != shape:
        raise RuntimeError(
            f"Given normalized_shape={list(shape)}, expected input with shape "
            f"[*, {', '.join(map(str, shape))}], but got input of size {list(own)}"
        )
    return tuple(range(len(own) - len(shape), len(own))), *_checked(name, shape, input, *affine)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes."""
    axes, input, *affine = _over_last_axes("layer_norm", input, normalized_shape, weight, bias)
    title = "NativeLayerNormBackward0"
    return normalization.normalize(title, input.contiguous(), axes, eps, *affine)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root of the mean square over the last axes."""
    axes, input, weight = _over_last_axes("rms_norm", input, normalized_shape, weight)
    eps = float(np.finfo(input.dtype.compute.numpy).eps) if eps is None else eps
    return normalization.normalize("RmsNormBackward0", input, axes, eps, weight, None, False)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by a power of the mean square of `size` neighbouring channels."""
    if input.ndim < 3:
        raise ValueError(
            f"Expected 3D or higher dimensionality input (got {input.ndim} dimensions)"
        )
    if not input.numel():
        return input
    squares = F.pad((input * input).flatten(2).unsqueeze(1), (0, 0, size // 2, (size - 1) // 2))
    return input / (F.avg_pool2d(squares, (size, 1), 1).view(input.shape) * alpha + k) ** beta


def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Scale vectors to a p-norm of 1."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)
