"""With the garbage collector off, memory levels off, and work grows in step with the program."""

import gc
import sys

import pytest

import tensorweb as tw


def levels_off(action, count):
    """Repeat an action in thirds, and give what grew in the last one."""

    def levels():
        device = tw.get_default_device()
        facts = tw.info()[device.type]
        names = {"memory_bytes", "kernels", "shaders", "textures"} & facts.keys()
        return {name: facts[name] for name in names} | {
            "tensor bytes": tw.memory_allocated(),
            "objects": len(gc.get_objects()),
        }

    gc.collect()
    gc.disable()
    try:
        seen = []
        for _ in range(3):
            for _ in range(count // 3):
                action()
            seen.append(levels())
    finally:
        gc.enable()
    slack = {"objects": 10}
    grown = {name: last - seen[1][name] for name, last in seen[2].items()}
    return {name: growth for name, growth in grown.items() if growth > slack.get(name, 0)}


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
