"""Samples of the standard gamma distribution, which can be differentiated by its concentration.

They are kept as logarithms, because a small concentration gives values that underflow.
"""

from __future__ import annotations

import tensorweb as tw
from tensorweb.core.dtypes import DType
from tensorweb.formula.exponential import log as logarithm
from tensorweb.formula.exponential import log1p
from tensorweb.formula.expression import Expr, sqrt, where
from tensorweb.formula.random import Stream
from tensorweb.ops.random import draw
from tensorweb.tensor import Tensor

_ATTEMPTS = 5  # each succeeds 95 times in 100 or more often; if all fail, the mode stands in
_STEP = 0.3


def _log_sample(stream: Stream, dtype: DType, concentration: Expr) -> Expr:
    """Marsaglia and Tsang's method for `concentration + 1`, then a factor that lowers it by 1."""
    wide = concentration.dtype
    center = concentration + 2 / 3
    result = center - center
    for _ in range(_ATTEMPTS):
        normal = stream.normal(wide)
        t = normal / sqrt(9 * center)
        log_cube = 3 * log1p(t)
        excess = normal * normal / 2 + center * (log_cube - t * (3 + t * (3 + t)))
        result = where((t > -1) & (-stream.exponential(wide) < excess), log_cube, result)
    return result + logarithm(center) - stream.exponential(wide) / concentration


def _slope(concentration: Tensor, log_sample: Tensor) -> Tensor:
    """How fast a sample's logarithm moves with the concentration, if its quantile stays."""
    a, log_x = concentration.unsqueeze(-1), log_sample.unsqueeze(-1)
    x, n = log_x.exp(), tw.arange(48, dtype=a.dtype, device=a.device)
    # For small x, the power series of the distribution function, differentiated term by term.
    terms = (x / (a + n)).where(n > 0, 1 / a).cumprod(-1)
    series = terms * ((a + n + 1).digamma() - log_x)
    # Otherwise, an integral of the score from x into the nearer tail, on a logarithmic grid.
    width = (n * _STEP - 10.5).exp() / ((x - a).abs() + x.sqrt())
    s = width.where(x > a, -width)
    integral = _STEP * s * (log_x + s - a.digamma()) * (a * s - x * s.expm1()).exp()
    return series.where(x < 2, integral).sum(-1)


def log_standard_gamma(concentration: Tensor) -> Tensor:
    fixed = concentration.detach()
    sample = draw(_log_sample, fixed._layout.packed(), None, fixed)
    if not (concentration.requires_grad and tw.is_grad_enabled()):
        return sample
    return sample + (concentration - fixed) * _slope(fixed, sample)
