"""Invertible functions that know how they change volume."""

from __future__ import annotations

from functools import reduce
from math import log, prod
from typing import Any

import tensorweb as tw
from tensorweb.distributions import constraints
from tensorweb.distributions.utils import broadcast_all, sum_last
from tensorweb.nn.functional.activations import logsigmoid, softplus
from tensorweb.tensor import Tensor


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1`, the inverse of the latest result is the very tensor that gave it.
    """

    bijective = False
    domain: Any = constraints.real
    codomain: Any = constraints.real
    sign: Any
    _call: Any
    _inverse: Any
    log_abs_det_jacobian: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("cache_size must be 0 or 1")
        self._cache_size = cache_size
        self._latest: tuple[Any, Any] = (None, None)

    event_dim: Any = property(lambda self: self.domain.event_dim)

    @property
    def inv(self) -> Transform:
        return _Inverse(self)

    def forward_shape(self, shape: Any) -> Any:
        return shape

    def _remember(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._latest = x, y
        return x, y

    def __call__(self, x: Tensor) -> Tensor:
        return self._latest[1] if x is self._latest[0] else self._remember(x, self._call(x))[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._latest[0] if y is self._latest[1] else self._remember(self._inverse(y), y)[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Inverse(Transform):
    def __init__(self, forward: Transform) -> None:
        super().__init__()
        self._forward, self._call, self._inverse = forward, forward._inv_call, forward
        self.domain, self.codomain = forward.codomain, forward.domain
        self.bijective, self.forward_shape = forward.bijective, forward.forward_shape  # type: ignore[method-assign]

    inv: Any = property(lambda self: self._forward)
    sign = property(lambda self: self._forward.sign)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)


class ComposeTransform(Transform):
    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = parts
        self.bijective = all(part.bijective for part in parts)
        if parts:
            rank = max(part.event_dim for part in parts)
            first, last = parts[0].domain, parts[-1].codomain
            self.domain = constraints.independent(first, rank - first.event_dim)
            self.codomain = constraints.independent(last, rank - last.event_dim)

    sign = property(lambda self: prod(part.sign for part in self.parts))

    def forward_shape(self, shape: Any) -> Any:
        return reduce(lambda value, part: part.forward_shape(value), self.parts, shape)

    def _call(self, x: Tensor) -> Tensor:
        return reduce(lambda value, part: part(value), self.parts, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return reduce(lambda value, part: part.inv(value), self.parts[::-1], y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total = sum_last(tw.zeros_like(x), self.event_dim)
        for part in self.parts:
            before, x = x, part(x)
            change = part.log_abs_det_jacobian(before, x)
            total = total + sum_last(change, self.event_dim - part.event_dim)
        return total


identity_transform = ComposeTransform([])


class _Increasing(Transform):
    bijective = True
    sign: Any = 1


class ExpTransform(_Increasing):
    codomain = constraints.positive
    _call = staticmethod(lambda x: x.exp())
    _inverse = staticmethod(lambda y: y.log())
    log_abs_det_jacobian = staticmethod(lambda x, y: x)


class SigmoidTransform(_Increasing):
    codomain = constraints.unit_interval
    _call = staticmethod(lambda x: _off_the_ends(x.sigmoid()))
    _inverse = staticmethod(lambda y: _off_the_ends(y).logit())
    log_abs_det_jacobian = staticmethod(lambda x, y: logsigmoid(x) + logsigmoid(-x))


def _off_the_ends(chance: Tensor) -> Tensor:
    limits = tw.finfo(chance.dtype)
    return chance.clamp(limits.tiny, 1 - limits.eps)


class SoftplusTransform(_Increasing):
    codomain = constraints.positive
    _call = staticmethod(softplus)
    _inverse = staticmethod(lambda y: y + (-(-y).expm1()).log())
    log_abs_det_jacobian = staticmethod(lambda x, y: logsigmoid(x))


class TanhTransform(_Increasing):
    codomain = constraints.interval(-1.0, 1.0)
    _call = staticmethod(lambda x: x.tanh())
    _inverse = staticmethod(lambda y: y.atanh())
    log_abs_det_jacobian = staticmethod(
        lambda x, y: log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)
    )


class PowerTransform(Transform):
    bijective = True
    domain = codomain = constraints.positive

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        [self.exponent] = broadcast_all(exponent)

    sign = property(lambda self: self.exponent.sign())

    def forward_shape(self, shape: Any) -> Any:
        return tw.broadcast_shapes(shape, self.exponent.shape)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(Transform):
    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    sign = property(lambda self: 1 * (self.scale > 0) - 1 * (self.scale < 0))

    def forward_shape(self, shape: Any) -> Any:
        return tw.broadcast_shapes(
            shape, *[getattr(x, "shape", ()) for x in (self.loc, self.scale)]
        )

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_last(broadcast_all(x, self.scale)[1].abs().log(), self.event_dim)
