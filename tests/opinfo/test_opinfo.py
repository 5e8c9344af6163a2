"""PyTorch's own operator samples, for every operation that tensorweb has, on every device.

A case passes or raises, and none may give a wrong result. To work on a few operations:

    pytest tests/opinfo -k desktop --ops "gather,conv2d,linalg.*" --samples 50 -s

`--full` runs every sample, and `-s` shows the pass rate and what was raised.
"""

import pickle
import sys
from collections import Counter
from copy import deepcopy
from importlib import import_module
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorweb as tw
from tests.opinfo.calls import Values
from tests.opinfo.samples import drawn_cases, offered_operations
from tests.table import Case, compare, outcome

TESTS = Path(__file__).parents[1]

SHORT_DRAW = 4  # samples of each operation, unless the command line asks for more

# For each target: its device, and one in how many cases of the short draw it runs. Shaders compile
# slowly on a software renderer, so that gets the fewest.
TARGETS = {"desktop": ("cpu", 1), "cpu": ("cpu", 9), "wasm": ("wasm", 3), "webgl": ("webgl", 9)}
WIDER = {"float16": "float64", "float32": "float64", "int8": "int32", "uint8": "int32"}
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-7}


def run_pickled(root, pickled, device):
    sys.path[:] = dict.fromkeys([*sys.path, root])
    table = import_module("tests.table")
    return [table.outcome(case, tw, device) for case in pickle.loads(pickled)]


def arrays_in(seen):
    arrays = {label: x["values"] if isinstance(x, dict) else x for label, x in seen.items()}
    return {label: x for label, x in arrays.items() if isinstance(x, np.ndarray)}


def base_tolerance(case, expected):
    arrays = [make.array for make in case.inputs] + list(arrays_in(expected).values())
    return max((TOLERANCES.get(array.dtype.name, 0) for array in arrays), default=0)


@np.errstate(all="ignore")
def allow_for_rounding(case, actual, expected, tolerance):
    """What to expect, and the tolerance, once PyTorch's own rounding errors are counted.

    Its result in wider dtypes shows them. An element may agree with that one instead, and a
    sensitive case may err a few times as much as PyTorch does.
    """
    arrays = [make.array for make in case.inputs]
    wide = [Values(x.astype(WIDER.get(x.dtype.name, x.dtype))) for x in arrays]
    wide_case = Case(case.name, case.function, *wide, order=case.order)
    if {x.dtype.name for x in arrays_in(expected).values() if x.dtype.kind == "f"} == {"float16"}:
        wide_case.upstream_dtype = "float16"  # so that both solve the same problem
    exact = arrays_in(outcome(wide_case, torch, "cpu"))
    expected, ours, worst = deepcopy(expected), arrays_in(actual), 0
    for label, theirs in arrays_in(expected).items():
        both = [found[label] for found in (exact, ours) if label in found]
        if theirs.dtype.kind == "f" and [x.shape for x in both] == [theirs.shape] * 2:
            true = exact[label].astype(theirs.dtype)
            error = abs(theirs - exact[label]) / (1 + abs(exact[label]))
            worst = max(worst, np.max(error, where=np.isfinite(error), initial=0))
            agrees = np.isclose(ours[label], true, tolerance, tolerance, equal_nan=True)
            np.copyto(theirs, true, where=agrees)
    return expected, tolerance + min(4 * worst, 20 * tolerance)


def difference(case, actual, expected):
    """What is wrong with an outcome, or None."""
    tolerance = base_tolerance(case, expected)
    try:
        try:
            compare(actual, expected, tolerance)
        except AssertionError:
            compare(actual, *allow_for_rounding(case, actual, expected, tolerance))
    except AssertionError as error:
        return " ".join(str(error).split())[:400]
    return None


def described(case):
    call, shapes = case.function, [list(make.array.shape) for make in case.inputs]
    args = ", ".join([*map(repr, call.args), *(f"{k}={v!r}" for k, v in call.options.items())])
    for number, shape in enumerate(shapes):
        for flag, mark in ((True, ""), (False, " no grad")):
            args = args.replace(f"Slot(number={number}, differentiable={flag})", f"T{shape}{mark}")
    return f"{case.name}, {call.form} {call.name}({args}){' transposed' * call.transposed}"


@pytest.fixture(scope="module")
def drawn(pytestconfig, full):
    """For each operation, its cases with PyTorch's outcomes."""
    count = pytestconfig.getoption("--samples") or (None if full else SHORT_DRAW)
    operations = offered_operations(pytestconfig.getoption("--ops").split(","))
    return {op.full_name: drawn_cases(op, count) for op in operations}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", TARGETS)
def test_operator_samples(request, full, drawn, target):
    device, step = TARGETS[target]
    turns = cycle(range(1 if full or request.config.getoption("--samples") else step))
    page = None if target == "desktop" else request.getfixturevalue("shared_page")()
    if page:
        page.mount(TESTS)

    total, raised, wrong = Counter(), {}, {}
    for name, pairs in drawn.items():
        pairs = [pair for pair in pairs if next(turns) == 0]
        if device == "webgl":  # which has no float64
            pairs = [pair for pair in pairs if " float64 " not in pair[0].name]
        if not pairs:
            continue
        arguments = str(TESTS.parent), pickle.dumps([case for case, _ in pairs]), device
        results = page(run_pickled, *arguments) if page else run_pickled(*arguments)
        for (case, expected), actual in zip(pairs, results, strict=True):
            total[name] += 1
            if "raised" in actual:
                message = actual["text"].strip().splitlines()[-1][:200]
                raised.setdefault(name, []).append(f"{described(case)}\n    {message}")
            elif message := difference(case, actual, expected):
                wrong.setdefault(name, []).append(f"{described(case)}\n    {message}")

    def listing(kind, found):
        return "".join(
            f"\n{kind} {len(lines)}/{total[name]}: {lines[0]}" for name, lines in found.items()
        )

    raises, wrongs = (sum(map(len, found.values())) for found in (raised, wrong))
    rate = 1 - (raises + wrongs) / total.total()
    print(listing("RAISED", raised))
    print("No sample can be run of:", *[name for name, pairs in drawn.items() if not pairs])
    print(f"{target}: {total.total()} cases of {len(total)} operations: {rate:.1%} pass, ", end="")
    print(f"{raises} raise, {wrongs} are wrong")
    if wrong:
        pytest.fail(listing("WRONG", wrong), pytrace=False)
    assert rate >= 0.9
