"""Fine-tuning a loaded model gives PyTorch's gradients, and inference sees what training did."""

import copy
from functools import cache

import numpy as np
import pytest
import torch

import tensorweb as tw
from tests.onnx.helpers import assert_close, model_of, normal, reference
from tests.onnx.zoo import feeds_for, model_path, network

IMAGES = feeds_for("mobilenet_v2", batch=4, side=48)["image"]
HEAD, TARGETS = normal(3, 1280) / 30, normal(4, 3)
FEATURES = "/Flatten_output_0"


def unfolded(name):
    """An export that keeps its batch norms, and PyTorch's name for every weight."""
    return model_path(name, do_constant_folding=False)


def gradients_of(model):
    return {
        name: p.grad.cpu().numpy() for name, p in model.named_parameters() if p.grad is not None
    }


def assert_same_gradients(got, expected, tolerance):
    """A value within rounding of a ReLU's corner changes single elements, so norms are compared."""
    assert got.keys() == expected.keys()
    typical = np.median([np.linalg.norm(gradient) for gradient in expected.values()])
    for name, gradient in expected.items():
        allowed = tolerance * max(np.linalg.norm(gradient), typical)
        assert np.linalg.norm(got[name] - gradient) <= allowed, name


@cache
def pytorch_step(cut, training):
    model, head = network("mobilenet_v2").train(training), torch.tensor(HEAD, requires_grad=True)
    if cut:
        model.classifier = torch.nn.Identity()
    result = model(torch.tensor(IMAGES))
    ((result @ head.T if cut else result[:, :3]) - torch.tensor(TARGETS)).square().mean().backward()
    buffers = {name: b.numpy() for name, b in model.named_buffers() if "running" in name}
    return gradients_of(model) | ({"head": head.grad.numpy()} if cut else {}), buffers


@pytest.mark.parametrize(("cut", "training"), [(True, False), (False, True)])
def test_mobilenet_has_pytorchs_gradients(target, full, cut, training):
    def step(path, device):
        model = tw.onnx.load(path, device, outputs=[FEATURES] if cut else None).train(training)
        head = tw.tensor(HEAD, device=device, requires_grad=True)
        result = model(IMAGES)
        errors = (result @ head.T if cut else result[:, :3]) - tw.tensor(TARGETS, device=device)
        errors.square().mean().backward()
        buffers = {name: b.cpu().numpy() for name, b in model.named_buffers() if "running" in name}
        return gradients_of(model) | ({"head": head.grad.cpu().numpy()} if cut else {}), buffers

    if target.device == "webgl" and training and not full:
        pytest.skip("a software renderer is slow: pass --full")
    gradients, buffers = target(step, unfolded("mobilenet_v2"))
    expected_gradients, expected_buffers = pytorch_step(cut, training)
    assert_same_gradients(gradients, expected_gradients, 2e-2)
    assert buffers.keys() == expected_buffers.keys()
    assert_close([buffers[name] for name in expected_buffers], expected_buffers.values(), 1e-3)


@pytest.mark.parametrize("name", ["vit", "decoder", "style_transfer"])
def test_recognised_layers_keep_their_gradients(name):
    feeds = feeds_for(name, batch=2, **({"side": 16} if name == "style_transfer" else {}))
    ours, theirs = tw.onnx.load(unfolded(name)), network(name)
    for model, library in ((ours, tw), (theirs, torch)):
        result = model(*map(library.from_numpy, feeds.values()))
        result = result[0] if isinstance(result, tuple) else result
        (result * library.from_numpy(normal(*result.shape))).sum().backward()
    assert_same_gradients(gradients_of(ours), gradients_of(theirs), 1e-3)


SMALL = """g (float[n, 2, 5, 5] x) => (float[n, 3, 3, 3] y) {
    c = Conv(x, w) b = BatchNormalization(c, scale, shift, mean, variance)
    r = Relu(b) d = Dropout(r, ratio) y = Mul(d, factor) }"""
WEIGHTS = {"w": normal(3, 2, 3, 3), "ratio": np.float32(0), "factor": np.float32(0.5)}
WEIGHTS |= {
    name: abs(normal(3, seed=n)) for n, name in enumerate(["scale", "shift", "mean", "variance"])
}


