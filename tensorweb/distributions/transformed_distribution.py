"""Distributions of a function of another's samples."""

from __future__ import annotations

from copy import copy
from math import inf, log, pi, sqrt
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.combined import Independent
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.normal import Cauchy, Normal
from tensorweb.distributions.transforms import ComposeTransform, ExpTransform, Transform
from tensorweb.distributions.utils import sum_last
from tensorweb.tensor import Tensor


class TransformedDistribution(Distribution):
    def __init__(self, base_distribution: Any, transforms: Any, validate_args: Flag = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(
            isinstance(each, Transform) for each in self.transforms
        ):
            raise ValueError("transforms must be a Transform or a list of Transforms")
        self._whole = ComposeTransform(self.transforms)
        base, rank = base_distribution, len(base_distribution.event_shape)
        # Each sample must have noise of its own, also where a transform's parameters add axes.
        shape = self._whole.forward_shape(base._extended_shape())
        if shape != base._extended_shape():
            base = base.expand(shape[: len(shape) - rank])
        if self._whole.event_dim > rank:
            base = Independent(base, self._whole.event_dim - rank)
        self.base_dist, self.has_rsample = base, base.has_rsample
        super().__init__(base.batch_shape, base.event_shape, validate_args)

    @property
    def support(self) -> Any:
        last = self._whole.codomain if self.transforms else self.base_dist.support
        return last and constraints.independent(last, len(self.event_shape) - last.event_dim)

    def expand(self, batch_shape: Shape) -> Any:
        larger = copy(self)
        larger.base_dist = self.base_dist.expand(batch_shape)
        larger._batch_shape = larger.base_dist.batch_shape
        return larger

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with tw.no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y = self._validate_sample(value)
        total: Any = 0
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            change = transform.log_abs_det_jacobian(x, y)
            total, y = total + sum_last(change, len(self.event_shape) - transform.event_dim), x
        return self.base_dist.log_prob(y) - total

    def _oriented(self, chance: Tensor) -> Tensor:
        sign = self._whole.sign
        return chance if isinstance(sign, int) and sign == 1 else sign * (chance - 0.5) + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._oriented(value)))


class LogNormal(TransformedDistribution):
    def __init__(self, loc: Any, scale: Any, validate_args: Flag = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    loc = property(lambda self: self.base_dist.loc)
    scale = property(lambda self: self.base_dist.scale)
    mean = property(lambda self: (self.loc + self.scale.square() / 2).exp())
    mode = property(lambda self: (self.loc - self.scale.square()).exp())
    variance = property(lambda self: self.scale.square().expm1() * self.mean.square())

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(Distribution):
    """The magnitude of a sample of `_kind`, which is symmetric about 0."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale: Tensor
    _kind: Any

    def __init__(self, scale: Any, validate_args: Flag = None) -> None:
        self._set_up(validate_args, scale=scale)

    base_dist = property(lambda self: self._kind(0, self.scale, False))
    mode = property(lambda self: tw.zeros_like(self.scale))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        return (self.base_dist.log_prob(value) + log(2)).where(value >= 0, -inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._validate_sample(value)) - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((prob + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - log(2)


class HalfNormal(_Folded):
    _kind = Normal
    mean = property(lambda self: self.scale * sqrt(2 / pi))
    variance = property(lambda self: self.scale.square() * (1 - 2 / pi))


class HalfCauchy(_Folded):
    _kind = Cauchy
    mean = variance = property(lambda self: tw.full_like(self.scale, inf))
