"""Evenly spaced values, and the windows of signal processing."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import ceil, isfinite, pi
from typing import Any

import numpy as np

from tensorweb.backends.kernels import Map
from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU, WEBGL
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.layout import Layout
from tensorweb.formula import exponential
from tensorweb.formula.expression import Expr, cast, position, scalar, where
from tensorweb.formula.trigonometric import cos
from tensorweb.ops.creation import create, tensor
from tensorweb.ops.launch import compute
from tensorweb.ops.pointwise import as_number, result_type
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor

# From an element's position, and the numbers that describe the sequence, to its value.
Term = Callable[..., Expr]


@cache
def _kernel(term: Term, count: int, wide: DType, dtype: DType) -> Map:
    value = term(cast(position(), wide), *[scalar(number, wide) for number in range(count)])
    return Map((cast(value, dtype),))


def _sequence(layout: Layout, term: Term, *numbers: Number, wide: DType = dtypes.float64) -> Tensor:
    """Terms that are computed in a wide type and rounded once, as PyTorch's are."""
    if wide is dtypes.float64 and layout.device is WEBGL:  # shaders have no such type
        return _sequence(layout.packed(device=CPU), term, *numbers).to(WEBGL)
    return compute(_kernel(term, len(numbers), wide, layout.dtype), layout, (), numbers)


def _stepped(at: Expr, start: Expr, step: Expr) -> Expr:
    return start + at * step


@publish(method=False)
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    start, end, step = map(as_number, (0, start, step) if end is None else (start, end, step))
    if options.get("dtype") is dtypes.int64 and isfinite(start) and isfinite(end):
        start, end, step = int(start), int(end), int(step)  # so PyTorch counts the elements
    if not (step and isfinite(start) and isfinite(end)) or (end - start) * step < 0:
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    kind = result_type(start, end, step, 0)
    count = ceil((end - start) / step) if kind.is_floating_point else -((start - end) // step)

    def make(layout: Layout) -> Tensor:
        reach = max(abs(start), abs(end), abs(step))
        is_whole = start == int(start) and step == int(step) and reach < 2**63
        if layout.dtype.is_floating_point and not is_whole:
            return _sequence(layout, _stepped, start, step)
        wide = dtypes.int32 if reach < 2**31 else dtypes.int64
        return _sequence(layout, _stepped, int(start), int(step), wide=wide)

    return create(make, (count,), kind, **options)


def closed_range(start: Any, end: Any, step: Any = 1, **options: Any) -> Tensor:
    """Like `arange`, but it includes the end, and gives floats unless told otherwise."""
    start, end, step = map(as_number, (start, end, step))
    if not step or (end - start) * step < 0:
        raise RuntimeError(f"range cannot go from {start} to {end} in steps of {step}")
    shape = (int((end - start) / step) + 1,)
    return create(lambda layout: _sequence(layout, _stepped, start, step), shape, **options)


closed_range.__name__ = "range"
publish(method=False)(closed_range)


def places_along(input: Tensor, axis: int, dtype: DType = dtypes.int32) -> Tensor:
    """Each element's index along an axis, in a tensor that broadcasts against this one."""
    length, *after = input.shape[axis:]
    return arange(length, dtype=dtype, device=input.device).view(length, *[1] * len(after))


def _from_both_ends(at: Expr, start: Expr, end: Expr, step: Expr, last: Expr) -> Expr:
    """Each half counts from its own end, so that both ends are exact."""
    return where(2 * at < last, start + step * at, end - step * (last - at))


def _power(at: Expr, base: Expr, *spacing: Expr) -> Expr:
    return exponential.pow(base, _from_both_ends(at, *spacing))


def _spacing(start: Any, end: Any, steps: int, dtype: DType) -> tuple[Number, ...]:
    if getattr(start, "ndim", 0) or getattr(end, "ndim", 0):
        raise RuntimeError("only 0-dimensional start and end tensors are supported")
    start, end = (dtype.convert(as_number(value)) for value in (start, end if steps > 1 else start))
    rounded = dtype.compute.convert if dtype.is_floating_point else float
    return start, end, rounded(rounded(end - start) / max(steps - 1, 1)), steps - 1


@publish(method=False)
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    def make(layout: Layout) -> Tensor:
        return _sequence(layout, _from_both_ends, *_spacing(start, end, layout.size, layout.dtype))

    return create(make, (steps,), **options)


@publish(method=False)
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    def make(layout: Layout) -> Tensor:
        kind = dtypes.float64 if layout.dtype.is_floating_point else layout.dtype
        return _sequence(layout, _power, base, *_spacing(start, end, layout.size, kind))

    return create(make, (steps,), **options)


def _cosines(at: Expr, period: Expr, *weights: Expr) -> Expr:
    waves = (weight * cos(2 * pi * n * at / period) for n, weight in enumerate(weights[1:], 1))
    return sum(waves, weights[0])


def _triangle(at: Expr, period: Expr) -> Expr:
    return 1 - abs(2 * at / period - 1)


def _window(term: Term, length: int, periodic: bool, *weights: float, **options: Any) -> Tensor:
    if not (options.get("dtype") or defaults.dtype).is_floating_point:
        raise RuntimeError("a window needs a floating point dtype")

    def make(layout: Layout) -> Tensor:
        if length == 1:
            return _sequence(layout, _stepped, 1, 0)
        return _sequence(layout, term, length - (not periodic), *weights)

    return create(make, (length,), **options)


@publish(method=False)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    return _window(_cosines, window_length, periodic, alpha, -beta, **options)


@publish(method=False)
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return _window(_cosines, window_length, periodic, 0.5, -0.5, **options)


@publish(method=False)
def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return _window(_cosines, window_length, periodic, 0.42, -0.5, 0.08, **options)


@publish(method=False)
def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    return _window(_triangle, window_length, periodic, **options)


@publish(method=False)
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    values = np.kaiser(window_length + (periodic and window_length > 1), beta)[:window_length]
    return tensor(values, options.pop("dtype", None) or defaults.dtype, **options)
