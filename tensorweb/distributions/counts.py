"""Distributions of counts: of successes in trials, of failures before one, and of events."""

from __future__ import annotations

from math import nan
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.gamma import Beta
from tensorweb.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from tensorweb.nn.functional.activations import logsigmoid
from tensorweb.tensor import Tensor


def either(probs: Any, logits: Any) -> dict[str, Any]:
    """The one that is given, by name."""
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return {"probs": probs} if logits is None else {"logits": logits}


class _Trials(Distribution):
    """A chance of success, given as a probability or as log-odds."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        self._set_up(validate_args, **either(probs, logits))

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    param_shape = property(lambda self: self.batch_shape)

    def _log_chance(self, successes: Any, failures: Any) -> Tensor:
        return successes * logsigmoid(self.logits) + failures * logsigmoid(-self.logits)

    def _counts_below(self, limit: int, expand: bool) -> Tensor:
        counts = tw.arange(limit, dtype=self.probs.dtype, device=self.probs.device)
        return self._for_each_in_batch(counts, expand)


class Bernoulli(_Trials):
    support = constraints.boolean
    has_enumerate_support = True

    mean = property(lambda self: self.probs)
    mode = property(lambda self: self.probs.detach().round().where(self.probs != 0.5, nan))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        return self._log_chance(value, 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._counts_below(2, expand)


class Geometric(_Trials):
    arg_constraints = {"probs": constraints.positive_chance, "logits": constraints.real}
    support = constraints.nonnegative_integer

    mean = property(lambda self: 1 / self.probs - 1)
    mode = property(lambda self: tw.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        waits = self.probs.new_empty(self._extended_shape(sample_shape)).exponential_()
        return (waits / -(-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        return tw.special.xlog1py(self._validate_sample(value), -self.probs) + self.probs.log()

    def entropy(self) -> Tensor:
        return -self._log_chance(1, self.mean)


class Binomial(_Trials):
    arg_constraints = {"total_count": constraints.nonnegative_integer, **_Trials.arg_constraints}
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Any = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: Flag = None,
    ) -> None:
        self._most = None if isinstance(total_count, Tensor) else int(total_count)
        self._set_up(validate_args, **either(probs, logits), total_count=total_count)
        self.total_count = self.total_count.to(self.probs.dtype)

    support = property(lambda self: constraints.integer_interval(0, self.total_count))
    mean = property(lambda self: self.total_count * self.probs)
    mode = property(lambda self: (self.mean + self.probs).floor().minimum(self.total_count))
    variance = property(lambda self: self.mean * (1 - self.probs))

    def _most_trials(self) -> int:
        return int(self.total_count.max()) if self._most is None else self._most

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """A trial succeeds if its uniform number is below p. Drawing their median settles half."""
        left, chance = self.total_count.detach(), self.probs.detach()
        count = chance.new_zeros(self._extended_shape(sample_shape))
        for _ in range(self._most_trials().bit_length()):
            rank = ((left + 1) / 2).floor().expand_as(count)
            median = Beta(rank.clamp(min=1), left + 1 - rank, False).sample()
            is_below = (median <= chance) | (rank == 0)
            count = count + rank * is_below
            left = (left - rank).where(is_below, rank - 1)
            chance = ((chance - median) / (1 - median)).where(is_below, chance / median)
        return count

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        rest = self.total_count - value
        orders = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (rest + 1).lgamma()
        return orders + self._log_chance(value, rest)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self._most is None and self.total_count.min() != self.total_count.max():
            raise NotImplementedError("Inhomogeneous total count not supported")
        return self._counts_below(self._most_trials() + 1, expand)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)


class Poisson(Distribution):
    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, rate=rate)

    mean = variance = property(lambda self: self.rate)
    mode = property(lambda self: self.rate.floor())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return tw.poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()
