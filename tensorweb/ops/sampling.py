"""Random outcomes whose chances are given in a tensor."""

from __future__ import annotations

from math import inf, pi
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.layout import Layout
from tensorweb.formula.exponential import exp, log, log1p
from tensorweb.formula.expression import Expr, cast, eq, floor, sqrt, where
from tensorweb.formula.random import Stream
from tensorweb.ops.checks import require, require_all
from tensorweb.ops.counting import searchsorted
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.generator import Generator
from tensorweb.ops.pointwise import Operand, Pointwise
from tensorweb.ops.random import draw, uniform_between
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.rounding import maximum
from tensorweb.ops.scans import scan_by_doubling
from tensorweb.ops.writes import zero_gradient
from tensorweb.tensor import Tensor


def _flip(stream: Stream, dtype: DType, chance: Expr) -> Expr:
    return stream.uniform(chance.dtype) < chance


def _coin_flips(layout: Layout, generator: Generator | None, chance: Any) -> Tensor:
    require_all((chance >= 0) & (chance <= 1), "bernoulli expects probabilities from 0 to 1")
    return draw(_flip, layout, generator, chance)


@publish()
def bernoulli(
    input: Tensor, p: Number | None = None, *, generator: Generator | None = None
) -> Tensor:
    flips = _coin_flips(input._layout.packed(), generator, input if p is None else p)
    return record("BernoulliBackward0", flips, (input, zero_gradient))


@attach
def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    return self.copy_(_coin_flips(self._layout.packed(), generator, p))


@publish()
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    require(input.ndim in (1, 2) and input.shape[-1], "prob_dist must be 1 or 2 dim, not empty")
    require(input.dtype.is_floating_point, "multinomial only supports floating-point dtypes")
    require(num_samples > 0, "cannot sample n_sample <= 0 samples")
    require(
        replacement or num_samples <= input.shape[-1],
        "cannot sample n_sample > prob_dist.size(-1) samples without replacement",
    )
    weights = input.detach().to(input.dtype.compute)
    greatest = weights.amax(-1, True)
    require_all(
        _are_weights(weights, greatest),
        "probability tensor contains either `inf`, `nan` or element < 0, or a row of zeros",
    )
    weights = weights / greatest
    if replacement and num_samples > 1:
        # A parallel sum may round unevenly, which must not give an empty class a share.
        bounds = scan_by_doubling(maximum, weights.cumsum(-1) * (weights > 0), input.ndim - 1)
        layout = bounds._layout.restrided((*bounds.shape[:-1], num_samples))
        points = draw(uniform_between, layout, generator, 0, bounds[..., -1:])
        return searchsorted(bounds, points, right=True)
    speeds = draw(_speed, weights._layout, generator, weights)
    return speeds.argmax(-1, True) if num_samples == 1 else speeds.topk(num_samples).indices


def _speed(stream: Stream, dtype: DType, weight: Expr) -> Expr:
    """In a race at these speeds, each class wins with a chance in proportion to its weight."""
    return weight / stream.exponential(dtype)


_are_weights = Pointwise("Check", lambda x, greatest: (x >= 0) & (greatest > 0) & (greatest < inf))

_SMALL_RATE = 10
_ATTEMPTS = 16  # each succeeds three times in four or more often, so all fail once in 2 ** 32


def _poisson_by_inversion(stream: Stream, dtype: DType, rate: Expr) -> Expr:
    """For a small rate, the count. For a large one, -1, which asks for `_poisson_attempt`."""
    # The margin keeps the rounding errors of the sum from reaching far into the tail.
    left = stream.uniform(rate.dtype) * (1 - 2**-21 if dtype.itemsize == 4 else 1)
    chance, count = exp(-rate), cast(0, rate.dtype)
    for outcome in range(1, 40):
        left, chance = left - chance, chance * rate / outcome
        count = where(left >= 0, outcome, count)
    return where(rate < _SMALL_RATE, where(eq(rate, 0), 0, count), -1)


def _poisson_attempt(stream: Stream, dtype: DType, rate: Expr, so_far: Expr) -> Expr:
    """One round of Hörmann's transformed rejection, where `so_far` is still -1."""
    b = 0.931 + 2.53 * sqrt(rate)
    a = 0.02483 * b - 0.059
    u = stream.uniform(dtype) - 0.5
    margin = 0.5 - abs(u)
    count = floor((2 * a / margin + b) * u + rate + 0.43)
    log_hat = log((1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
    # Stirling's series, arranged so that nothing large cancels.
    gap = count - rate
    correction = (1 / 12 - 1 / (360 * count * count)) / count
    log_chance = gap - count * log1p(gap / rate) - log(2 * pi * count) / 2 - correction
    log_chance = where(eq(count, 0), -rate, log_chance)
    is_accepted = (count >= 0) & (log_hat - stream.exponential(dtype) <= log_chance)
    return where((so_far < 0) & is_accepted, count, so_far)


@publish(method=False)
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    layout = input._layout.packed(only_floating(input.dtype).compute)
    rate = input.detach()
    require_all(rate >= 0, "poisson expects rates that are not negative")
    counts = draw(_poisson_by_inversion, layout, generator, rate)
    for _ in range(_ATTEMPTS):
        counts = draw(_poisson_attempt, layout, generator, rate, counts)
    return counts.where(counts >= 0, rate.round()).to(input.dtype)
