"""Making tensors, printing them, copying them, and asking about them."""

import copy
import pickle
from functools import partial

import numpy as np

from tests.table import SPECIAL, Case, booleans, exactly, floats, integers

X = floats(3, 4)

PRINTED = {
    "fractions": floats(2, 3, 11),
    "whole": integers(5, 30, low=-999, high=999, dtype="float32"),
    "special": exactly(SPECIAL),
    "only special": exactly([np.nan, 0, -np.inf]),
    "small": exactly([1e-5, 2e-5]),
    "wide range": exactly([[1, 2000], [0, -3]]),
    "long": floats(2000, low=1, high=99),
    "long in part": floats(8, 2, 70, low=-1, high=-0.1),
    "half": floats(4, low=1, high=2, dtype="float16"),
    "integers": integers(40, 40, low=-200, high=9),
    "bytes": integers(33, low=0, high=255, dtype="uint8"),
    "flags": booleans(2, 14),
    "number": floats(),
    "whole number": exactly(3),
    "empty": floats(0),
    "empty integers": integers(2, 0),
}


def printed_with_options(torch, x):
    texts = []
    try:
        for options in [{"precision": 2, "sci_mode": True}, {"sci_mode": False, "linewidth": 30}]:
            torch.set_printoptions(**options)
            texts.append(repr(x * 1000))
        torch.set_printoptions(profile="short", threshold=5)
        return texts, repr(x)
    finally:
        torch.set_printoptions(profile="default")


def copies_share_as_originals_do(torch, x):
    x = x.detach().clone()
    x.note = ["kept"]
    whole, row = copy.deepcopy([x, x[1]])
    row.zero_()
    return x, whole, whole.note, whole.note is x.note, copy.copy(x).data_ptr() == x.data_ptr()


def copies_keep_gradients(torch, x):
    leaf = x.detach().requires_grad_()
    (leaf * leaf).sum().backward()
    twin, loaded = copy.deepcopy(leaf), pickle.loads(pickle.dumps(leaf))
    return twin.grad, twin.requires_grad, twin.is_leaf, loaded.detach(), loaded.requires_grad


def subclass(torch, x):
    class Tagged(torch.Tensor):
        pass

    tagged = x.detach().as_subclass(Tagged)
    return repr(tagged), isinstance(Tagged([1, 2]), Tagged), tagged + 1


def reshaped_in_place(torch, x):
    y = x * 2
    row = y[1]
    y.t_().unsqueeze_(0)
    y[0, 2] *= 3
    return y.squeeze_(), row, x.detach().clone().resize_(2, 2)


def constructors(torch):
    made = torch.Tensor([[1, 2]]), torch.LongTensor([3.0]), torch.FloatTensor(np.arange(3))
    sized = torch.Tensor(2, 3), torch.Tensor(), torch.IntTensor(torch.Size([4])), made[1].new(2)
    checks = isinstance(made[1], torch.LongTensor), isinstance(made[0], torch.LongTensor)
    return made, [(x.shape, x.dtype) for x in sized], checks, made[0].type(torch.LongTensor)


def is_close(pair, torch, x):
    return torch.testing.assert_close(*pair(x))


CASES = [
    *[Case(f"print {name}", lambda torch, x: repr(x), values) for name, values in PRINTED.items()],
    Case(
        "print history",
        lambda torch, x: [str(y) for y in (x + 1, x[0], x[:, :2], x.t(), x @ x.T)],
        X,
    ),
    Case("print results", lambda torch, x: repr(x.sort()), X),
    Case("print options", printed_with_options, floats(6, 5, low=1, high=2)),
    Case("format", lambda torch, x: f"{x[0, 0]:8.2f} {x.long()[0, 1]} {x[1]}", X),
    Case("format a vector", lambda torch, x: f"{x:.2f}", X),
    Case("deepcopy", copies_share_as_originals_do, X),
    Case("deepcopy of a result", lambda torch, x: copy.deepcopy(x * 2), X),
    Case("copies keep gradients", copies_keep_gradients, X),
    Case("subclass", subclass, X),
    Case("constructors", constructors),
    Case("reshaped in place", reshaped_in_place, X),
    Case("bits", lambda torch, x: (x.view(torch.int32), x.view(torch.uint8)), X, order=0),
    Case("limits", lambda torch: (repr(torch.finfo(torch.half)), repr(torch.iinfo(torch.int32)))),
    Case(
        "promotion to complex",
        lambda torch: [
            str(torch.promote_types(x, torch.cfloat)) for x in (torch.double, torch.int)
        ],
    ),
    Case("protocols", lambda torch, x: (3 in x, 99 in x, reversed(x), [*x]), integers(4, 9)),
    Case(
        "nested data",
        lambda torch, x: torch.tensor([[x[0], 1], [x[1:2], np.float32(2)]]),
        integers(2),
    ),
    Case("Python types", lambda torch, x: (x.to(int), torch.ones(2, dtype=bool)), X),
    Case("numpy interchange", lambda torch, x: (np.sin(x), x @ np.ones(4, "float32")), X, order=0),
    Case("ragged data", lambda torch: torch.tensor([[1], [2, 3]])),
    Case("overflow", lambda torch, x: x.half().masked_fill(x > 0, -1e9), X),
    Case(
        "ranges",
        lambda torch: (
            torch.arange(-1, 1, 0.1),
            torch.arange(2**40, 2**40 + 3),
            torch.arange(5.0, 0, -2),
        ),
        tolerance=1e-7,
    ),
    Case(
        "linspace",
        lambda torch: [torch.linspace(-3.3, 7, n) for n in (0, 1, 2, 50)],
        tolerance=1e-7,
    ),
    Case(
        "logspace",
        lambda torch: (
            torch.logspace(-2, 3, 7),
            torch.hann_window(6),
            torch.blackman_window(5, False),
        ),
    ),
    *[
        Case(f"assert_close, {name}", partial(is_close, pair), X, order=0)
        for name, pair in {
            "nested": lambda x: ({"a": [x, 1]}, {"a": [x + 1e-6, 1]}),
            "far": lambda x: (x, x + 1e-3),
            "dtypes": lambda x: (x.round(), x.round().long()),
            "shapes": lambda x: (x, x[None]),
            "NaN": lambda x: (x * np.nan, x * np.nan),
            "large integers": lambda x: (x.long() + 2**60, x.long() + 2**60 + 1),
        }.items()
    ],
]
