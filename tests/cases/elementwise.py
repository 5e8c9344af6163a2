"""Arithmetic, rounding, comparison, logic and the transcendental functions."""

import numpy as np

from tests.table import SPECIAL, Case, booleans, exactly, floats, integers

PAIRS = exactly([[value] for value in SPECIAL]), exactly(SPECIAL)


def calling(*names, **options):
    return lambda torch, *inputs: [getattr(torch, name)(*inputs, **options) for name in names]


# For each function of one float: the interval on which its gradients are compared.
DOMAINS = {
    (-3, 3): "exp exp2 expm1 sigmoid tanh sinh cosh asinh sin cos atan erf erfc sinc abs square",
    (0.2, 4): "sqrt rsqrt reciprocal log log2 log10 log1p lgamma digamma",
    (0.1, 0.9): "tan asin acos atanh erfinv logit",
    (1.2, 4): "acosh",
}
SECOND_ORDER = {"exp", "sigmoid", "tanh", "sqrt", "log", "sin", "erf", "square"}

CASES = [
    Case(name, calling(name), floats(7, low=low, high=high), order=1 + (name in SECOND_ORDER))
    for (low, high), names in DOMAINS.items()
    for name in names.split()
]
CASES += [
    Case(f"{name}, special values", calling(name), exactly(SPECIAL), order=0)
    for name in " ".join(DOMAINS.values()).split()
    if name != "sinc"
]
CASES += [
    Case(f"{name}, special pairs", calling(name), *PAIRS, order=0)
    for name in [
        "pow",
        "atan2",
        "hypot",
        "maximum",
        "minimum",
        "fmax",
        "fmin",
        "copysign",
        "xlogy",
        "logaddexp",
    ]
]
CASES += [
    Case(name, calling(name), floats(3, 1, low=0.5, high=3), floats(4, low=0.5, high=2), order=2)
    for name in ["pow", "atan2", "hypot", "maximum", "fmod", "remainder", "xlogy", "logaddexp"]
]
CASES += [
    Case("float64", calling("exp", "sin", "erf", "log1p"), floats(5, dtype="float64"), order=0),
    Case("float16", calling("exp", "tanh", "floor"), floats(5, dtype="float16")),
    Case("integers become floats", calling("sqrt", "sigmoid"), integers(5, low=0)),
    Case("0-d", calling("exp", "abs", "sign"), floats()),
    Case("empty", calling("exp", "abs", "isnan"), floats(0, 4)),
    Case(
        "rounding",
        calling("floor", "ceil", "trunc", "round", "frac", "sign"),
        exactly([0.5, 1.5, 2.5, -0.5, -1.5, 3.7, -3.7, 0, 2**23 + 1]),
    ),
    Case("rounding integers", calling("floor", "round", "sign", "abs"), integers(6, dtype="int8")),
    Case("decimals", lambda torch, x: [(x * 99).round(decimals=n) for n in (1, -1)], floats(6)),
    Case(
        "powers of a number",
        lambda torch, x: [x**2, x**3, x**0.5, x**-1, x**-0.5, x**0, x**1.7, 2**x],
        floats(5, low=0.3, high=2),
    ),
    Case("second derivative of a cube", lambda torch, x: x**3, floats(5), order=2),
    Case("powers at zero", lambda torch, x: [x**2, x**2.5, x ** x.detach()], exactly([0, 1])),
    Case("integer powers", lambda torch, x: [x**2, x**0.5, 2**x], integers(6, low=0, high=40)),
    Case("negative integer power", lambda torch, x: x**-1, integers(2)),
    Case(
        "integer quotients",
        lambda torch, a, b: [a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // 3],
        exactly([[7], [-7], [2**40 + 1], [0]], "int64"),
        exactly([2, -2, 7, -1], "int64"),
    ),
    Case(
        "float quotients",
        lambda torch, a, b: [a // b, a % b, a.div(b, rounding_mode="trunc")],
        exactly([[7], [-7.5], [1], [0], [np.inf], [12345.678]]),
        exactly([2, -2, 0.1, 0, np.inf]),
        order=0,
    ),
    Case("integer division by 0", lambda torch, x: x // 0, integers(2)),
    Case("integer remainder by zeros", lambda torch, x: x % (x * 0), integers(2)),
    Case("unknown rounding mode", lambda torch, x: x.div(2, rounding_mode="up"), floats(2)),
    Case("float alpha for integers", lambda torch, x: x.add(x, alpha=0.5), integers(2)),
    Case(
        "three operands",
        lambda torch, a, b, c: [a.lerp(b, c), a.addcmul(b, c, value=2), a.addcdiv(b, c, value=3)],
        floats(2, 3),
        floats(3),
        floats(2, 1, low=0.2, high=0.9),
    ),
    Case(
        "clamp",
        lambda torch, x: [x.clamp(-1, 1), x.clamp(min=0), x.clip(max=0.5), x.clamp(1, -1)],
        exactly([-2, -1, 0, 0.5, 1, 3, np.nan]),
    ),
    Case("clamp by tensors", lambda torch, x, a: x.clamp(a, a + 1), floats(3, 4), floats(4)),
    Case("clamp integers", lambda torch, x: [x.clamp(-2, 3), x.clamp(max=0.5)], integers(6)),
    Case("clamp without bounds", lambda torch, x: x.clamp(), floats(2)),
    Case("nan_to_num", lambda torch, x: [x.nan_to_num(), x.nan_to_num(1, 2, 3)], exactly(SPECIAL)),
    Case(
        "in place",
        lambda torch, x: (x * 1).mul_(x).add_(1).log_().clamp_(max=1).pow_(2).sigmoid_(),
        floats(6),
    ),
    Case("in place, losing the type", lambda torch, x: x.sqrt_(), integers(2)),
    Case("comparisons", lambda torch, a, b: [a == b, a != b, a < b, a >= b, a > 0], *PAIRS),
    Case("comparing float16", lambda torch, x: x == 0.1, exactly([0.1, 0.2], "float16")),
    Case("comparing long integers", lambda torch, x: x > 2**40, exactly([2**40 + 1, 5], "int64")),
    Case("comparing with None", lambda torch, x: [x == None, x != None], floats(2)),  # noqa: E711
    Case("tests", calling("isnan", "isinf", "isfinite", "isposinf", "signbit"), exactly(SPECIAL)),
    Case("tests of integers", calling("isnan", "isfinite", "signbit"), integers(4)),
    Case("logic", calling("logical_and", "logical_or", "logical_xor"), integers(9), booleans(9)),
    Case("masks", lambda torch, a, b: [~a, a & b, a | b, a ^ b, a + b], booleans(9), booleans(9)),
    Case(
        "bits",
        lambda torch, a, n: [~a, a & n, a << n, a >> n],
        exactly([[-5], [2**40 + 3]], "int64"),
        exactly([0, 3, 33, 64, -1], "int64"),
    ),
    Case("bits of floats", lambda torch, x: x & x, floats(2)),
    Case(
        "closeness",
        lambda torch, a, b: [
            a.isclose(b, 0.1, 0.5),
            a.isclose(b, equal_nan=True),
            torch.allclose(b, b),
            torch.allclose(b, b, equal_nan=True),
            torch.equal(a[:5], a[:5]),
            torch.equal(a, b),
        ],
        *PAIRS,
    ),
    Case("ndtri", lambda torch, p: torch.special.ndtri(p), exactly([1e-30, 1e-5, 0.1, 0.6, 1, 2])),
    Case("frexp", calling("frexp"), exactly([*SPECIAL, 3e-20]), order=0),
    Case("nextafter", lambda torch, a, b: (a.nextafter(b) - a) * 2**23, floats(4), floats(4)),
    Case("gcd", calling("gcd", "lcm"), *[integers(9, low=-99, high=99, dtype="int32")] * 2),
    Case(
        "torch.special",
        lambda torch, x: [getattr(torch.special, n)(x) for n in ("ndtr", "log_ndtr", "entr")],
        floats(7, low=-8, high=4),
        order=0,
    ),
]
