"""Reductions, scans, softmax and norms."""

import numpy as np

from tests.table import Case, booleans, exactly, floats, integers

TIES = exactly([[1, 3, 3, 0], [2, 2, -1, -1], [5, np.nan, 7, np.nan]])
ZEROS = exactly([[2, 0, 3, 4], [0, 5, 0, 2], [1.5, -2, 3, 0.5]])


def along(name, *dims, **options):
    return lambda torch, x: [getattr(torch, name)(x, dim=dim, **options) for dim in dims]


def whole(*names):
    return lambda torch, x: [getattr(torch, name)(x) for name in names]


CASES = [
    Case(name, along(name, 1, (0, 2)), floats(3, 4, 5), order=2)
    for name in ["sum", "mean", "var", "std", "logsumexp", "amax", "norm"]
]
CASES += [
    Case(name, along(name, 1, -1), floats(2, 5, 3), order=2)
    for name in ["max", "prod", "cumsum", "cumprod", "softmax", "log_softmax"]
]
CASES += [
    Case(f"{name}, empty", along(name, 0), floats(0, 4))
    for name in [
        "sum",
        "mean",
        "prod",
        "var",
        "amax",
        "max",
        "argmin",
        "any",
        "all",
        "logsumexp",
        "cumsum",
        "softmax",
        "norm",
    ]
]
CASES += [
    Case(f"{name}, 0-d", along(name, 0), floats())
    for name in [
        "sum",
        "mean",
        "prod",
        "amax",
        "max",
        "argmin",
        "any",
        "logsumexp",
        "cumsum",
        "cumprod",
        "softmax",
    ]
]
CASES += [
    Case("every axis", whole("sum", "mean", "prod", "max", "min", "var", "argmax"), floats(3, 4)),
    Case("numpy's names", lambda torch, x: x.mean(axis=1, keepdims=True), floats(2, 3)),
    Case("transposed", lambda torch, x: [x.T.sum(0), x.T.argmax(), x.T.softmax(1)], floats(3, 5)),
    Case("integers", whole("sum", "prod", "max", "argmin", "count_nonzero"), integers(2, 4)),
    Case("booleans", whole("sum", "any", "all", "max"), booleans(3, 4)),
    Case("any and all", lambda torch, x: [x.any(1), x.all(0, True)], ZEROS),
    Case("float16", whole("sum", "mean", "std", "max"), floats(40, dtype="float16")),
    Case("a long integer sum", lambda torch: torch.arange(1, 100001).sum()),
    Case("mean of integers", whole("mean"), integers(3)),
    Case("a repeated axis", along("sum", (1, -1)), floats(2, 3)),
    Case("an axis out of range", along("max", 2), floats(2, 3)),
    Case("max of nothing", whole("max"), floats(0)),
    Case("ties and NaN", lambda torch, x: [x.max(1), x.min(1, True), x.argmax(1)], TIES),
    Case("shared gradients", lambda torch, x: [x[:2].amax(1), x[:2].min(), x.max()], TIES),
    Case("max of two", lambda torch, a, b: torch.max(a, b), floats(2, 3), floats(3)),
    Case("fields", lambda torch, x: [x.max(0).indices, x.aminmax(dim=1).min], floats(2, 3)),
    Case("the maximum at each position", lambda torch: torch.eye(88).max(1)),
    Case("products with zeros", lambda torch, x: [x.prod(1), x.cumprod(1)], ZEROS, order=2),
    Case("ignoring NaN", lambda torch, x: [x.nansum(1), x.nanmean(1)], TIES),
    Case("variance beside a large mean", lambda torch, x: (x + 3000).var(), floats(50), order=0),
    Case(
        "corrections",
        lambda torch, x: [x.var(False), x.std(1, False, True), torch.var_mean(x, 0, correction=2)],
        floats(4, 3),
    ),
    Case("flat at zero", lambda torch, x: [x.std(), (x - 2).norm()], exactly([2, 2, 2])),
    Case(
        "masked rows",
        lambda torch, x: [x.softmax(1), x.log_softmax(1), x.logsumexp(1)],
        exactly([[0, -np.inf, 1], [-1e9, -1e9, -1e9], [-np.inf] * 3, [500, 501, -1e9]]),
        order=0,
    ),
    Case("softmax of integers", along("softmax", 0), integers(3)),
    Case("softmax of float16", along("softmax", 1), floats(2, 9, dtype="float16")),
    Case("cumsum of integers", along("cumsum", 1), integers(2, 9, high=2**40)),
    Case("cumsum of booleans", along("cumsum", 0), booleans(9)),
    Case("running extremes", lambda torch, x: [x.cummax(1), x.cummin(0)], TIES),
    Case("logcumsumexp", along("logcumsumexp", 1), floats(2, 5)),
    Case("diff", lambda torch, x: [x.diff(), x.diff(2, 0, prepend=x)], floats(3, 4)),
    Case("trapezoid", lambda torch, y, x: torch.trapezoid(y, x), floats(2, 4), floats(4)),
    Case("gradient", lambda torch, y: torch.gradient(y, spacing=2, edge_order=2), floats(3, 4)),
    Case("p-norms", lambda torch, x: [x.norm(p, 1) for p in (0, 1, 3, np.inf)], ZEROS),
    Case("cdist", lambda torch, a, b: torch.cdist(a, b), floats(2, 3, 4), floats(5, 4)),
    Case("cdist of many", lambda torch, a, b: torch.cdist(a, b), floats(30, 4), floats(5, 4)),
    Case("covariance", whole("cov", "corrcoef"), floats(3, 6)),
]
