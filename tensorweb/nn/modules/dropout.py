"""Dropout as modules, which drop only in training mode."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.functional import dropouts as F
from tensorweb.nn.modules.stateless import Stateless
from tensorweb.tensor import Tensor


class _DropoutNd(Stateless):
    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(options="p inplace", **settings)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        F.check_probability(p)
        super().__init__(p, inplace)

    def forward(self, input: Tensor) -> Tensor:
        return self._function(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_DropoutNd, function=F.dropout): ...


class Dropout1d(_DropoutNd, function=F.dropout1d): ...


class Dropout2d(_DropoutNd, function=F.dropout2d): ...


class Dropout3d(_DropoutNd, function=F.dropout3d): ...


class AlphaDropout(_DropoutNd, function=F.alpha_dropout): ...


class FeatureAlphaDropout(_DropoutNd, function=F.feature_alpha_dropout): ...
