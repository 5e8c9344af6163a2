"""Convolution and its two gradients. Each one's gradients are the other two.

Where a device has no tuned kernel, windows are copied side by side and multiplied as matrices.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

from tensorweb.autograd.mode import is_grad_enabled
from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch, kernels
from tensorweb.backends.kernels import Window
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.ops.launch import Producer, seen_as
from tensorweb.ops.matmul import bias_tail, product
from tensorweb.ops.windows import (
    add_windows,
    along_channels,
    block_of,
    interior,
    padded_shape,
    plan_tuned,
    slide,
    windows,
)
from tensorweb.ops.writes import filled
from tensorweb.tensor import Tensor, new

_MOST_COPIED = 1 << 21  # elements of windows that the plain definitions hold at a time
_TITLE = "ConvolutionBackward0"


def _boxes(shape: Shape, most: int) -> Iterator[tuple[Shape, Shape]]:
    """The starts and shapes of boxes that tile `shape`, each a run of at most `most` elements."""
    inner = prod(shape[1:])
    if inner > most:
        for first in range(shape[0]):
            for starts, sizes in _boxes(shape[1:], most):
                yield (first, *starts), (1, *sizes)
    else:
        for first in range(0, shape[0], most // inner):
            yield (
                (first,) + (0,) * len(shape[1:]),
                (min(most // inner, shape[0] - first), *shape[1:]),
            )


class Convolution:
    """A convolution of one size. The three layouts are those that results are made in.

    Its methods take tensors of those shapes, with any strides, in its dtype and on its device.
    """

    def __init__(
        self, window: Window, groups: int, image: Layout, weight: Layout, output: Layout
    ) -> None:
        self.window = window
        self.groups = groups
        self.image = image
        self.weight = weight
        self.output = output

    def forward(self, image: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        operands = (image, weight) if bias is None else (image, weight, bias)
        result = self._run(kernels.Convolution, self.output, operands)
        if result is None:
            result = self._plain_forward(image.detach(), weight.detach(), bias)
        if not is_grad_enabled():
            return result
        rules = (image, self.transposed, weight), (weight, self.weight_gradient, image)
        return record(_TITLE, result, *rules, (bias, _sum_by_channel))

    def transposed(self, output: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """The gradient of the image, from that of the output."""
        operands = (output, weight) if bias is None else (output, weight, bias)
        result = self._run(kernels.ConvolutionInputGradient, self.image, operands)
        if result is None:
            result = self._plain_transposed(output.detach(), weight.detach(), bias)
        return record(
            _TITLE,
            result,
            (output, self.forward, weight),
            (weight, lambda grad, output: self.weight_gradient(output, grad), output),
            (bias, _sum_by_channel),
        )

    def weight_gradient(self, output: Tensor, image: Tensor) -> Tensor:
        result = self._run(kernels.ConvolutionWeightGradient, self.weight, (output, image))
        if result is None:
            result = self._plain_weight_gradient(output.detach(), image.detach())
        return record(
            _TITLE,
            result,
            (output, lambda grad, image: self.forward(image, grad), image),
            (image, lambda grad, output: self.transposed(output, grad), output),
        )

    def _run(self, kind: Any, layout: Layout, operands: tuple[Tensor, ...]) -> Tensor | None:
        produce = _plan(kind, self, layout, *[tensor._layout for tensor in operands])
        return None if produce is None else produce(*operands)

    def _parts(self, patches: Tensor, output: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Matching parts of all windows, and of the output as `[n, groups, channels, places]`."""
        (batch, channels, *positions), size = self.output.shape, self.window.size
        depth = (self.image.shape[1], *size)
        most = max(_MOST_COPIED // max(prod(depth), 1), 1)
        for (first, *starts), (count, *sizes) in _boxes((batch, *positions), most):
            part = block_of(output, (first, 0, *starts), (count, channels, *sizes))
            yield (
                block_of(patches, (first, *[0] * len(depth), *starts), (count, *depth, *sizes)),
                part.reshape(count, self.groups, channels // self.groups, prod(sizes)),
            )

    def _matrices(self, weight: Tensor) -> Tensor:
        channels, *depth = self.weight.shape
        return weight.reshape(self.groups, channels // self.groups, prod(depth))

    def _plain_forward(self, image: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        result, matrices = new(self.output), self._matrices(weight)
        kernel = kernels.Matmul(bias_tail(result.dtype, bias is not None))
        for patches, part in self._parts(windows(image, self.window, result.shape[2:]), result):
            count, groups, channels, places = part.shape
            columns = patches.reshape(count, groups, matrices.shape[2], places)
            inputs = [matrices.expand(count, -1, -1, -1), columns]
            if bias is not None:
                inputs.append(bias.detach().reshape(groups, channels, 1).expand(part.shape))
            dispatch.run(kernel, [part], inputs)
        return result

    def _plain_transposed(self, output: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        shape, positions = self.image.shape, self.output.shape[2:]
        padded = filled(self.image.restrided(padded_shape(shape, self.window, positions)), 0)
        matrices = self._matrices(weight).mT
        for patches, part in self._parts(slide(padded, self.window, positions), output):
            add_windows(patches, product(matrices, part).view(patches.shape), self.window)
        result = new(self.image).copy_(interior(padded, self.window, shape))
        if bias is not None:
            result.add_(seen_as(bias, along_channels(bias._layout, shape)))
        return result

    def _plain_weight_gradient(self, output: Tensor, image: Tensor) -> Tensor:
        total, depth = None, prod(self.weight.shape[1:])
        for patches, part in self._parts(windows(image, self.window, output.shape[2:]), output):
            # The batch joins the places, so that one product sums over both.
            taps = 2 + len(self.window.size)
            patches = patches.permute(*range(1, taps), 0, *range(taps, patches.ndim))
            rows = part.permute(1, 2, 0, 3).flatten(2)
            total = product(rows, patches.reshape(self.groups, depth, rows.shape[2]).mT, total)
        return filled(self.weight, 0) if total is None else total.view(self.weight.shape)


@lru_cache(maxsize=1024)
def _plan(kind: Any, convolution: Convolution, result: Layout, *inputs: Layout) -> Producer | None:
    biases = [along_channels(bias, result.shape) for bias in inputs[2:]]
    kernel = kind(convolution.window, convolution.groups, bias_tail(result.dtype, bool(biases)))
    return plan_tuned(kernel, result, *inputs[:2], *biases)


def _sum_by_channel(grad: Tensor) -> Tensor:
    return grad.sum((0, *range(2, grad.ndim)))
