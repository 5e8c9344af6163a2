"""Distributions made of a batch of others: all of them at once, or one chosen by chance."""

from __future__ import annotations

from typing import Any

from tensorweb.distributions import constraints
from tensorweb.distributions.categorical import Categorical
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.utils import sum_last
from tensorweb.tensor import Tensor


class Independent(Distribution):
    """Counts the last axes of a batch as part of one event."""

    def __init__(
        self, base_distribution: Any, reinterpreted_batch_ndims: int, validate_args: Flag = None
    ) -> None:
        kept = len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError("Expected reinterpreted_batch_ndims <= len(base.batch_shape)")
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        if (each := base_distribution.support) is not None:
            self.support = constraints.independent(each, reinterpreted_batch_ndims)
        shape = base_distribution._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)

    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    def expand(self, batch_shape: Shape) -> Independent:
        count = self.reinterpreted_batch_ndims
        return Independent(self.base_dist.expand((*batch_shape, *self.event_shape[:count])), count)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamily(Distribution):
    """Chooses along the last axis of the components' batch."""

    def __init__(
        self, mixture_distribution: Any, component_distribution: Any, validate_args: Flag = None
    ) -> None:
        mixture, parts = mixture_distribution, component_distribution
        if not isinstance(mixture, Categorical) or not isinstance(parts, Distribution):
            raise ValueError("A mixture needs a Categorical and a Distribution of components")
        if parts.batch_shape[-1:] != (mixture._num_events,):
            raise ValueError(
                f"The mixture has {mixture._num_events} classes, but the batch of components "
                f"has shape {parts.batch_shape}"
            )
        self.mixture_distribution, self.component_distribution = mixture, parts
        self._axis = -1 - len(parts.event_shape)
        super().__init__(parts.batch_shape[:-1], parts.event_shape, validate_args)

    def _average(self, values: Tensor) -> Tensor:
        shares = self.mixture_distribution.probs
        return (values * shares[(..., *[None] * len(self.event_shape))]).sum(self._axis)

    mean = property(lambda self: self._average(self.component_distribution.mean))

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)) ** 2)

    def expand(self, batch_shape: Shape) -> MixtureSameFamily:
        mixture, parts = self.mixture_distribution, self.component_distribution
        larger = parts.expand((*batch_shape, mixture._num_events))
        return MixtureSameFamily(mixture.expand(batch_shape), larger)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        choices = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        choices = choices[(..., *[None] * -self._axis)]
        return candidates.take_along_dim(choices, self._axis).squeeze(self._axis)

    def log_prob(self, x: Tensor) -> Tensor:
        logs = self.component_distribution.log_prob(x.unsqueeze(self._axis))
        return (logs + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(x.unsqueeze(self._axis)))

    def __repr__(self) -> str:
        parts = f"\n  {self.mixture_distribution},\n  {self.component_distribution}"
        return f"MixtureSameFamily({parts})"
