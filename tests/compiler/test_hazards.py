"""A compiled function gives what the eager one gives, whatever changes between calls."""

import gc
import random
import time
import warnings

import numpy as np
import pytest

import tensorweb as tw

scale = 2.0
batches = iter(())  # it has the name of an attribute below, and could not be guarded


def is_replayed(function):
    return any(r.executable for s in function._signatures.values() for r in s.recordings)


def agree(actual, expected):
    assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride())
    np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), 1e-4, 1e-5)


def check(compiled, *args, **kwargs):
    """Call it often enough to record and to replay, and compare each time."""
    for _ in range(3):
        agree(compiled(*args, **kwargs), compiled._function(*args, **kwargs))


def shapes_dtypes_and_arguments():
    f = tw.compile(lambda x, y, power=1: (x * 2 + y) ** power)
    for shape in [(3,), (4, 5), (0, 2), ()]:
        check(f, tw.randn(shape), tw.randn(shape))
    check(f, tw.arange(6), tw.arange(6))
    check(f, tw.randn(4, 5).t(), tw.randn(5, 4), power=2)
    for power in (3, 1.0, True):
        check(f, tw.arange(6), tw.arange(6), power)
    check(f, tw.ones(3, device="cpu"), tw.ones(3, device="cpu"))
    assert is_replayed(f)


def aliased_arguments():
    @tw.compile
    def f(a, b):
        a.add_(1)
        return a * b

    for _ in range(3):
        assert f(tw.ones(2), tw.ones(2)).tolist() == [2, 2]
    for _ in range(3):
        x = tw.ones(2)
        assert f(x, x).tolist() == [4, 4]
        assert x.tolist() == [2, 2]
        assert x._version == 1
    assert is_replayed(f)


def slices_of_a_data_set():
    data = tw.randn(40, 3)
    f = tw.compile(lambda x, y: (x * y).sum(0))
    for start in range(10):
        x, y = data[start : start + 4], data[start + 1 : start + 5]
        agree(f(x, y), (x * y).sum(0))
    assert is_replayed(f)
    double = tw.compile(lambda x: x.mul_(2))
    expected = data * 2
    for row in data:
        double(row)
    agree(data, expected)


def modes_and_parameters():
    nn = tw.nn
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 1))
    f = tw.compile(lambda x: model(x))
    x = tw.randn(2, 4, 6, 6)
    with tw.no_grad():
        for training in (False, True, False):
            model.train(training)
            check(f, x)
        assert model[1].num_batches_tracked.item() == 6
        model[0].weight.mul_(3)
        check(f, x)
        model[0].weight.data.add_(1)
        check(f, x)
        model[3].weight = nn.Parameter(tw.randn(4, 8, 1, 1))
        check(f, x)
        model[3].weight.data = tw.randn(4, 8, 1, 1)
        check(f, x)
        model[1].eps = 0.5
        check(f, x)
        model[2] = nn.Tanh()
        check(f, x)
        model.register_forward_hook(lambda module, inputs, output: output + 1)
        check(f, x)
        for _ in range(4):
            model[0].weight.mul_(0.5)
            agree(f(x), model(x))
    assert is_replayed(f)
    assert f(x).requires_grad


def numbers_that_change():
    global scale

    class Model(tw.nn.Module):
        slope = 3

        def __init__(self):
            super().__init__()
            self.options = {"shifts": [1.0]}
            self.log = []

        def forward(self, x):
            return x * scale * self.slope + self.options["shifts"][0] + offset + tw.tensor(table)

    offset, table, model, x = 0, np.ones(3, "float32"), Model(), tw.randn(3)
    f = tw.compile(lambda x: model(x))
    check(f, x)
    model.log.append("no code that runs reads this")
    check(f, x)
    assert [len(s.recordings) for s in f._signatures.values()] == [1]
    scale = 5.0
    check(f, x)
    offset = 7
    check(f, x)
    model.options["shifts"][0] = -1.0
    check(f, x)
    Model.slope = 4
    check(f, x)
    model.slope = 9
    check(f, x)
    table[1] = 8
    check(f, x)


def globals_that_count_and_do_not():
    class Layer(tw.nn.Identity):
        def __init__(self):
            super().__init__()
            self.made_at, self.batches = time.time(), 2

        def forward(self, x):
            return super().forward(x) * self.batches

    check(tw.compile(lambda x, layer: layer(x), fullgraph=True), tw.ones(2), Layer())
    space = {"gain": 2}
    f = tw.compile(eval("lambda x: x * globals()['gain']", space))
    for space["gain"] in (2, 3):
        check(f, tw.ones(2))


def results_are_never_overwritten():
    f = tw.compile(
        lambda x: {"sum": x + 1, "same": x, "views": (x * 2).split(1), "new": tw.ones(2)}
    )
    inputs = [tw.full((2,), float(n)) for n in range(5)]
    results = [f(x) for x in inputs]
    results[2]["new"].zero_()
    results.append(f(inputs[0]))
    assert [r["sum"].tolist()[0] for r in results] == [1, 2, 3, 4, 5, 1]
    assert [r["views"][1].item() for r in results] == [0, 2, 4, 6, 8, 0]
    assert [r["new"].sum().item() for r in results] == [2, 2, 0, 2, 2, 2]
    assert results[4]["same"] is inputs[4]
    assert is_replayed(f)


