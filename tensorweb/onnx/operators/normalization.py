"""Normalisation layers and softmax."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import tensorweb as tw
from tensorweb.core.shapes import wrap_axes, wrap_axis
from tensorweb.nn import functional as F
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.registry import Ints, operator
from tensorweb.onnx.operators.shapes import padded
from tensorweb.tensor import Tensor

# `stash_type` asks for statistics in float32 or better, which the kernels always give.
_STASH_TYPES = (1, 10, 11, 16)


def along_axis(function: Callable[..., Tensor], x: Tensor, axis: int | None, opset: int) -> Tensor:
    """Before opset 13, the softmax family took all axes from `axis` on as one."""
    if opset >= 13:
        return function(x, -1 if axis is None else axis)
    first = wrap_axis(1 if axis is None else axis, max(x.ndim, 1 + (axis is None)))
    return function(x.reshape(prod(x.shape[:first]), prod(x.shape[first:])), 1).reshape(x.shape)


@operator("Softmax")
def softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return along_axis(_half_softmax if x.dtype is tw.float16 else tw.softmax, x, axis, opset)


def _half_softmax(x: Tensor, axis: int) -> Tensor:
    """It rounds after each step, as the standard's definition does."""
    powers = (x - x.detach().amax(axis, True)).exp() if x.numel() else x
    return powers / powers.sum(axis, True)


@operator("LogSoftmax")
def log_softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return along_axis(_precise_log_softmax, x, axis, opset)


def _precise_log_softmax(x: Tensor, axis: int) -> Tensor:
    """The standard wants the digits of a probability near 1, so the 1 stays out of the sum."""
    if not x.numel():
        return x
    shifted = widened(x) - x.detach().amax(axis, True)
    is_peak = shifted == 0
    ties = is_peak.sum(axis, True, dtype=tw.int32) - 1
    others = (shifted.exp() - is_peak.to(shifted.dtype)).sum(axis, True) + ties
    return (shifted - others.log1p()).to(x.dtype)


@operator("Hardmax")
def hardmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    def mark_greatest(x: Tensor, axis: int) -> Tensor:
        return tw.zeros_like(x).scatter(axis, x.argmax(axis, keepdim=True), 1)

    return along_axis(mark_greatest, x, axis, opset)


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> Any:
    grouped = x if spatial and x.ndim > 1 else x.reshape(len(x), -1)
    scale, bias, mean, variance = (t.flatten().to(x.dtype) for t in (scale, bias, mean, variance))
    if not training_mode and outputs == 1:
        return F.batch_norm(grouped, mean, variance, scale, bias, eps=epsilon).reshape(x.shape)
    y = F.batch_norm(grouped, None, None, scale, bias, training=True, eps=epsilon).reshape(x.shape)
    spread, centre = tw.var_mean(grouped.detach(), (0, *range(2, grouped.ndim)), correction=0)
    return y, centre.lerp(mean, momentum), spread.lerp(variance, momentum)


@operator("tensorweb.TrackingBatchNorm", "unfolded")
def tracking_batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    """What `nn.BatchNorm2d` does in training: it writes to the running statistics."""
    grouped = x if spatial else x.flatten(1)
    vectors = [t.view(-1) for t in (mean, variance, scale, bias)]
    y = F.batch_norm(grouped, *vectors, training=True, momentum=1 - momentum, eps=epsilon)
    return y.reshape(x.shape), mean, variance


@operator("tensorweb.FoldBatchNorm")
def fold_batch_norm(
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """The weight and bias of a convolution that does the batch norm after it too."""
    factor = widened(scale) * tw.rsqrt(widened(variance) + epsilon)
    folded = weight * factor.reshape(-1, *[1] * (weight.ndim - 1))
    offset = tw.addcmul(shift, factor, -mean if bias is None else bias - mean)
    return folded.to(weight.dtype), offset.to(weight.dtype)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization", stash_type=_STASH_TYPES)
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    # Before opset 21 they had one number for each group.
    scale, bias = (t[:, None].expand(-1, x.shape[1] // len(t)).flatten() for t in (scale, bias))
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@operator("tensorweb.Normalize")
def normalize(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axes: Ints,
    epsilon: float,
    centred: bool,
) -> Tensor:
    """Layer norm or RMS norm over any axes, with a scale and a bias that broadcast."""
    chosen = sorted(wrap_axes(tuple(axes), x.ndim))
    last = list(range(x.ndim - len(chosen), x.ndim))
    shape = tuple(x.shape[axis] for axis in chosen)
    layer = F.layer_norm if centred else F.rms_norm
    if chosen != last:
        y = layer(x.movedim(chosen, last), shape, eps=epsilon).movedim(last, chosen)
    else:
        weights = [t for t in (scale, bias) if t is not None]
        fits = all(t.shape == shape and t.dtype is x.dtype for t in weights)
        if fits and (centred or bias is None):
            return layer(x, shape, *weights, eps=epsilon)
        y = layer(x, shape, eps=epsilon)
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


@operator("LayerNormalization", stash_type=_STASH_TYPES)
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Any:
    axes = tuple(range(wrap_axis(axis, x.ndim), x.ndim))
    y = normalize(x, scale, bias, axes=axes, epsilon=epsilon, centred=True)
    if outputs == 1:
        return y
    variance, mean = tw.var_mean(x.float(), axes, correction=0, keepdim=True)
    return y, mean, tw.rsqrt(variance + epsilon)


@operator("RMSNormalization", stash_type=_STASH_TYPES)
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes = tuple(range(wrap_axis(axis, x.ndim), x.ndim))
    return normalize(x, scale, axes=axes, epsilon=epsilon, centred=False).to(scale.dtype)


@operator("MeanVarianceNormalization")
def standardize(x: Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    deviation, mean = tw.std_mean(widened(x), tuple(axes) or None, correction=0, keepdim=True)
    return ((widened(x) - mean) / (deviation + epsilon)).to(x.dtype)


@operator("LpNormalization", p=(1, 2))
def to_unit_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = x.norm(p, axis, keepdim=True)
    return x / tw.where(norm == 0, 1, norm)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    # An even window leans the other way than PyTorch's does.
    margins = [((size - 1) // 2, size // 2)] + [(0, 0)] * (x.ndim - 2)
    energy = padded(widened(x).square(), margins, 0).unfold(1, size, 1).sum(-1)
    return (x * (energy * (alpha / size) + bias) ** -beta).to(x.dtype)
