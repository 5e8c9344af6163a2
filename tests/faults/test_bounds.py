"""No shape, stride or index lets a kernel leave its tensors, and a bad index always raises."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

import pytest

import tensorweb as tw
from tests.faults.misuse import misuse, refusals_of_numpy_integers

TESTS = Path(__file__).parents[1]


def test_spoilt_calls_on_the_desktop(full):
    faults, launches = misuse("cpu", range(60_000 if full else 3000))
    assert not faults
    assert launches > 30_000


def misuse_in_page(root, device, seeds):
    sys.path[:] = dict.fromkeys([*sys.path, root])
    return import_module("tests.faults.misuse").misuse(device, seeds)


@pytest.mark.parametrize("device", ["wasm", "webgl"])
def test_spoilt_calls_in_the_page(in_browser, device, full):
    """The tuned kernels exist only here. Each new shader costs much, so webgl gets a sample."""
    seeds = {
        "wasm": range(10_000 if full else 800),
        "webgl": range(0, 800 if full else 90, 2 - full),
    }
    in_browser.mount(TESTS)
    faults, launches = in_browser(misuse_in_page, str(TESTS.parent), device, seeds[device])
    assert not faults
    assert launches > 200


def indexing_calls():
    """Functions of a 5 by 5 tensor and an index for each of its rows."""
    functional = tw.nn.functional
    return {
        "read": lambda x, i: x[i],
        "read pairs": lambda x, i: x[tw.arange(5), i],
        "write": lambda x, i: x.clone().index_put_((i,), x),
        "take": lambda x, i: x[0].take(i),
        "gather": lambda x, i: x.gather(1, i[:, None]),
        "scatter": lambda x, i: x.scatter(1, i[:, None], 1.0),
        "index_select": lambda x, i: x.index_select(1, i),
        "index_add": lambda x, i: x.index_add(0, i, x),
        "index_fill": lambda x, i: x.index_fill(0, i, 1.0),
        "embedding": lambda x, i: functional.embedding(i, x),
        "embedding_bag": lambda x, i: functional.embedding_bag(i[None], x),
        "one_hot": lambda x, i: functional.one_hot(i, 5),
        "cross_entropy": functional.cross_entropy,
        "smoothed": lambda x, i: functional.cross_entropy(x, i, label_smoothing=0.1),
        "multi_margin": functional.multi_margin_loss,
        "max_unpool": lambda x, i: functional.max_unpool1d(x[:1], i[None], 1),
    }


def unnoticed_indices(device):
    unnoticed = []
    with tw.device(device), warnings.catch_warnings(action="ignore"):
        x, good = tw.rand(5, 5), tw.arange(5)
        for name, function in indexing_calls().items():
            for form in (function, tw.compile(function)):
                expected = form(x, good).tolist()
                for bad in (5, -6, 2**31, 2**32, 2**32 + 1, 1 - 2**32, 2**63 - 1, -(2**63)):
                    try:
                        form(x, tw.tensor([0, 1, bad, 3, 4])).tolist()
                        unnoticed.append((name, form is function, bad))
                    except (IndexError, RuntimeError):
                        pass
                assert tw.allclose(form(x, good), tw.tensor(expected)), name
    return unnoticed


def test_an_index_out_of_range_raises_eager_and_compiled(in_browser, device):
    assert not in_browser(unnoticed_indices, device)


def test_so_does_a_bad_index_that_never_changes(in_browser, device):
    def errors():
        table, rows = tw.ones(3, device=device), tw.tensor([1], device=device)
        function, count = tw.compile(lambda x: x + table[rows]), 0
        for _ in range(3):
            function(table.clone())
        rows.fill_(3)
        for _ in range(3):
            try:
                function(table.clone()).tolist()
            except IndexError:
                count += 1
        return count

    assert in_browser(errors) == 3


@pytest.mark.parametrize("device", ["wasm", pytest.param("webgl", marks=pytest.mark.full)])
def test_integers_may_come_from_numpy(fresh_page, device):
    assert fresh_page()(refusals_of_numpy_integers, device) == []
