"""`torch.special`: special functions under SciPy's names."""

from __future__ import annotations

from math import inf, pi, sqrt
from typing import Any

from tensorweb.core.names import nothing_more
from tensorweb.formula import exponential, expression, special
from tensorweb.formula.expression import Expr, eq, where
from tensorweb.formula.floats import with_sign
from tensorweb.formula.function import function
from tensorweb.ops.elementwise import binary, unary
from tensorweb.ops.pointwise import floating
from tensorweb.ops.registry import FUNCTIONS
from tensorweb.ops.transcendental import times_logarithm

__getattr__ = nothing_more(__name__)

_SAME_NAMES = (
    "digamma erf erfc erfinv exp2 expm1 log1p log_softmax logit logsumexp polygamma round sinc "
    "softmax xlogy"
)
_OTHER_NAMES = {
    "expit": "sigmoid",
    "gammaln": "lgamma",
    "multigammaln": "mvlgamma",
    "psi": "digamma",
}
globals().update({name: FUNCTIONS[name] for name in _SAME_NAMES.split()})
globals().update({name: FUNCTIONS[ours] for name, ours in _OTHER_NAMES.items()})

_HERE_ONLY: dict[str, Any] = {"function": False, "method": False, "in_place": False}


@function(lambda grad, result, x: grad * -(1 + exponential.log(x)))
def _entropy(x: Expr) -> Expr:
    return where(x < 0, -inf, where(eq(x, 0), 0, -x * exponential.log(x)))


@function(lambda grad, result, x: grad * sqrt(2 / pi) / special.erfcx(x * -sqrt(0.5)))
def _log_normal_cdf(x: Expr) -> Expr:
    t = x * sqrt(0.5)
    lower_tail = exponential.log(special.erfcx(-t) / 2) - t * t
    return where(x < -1, lower_tail, exponential.log1p(-special.erfc(t) / 2))


@function(lambda grad, result, p: grad * sqrt(2 * pi) * exponential.exp(result * result / 2))
def _normal_quantile(p: Expr) -> Expr:
    """In the tails, where `2p - 1` loses digits, Newton's method solves `erfc(x) = 2p`."""
    area = 2 * expression.minimum(p, 1 - p)
    log_area, central = exponential.log(area), special.erfinv(1 - area)
    far = expression.sqrt(-log_area - exponential.log(-pi * log_area - 5) / 2)
    x = where(area < 1e-4, far, central)
    for _ in range(p.dtype.itemsize // 4 + 1):
        scaled = special.erfcx(x)
        x = x + (exponential.log(scaled) - x * x - log_area) * scaled * (sqrt(pi) / 2)
    return sqrt(2) * with_sign(where((area > 0) & (area < 0.25), x, central), p - 0.5)


entr = unary("entr", _entropy, floating, **_HERE_ONLY)
erfcx = unary("erfcx", special.erfcx, floating, reuses_result=True, **_HERE_ONLY)
ndtr = unary("ndtr", lambda x: special.erfc(x * -sqrt(0.5)) / 2, floating, **_HERE_ONLY)
log_ndtr = unary("log_ndtr", _log_normal_cdf, floating, **_HERE_ONLY)
ndtri = unary("ndtri", _normal_quantile, floating, reuses_result=True, **_HERE_ONLY)
xlog1py = binary("xlog1py", times_logarithm(exponential.log1p, 1), floating, **_HERE_ONLY)
