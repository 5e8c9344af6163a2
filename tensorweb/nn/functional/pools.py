"""Maximum, average and adaptive pooling in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from tensorweb.backends.kernels import Window
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import Shape
from tensorweb.nn.functional.spatial import check_batched, covered, named
from tensorweb.ops import pooling
from tensorweb.ops.ranges import arange
from tensorweb.ops.windows import Sizes, count_positions, hashable, per_axis, window_of
from tensorweb.tensor import Tensor


def _as_batch(rank: int, input: Tensor, pool: Callable[[Tensor], Any]) -> Any:
    """Pool an input that may lack the batch axis."""
    if input._layout.rank != rank + 1:
        check_batched(f"{rank}-d pooling", input._layout, rank)
        return pool(input)
    result = pool(input.unsqueeze(0))
    return tuple(part.squeeze(0) for part in result) if type(result) is tuple else result.squeeze(0)


@lru_cache(maxsize=1024)
def _geometry(
    input: Layout, ceil_mode: bool, size: Any, stride: Any, *rest: Any
) -> tuple[Window, Shape]:
    is_given = stride is not None and not (isinstance(stride, tuple) and not stride)
    window = window_of(input.rank - 2, size, stride if is_given else size, *rest)
    if any(2 * padding > span for padding, span in zip(window.padding, window.spans)):
        raise RuntimeError(
            f"pad should be at most half of the kernel size, but got pad={window.padding} "
            f"and kernel_size={window.size}"
        )
    return window, count_positions(window, input.shape[2:], ceil_mode)


def _maxima(image: Tensor, window: Window, positions: Shape, return_indices: bool) -> Any:
    maxima = pooling.max_pool(image, window, positions)
    if not return_indices:
        return maxima
    return maxima, pooling.max_pool_indices(image, window, positions)


def _max_pool(rank: int) -> Callable[..., Any]:
    @named(rank)
    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The greatest value of each window, and on request its index within the channel."""

        def pool(image: Tensor) -> Any:
            options = map(hashable, (kernel_size, stride, padding, dilation))
            return _maxima(image, *_geometry(image._layout, ceil_mode, *options), return_indices)

        return _as_batch(rank, input, pool)

    return max_pool


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def avg_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        if divisor_override == 0:
            raise RuntimeError("divisor must be not zero")

        def pool(image: Tensor) -> Tensor:
            options = map(hashable, (kernel_size, stride, padding, 1))
            window, positions = _geometry(image._layout, ceil_mode, *options)
            if divisor_override is not None:
                return pooling.sum_pool(image, window, positions, divisor_override)
            after = window.padding if count_include_pad else None
            return pooling.mean_pool(image, window, positions, after).to(image.dtype)

        return _as_batch(rank, input, pool)

    return avg_pool


def _lp_pool(rank: int) -> Callable[..., Tensor]:
    average = _avg_pool(rank)

    @named(rank)
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The p-norm of each window."""
        means = average(input**norm_type, kernel_size, stride, 0, ceil_mode)
        count = prod(per_axis(kernel_size, rank, "kernel_size"))
        return (means.sign() * means.abs().relu() * count) ** (1 / norm_type)

    return lp_pool


def _max_unpool(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Zeros, but for the maxima of a pooling, which go back to where they were."""
        if indices.shape != input.shape:
            raise RuntimeError(f"Expected indices of shape {input.shape}, but got {indices.shape}")
        window = window_of(rank, kernel_size, stride or kernel_size, padding, 1)
        spatial = covered(window, input.shape[-rank:])
        if output_size is not None:
            wanted = list(output_size)[-rank:]
            if any(abs(a - b) >= step for a, b, step in zip(wanted, spatial, window.stride)):
                raise ValueError(f"output_size {wanted} is a whole stride away from {spatial}")
            spatial = wanted
        zeros = input.new_zeros(*input.shape[:-rank], prod(spatial))
        return zeros.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(
            -1, spatial
        )

    return max_unpool


def _adaptive_sizes(image: Tensor, output_size: Any) -> tuple[Shape, Window | None]:
    """The size of the result, and the window if all are alike."""
    spatial = image._layout.shape[2:]
    if isinstance(output_size, Sequence):
        if len(output_size) != len(spatial):
            raise RuntimeError(f"output_size must have {len(spatial)} values, not {output_size}")
        output_size = [own if size is None else size for size, own in zip(output_size, spatial)]
    sizes = per_axis(output_size, len(spatial), "output_size", 0)
    if 0 in spatial:
        raise RuntimeError(f"adaptive pooling needs a non-empty image, not {list(image.shape)}")
    if 0 in sizes or any(length % size for length, size in zip(spatial, sizes)):
        return sizes, None
    steps = tuple(length // size for length, size in zip(spatial, sizes))
    return sizes, Window(steps, steps, (0,) * len(steps), (1,) * len(steps))


def _adaptive_taps(image: Tensor, axis: int, size: int) -> tuple[Tensor, Tensor]:
    """Indices `[size, taps]` of uneven windows, which repeat their last one, and which are real."""
    length = image.shape[axis]
    counter = arange(size, device=image.device).unsqueeze(1)
    first, last = counter * length // max(size, 1), ((counter + 1) * length - 1) // max(size, 1)
    indices = first + arange(min((length - 1) // max(size, 1) + 2, length), device=image.device)
    return indices.minimum(last), indices <= last


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """The means of windows that are chosen to give this size."""

        def pool(image: Tensor) -> Tensor:
            sizes, window = _adaptive_sizes(image, output_size)
            if prod(sizes) == 1:
                return image.mean(tuple(range(2, 2 + rank)), keepdim=True)
            if window is not None:
                return pooling.sum_pool(image, window, sizes, prod(window.size))
            for axis, size in enumerate(sizes, 2):
                indices, real = _adaptive_taps(image, axis, size)
                weights = real.to(image.dtype)
                weights = weights / weights.sum(1, keepdim=True)
                image = pooling.resample(image, axis, indices.t(), weights.t())
            return image

        return _as_batch(rank, input, pool)

    return adaptive_avg_pool


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    @named(rank)
    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """The maxima of windows that are chosen to give this size."""

        def pool(image: Tensor) -> Any:
            sizes, window = _adaptive_sizes(image, output_size)
            if window is not None:
                return _maxima(image, window, sizes, return_indices)
            # With the windows laid side by side, they are all alike.
            spatial, taps = image.shape[2:], []
            places = arange(prod(spatial), dtype=dtypes.int64, device=image.device).view(spatial)
            for axis, size in enumerate(sizes):
                indices, _ = _adaptive_taps(image, axis + 2, size)
                places = places.index_select(axis, indices.flatten())
                taps.append(indices.shape[1])
            spread = image.flatten(2).index_select(2, places.flatten()).unflatten(2, places.shape)
            result = _maxima(spread, window_of(rank, taps, taps, 0, 1), sizes, return_indices)
            return (result[0], places.flatten()[result[1]]) if return_indices else result

        return _as_batch(rank, input, pool)

    return adaptive_max_pool


_RANKS = (1, 2, 3)
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, _RANKS)
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, _RANKS)
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, _RANKS)
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, _RANKS)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, _RANKS)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, _RANKS)
