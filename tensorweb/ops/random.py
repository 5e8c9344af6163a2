"""Random tensors. Each draw is one launch, keyed by a generator."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import isfinite
from typing import Any

import numpy as np

from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch
from tensorweb.backends.kernels import Map
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import broadcast_shapes, integers
from tensorweb.formula.exponential import exp, log1p
from tensorweb.formula.expression import Expr, bitcast, cast, ceil, operand, rem, scalar, where
from tensorweb.formula.random import Stream
from tensorweb.formula.trigonometric import cos_pi, sin_pi
from tensorweb.ops.checks import require, require_all
from tensorweb.ops.creation import create, create_like
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.generator import Generator, default_generator
from tensorweb.ops.launch import complex_module, compute, move, seen_as
from tensorweb.ops.pointwise import Operand, result_type
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.writes import zero_gradient
from tensorweb.tensor import Tensor

# From a Stream, the dtype of the result and the parameters, to one element's value.
Sampler = Callable[..., Expr]


@lru_cache(maxsize=256)
def _kernel(sampler: Sampler, dtype: DType, parameter: DType, *kinds: DType | None) -> Map:
    stream = Stream(scalar(0, dtypes.uint32), scalar(1, dtypes.uint32))
    arguments = []
    for place, kind in enumerate(kinds):
        numbers = kinds[:place].count(None)
        leaf = scalar(2 + numbers, parameter) if kind is None else operand(place - numbers, kind)
        arguments.append(cast(leaf, parameter))
    return Map((cast(sampler(stream, dtype, *arguments), dtype),))


def draw(
    sampler: Sampler,
    layout: Layout,
    generator: Generator | None,
    *parameters: Operand,
    parameter_dtype: DType | None = None,
) -> Tensor:
    """A new tensor of samples, outside the graph. Parameters are floats unless told otherwise."""
    wide = dtypes.float64 if layout.dtype is dtypes.float64 else dtypes.float32
    tensors = [move(x.detach(), layout.device) for x in parameters if isinstance(x, Tensor)]
    given = iter(tensors)
    kinds = [next(given).dtype if isinstance(x, Tensor) else None for x in parameters]
    kernel = _kernel(sampler, layout.dtype, parameter_dtype or wide, *kinds)
    inputs = [seen_as(x, x._layout.broadcast(layout.shape)) for x in tensors]
    key = dispatch.runtime_scalars((generator or default_generator).next_key)
    numbers = [x for x in parameters if not isinstance(x, Tensor)]
    return compute(kernel, layout, inputs, (*key, *numbers))


def _unit(stream: Stream, dtype: DType) -> Expr:
    return stream.uniform(only_floating(dtype))


def uniform_between(stream: Stream, dtype: DType, low: Expr, high: Expr) -> Expr:
    value = low + _unit(stream, dtype) * (high - low)
    return where(cast(value, dtype) < high, value, low)  # rounding may reach the upper bound


def _standard_normal(stream: Stream, dtype: DType) -> Expr:
    return stream.normal(only_floating(dtype))


def _normal(stream: Stream, dtype: DType, mean: Expr, deviation: Expr) -> Expr:
    return mean + deviation * _standard_normal(stream, dtype)


def _log_normal(stream: Stream, dtype: DType, mean: Expr, deviation: Expr) -> Expr:
    return exp(_normal(stream, dtype, mean, deviation))


def _exponential(stream: Stream, dtype: DType, rate: Expr) -> Expr:
    return stream.exponential(only_floating(dtype)) / rate


def _cauchy(stream: Stream, dtype: DType, median: Expr, width: Expr) -> Expr:
    # The factor keeps the angle off the pole.
    turn = (_unit(stream, dtype.compute) - 0.5) * (1 - 2**-22)
    return median + width * (sin_pi(turn) / cos_pi(turn))


def _geometric(stream: Stream, dtype: DType, chance: Expr) -> Expr:
    return ceil(stream.exponential(chance.dtype) / -log1p(-chance))


def _in_range(stream: Stream, dtype: DType, low: Expr, count: Expr) -> Expr:
    word = stream.word() if count.dtype is dtypes.uint32 else stream.long_word()
    value = low + where(count > 0, rem(word, count), word)  # a count of 2 ** 64 arrives as 0
    return bitcast(value, dtypes.int32 if count.dtype is dtypes.uint32 else dtypes.int64)


def _any_word(stream: Stream, dtype: DType) -> Expr:
    return bitcast(stream.word(), dtype)


def _publish_pair(name: str, sampler: Sampler, part_scale: float) -> None:
    """Publish `name` and `name_like`. Each part of a complex sample is a real one, scaled."""

    def plain(
        *sizes: Any, size: Any = None, generator: Generator | None = None, **options: Any
    ) -> Tensor:
        shape = integers(sizes) if size is None else size
        if getattr(options.get("dtype"), "is_complex", False):
            dtype, tracked = options.pop("dtype").to_real(), options.pop("requires_grad", False)
            pairs = plain(*shape, 2, generator=generator, dtype=dtype, **options) * part_scale
            return complex_module().ComplexTensor(pairs.requires_grad_(tracked))
        return create(lambda layout: draw(sampler, layout, generator), shape, **options)

    def like(input: Tensor, *, generator: Generator | None = None, **options: Any) -> Tensor:
        return create_like(lambda layout: draw(sampler, layout, generator), input, **options)

    plain.__name__, like.__name__ = name, f"{name}_like"
    publish(method=False)(like)
    publish(method=False)(plain)


_publish_pair("rand", _unit, 1)
_publish_pair("randn", _standard_normal, 0.5**0.5)


def _whole_limits(dtype: DType) -> tuple[int, int]:
    """The range in which a dtype holds every whole number."""
    if dtype.is_floating_point:
        greatest = 2 ** (np.finfo(dtype.numpy).nmant + 1)
        return -greatest, greatest
    least, most = dtype.limits()
    return int(least), int(most)


def _whole_numbers(layout: Layout, generator: Generator | None, low: Any, high: Any) -> Tensor:
    low, high = integers((low, high))
    least, greatest = _whole_limits(layout.dtype)
    require(low < high, f"random_ expects 'from' to be less than 'to', but got {low} >= {high}")
    require(
        least <= low and high - 1 <= greatest,
        f"from {low} to {high} is out of bounds for {layout.dtype}",
    )
    # The remainder of one word favours some values, by under 1 part in 65,536 for short ranges.
    word = dtypes.uint32 if high - low <= 2**16 and abs(low) < 2**30 else dtypes.uint64
    start, count = word.convert(low), word.convert(high - low)
    return draw(_in_range, layout, generator, start, count, parameter_dtype=word)


@publish(method=False)
def randint(
    low: Any = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Any,
) -> Tensor:
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, (tuple, list)):
        raise TypeError(f"randint(): 'size' must be a tuple of ints, not {type(size).__name__}")
    return create(
        lambda layout: _whole_numbers(layout, generator, low, high), size, dtypes.int64, **options
    )


@publish(method=False)
def randint_like(
    input: Tensor,
    low: Any = 0,
    high: Any = None,
    *,
    generator: Generator | None = None,
    **options: Any,
) -> Tensor:
    bounds = (0, low) if high is None else (low, high)
    return create_like(lambda layout: _whole_numbers(layout, generator, *bounds), input, **options)


@publish(method=False)
def randperm(n: int, *, generator: Generator | None = None, **options: Any) -> Tensor:
    def make(layout: Layout) -> Tensor:
        require(n - 1 <= _whole_limits(layout.dtype)[1], f"n is too large for {layout.dtype}")
        # No two positions get the same word, so there are no ties to bias the order.
        return draw(_any_word, layout.packed(dtypes.int32), generator).argsort().to(layout.dtype)

    return create(make, (n,), dtypes.int64, **options)


@publish(method=False)
def normal(
    mean: Operand = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Any,
) -> Tensor:
    require_all(std >= 0, "normal expects std >= 0.0")
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    if tensors:
        size = broadcast_shapes(*[x.shape for x in tensors]) if size is None else size
        options = {"dtype": result_type(*tensors), "device": tensors[0].device} | options
    elif size is None:
        raise TypeError("normal() of two numbers needs a size")
    samples = create(lambda layout: draw(_normal, layout, generator, mean, std), size, **options)
    return record("NormalBackward0", samples, (mean, zero_gradient), (std, zero_gradient))


def _refill(self: Tensor, sampler: Sampler, generator: Any, *parameters: Operand) -> Tensor:
    return self.copy_(draw(sampler, self._layout.packed(), generator, *parameters))


@attach
def uniform_(
    self: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None, **named: Any
) -> Tensor:
    low = _start(a, **named)
    require(
        low <= to and isfinite(to - low),
        f"uniform_ expects to return a [from, to) range, but found from={low} and to={to}",
    )
    return _refill(self, uniform_between, generator, low, to)


@attach
def random_(
    self: Tensor, a: int = 0, to: Any = ..., *, generator: Generator | None = None, **named: Any
) -> Tensor:
    low = _start(a, **named)
    if to is ... and low:
        low, to = 0, low
    if to is ... or to is None:
        to = _whole_limits(self.dtype)[1] + 1
    return self.copy_(_whole_numbers(self._layout.packed(), generator, low, to))


def _start(default: Any, /, **named: Any) -> Any:
    """The argument that PyTorch calls `from`, which Python code can name only in a dict."""
    start = named.pop("from", default)
    if named:
        raise TypeError(f"unexpected keyword arguments: {', '.join(named)}")
    return start


@attach
def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    require(std >= 0, f"normal expects std >= 0.0, but found std {std}")
    return _refill(self, _normal, generator, mean, std)


@attach
def log_normal_(
    self: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    require(std > 0, f"log_normal_ expects std > 0.0, but found std={std}")
    return _refill(self, _log_normal, generator, mean, std)


@attach
def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    require(lambd > 0, f"exponential_ expects lambda > 0.0, but found lambda={lambd}")
    return _refill(self, _exponential, generator, lambd)


@attach
def cauchy_(
    self: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    require(sigma > 0, f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return _refill(self, _cauchy, generator, median, sigma)


@attach
def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    require(0 < p < 1, f"geometric_ expects p to be in (0, 1), but got p={p}")
    return _refill(self, _geometric, generator, p)
