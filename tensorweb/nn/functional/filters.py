"""The weights that resampling gives to the neighbours of a point, as formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tensorweb.formula.expression import Expr, where


class Filter(NamedTuple):
    """A weight for each distance up to `radius`."""

    radius: int
    weight: Callable[[Expr], Expr]

    def at(self, fraction: Expr, offset: Expr) -> Expr:
        """The weight of the sample `offset` steps from the one just before a point."""
        # Unlike abs(), this has a slope where the point lies on a sample.
        return self.weight(where(offset <= 0, fraction - offset, offset - fraction))


def _cubic(a: float) -> Filter:
    """Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`."""

    def weight(d: Expr) -> Expr:
        return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)

    return Filter(2, weight)


LINEAR = Filter(1, lambda distance: 1 - distance)
CUBIC = _cubic(-0.75)
PILLOW_CUBIC = _cubic(-0.5)
