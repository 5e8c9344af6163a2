"""Programs that change something behind the back of `tw.compile`, which must notice.

Each takes a `compile` and yields what it sees. That must not depend on whether it compiles.
"""

import argparse
import array
import asyncio
import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import io
import queue
import sys
import tempfile
import threading
import types
import warnings
import weakref
from time import perf_counter

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.backends.dispatch import watch


def calls(function, *args):
    """Enough calls to record and to replay."""
    return [function(*args) for _ in range(3)]


def values_in_holders(compile):
    class Settings(dict):
        scale = 1

    class Box:
        scale = 1

    box, settings, plain = Box(), Settings(), {"scale": 1}
    chained, wrapped = collections.ChainMap({"scale": 1}), collections.UserDict(scale=1)
    numbers, variable = array.array("f", [1]), contextvars.ContextVar("scale", default=1)
    local, parsed = threading.local(), argparse.Namespace(scale=1)
    local.scale = 1
    get, proxy, shown = plain.get, types.MappingProxyType(plain), plain.values()
    weak, members, keyed = weakref.ref(box), frozenset([box]), {box: None}
    cached = functools.cache(Box)
    module = sys.modules["settings_for_a_test"] = types.ModuleType("settings_for_a_test")
    module.scale = 1

    def imported():
        from settings_for_a_test import scale

        return scale

    readers = [
        lambda: settings.scale,
        lambda: chained["scale"],
        lambda: wrapped["scale"],
        lambda: numbers[0],
        lambda: variable.get(),
        lambda: local.scale,
        lambda: parsed.scale,
        lambda: get("scale"),
        lambda: proxy["scale"],
        lambda: sum(shown),
        lambda: weak().scale,
        lambda: sum(each.scale for each in members),
        lambda: sum(each.scale for each in keyed),
        lambda: cached().scale,
        imported,
    ]
    functions = [compile(lambda x, read=read: x * read()) for read in readers]
    for scale in (1, 5):
        box.scale = settings.scale = local.scale = parsed.scale = module.scale = scale
        plain["scale"] = chained["scale"] = wrapped["scale"] = numbers[0] = scale
        cached().scale = scale
        variable.set(scale)
        yield [calls(function, tw.ones(2)) for function in functions]


def values_on_tensors_and_classes(compile):
    class Model:
        total = tw.zeros(2)

    weight, x = tw.ones(2), tw.ones(2)
    on_state, on_argument = compile(lambda x: x * weight.gain), compile(lambda x: x * x.gain)

    @compile
    def on_class(x):
        Model.total = Model.total + x
        return Model.total * 1

    for gain in (2, 3):
        weight.gain = x.gain = gain
        yield calls(on_state, x), calls(on_argument, x), calls(on_class, x)


def things_that_never_repeat(compile):
    waiting = queue.Queue()
    clock = compile(lambda x: (x + 1, perf_counter()))
    noise = compile(lambda x: x + np.random.default_rng().random())
    send = compile(lambda x: waiting.put(x + 1))
    yield len({clock(tw.ones(1))[1] for _ in range(300)}) > 1
    yield len({each.item() for each in calls(noise, tw.ones(()))})
    calls(send, tw.ones(1))
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        calls(compile(tw.compiler.disable(lambda x: print("step"))), tw.ones(1))
    yield shown.getvalue().count("step")
    yield waiting.qsize()


def values_in_files(compile):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/scale.npy"
        function = compile(lambda x: x * float(np.load(path)))
        for scale in (2, 3):
            np.save(path, scale)
            yield calls(function, tw.ones(2))


def values_in_javascript(compile):
    if sys.platform == "emscripten":
        import js

        slider = js.Object.new()
        function = compile(lambda x: x * slider.value)
        for slider.value in (2, 3):
            yield calls(function, tw.ones(2))


def results_of_any_kind(compile):
    @dataclasses.dataclass(slots=True)
    class Output:
        value: object

    weight = tw.ones(2, requires_grad=True)
    slotted = compile(lambda x: Output(x * weight))
    closure = compile(lambda x: (x * weight).clone)
    for value in (1.0, 2.0, 3.0):
        yield slotted(tw.full((2,), value)).value, closure(tw.full((2,), value))()