def state_kept_on_an_object():
    class Counter:
        total = None

        def add(self, x):
            self.total = x * 1 if self.total is None else self.total * 0.5 + x
            return self.total

    eager, counter = Counter(), Counter()
    f = tw.compile(counter.add)
    for _ in range(6):
        x = tw.randn(3)
        agree(f(x), eager.add(x))
        agree(counter.total, eager.total)
    assert is_replayed(f)


def random_numbers():
    f = tw.compile(lambda x: x + tw.rand(5) + tw.nn.functional.dropout(x))
    x = tw.ones(5)
    tw.manual_seed(3)
    expected = [f._function(x) for _ in range(5)]
    tw.manual_seed(3)
    for wanted in expected:
        agree(f(x), wanted)
    assert is_replayed(f)


def gradients_add_up():
    w = tw.randn(3, requires_grad=True)

    @tw.compile
    def f(x):
        loss = (w * x).square().sum()
        loss.backward()
        return loss

    for _ in range(3):
        w.grad = None
        total = 0
        for _ in range(3):
            x = tw.randn(3)
            f(x)
            total = total + 2 * w.detach() * x * x
        agree(w.grad, total)
    assert is_replayed(f)


def backward_after_a_replay():
    model, x = (
        tw.nn.Sequential(tw.nn.Linear(3, 4), tw.nn.Dropout(), tw.nn.Tanh()).eval(),
        tw.randn(2, 3),
    )
    (expected,) = tw.autograd.grad(model(x).sum(), model[0].weight)
    f = tw.compile(lambda x: model(x))
    results = [f(x) for _ in range(3)]
    assert is_replayed(f)
    results.append(f(x))
    model.train()
    for result in results:
        agree(tw.autograd.grad(result.sum(), model[0].weight)[0], expected)
    assert model[1].training


def moves_between_devices():
    w = tw.randn(3, 2)
    f = tw.compile(lambda x: ((x * 2).to(w.device) @ w).relu().cpu() + 1)
    for _ in range(3):
        check(f, tw.from_numpy(np.random.rand(4, 3).astype("float32")))
    assert is_replayed(f)


def obstacles_warn_once():
    log, batches = [], iter(range(100))
    functions = [
        lambda x: x * x.sum().item(),
        lambda x: x + 1 if x[0] > 0 else x - 1,
        lambda x: x[x > 0].sum() * x,
    ]
    for function in functions:
        f = tw.compile(function)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(3):
                check(f, tw.randn(3))
        assert [w.lineno for w in caught] == [function.__code__.co_firstlineno]

    with warnings.catch_warnings(record=True, action="always") as caught:
        f = tw.compile(lambda x: (log.append(x * 2), x + next(batches))[1])
        assert [f(tw.zeros(())).item() for _ in range(5)] == [0, 1, 2, 3, 4]
        f = tw.compile(lambda x: log.append(x * 2))
        for _ in range(5):
            f(tw.zeros(()))
        f = tw.compile(lambda x: x + random.random() + np.random.rand())
        assert len({f(tw.zeros(())).item() for _ in range(5)}) == 5
    assert len(log) == 10
    assert len(caught) == 3


def an_error_while_recording():
    f = tw.compile(lambda a, b: (a + 1) @ b)
    for _ in range(2):
        try:
            f(tw.ones(2, 3), tw.ones(2, 3))
        except RuntimeError as error:
            assert "cannot be multiplied" in str(error)
    check(f, tw.randn(2, 3), tw.randn(3, 2))
    assert is_replayed(f)


def nothing_is_left_behind():
    gc.collect()
    gc.disable()
    before = tw.memory_allocated()
    try:
        model = tw.nn.Sequential(tw.nn.Linear(64, 64), tw.nn.ReLU()).requires_grad_(False)
        f = tw.compile(model)
        for _ in range(3):
            f(tw.randn(32, 64))
        del f, model
        assert tw.memory_allocated() == before

        class Decorated(tw.nn.Linear):
            @tw.compile
            def forward(self, x):
                return super().forward(x).relu()

        for _ in range(5):
            model = Decorated(64, 64)
            for _ in range(4):
                model(tw.randn(32, 64))
            assert is_replayed(Decorated.forward)
        del model
        assert tw.memory_allocated() == before
    finally:
        gc.enable()


HAZARDS = [
    shapes_dtypes_and_arguments,
    aliased_arguments,
    slices_of_a_data_set,
    modes_and_parameters,
    numbers_that_change,
    globals_that_count_and_do_not,
    results_are_never_overwritten,
    state_kept_on_an_object,
    random_numbers,
    gradients_add_up,
    backward_after_a_replay,
    moves_between_devices,
    obstacles_warn_once,
    an_error_while_recording,
    nothing_is_left_behind,
]


def on_device(hazard, device):
    tw.manual_seed(0)
    with tw.device(device), warnings.catch_warnings(action="error"):
        hazard()


@pytest.mark.parametrize("hazard", HAZARDS)
def test_hazard(in_browser, device, hazard):
    in_browser(on_device, hazard, device)


@pytest.mark.parametrize("hazard", HAZARDS)
def test_hazard_on_desktop(hazard):
    on_device(hazard, "cpu")
