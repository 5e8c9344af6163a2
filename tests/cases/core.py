"""Promotion, broadcasting, views, in-place writes and matrix products."""

from itertools import product

from tests.table import Case, booleans, floats, integers


def write_through_view(torch, x, y):
    base = x * 2
    row = base[1]
    base[:, 1:3] *= y
    row += y[0]
    return base, row, base.t()[2]


def write_into_constant(torch, x):
    base = torch.zeros(3, 4)
    early = base[:2]
    base[1] = x
    return early * 2, base


def stale_value(torch, x):
    y = x * 2
    z = y * y
    y += 1
    return z


def overlapping_copy(torch, x):
    y = x.clone()
    y[1:] = y[:-1].clone()
    y.mul_(y.clone())
    return y


def leaf_in_place(torch, x):
    x += 1


MIXED = {
    "bool": booleans(3),
    "uint8": integers(3, low=0, high=200, dtype="uint8"),
    "int32": integers(3, dtype="int32"),
    "int64": integers(3),
    "float16": floats(3, dtype="float16"),
    "float32": floats(3),
}

PRODUCTS = [
    ((5,), (5,)),
    ((3, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((7, 9), (9, 13)),
    ((2, 3, 4), (4, 5)),
    ((2, 1, 3, 4), (3, 4, 2)),
    ((3, 0), (0, 4)),
    ((0, 3), (3, 4)),
    ((3, 4), (5, 3)),
]

CASES = [
    Case("broadcast", lambda torch, a, b: a * b - a / 3, floats(2, 1, 3), floats(4, 1), order=2),
    Case(
        "quotient", lambda torch, a, b: (a / b, 2 / b), floats(5), floats(5, low=1, high=2), order=2
    ),
    Case("alpha", lambda torch, a, b: torch.add(a, b, alpha=2.5), floats(4), floats()),
    Case("mismatch", lambda torch, a, b: a + b, floats(2, 3), floats(4)),
    Case("empty", lambda torch, a: (a + 1, a.sum(0), a.sum(1), a.view(4, 0)), floats(0, 4)),
    Case("large integers", lambda torch: (torch.arange(1, 100001).sum(), torch.tensor(2**24) + 1)),
    *[
        Case(f"{a} times {b}", lambda torch, x, y: (x * y, x * y[0]), MIXED[a], MIXED[b], order=0)
        for a, b in product(MIXED, ["bool", "int64", "float32"])
    ],
    *[Case(f"{a} and numbers", lambda torch, x: (x + 3, x * 0.5), MIXED[a]) for a in MIXED],
    Case("strides kept", lambda torch, x: (x.permute(2, 0, 1) * 2).stride(), floats(2, 3, 4)),
    Case("slices", lambda torch, x: (x[1, ::2], x[..., None, -1], x[5:]), floats(3, 5, 2), order=2),
    Case("reshape copies", lambda torch, x: x.t().reshape(-1), floats(3, 4)),
    Case("view refuses", lambda torch, x: x.t().view(-1), floats(3, 4)),
    Case("expand", lambda torch, x: x.unsqueeze(1).expand(2, -1, 3, -1), floats(4, 2)),
    Case("windows", lambda torch, x: x.as_strided((3, 4), (2, 1), 1), floats(12), order=2),
    Case("sums", lambda torch, x: (x.sum(), x.sum(1), x.sum((0, 2), True)), floats(3, 9, 5)),
    Case("write through a view", write_through_view, floats(3, 4), floats(2), order=2),
    Case("write into a constant", write_into_constant, floats(4)),
    Case("stale value", stale_value, floats(3)),
    Case("overlapping copy", overlapping_copy, floats(9)),
    Case("leaf in place", leaf_in_place, floats(3)),
    Case("float into integer", lambda torch, x: x.mul_(0.5), integers(3)),
    *[
        Case(f"matmul {a} {b}", lambda torch, x, y: x @ y, floats(*a), floats(*b), order=2)
        for a, b in PRODUCTS
    ],
    Case("matmul transposed", lambda torch, x, y: x.t() @ y.t(), floats(6, 5), floats(7, 6)),
    Case("matmul integers", lambda torch, x, y: x @ y, integers(3, 4), integers(4, 2)),
]
