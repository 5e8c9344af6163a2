"""The relatives of matmul."""

from tests.table import Case, floats

A, B, BATCH = floats(3, 4), floats(4, 2), floats(2, 3, 3)

EQUATIONS = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "...ij,...jk": [(2, 1, 3, 4), (3, 4, 2)],
    "ii->i": [(3, 3)],
    "iji": [(3, 2, 3)],
    "i,j->ji": [(3,), (4,)],
    "ij,jk,kl,l->i": [(3, 4), (4, 5), (5, 2), (2,)],
    "bij,bjk->bk": [(1, 3, 4), (2, 1, 2)],
    "ij,jk": [(3, 0), (0, 2)],
    "ij,jk->ik": [(3, 4), (3, 2)],
    "ij->k": [(3, 4)],
}


def einsum(equation):
    return lambda torch, *operands: torch.einsum(equation, *operands)


def needs_a_good_order(torch, x):
    if torch.__name__ == "torch":  # it goes from left to right, through 2.5 billion elements
        return x.dot(x) ** 2
    return torch.einsum("i,j,i,j->", x, x, x, x)


CASES = [
    *[Case(e, einsum(e), *[floats(*s) for s in shapes]) for e, shapes in EQUATIONS.items()],
    Case("einsum order", needs_a_good_order, floats(50000), tolerance=1e-3),
    Case("einsum lists", lambda torch, a, b: torch.einsum(a, [0, 1], b, [1, 2], [2, 0]), A, B),
    Case(
        "mm", lambda torch, a, b: (a.mm(b), a.mv(b[:, 0]), a[0].dot(a[1]), a[0].outer(b[0])), A, B
    ),
    Case("matrix times a batch", lambda torch, x: x[0] @ x, BATCH, order=2),
    Case("mm of a batch", lambda torch, a: a.mm(a), BATCH),
    Case(
        "addmm",
        lambda torch, c, a, b: (c.addmm(a, b), c.addmm(a, b, beta=0.5, alpha=2)),
        floats(2),
        A,
        B,
    ),
    Case("addmm skips NaN", lambda torch, a, b: (b[0] / 0).detach().addmm(a, b, beta=0), A, B),
    Case(
        "batches",
        lambda torch, x: (x.bmm(x), x[0].baddbmm(x, x), x[0].addbmm(x, x)),
        BATCH,
        order=2,
    ),
    Case("addmv", lambda torch, a, b: (a[:, 0].addmv(a, b[:, 0]), b.addr(a[0], b[0])), A, B),
    Case(
        "tensordot", lambda torch, x: (torch.tensordot(x, x, ([0, 2], [0, 1])), x.inner(x)), BATCH
    ),
    Case("kron", lambda torch, a, b: (a.kron(b), a[0].kron(b)), A, B),
    Case("cross", lambda torch, x: x.cross(x.flip(0), dim=1), BATCH),
]
