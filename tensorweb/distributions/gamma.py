"""The gamma distribution, its special cases, and those made from ratios of its samples."""

from __future__ import annotations

from math import inf, log, nan, pi
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.gamma_sampling import log_standard_gamma
from tensorweb.tensor import Tensor


class Exponential(Distribution):
    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    rate: Tensor

    def __init__(self, rate: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, rate=rate)

    mean = property(lambda self: 1 / self.rate)
    mode = property(lambda self: tw.zeros_like(self.rate))
    variance = property(lambda self: self.rate**-2)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._validate_sample(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self._validate_sample(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Gamma(Distribution):
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Any, rate: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, concentration=concentration, rate=rate)

    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: ((self.concentration - 1) / self.rate).clamp(min=0))
    variance = property(lambda self: self.mean / self.rate)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = log_standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        return (logs.exp() / self.rate).clamp(min=tw.finfo(logs.dtype).tiny)

    def log_prob(self, value: Any) -> Tensor:
        a, rate = self.concentration, self.rate
        value = self._validate_sample(tw.as_tensor(value, dtype=rate.dtype, device=rate.device))
        return a.xlogy(rate) + (a - 1).xlogy(value) - rate * value - a.lgamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()


class Chi2(Gamma):
    def __init__(self, df: Any, validate_args: Flag = None) -> None:
        super().__init__(df * 0.5, 0.5, validate_args)

    df = property(lambda self: self.concentration * 2)


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the beta function of the last axis, which normalises a Dirichlet density."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def mean_logs(concentration: Tensor) -> Tensor:
    """The expected logarithm of each share of a Dirichlet sample."""
    return concentration.digamma() - concentration.sum(-1, True).digamma()


class Dirichlet(Distribution):
    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: Flag = None) -> None:
        if not concentration.ndim:
            raise ValueError("`concentration` parameter must be at least one-dimensional.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    mean = property(lambda self: self.concentration / self.concentration.sum(-1, True))

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        first = tw.arange(self.event_shape[0], device=excess.device) == 0
        is_spread = (self.concentration >= 1).any(-1, True)
        return (excess / excess.sum(-1, True)).where(is_spread, first.to(excess.dtype))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        logs = log_standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        limits = tw.finfo(logs.dtype)
        return logs.softmax(-1).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        powers = (self.concentration - 1).xlogy(self._validate_sample(value))
        return powers.sum(-1) - log_beta(self.concentration)

    def entropy(self) -> Tensor:
        a = self.concentration
        return log_beta(a) - ((a - 1) * mean_logs(a)).sum(-1)


class Beta(Distribution):
    arg_constraints = dict.fromkeys(["concentration1", "concentration0"], constraints.positive)
    support = constraints.unit_interval
    has_rsample = True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: Flag = None):
        self._set_up(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(tw.stack([self.concentration1, self.concentration0], -1), False)

    mean = property(lambda self: self._dirichlet.mean[..., 0].contiguous())
    mode = property(lambda self: self._dirichlet.mode[..., 0])
    variance = property(lambda self: self._dirichlet.variance[..., 0].contiguous())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        return self._dirichlet.log_prob(tw.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


class StudentT(Distribution):
    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: Flag = None):
        self._set_up(validate_args, df=df, loc=loc, scale=scale)

    mean = property(lambda self: self.loc.where(self.df > 1, nan))
    mode = property(lambda self: self.loc)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, inf).where(self.df > 1, nan)

    def _log_normaliser(self) -> Tensor:
        ratio = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return self.scale.log() + (self.df.log() + log(pi)) / 2 + ratio

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        spread = Chi2(self.df, False).rsample(sample_shape)
        return self.loc + self.scale * tw.randn_like(spread) * (spread / self.df).rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._validate_sample(value) - self.loc) / self.scale
        return (self.df + 1) / -2 * (z.square() / self.df).log1p() - self._log_normaliser()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) + self._log_normaliser()
