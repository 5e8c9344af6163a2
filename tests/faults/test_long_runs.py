"""With the garbage collector off, memory levels off, and work grows in step with the program."""

import gc
import random
import sys
from contextlib import contextmanager

import pytest

import tensorweb as tw
from tensorweb.backends import dispatch


def device_levels():
    facts = tw.info()[tw.get_default_device().type]
    names = {"memory_bytes", "kernels", "shaders", "textures"} & facts.keys()
    return {name: facts[name] for name in names} | {"tensor bytes": tw.memory_allocated()}


@contextmanager
def collector_off():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def levels_off(action, count):
    """Repeat an action in thirds, and give what grew in the last one."""
    seen = []
    with collector_off():
        for _ in range(3):
            for _ in range(count // 3):
                action()
            seen.append(device_levels() | {"objects": len(gc.get_objects())})
    slack = {"objects": 10}
    grown = {name: last - seen[1][name] for name, last in seen[2].items()}
    return {name: growth for name, growth in grown.items() if growth > slack.get(name, 0)}


@pytest.mark.full
def test_operations_of_changing_shapes(in_browser, device):
    """Over 200,000 operations, which fills each cache in the first half."""

    def levels():
        chance, functional, seen = random.Random(0), tw.nn.functional, []
        with collector_off():
            for _ in range(3):
                for _ in range(6000):
                    x = tw.randn([chance.randint(2, 24) for _ in range(3)], requires_grad=True)
                    y = functional.layer_norm(x.tanh() @ x.mT, x.shape[1:2]).softmax(1)
                    y = tw.cat([y, y[tw.arange(2)]]).cumsum(2)
                    (functional.avg_pool1d(y, 2).amax(0).sum() + x[1:].sum()).backward()
                x.grad.tolist()
                del x, y
                seen.append(device_levels() | {"heap": sys.getallocatedblocks()})
        return seen

    _, second, third = in_browser(on_device, device, levels)
    assert {
        name: (second[name], last) for name, last in third.items() if last > 1.05 * second[name]
    } == {}


def small_network():
    nn = tw.nn
    return nn.Sequential(
        *(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()),
        *(nn.Dropout(), nn.LayerNorm(16), nn.Linear(16, 3)),
    )


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_training(in_browser, device, is_compiled, full):
    def train(count):
        model = small_network()
        optimiser = tw.optim.AdamW(model.parameters())
        scheduler = tw.optim.lr_scheduler.ExponentialLR(optimiser, 0.999)

        def step(images, labels):
            optimiser.zero_grad()
            loss = tw.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimiser.step()
            scheduler.step()
            return loss

        form = tw.compile(step, fullgraph=True) if is_compiled else step
        return levels_off(lambda: form(tw.randn(4, 4, 4, 4), tw.randint(3, (4,))).item(), count)

    assert in_browser(on_device, device, train, 5001 if full else 60) == {}


def test_loading_compiling_and_dropping_models(in_browser, device, full):
    """tests/onnx/test_loading.py does the same with ONNX files."""

    def use():
        model = small_network().eval()
        tw.safetensors.save_file(model.state_dict(), "/tmp/weights")
        model.load_state_dict(tw.safetensors.load_file("/tmp/weights"))
        tw.save(model.state_dict(), "/tmp/weights")
        model.load_state_dict(tw.load("/tmp/weights"))
        compiled = tw.compile(model, fullgraph=True)
        for _ in range(3):
            compiled(tw.ones(2, 4, 4, 4)).tolist()

    assert in_browser(on_device, device, levels_off, use, 201 if full else 18) == {}


def on_device(device, function, *args):
    with tw.device(device):
        return function(*args)


def recurrence(steps):
    cell, inputs = tw.nn.GRUCell(4, 4), tw.randn(steps, 2, 4)

    def step():
        cell.zero_grad()
        state, outputs = None, tw.zeros(steps, 2, 4)
        for at, x in enumerate(inputs):
            outputs[at] = state = cell(x, state)
        outputs.sum().backward()

    return step


def tower(layers):
    model = tw.nn.Sequential(*[tw.nn.Conv2d(4, 4, 1) for _ in range(layers)])
    optimiser, images = tw.optim.Adam(model.parameters()), tw.randn(1, 4, 2, 2)

    def step():
        optimiser.zero_grad()
        outputs = [images]
        for layer in model:
            outputs.append(layer(outputs[-1]).relu_() + images)
        tw.cat(outputs, 1).sum().backward()
        optimiser.step()

    step()
    return step


def chain(length):
    weight, x = tw.rand(4), tw.rand(4)

    def step():
        steady, changing = weight, x.clone()
        for _ in range(length):
            steady = (steady * 0.9).flip(0).cumsum(0) / 4
            changing = changing.mul_(0.9).tanh() + steady
        return changing

    return step


def cost_of_compiling(program, size):
    """The count of function calls in recording, improving and replaying, which stands for time."""
    compiled, calls = tw.compile(program(size), fullgraph=True), 0

    def count(*event):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        for _ in range(3):
            compiled()
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("program", [recurrence, tower, chain])
def test_compiling_is_linear(program, full):
    size = 200 if full else 6
    cost_of_compiling(program, size)  # fills the caches
    assert cost_of_compiling(program, 10 * size) < 12.5 * cost_of_compiling(program, size)


def cost_of_a_step(batch, layers, is_compiled):
    """The elements that a training step's kernels touch, and the peak of its tensors' bytes."""
    nn, base = tw.nn, tw.memory_allocated()

    class Meter(dispatch.Watcher):
        elements = peak = 0

        def launch(self, plan, operands):
            self.elements += sum(each.reach[1] for each in plan.outputs + plan.inputs)
            self.peak = max(self.peak, tw.memory_allocated() - base)
            super().launch(plan, operands)

    images = nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Flatten(2))
    blocks = [nn.TransformerEncoderLayer(16, 2, 16, batch_first=True) for _ in range(layers)]
    words, model = nn.Embedding(50, 16), nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128, 5))
    optimiser = tw.optim.Adam(nn.ModuleList([images, words, model]).parameters())

    def step(pictures, tokens, labels):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images(pictures) + words(tokens)), labels).backward()
        optimiser.step()

    data = tw.randn(batch, 4, 10, 10), tw.randint(50, (batch, 8)), tw.randint(5, (batch,))
    form, meter = tw.compile(step, fullgraph=True) if is_compiled else step, Meter()
    for _ in range(2):
        form(*data)
    dispatch.watched_by(meter, form, *data)
    return meter.elements, meter.peak


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_work_and_memory_are_linear_in_batch_and_model(in_browser, device, is_compiled, full):
    if device == "webgl" and not full:
        pytest.skip("a long sweep: pass --full")
    batch = 64 if full else 4
    usual, *larger = [
        in_browser(on_device, device, cost_of_a_step, size, layers, is_compiled)
        for size, layers in [(batch, 1), (10 * batch, 1), (batch, 10)]
    ]
    for costs in larger:
        for before, after in zip(usual, costs):
            assert 0 < before < after < 12.5 * before  # a larger size may take another kernel
