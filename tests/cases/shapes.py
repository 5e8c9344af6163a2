"""Splitting, joining, padding, reordering and sorting."""

from tests.table import SPECIAL, Case, exactly, floats, integers

X, IMAGE = floats(3, 4), floats(2, 3, 4, 5)
TIES = integers(3, 20, low=0, high=4, dtype="float32")


def padded(widths, mode):
    return lambda torch, x: torch.nn.functional.pad(x, widths, mode)


def channels_last_is_kept(torch, x):
    x = x.contiguous(memory_format=torch.channels_last)
    return torch.cat([x, x], 1).stride()


CASES = [
    Case(
        "cat", lambda torch, a, b: torch.cat([a, b, a[:, :0], a * a], -1), X, floats(3, 2), order=2
    ),
    Case(
        "cat promotes", lambda torch, a, b: torch.cat([torch.tensor([]), a, b]), X, integers(1, 4)
    ),
    Case("cat mismatch", lambda torch, a, b: torch.cat([a, b]), X, floats(3, 2)),
    Case("cat nothing", lambda torch: torch.cat([])),
    Case("cat channels last", channels_last_is_kept, IMAGE),
    Case("stack", lambda torch, x: [torch.stack([x, x * 2], dim) for dim in (0, 1, -1)], X),
    Case(
        "stacks",
        lambda torch, x: [
            f([x[0], x[1]]) for f in (torch.hstack, torch.vstack, torch.dstack, torch.column_stack)
        ],
        X,
    ),
    Case("split", lambda torch, x: (x.split(3, 1), x.split([1, 0, 2]), x[:0].split(2)), X, order=2),
    Case(
        "chunk",
        lambda torch, x: (x.chunk(3, 1), x.tensor_split(3, 1), x.hsplit([1, 9]), x.unbind(1)),
        X,
    ),
    Case("flip", lambda torch, x: (x.flip(0, 1), x.t().flip([1]), x[:0].flip(1), x.rot90()), X),
    Case("roll", lambda torch, x: (x.roll(5), x.roll((1, -2), (0, 1))), X),
    Case("repeat", lambda torch, x: (x.repeat(2, 1, 3), x.tile(2), x.repeat(0, 1)), X),
    Case("windows", lambda torch, x: (x.unfold(3, 3, 1) ** 2, x.unfold(2, 1, 2)), IMAGE, order=2),
    Case("view before the storage", lambda torch, x: x.as_strided((0,), (1,), -5), X),
    Case("view past the storage", lambda torch, x: x.as_strided((2, 2), (11, 1)), X),
    Case("diagonal", lambda torch, x: (x.diagonal(1, 3, 1), x.diagonal(-9)), IMAGE),
    Case("diag", lambda torch, x: (x.diag(-1), x[0].diag(1), x.diag_embed(1, 2, 0), x.trace()), X),
    Case("triangles", lambda torch, x: (x.tril(), x.mT.triu(1), (x > 0).tril(-2)), IMAGE),
    Case(
        "eye",
        lambda torch, x: (torch.eye(2, 3), torch.block_diag(x, x[0]), x.clone().fill_diagonal_(2)),
        X,
    ),
    Case(
        "move axes", lambda torch, x: (x.movedim((0, 1), (-1, 0)), x.unflatten(2, (-1, 2))), IMAGE
    ),
    Case("meshgrid", lambda torch, x: torch.meshgrid(x[0], x[:, 0], indexing="xy"), X),
    *[
        Case(f"pad {mode} {widths}", padded(widths, mode), IMAGE)
        for mode in ("constant", "reflect", "replicate", "circular")
        for widths in [(2, 1, 0, 3), (-1, 2, 1, -1), (6, 0, 0, 0)]
    ],
    Case("pad empty", padded((1, 1, 1, 0), "constant"), floats(0, 4)),
    Case(
        "sort",
        lambda torch, x: (x.sort(stable=True), x.sort(dim=0, descending=True, stable=True)),
        TIES,
    ),
    Case(
        "sort special",
        lambda torch, x: (x.argsort(stable=True), x.topk(3), x.topk(12, largest=False)[0]),
        exactly(SPECIAL),
        order=0,
    ),
    Case(
        "topk",
        lambda torch, x: (x.topk(1), x.topk(2, 1), x.topk(3, largest=False), x.topk(0)),
        IMAGE,
    ),
    Case(
        "topk of int64",
        lambda torch, x: (x.topk(5)[0], x.topk(3, 0, False)[0], x.sort()[0]),
        integers(3, 20),
    ),
    Case("topk too many", lambda torch, x: x.topk(5), X),
    Case("ranks", lambda torch, x: (x.kthvalue(2, 0), x.median(), x.median(1, True)), X),
    Case(
        "median with NaN", lambda torch, x: (x.median(), x.nanmedian()), exactly(SPECIAL), order=0
    ),
    Case(
        "unique",
        lambda torch, x: (
            x.unique(True, True, True),
            x[:, :2].unique(dim=0),
            x.unique_consecutive(True),
        ),
        TIES,
        order=0,
    ),
    Case(
        "bincount",
        lambda torch, x: (x[0].long().bincount(), x[0].long().bincount(x[1], 9), x.histc(3)),
        TIES,
        order=0,
    ),
    Case(
        "searchsorted",
        lambda torch, x: (
            torch.searchsorted(x.sort()[0], x),
            torch.bucketize(x, x[0].sort()[0], right=True),
        ),
        TIES,
        order=0,
    ),
    Case("isin", lambda torch, x: (torch.isin(x, x[0]), torch.isin(x, x[1, :3])), integers(3, 20)),
    Case("mode", lambda torch, x: x.mode().values, TIES, order=0),
    Case(
        "quantile",
        lambda torch, x: (x.quantile(0.3), x.quantile(torch.tensor([0.1, 1]), 0, True)),
        X,
    ),
]
