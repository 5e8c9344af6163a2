"""Square brackets, gather, scatter and masks."""

import numpy as np

from tests.table import Case, booleans, exactly, floats, integers

ALL = slice(None)

KEYS = {
    "list": [2, 0, -1, 0],
    "pairs": ([0, 2], [1, -1]),
    "middle": (ALL, [[0, 1], [3, 3]]),
    "apart": ([0, 1], ALL, [4, 2]),
    "integer first": (1, ALL, [4, 2]),
    "ellipsis": (..., None, [1, 3]),
    "broadcast": ([[0], [2]], [1, 2, 3], slice(1, None, 2)),
    "array": np.array([1, 0]),
    "mask": [True, False, True],
    "mask and list": ([True, False, True], ..., [1, 2]),
    "true": (True, 0),
    "false": (ALL, False),
    "empty": [],
    "out of bounds": [3],
    "too many": (0, 0, 0, [0]),
    "short mask": [True, False],
    "mismatch": ([0, 1], [0, 1, 2]),
    "float": 1.5,
    "backwards": slice(None, None, -1),
}


def assign(key):
    def case(torch, x, value):
        y, z = x.clone(), x.clone()
        y[key] = value
        z[key] = 7
        return y, z

    return case


def assign_under_mask(torch, x, row):
    y, z = x.clone(), x.clone()
    y[x > 0] = 0
    y[:, row > 0] = row[0]
    y[x < -1] = torch.tensor(3)
    z[x > 0] *= 2
    z[x[:, 0] > 0] = row
    return y, z


def reads_in_a_loop(torch, x):
    steps = [x[t] * x[t - 1] for t in range(len(x))]
    return sum(steps) + sum(row * row for row in x) + x.sum(0)


def writes_in_a_loop(torch, x):
    out = torch.zeros(4, 3)
    for t in range(1, 4):
        out[t] = out[t - 1].clone() * x[t] + x[0]
    return out


def large_table(torch, index):
    table = torch.arange(71194 * 32, dtype=torch.int32).view(-1, 32)
    return table[index].sum(), table.index_add(0, index, table[:1000]).sum()


def reduced(reduce, include_self):
    def case(torch, x, index, src):
        return x.scatter_reduce(1, index, src, reduce, include_self=include_self)

    return case


X, INDEX = floats(3, 4), integers(3, 5, low=0, high=3)
ROWS, PERMUTED = exactly([2, 0, 2], "int64"), exactly([[3, 0], [1, 2]], "int64")
TIES = exactly([[0, 1, 1, 2, 0], [2, 2, 2, 0, 3], [1, 1, 3, 3, 3]])

CASES = [
    *[Case(f"read {n}", lambda torch, x, k=k: x[k], floats(3, 4, 5)) for n, k in KEYS.items()],
    *[
        Case(f"assign {name}", assign(key), floats(3, 4, 5), floats(1))
        for name, key in KEYS.items()
        if name not in ("list", "middle")
    ],
    Case(
        "tensor keys", lambda torch, x, i: (x[i], x[i[0], : i[2]], x[:, i.int()]), X, ROWS, order=2
    ),
    Case("read under a mask", lambda torch, x: (x[x > 0], x.masked_select(x[0] > 0)), X),
    Case("assign under a mask", assign_under_mask, X, floats(4), order=2),
    Case("reads in a loop", reads_in_a_loop, floats(4, 3), order=2),
    Case("writes in a loop", writes_in_a_loop, floats(4, 3), order=2),
    Case("large table", large_table, integers(1000, low=0, high=71194)),
    Case("accumulate", lambda torch, x, i, v: x.index_put((i,), v, True), X, ROWS, floats(4)),
    Case("gather", lambda torch, x, i: (x.gather(1, i), x.gather(0, i[:2, :3])), X, INDEX, order=2),
    Case("gather negative", lambda torch, x, i: x.gather(1, i - 1), X, INDEX),
    Case("gather too large", lambda torch, x, i: x.gather(0, i), X, INDEX),
    Case("take", lambda torch, x, i: (x.t().take(i - 1), x.take_along_dim(i[:1], 1)), X, INDEX),
    Case("scatter", lambda torch, x, i, v: x.scatter(1, i, v), X, PERMUTED, floats(2, 2), order=2),
    Case("scatter a number", lambda torch, x, i: x.scatter(1, i, 2.5), X, INDEX),
    Case("scatter add", lambda torch, x, i, v: x.scatter_add(1, i, v), X, INDEX, floats(3, 5)),
    Case("scatter flags", lambda torch, x, i: x.scatter(1, i, True), booleans(3, 4), INDEX),
    *[
        Case(f"scatter {reduce} {own}", reduced(reduce, own), X, INDEX, TIES)
        for reduce, own in [("prod", True), ("mean", False), ("amax", False), ("amin", True)]
    ],
    Case(
        "index select", lambda torch, x, i: (x.index_select(1, i), x.index_select(0, i[0])), X, ROWS
    ),
    Case("index add", lambda torch, x, i: x.index_add(0, i, x * x, alpha=2), X, ROWS, order=2),
    Case("index copy", lambda torch, x, i: x.index_copy(1, i[:2], x[:, 1:3] * 2), X, ROWS),
    Case("index fill", lambda torch, x, i: x.index_fill(1, -i, 3), X, ROWS),
    Case(
        "where",
        lambda torch, x, y: (torch.where(x > 0, x, y), torch.where(x > 0, 1, 0.5)),
        X,
        floats(4),
    ),
    Case("masked fill", lambda torch, x, m: x.masked_fill(m, -np.inf), X, booleans(4)),
    Case("masked scatter", lambda torch, x, m: x.masked_scatter(m, x * 2), X, booleans(4)),
    Case(
        "nonzero", lambda torch, m: (m.nonzero(), torch.where(m), m[0, 0].nonzero()), booleans(3, 4)
    ),
    Case(
        "repeat interleave",
        lambda torch, x, i: (
            x.repeat_interleave(2, 1),
            x.repeat_interleave(i, 0),
            x.repeat_interleave(2),
        ),
        X,
        ROWS,
    ),
]
