"""The normal distribution, and the others that shift and stretch one standard form."""

from __future__ import annotations

from math import e, inf, log, nan, pi, sqrt
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.tensor import Tensor

EULER = 0.5772156649015329


class _Shifted(Distribution):
    """`loc + scale * z`. A subclass describes the standard variable z."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    loc: Tensor
    scale: Tensor

    _mean, _variance, _entropy = 0.0, 1.0, 0.0
    _log_density: Any
    _cdf: Any = Distribution._lacks
    _quantile: Any = Distribution._lacks

    def __init__(self, loc: Any, scale: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, loc=loc, scale=scale)

    def _noise(self, shape: Shape) -> Tensor:
        margin = tw.finfo(self.loc.dtype).eps
        return self._quantile(self.loc.new_empty(shape).uniform_(margin, 1 - margin))

    def _standardised(self, value: Tensor) -> Tensor:
        return (self._validate_sample(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        return self.loc + self._mean * self.scale if self._mean else self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._variance * self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self._noise(self._extended_shape(sample_shape)) * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._standardised(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._cdf(self._standardised(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(value)

    def entropy(self) -> Tensor:
        return self._entropy + self.scale.log()


class Normal(_Shifted):
    _entropy = log(2 * pi * e) / 2
    _log_density = staticmethod(lambda z: z.square() * -0.5 - log(2 * pi) / 2)
    _cdf = staticmethod(lambda z: (z * -sqrt(0.5)).erfc() / 2)
    _quantile = staticmethod(lambda p: (2 * p - 1).erfinv() * sqrt(2))

    def _noise(self, shape: Shape) -> Tensor:
        return tw.randn(shape, dtype=self.loc.dtype, device=self.loc.device)

    @property
    def stddev(self) -> Tensor:
        return self.scale


class Laplace(_Shifted):
    _variance, _entropy = 2.0, log(2 * e)
    _log_density = staticmethod(lambda z: -z.abs() - log(2))
    _cdf = staticmethod(lambda z: 0.5 - z.sign() * (-z.abs()).expm1() / 2)
    _quantile = staticmethod(lambda p: (0.5 - p).sign() * (-(2 * p - 1).abs()).log1p())


class Cauchy(_Shifted):
    _entropy = log(4 * pi)
    _log_density = staticmethod(lambda z: -z.square().log1p() - log(pi))
    _cdf = staticmethod(lambda z: z.atan() / pi + 0.5)
    _quantile = staticmethod(lambda p: ((p - 0.5) * pi).tan())

    mean: Any = property(lambda self: tw.full_like(self.loc, nan))
    variance: Any = property(lambda self: tw.full_like(self.loc, inf))


class Gumbel(_Shifted):
    _mean, _variance, _entropy = EULER, pi * pi / 6, 1 + EULER
    _log_density = staticmethod(lambda z: -z - (-z).exp())
    _cdf = staticmethod(lambda z: (-(-z).exp()).exp())
    _quantile = staticmethod(lambda p: -(-p.log()).log())


class Uniform(Distribution):
    has_rsample = True
    low: Tensor
    high: Tensor

    def __init__(self, low: Any, high: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> Any:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    support = property(lambda self: constraints.interval(self.low, self.high))
    mean = property(lambda self: (self.low + self.high) / 2)
    mode = property(lambda self: self.high * nan)
    variance = property(lambda self: (self.high - self.low).square() / 12)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.icdf(tw.rand(shape, dtype=self.low.dtype, device=self.low.device))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        return (-self.entropy()).where((self.low <= value) & (self.high > value), -inf)

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._validate_sample(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