def results_that_are_shared(compile):
    class Knot:
        def __init__(self, value):
            self.value, self.itself = value, self

    kept = [tw.ones(2)]
    old, knotted = compile(lambda x: (x + 1, kept)), compile(lambda x: Knot(x + 1))
    yield [result[1] is kept for result in calls(old, tw.ones(2))]
    yield [(result.itself is result, result.value) for result in calls(knotted, tw.ones(2))]


def objects_that_come_and_go(compile):
    """A new object often has the address of the last one."""

    class Options:
        def __init__(self, scale):
            self.scale = scale

    function = compile(lambda x, self: x * self.scale)
    for scale in range(6):
        options = Options(scale)
        yield [function(tw.ones(2), self=options) for _ in range(4)]
        del options


def results_that_are_views(compile):
    first = compile(lambda x: x[:1])
    pair = compile(lambda x: (y := x * 2, y[1:]))
    for _ in range(3):
        x, weight = tw.ones(2), tw.ones(1, requires_grad=True)
        first(x).mul_(weight)
        whole, part = pair(tw.ones(2))
        part.mul_(weight)
        yield tw.autograd.grad(x.sum() + whole.sum(), weight)


def backward_beyond_the_call(compile):
    model = tw.nn.Sequential(tw.nn.Linear(3, 3), tw.nn.Tanh(), tw.nn.Linear(3, 1))
    optimiser = tw.optim.SGD(model.parameters(), 0.1)

    @compile
    def step(features):
        optimiser.zero_grad()
        model[2](features).square().sum().backward()
        optimiser.step()

    for _ in range(6):
        step(model[:2](tw.randn(2, 3)))
    yield list(model.parameters())


def hooks_that_come_and_go(compile):
    weight, x = tw.ones(2, requires_grad=True), tw.ones(2, requires_grad=True)
    gradients = compile(lambda x: tw.autograd.grad((weight * x).sum(), (weight, x)))
    gain = [2]
    for tensor in (weight, x):
        tensor.register_hook(lambda grad: grad).remove()
        yield calls(gradients, x)
        with tensor.register_hook(lambda grad: grad * gain[0]):
            yield calls(gradients, x)
            gain[0] += 1
            yield calls(gradients, x)


def one_tensor_twice_or_two_on_one_storage(compile):
    gradient = compile(lambda a, b: tw.autograd.grad((a * b * b).sum(), a))
    a = tw.full((2,), 3.0, requires_grad=True)
    yield calls(gradient, a, a), calls(gradient, a, a.detach().requires_grad_())


def two_tensors_on_one_numpy_array(compile):
    @compile
    def function(a, b):
        doubled = b * 2
        a.add_(1)
        return doubled + a

    values = np.ones(2, "float32")
    yield calls(function, tw.from_numpy(values), tw.from_numpy(values.copy()))
    yield calls(function, tw.from_numpy(values), tw.from_numpy(values))


def weights_written_in_every_way(compile):
    layer = tw.nn.Linear(64, 48).requires_grad_(False)
    weight, x, function = layer.weight, tw.randn(40, 64), compile(layer)
    row, index = weight[1], tw.tensor([2, 3])
    scale_it = compile(lambda: weight.mul_(1.5) is None)
    for write in [
        lambda: row.add_(1),
        lambda: weight.data[:, 2].zero_(),
        lambda: weight.detach().t().index_fill_(0, index, 2.0),
        lambda: tw.add(weight, 1, out=weight),
        lambda: layer.load_state_dict({"weight": weight * 2, "bias": layer.bias}),
        lambda: weight.normal_(),
        lambda: weight.set_(weight * 2),
        lambda: weight.numpy().fill(0.5) if weight.is_cpu else None,
        *[scale_it] * 3,
    ]:
        write()
        yield calls(function, x)[-1], x @ weight.clone().t() + layer.bias - layer(x)


def bits_of_a_tensor_that_changes(compile):
    double = compile(lambda x: x.mul_(2) is None)
    calls(double, tw.ones(2))
    x = tw.ones(2)
    bits = x.view(tw.int32)
    for _ in range(3):
        double(x)
        yield bits.tolist()


def bits_that_it_returns(compile):
    bits_of = compile(lambda x: x.view(tw.int32))
    for _ in range(4):
        x = tw.ones(2)
        bits = bits_of(x)
        x.mul_(2)
        yield bits.tolist()


