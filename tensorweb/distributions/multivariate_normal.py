"""The normal distribution of vectors. Factorising and solving go through `tw.linalg`."""

from __future__ import annotations

from math import log, pi
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.distribution import Distribution, Flag, Shape
from tensorweb.distributions.utils import lazy_property
from tensorweb.linalg.host import identity_like
from tensorweb.tensor import Tensor


class MultivariateNormal(Distribution):
    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: Flag = None,
    ) -> None:
        forms = zip([*self.arg_constraints][1:], (covariance_matrix, precision_matrix, scale_tril))
        given = [(name, matrix) for name, matrix in forms if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                "Exactly one of covariance_matrix, precision_matrix and scale_tril must be given"
            )
        [(name, matrix)] = given
        if loc.ndim < 1 or matrix.ndim < 2:
            raise ValueError(f"loc must be at least one-dimensional, and {name} two-dimensional")
        batch_shape = tw.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch_shape, -1))
        # One matrix for the whole batch is checked and factorised once, before it is expanded.
        vars(self)[name] = matrix
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        matrix = vars(self)[name]
        vars(self)[name] = self._for_batch(matrix)
        if precision_matrix is not None:
            matrix = tw.linalg.inv((matrix + matrix.mT) / 2)
        self._factor = tw.linalg.cholesky(matrix) if scale_tril is None else matrix

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self.batch_shape, -1, -1))

    def _inverse_factor(self) -> Tensor:
        return tw.linalg.solve_triangular(self._factor, identity_like(self._factor), upper=False)

    def _log_volume(self) -> Tensor:
        return (
            self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * log(2 * pi) / 2
        )

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_batch(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = self._inverse_factor()
        return self._for_batch(inverse.mT @ inverse)

    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: self._factor.square().sum(-1).expand_as(self.loc))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        offset = (self._validate_sample(value) - self.loc).unsqueeze(-2)
        return (offset @ self._inverse_factor().mT).square().sum((-2, -1)) / -2 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self.event_shape[0] / 2).expand(self.batch_shape)
