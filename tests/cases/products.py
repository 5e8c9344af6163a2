"""The relatives of matmul."""

from tests.table import Case, floats

A, B, BATCH = floats(3, 4), floats(4, 2), floats(2, 3, 3)

CASES = [
    Case(
        "mm", lambda torch, a, b: (a.mm(b), a.mv(b[:, 0]), a[0].dot(a[1]), a[0].outer(b[0])), A, B
    ),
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
