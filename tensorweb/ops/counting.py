"""Finding values among others, and counting them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, combinations_with_replacement
from itertools import combinations as distinct_choices
from math import isfinite, prod
from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.shapes import integers, wrap_axis
from tensorweb.formula.expression import minimum, where
from tensorweb.ops.creation import tensor
from tensorweb.ops.launch import through_host, together
from tensorweb.ops.pointwise import Operand, Pointwise, result_type
from tensorweb.ops.ranges import linspace
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor

_FEW_CANDIDATES = 16  # `isin` compares with each of this many, and searches among more


def _grouped(values: np.ndarray, axis: int | None, sort: bool) -> tuple[np.ndarray, ...]:
    """One of each run of equal items, each item's run, and the runs' lengths."""
    items = values.reshape(-1) if axis is None else np.moveaxis(np.atleast_1d(values), axis, 0)
    rows = items.reshape(len(items), prod(items.shape[1:]))
    order = np.lexsort(rows.T[::-1]) if sort and rows.size else np.arange(len(rows))
    rows, is_first = rows[order], np.ones(len(rows), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    counts = np.diff(np.flatnonzero(is_first), append=len(rows)).astype(np.int64)
    distinct = np.moveaxis(items[order[is_first]], 0, axis or 0)
    return distinct, inverse.reshape(values.shape if axis is None else -1), counts


def _unique(name: str, input: Tensor, dim: int | None, *wanted: bool) -> Any:
    axis = None if dim is None else wrap_axis(dim, input.ndim)

    def find(values: np.ndarray) -> list[np.ndarray]:
        results = _grouped(values, axis, sort=name == "unique")
        return [result for result, is_wanted in zip(results, (True, *wanted)) if is_wanted]

    results = through_host(name, find, input)
    return results if any(wanted) else results[0]


@publish()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values or slices, always in order."""
    return _unique("unique", input, dim, return_inverse, return_counts)


@publish()
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    return _unique("unique_consecutive", input, dim, return_inverse, return_counts)


@publish()
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    is_valid = input.ndim == 1 and input.dtype.category == dtypes.INTEGER and minlength >= 0
    if not is_valid or (len(input) and input.min() < 0):
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs and minlength")
    index = input.long()
    if weights is None or not len(input):
        weights = index.new_ones(()).expand(index.shape)
    elif weights.dtype is not dtypes.float32:
        weights = weights.double()
    length = max(int(input.max()) + 1 if len(input) else 0, minlength)
    return weights.new_zeros(length).index_add_(0, index, weights.detach())


def _range_of(input: Tensor, low: float, high: float, margin: float) -> tuple[float, float]:
    """The limits of a histogram, which are the values' own unless two are given."""
    if low == high and input.numel():
        low, high = input.min().item(), input.max().item()
    if not (isfinite(low) and isfinite(high) and low <= high):
        raise RuntimeError(f"a histogram's range must be finite and rising, not [{low}, {high}]")
    return (low - margin, high + margin) if low == high else (low, high)


@publish()
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    if bins <= 0:
        raise RuntimeError(f"bins must be > 0, but got {bins}")
    values = input.detach().reshape(-1)
    low, high = _range_of(values, min, max, margin=1)
    is_inside = (values >= low) & (values <= high)
    index = ((values - low) * bins / (high - low)).where(is_inside, 0).int().clamp(max=bins - 1)
    return index.new_zeros(bins).index_add_(0, index, is_inside.int()).to(input.dtype)


@publish()
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    values = input.detach().reshape(-1)
    if not isinstance(bins, Tensor):
        low, high = range or (0, 0 if len(values) else 1)
        limits = _range_of(values, low, high, margin=0.5)
        bins = linspace(*limits, bins + 1, dtype=input.dtype, device=input.device)
    elif range is not None:
        raise TypeError("histogram() takes a range only with a number of bins")
    index = (searchsorted(bins, values, right=True) - 1).clamp(0, len(bins) - 2)
    is_inside = (values >= bins[0]) & (values <= bins[-1])
    amounts = is_inside.to(input.dtype) * (1 if weight is None else weight.detach().reshape(-1))
    counts = values.new_zeros(len(bins) - 1).index_add_(0, index, amounts)
    if density:
        counts = counts / counts.sum() / (bins[1:] - bins[:-1])
    return named("histogram", hist=counts, bin_edges=bins)


# One round of a binary search: the index to look at, and whether the value lies beyond it.
_probe = Pointwise("Search", lambda count, step, length: minimum(count + step, length) - 1)
_is_above = Pointwise("Search", lambda x, probed: ~(probed >= x))
_is_not_below = Pointwise("Search", lambda x, probed: ~(probed > x))
_advance = Pointwise("Search", lambda passes, at, count: where(passes, at + 1, count), uncast=1)


@publish(method=False)
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in the sequence, or in its own row of it."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"side must be 'left' or 'right', and agree with `right`, not {side!r}")
    rows = sorted_sequence.detach()
    if not isinstance(input, Tensor):
        input = rows.new_full((), input, dtype=result_type(rows, input))
    if not rows.ndim or (rows.ndim > 1 and rows.shape[:-1] != input.shape[:-1]):
        raise RuntimeError(
            "the boundaries must be a vector, or match the input in all but the last dimension, "
            f"but the shapes are {list(rows.shape)} and {list(input.shape)}"
        )
    rows, values = together(rows if sorter is None else rows.gather(-1, sorter), input.detach())
    passes = _is_not_below if right or side == "right" else _is_above
    count, length = values.new_zeros(values.shape, dtype=dtypes.int32), rows.shape[-1]
    for bit in reversed(range(length.bit_length())):
        at = _probe(count, 1 << bit, length)
        probed = rows.take(at) if rows.ndim == 1 else rows.gather(-1, at)
        count = _advance(passes(values, probed), at, count)
    return (count if out_int32 else count.long()).contiguous()


@publish(method=False)
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    if boundaries.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got {boundaries.ndim}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@publish(method=False)
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    if not isinstance(test_elements, Tensor):
        if not isinstance(elements, Tensor):
            raise TypeError("isin() needs at least one tensor")
        return elements != test_elements if invert else elements == test_elements
    candidates = test_elements.detach().reshape(-1)
    if not isinstance(elements, Tensor):
        found = (candidates == elements).any()
    elif len(candidates) <= _FEW_CANDIDATES:
        found = (elements.unsqueeze(-1) == candidates).any(-1)
    else:
        # NaN sorts last, and equals nothing. In the least value's place it cannot mislead.
        known = (
            candidates.where(candidates == candidates, candidates.sort().values[0]).sort().values
        )
        found = known.take(searchsorted(known[:-1], elements)) == elements
    return ~found if invert else found


@publish(method=False)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"combinations needs a vector and r >= 0, not {input.shape} and {r}")
    if not r:
        return input.new_empty(0)
    choose = combinations_with_replacement if with_replacement else distinct_choices
    choices = np.fromiter(chain.from_iterable(choose(range(len(input)), r)), np.int64)
    return input.take(tensor(choices.reshape(-1, r), device=input.device))


@publish(method=False)
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    sizes = integers([shape])
    if indices.dtype.category != dtypes.INTEGER:
        raise ValueError(f"expected 'indices' to be integer dtype, but got {indices.dtype}")
    return tuple(indices.long() // prod(sizes[at + 1 :]) % size for at, size in enumerate(sizes))