def modes_set_inside(compile):
    @compile
    def switch_off(x):
        tw.set_grad_enabled(False)
        return x + 1

    for _ in range(3):
        with tw.enable_grad():
            switch_off(tw.ones(1))
            yield tw.is_grad_enabled()


def methods_classes_and_copies(compile):
    class WithMethod(tw.nn.Linear):
        @compile
        def forward(self, x):
            return super().forward(x).relu()

    @compile
    class Whole(tw.nn.Linear):
        pass

    patched = tw.nn.Linear(3, 3)
    patched.forward = compile(patched.forward)
    x = tw.randn(2, 3)
    models = [WithMethod(3, 3), WithMethod(3, 3), Whole(3, 3), Whole(3, 3), patched]
    for model in [*models, compile(tw.nn.Linear(3, 3))]:
        yield calls(model, x)
        twin = copy.deepcopy(model)
        for parameter in twin.parameters():
            parameter.data.mul_(2)
        yield calls(twin, x), calls(model, x)
        del twin
        yield calls(model, x), calls(model.to("cpu"), x.cpu())


PROGRAMS = [
    values_in_holders,
    values_on_tensors_and_classes,
    things_that_never_repeat,
    values_in_files,
    values_in_javascript,
    results_of_any_kind,
    results_that_are_shared,
    objects_that_come_and_go,
    results_that_are_views,
    backward_beyond_the_call,
    hooks_that_come_and_go,
    one_tensor_twice_or_two_on_one_storage,
    two_tensors_on_one_numpy_array,
    weights_written_in_every_way,
    bits_of_a_tensor_that_changes,
    bits_that_it_returns,
    modes_set_inside,
    methods_classes_and_copies,
]


def numbers_in(value):
    if isinstance(value, (list, tuple, types.GeneratorType)):
        return [number for item in value for number in numbers_in(item)]
    return value.flatten().tolist() if isinstance(value, tw.Tensor) else [value]


def compare(program, device):
    seen = []
    for compile in (lambda function: function, tw.compile):
        tw.manual_seed(0)
        with tw.device(device), warnings.catch_warnings(action="ignore"):
            seen.append(numbers_in(program(compile)))
    np.testing.assert_allclose(*seen, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_the_desktop(program):
    compare(program, "cpu")


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("device", ["wasm", "webgl"])
def test_in_the_page(in_browser, program, device):
    in_browser(compare, program, device)


def failed_checks(device):
    """For each check: the kind and text of its error in a replay, and in an eager call."""
    functional = tw.nn.functional
    checks = [
        lambda x: functional.binary_cross_entropy(x, tw.ones(2)),
        lambda x: tw.bernoulli(x),
        lambda x: tw.arange(2) // (x > 0).long(),
        lambda x: tw.distributions.Normal(0, x).mean * 1,
        lambda x: functional.gaussian_nll_loss(x, x, x),
    ]
    with tw.device(device):
        for check in checks:
            compiled, errors = tw.compile(check, fullgraph=True), []
            calls(compiled, tw.full((2,), 0.5))
            for form in (compiled, check):
                try:
                    form(tw.tensor([0.5, -1.0])).tolist()
                except Exception as error:
                    errors.append((type(error), str(error)))
            (kind, text), (eager_kind, eager_text) = errors
            assert kind is eager_kind
            assert eager_text.startswith(text) and "out of bounds" not in text
            compiled(tw.full((2,), 0.5)).tolist()


def test_a_failed_check_of_values_gives_its_own_error(in_browser, device):
    in_browser(failed_checks, device)


def test_tasks_that_interleave_keep_their_modes_and_results(in_browser):
    async def run():
        weight = tw.ones(2, requires_grad=True)
        scaled = tw.compile(lambda x: x * weight)

        @tw.compile
        async def later(x):
            await asyncio.sleep(0)
            return x + 1

        async def task(mode, rounds):
            with tw.set_grad_enabled(mode), tw.profile():
                for value in range(rounds):
                    result = scaled(await later(tw.full((2,), float(value))))
                    assert (result.tolist(), result.requires_grad) == ([value + 1] * 2, mode)

        with warnings.catch_warnings(action="ignore"):
            await asyncio.gather(task(False, 4), task(True, 6))
        return watch.current is None

    assert in_browser(run)
