"""Matrix products at the edges of tiles and blocks, and on both sides of each change of method."""

from itertools import product

from tests.table import Case, floats, integers

TUNED = ["wasm"]

# Rows, depth and columns.
SIZES = [
    *[(rows, 9, 11) for rows in range(1, 16)],
    *[(rows, 9, 16) for rows in range(3, 16)],
    *[(7, depth, 9) for depth in (1, 2, 3, 4, 5, 8, 13)],
    *[(13, 6, columns) for columns in (1, 2, 4, 5, 7, 8, 16, 17)],
    *[(rows, 150, 141) for rows in (1, 2, 3, 4, 5)],
    *[(141, 150, columns) for columns in (1, 2, 3, 4, 5)],
    (1, 2051, 1),
    (1, 7, 2100),
    (97, 128, 128),
    (49, 129, 128),
    (200, 17, 300),
    (25, 1024, 72),
    (25, 1025, 72),
    (9, 1100, 40),
]


def every_transposition(torch, a, b):
    turned_a, turned_b = a.mT.contiguous().mT, b.mT.contiguous().mT
    return a @ b, a @ turned_b, turned_a @ b, turned_a @ turned_b


def with_gaps(torch, a, b):
    return a[::2, 1::3] @ b[::3, 1::2], a[:1, 1::3] @ b[::3, 1::2], a[:, :1].expand(-1, 90) @ b


def operands(dtype, *shapes):
    if dtype.startswith("float"):
        return [floats(*shape, low=-1, high=1, dtype=dtype) for shape in shapes]
    bound = 2**40 if dtype == "int64" else 200
    return [integers(*shape, low=-bound, high=bound, dtype=dtype) for shape in shapes]


def case(name, function, dtype, *shapes):
    return Case(name, function, *operands(dtype, *shapes), order=0, devices=TUNED)


CASES = [
    *[
        case(f"{m}x{k}x{n}", every_transposition, "float32", (m, k), (k, n))
        for m, k, n in dict.fromkeys(SIZES)
    ],
    *[
        case(f"{dtype} {m}x{k}x{n}", every_transposition, dtype, (m, k), (k, n))
        for dtype, (m, k, n) in product(
            ["float64", "float16", "int64", "int32", "int16", "int8", "uint8"],
            [(1, 11, 7), (7, 11, 7), (45, 51, 43)],
        )
    ],
    *[
        case(f"batches {a} {b}", every_transposition, "float32", a, b)
        for a, b in [
            ((63, 3, 3), (63, 3, 3)),
            ((64, 4, 4), (64, 4, 4)),
            ((64, 1, 2, 5), (3, 5, 1)),
            ((64, 4, 5), (64, 5, 4)),
            ((2, 3, 31, 40), (2, 3, 40, 29)),
            ((2, 1, 31, 140), (3, 140, 130)),
            ((31, 140), (3, 140, 130)),
            ((4, 1, 33), (4, 33, 70)),
        ]
    ],
    case("gaps", with_gaps, "float32", (70, 90), (90, 120)),
]
