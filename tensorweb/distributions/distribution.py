"""What all distributions share: shapes, validation, expanding and printing."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import tensorweb as tw
from tensorweb.core.shapes import Size
from tensorweb.distributions.utils import broadcast_all
from tensorweb.ops.checks import require_all
from tensorweb.tensor import Tensor

Shape = Sequence[int]
Flag = bool | None


class Distribution:
    """A batch of distributions. A sample has shape `sample_shape + batch_shape + event_shape`."""

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: Flag = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                self._check(value, self.arg_constraints[name], name)

    def _set_up(self, validate_args: Flag, **parameters: Any) -> None:
        """Initialise a distribution of single numbers, whose parameters broadcast together."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    def _parameters(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _check(self, value: Tensor, constraint: Any, name: str) -> None:
        require_all(
            constraint.check(value.detach()),
            f"Expected {name} of distribution {type(self).__name__} to satisfy its constraint",
            ValueError,
            details=lambda: f" {constraint}, but found invalid values:\n{value}",
        )

    def _validate_sample(self, value: Tensor) -> Tensor:
        """`value`, if it is in the support."""
        if not self._validate_args:
            return value
        if not isinstance(value, Tensor):
            raise ValueError("The value argument to log_prob must be a Tensor")
        expected, rank = self._extended_shape(), len(self.event_shape)
        if (rank and value.shape[-rank:] != self.event_shape) or any(
            a != b and 1 not in (a, b) for a, b in zip(value.shape[::-1], expected[::-1])
        ):
            raise ValueError(
                f"Value of shape {value.shape} does not fit batch_shape+event_shape {expected}"
            )
        if self.support is not None:
            self._check(value, self.support, "the value")
        return value

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    def expand(self, batch_shape: Shape) -> Any:
        """The same distribution with a larger batch, on views of its parameters."""
        larger = copy(self)
        larger._batch_shape = Size(batch_shape)
        for name, value in self._parameters().items():
            event = value.shape[value.ndim - self.arg_constraints[name].event_dim :]
            vars(larger)[name] = value.expand((*batch_shape, *event))
        return larger

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with tw.no_grad():
            return self.rsample(sample_shape)

    def _lacks(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not implement this method")

    rsample: Any = _lacks
    log_prob: Any = _lacks
    entropy: Any = _lacks
    cdf: Any = _lacks
    icdf: Any = _lacks
    enumerate_support: Any = _lacks
    mean: Any = property(_lacks)
    mode: Any = property(_lacks)
    variance: Any = property(_lacks)

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def _for_each_in_batch(self, outcomes: Tensor, expand: bool) -> Tensor:
        """A list of outcomes, in the shape that `enumerate_support` gives."""
        column = outcomes.view(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return column.expand(self._extended_shape((-1,))) if expand else column

    def __repr__(self) -> str:
        shown = [f"{k}: {x if x.numel() == 1 else x.shape}" for k, x in self._parameters().items()]
        return f"{type(self).__name__}({', '.join(shown)})"
