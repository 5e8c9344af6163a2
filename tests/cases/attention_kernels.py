"""Attention without gradients, which a device may do in one kernel: blocks, edges and masks."""

from itertools import product
from math import inf, nan

from tests.table import Case, booleans, floats

# Queries, keys, the depth of each, and the width of the values.
SIZES = [
    (4, 9, 8, 8),
    (5, 1, 1, 1),
    (7, 13, 5, 3),
    (24, 16, 16, 8),
    (25, 33, 7, 19),
    (50, 21, 32, 40),
]


def attend(torch, *tensors, **options):
    return torch.nn.functional.scaled_dot_product_attention(*tensors, **options)


def every_mask(torch, q, k, v, added, allowed):
    allowed[0] = False  # a query that sees nothing
    masks = [None, added, added[:1], added[:, :1], added.mT.contiguous().mT, allowed]
    return [attend(torch, q, k, v, mask) for mask in masks], attend(torch, q, k, v, is_causal=True)


def heads_in_columns(torch, x):
    q, k, v = x.unflatten(-1, (3, 2, 6)).permute(2, 0, 3, 1, 4)
    turned = q.mT.contiguous().mT
    return attend(torch, q, k, v, scale=0.7), attend(torch, turned, k[:1, :1], v[:1, :1], scale=2)


def special_scores(torch, q, k, v):
    mask = torch.zeros(6, 9)
    mask[0, :8], mask[1], mask[2, 3], mask[3, 8], mask[4, 2] = -inf, -1e9, nan, nan, 200
    return attend(torch, q, k, v, mask)


def case(name, function, *inputs):
    return Case(name, function, *inputs, order=0, devices=["wasm"])


CASES = [
    *[
        case(
            f"{dtype} {queries} on {keys}",
            every_mask,
            floats(2, queries, depth, dtype=dtype),
            floats(2, keys, depth, dtype=dtype),
            floats(2, keys, width, dtype=dtype),
            floats(queries, keys, dtype=dtype),
            booleans(queries, keys),
        )
        for dtype, (queries, keys, depth, width) in [
            *product(["float32"], SIZES),
            ("float16", SIZES[2]),
        ]
    ],
    case("heads in columns", heads_in_columns, floats(3, 11, 36)),
    case("special scores", special_scores, floats(6, 4), floats(9, 4), floats(9, 5)),
]
