"""Normalisation over any axes, with an optional weight and bias that broadcast to the input."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.autograd.tape import needs_grad, record_joint
from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Map, Normalize
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.formula.expression import Expr, cast, muladd, operand, scalar, sqrt, widen
from tensorweb.ops.launch import Producer, tuned_producer_for
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import count_along
from tensorweb.ops.summed import Summed
from tensorweb.ops.windows import along_channels
from tensorweb.tensor import Tensor, new

_total = Summed("Mean", lambda x: x)
_squared_distance = Summed("Var", lambda x, mean: (x - mean) * (x - mean))
_reciprocal_root = Pointwise("Rsqrt", lambda variance, epsilon: 1 / sqrt(variance + epsilon))
_standardize = Pointwise(
    "Normalize", lambda x, mean, scale, weight, bias: muladd((x - mean) * scale, weight, bias)
)
_weighted = Summed("Mean", lambda grad, weight: grad * weight)
_along_result = Summed("Mean", lambda grad, x, mean, scale: grad * ((x - mean) * scale))
_weighted_along_result = Summed(
    "Mean", lambda grad, x, mean, scale, weight: grad * weight * ((x - mean) * scale)
)
_input_gradient = Pointwise(
    "NormalizeBackward",
    lambda grad, x, mean, scale, weight, level, slope: (
        (grad * weight - level - (x - mean) * scale * slope) * scale
    ),
)
_times_over = Pointwise("Mul", lambda total, weight, count: total * weight / count)


def moments(input: Tensor, axes: Shape, centred: bool = True) -> tuple[Tensor, Tensor]:
    """The mean, which is 0 unless `centred`, and the mean square of the distance from it."""
    count = count_along(input, axes)
    mean = _total(axes, [input], count) if centred else input.new_zeros(())
    return mean, _squared_distance(axes, [input, mean], count)


def normalize(
    title: str,
    input: Tensor,
    axes: Shape,
    epsilon: float,
    weight: Tensor | None,
    bias: Tensor | None,
    centred: bool = True,
) -> Tensor:
    """`(input - mean) / sqrt(variance + epsilon) * weight + bias`, on one device."""
    # The gradient needs the moments, which a tuned kernel does not keep.
    if not needs_grad(input, weight, bias):
        affine = [tensor for tensor in (weight, bias) if tensor is not None]
        layouts = [None if tensor is None else tensor._layout for tensor in (weight, bias)]
        produce = _plan_tuned(input._layout, axes, epsilon, centred, *layouts)
        if produce is not None:
            return produce(input, *affine)
    return normalize_with_moments(title, input, axes, epsilon, weight, bias, centred)[0]


@lru_cache(maxsize=1024)
def _plan_tuned(
    input: Layout,
    axes: Shape,
    epsilon: float,
    centred: bool,
    weight: Layout | None,
    bias: Layout | None,
) -> Producer | None:
    tail, inputs = operand(0, input.dtype.compute), [input]
    for layout, combine in ((weight, Expr.__mul__), (bias, Expr.__add__)):
        if layout is not None:
            tail = combine(tail, cast(operand(len(inputs), layout.dtype), tail.dtype))
            inputs.append(layout.broadcast(input.shape))
    kernel = Normalize(axes, epsilon, centred, cast(tail, input.dtype))
    return tuned_producer_for(kernel, input.packed(), *inputs)


def normalize_with_moments(
    title: str,
    input: Tensor,
    axes: Shape,
    epsilon: float,
    weight: Tensor | None,
    bias: Tensor | None,
    centred: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """The plain definition of `normalize`. It also gives the mean and variance, without history."""
    dtype, count = input.dtype, count_along(input, axes)
    if dtype is not dtype.compute:
        input = input.to(dtype.compute)
    mean, variance = moments(input.detach(), axes, centred)
    scale = _reciprocal_root(variance, epsilon)
    affine = 1 if weight is None else weight.detach(), 0 if bias is None else bias.detach()
    result = _standardize(input.detach(), mean, scale, *affine)
    shapes = [None if tensor is None else tensor._layout.shape for tensor in (weight, bias)]

    def backward(
        grads: list[Tensor], needed: list[bool], x: Tensor, weight: Any, mean: Tensor, scale: Tensor
    ) -> tuple[Tensor | None, ...]:
        (grad,), for_input, for_weight, for_bias = grads, None, None, None
        if is_grad_enabled():  # a higher derivative also passes through the moments
            mean, variance = moments(x, axes, centred)
            scale = _reciprocal_root(variance, epsilon)
        if needed[1]:
            repeats = _repeated_axes(x, weight.shape)
            for_weight = _along_result(repeats, [grad, x, mean, scale]).view(weight.shape)
        if needed[2]:
            for_bias = grad.sum_to_size(shapes[1])
        if not needed[0]:
            return None, for_weight, for_bias
        if weight is None:
            level = _total(axes, [grad], count) if centred else 0
            slope = _along_result(axes, [grad, x, mean, scale], count)
        elif needed[1] and needed[2] and repeats == axes:
            # As in batch normalisation, the sums are those that the parameters have just got.
            level, slope = (_times_over(total, weight, count) for total in (for_bias, for_weight))
        else:
            level = _weighted(axes, [grad, weight], count) if centred else 0
            slope = _weighted_along_result(axes, [grad, x, mean, scale, weight], count)
        factor = 1 if weight is None else weight
        for_input = _input_gradient(grad, x, mean, scale, factor, level, slope)
        return for_input, for_weight, for_bias

    record_joint(title, [result], [input, weight, bias], backward, [input, weight, mean, scale])
    return result if result.dtype is dtype else result.to(dtype), mean, variance


def _repeated_axes(input: Tensor, shape: Shape) -> Shape:
    padded = (1,) * (input.ndim - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size == 1)


def _scale_and_shift(mean: Any, variance: Any, weight: Any, bias: Any, epsilon: Any) -> Any:
    scale = weight / sqrt(variance + epsilon)
    return scale, bias - mean * scale


_scale = Pointwise("BatchNormScale", lambda *values: _scale_and_shift(*values)[0])
_shift = Pointwise("BatchNormShift", lambda *values: _scale_and_shift(*values)[1])
_multiply_add = Pointwise("NativeBatchNorm", muladd)


def normalize_channels(
    input: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Tensor:
    """Normalise `[N, C, ...]` by known moments, as one multiply-add for each element."""
    if weight is None or bias is None or needs_grad(input, weight, bias):
        values = mean, variance, 1 if weight is None else weight, 0 if bias is None else bias
        shape = (-1,) + (1,) * (input.ndim - 2)
        scale, shift = (part(*values, epsilon).view(shape) for part in (_scale, _shift))
        return _multiply_add(input, scale, shift).to(input.dtype)
    # Inference runs this once a layer, so it skips the views and takes one lookup.
    fold, apply = _plan_channels(
        input._layout, mean._layout, variance._layout, weight._layout, bias._layout
    )
    scale, shift, result = new(fold.outputs[0]), new(fold.outputs[0]), new(apply.outputs[0])
    dispatch.launch(fold, scale, shift, mean, variance, weight, bias, epsilon)
    dispatch.launch(apply, result, input, scale, shift)
    return result


@lru_cache(maxsize=1024)
def _plan_channels(input: Layout, *vectors: Layout) -> Any:
    wide = input.dtype.compute
    mean, variance, weight, bias = [
        cast(operand(number, each.dtype), wide) for number, each in enumerate(vectors)
    ]
    fold = Map(_scale_and_shift(mean, variance, weight, bias, scalar(0, wide)))
    apply = muladd(widen(operand(0, input.dtype)), operand(1, wide), operand(2, wide))
    vector = vectors[0].packed(wide)
    repeated = along_channels(vector, input.shape)
    return (
        dispatch.plan_for(fold, (vector, vector), vectors),
        dispatch.plan_for(
            Map((cast(apply, input.dtype),)), (input.packed(),), (input, repeated, repeated)
        ),
    )
