"""Choosing among classes: once, as an index or a one-hot row, or many times, as counts."""

from __future__ import annotations

from math import nan, prod
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.counts import Binomial, either
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.utils import lazy_property, logits_to_probs, probs_to_logits
from tensorweb.tensor import Tensor


class _Classes(Distribution):
    """Chances along the last axis, given as weights or as logits, which are normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _event_rank = 1

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: Flag = None) -> None:
        [(name, given)] = either(probs, logits).items()
        if not given.ndim:
            raise ValueError(f"`{name}` parameter must be at least one-dimensional.")
        vars(self)[name] = given / given.sum(-1, True) if logits is None else given.log_softmax(-1)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], (self._num_events,) * self._event_rank, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs)

    param_shape = property(lambda self: self.probs.shape)

    def _classes(self) -> Tensor:
        return tw.arange(self._num_events, device=self.probs.device)

    def _choices(self, sample_shape: Shape) -> Tensor:
        shape = (*sample_shape, *self.batch_shape)
        if not prod(shape):
            return self.probs.new_empty(shape, dtype=tw.int64)
        rows = self.probs.reshape(-1, self._num_events)
        return rows.multinomial(prod(sample_shape), True).T.reshape(shape)

    def _log_chance(self, choices: Tensor) -> Tensor:
        choices, logs = tw.broadcast_tensors(choices.long().unsqueeze(-1), self.logits)
        return logs.gather(-1, choices[..., :1]).squeeze(-1)

    def _finite_logits(self) -> Tensor:
        """For products, in which an impossible class must count as 0."""
        return self.logits.clamp(min=tw.finfo(self.logits.dtype).min)

    def entropy(self) -> Tensor:
        return -(self._finite_logits() * self.probs).sum(-1)


class Categorical(_Classes):
    has_enumerate_support = True
    _event_rank = 0

    support = property(lambda self: constraints.integer_interval(0, self._num_events - 1))
    mean = variance = property(lambda self: self.probs.new_full(self.batch_shape, nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._choices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._validate_sample(value))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._for_each_in_batch(self._classes(), expand)


class OneHotCategorical(_Classes):
    support = constraints.one_hot
    has_enumerate_support = True

    mean = property(lambda self: self.probs)
    mode = property(lambda self: self._marked(self.probs.argmax(-1)))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def _marked(self, choices: Tensor) -> Tensor:
        return (choices.unsqueeze(-1) == self._classes()).to(self.probs.dtype)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._marked(self._choices(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(self._validate_sample(value).argmax(-1))

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._for_each_in_batch(self._marked(self._classes()), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Classes):
    def __init__(
        self,
        total_count: int = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: Flag = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("inhomogeneous total_count is not supported")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    support = property(lambda self: constraints.multinomial(self.total_count))
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        choices = self._choices((self.total_count, *sample_shape)).movedim(0, -1)
        counts = choices.new_zeros(self._extended_shape(sample_shape), dtype=tw.int32)
        ones = counts.new_ones(()).expand_as(choices)
        return counts.scatter_add_(-1, choices, ones).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._validate_sample(value)
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + (self._finite_logits() * value).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        repeats = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * super().entropy() - (counts[-1].sum() + 1).lgamma() + repeats