def test_inference_follows_the_weights(target):
    def fine_tune(content, x, device):
        model, results = tw.onnx.load(content, device), []
        optimizer = tw.optim.SGD(model.parameters(), lr=0.1)
        for training in (True, False, False):
            for mode in (tw.no_grad, tw.enable_grad):
                with mode():
                    outputs = [model.eval()(x).detach().cpu().numpy() for _ in range(3)]
                state = {
                    key: value.cpu().numpy().copy() for key, value in model.state_dict().items()
                }
                results.append((outputs, state))
            optimizer.zero_grad()
            model.train(training)(x).square().mean().backward()
            optimizer.step()
        return [name for name, _ in model.named_parameters()], results

    x = normal(4, 2, 5, 5)
    names, results = target(fine_tune, model_of(SMALL, **WEIGHTS), x)
    assert sorted(names) == ["scale", "shift", "w"]
    for outputs, state in results:
        assert_close(outputs, reference(model_of(SMALL, **WEIGHTS | state), {"x": x}) * 3)
    firsts = [outputs[0].tobytes() for outputs, _ in results[::2]]
    assert len(set(firsts)) == 3


def test_dropout_drops_only_in_training():
    text = "g (float[n] x) => (float[n] y) { y = Dropout <ratio = 0.25> (x) }"
    model, ones = tw.onnx.load(model_of(text, 9)), tw.ones(4000)
    assert model(ones).equal(ones)
    dropped = model.train()(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert dropped.mean().item() == pytest.approx(1, abs=0.05)


def test_any_name_may_be_a_weights():
    names = ["training.a", "training.b", "training", ".", "a", "a.b", "forward", "x..y"]
    weights = {name: normal(2, seed=seed) for seed, name in enumerate(names)}
    listed = ", ".join(f'"{name}"' for name in weights)
    model = tw.onnx.load(
        model_of(f"g (float[2] x) => (float[2] y) {{ y = Sum(x, {listed}) }}", **weights)
    )
    assert len(model.state_dict()) == len(names)
    assert_close([model(np.zeros(2, np.float32)).detach().numpy()], [sum(weights.values())])


def test_a_copy_and_a_state_dict_stand_alone():
    model, x = tw.onnx.load(model_of(SMALL, **WEIGHTS)), normal(1, 2, 5, 5)
    with tw.no_grad():
        before = model(x)
        twin = copy.deepcopy(model)
        model.w.mul_(2)
        assert twin(x).equal(before)
        assert not model(x).equal(before)
        model.w.detach().numpy()[:] /= 2
        assert model(x).equal(before)
        model.w.zero_()
        model.load_state_dict(twin.state_dict(), assign=True)
        assert model(x).equal(before)


def test_a_model_moves_between_devices(in_browser):
    def tour(content, x):
        model, results = tw.onnx.load(content), []
        for device in ("wasm", "webgl", "cpu", "wasm"):
            with tw.no_grad():
                outputs = [model.to(device)(x) for _ in range(3)]
            results.append((str(outputs[-1].device), outputs[-1].numpy()))
        return results

    content, x = model_of(SMALL, **WEIGHTS), normal(2, 2, 5, 5)
    devices, results = zip(*in_browser(tour, content, x))
    assert devices == ("wasm", "webgl", "cpu", "wasm")
    assert_close(results, reference(content, {"x": x}) * 4)


def test_a_compiled_training_step_may_hold_a_model():
    def losses(compile):
        model = tw.onnx.load(model_of(SMALL, **WEIGHTS)).train()
        optimizer = tw.optim.Adam(model.parameters(), lr=0.05)

        def step(x):
            optimizer.zero_grad()
            loss = (model(x) - 1).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        step = compile(step)
        return [step(tw.tensor(normal(4, 2, 5, 5, seed=seed))).item() for seed in range(6)]

    assert losses(tw.compile) == pytest.approx(losses(lambda step: step), rel=1e-4)


def test_equal_vectors_that_the_exporter_merged_train_apart(tmp_path):
    layers = [torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3), torch.nn.BatchNorm2d(3)]
    fresh, path = torch.nn.Sequential(*layers).eval(), tmp_path / "fresh.onnx"
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(
            fresh, (torch.ones(2, 2, 4, 4),), path, dynamo=False, do_constant_folding=False
        )
    model = tw.onnx.load(path)
    assert dict(model.named_parameters()).keys() == dict(fresh.named_parameters()).keys()
