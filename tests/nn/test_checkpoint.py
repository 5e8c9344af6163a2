"""`utils.checkpoint` saves memory, and changes no gradient."""

import gc

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import tensorweb as tw
from tensorweb.utils.checkpoint import checkpoint, checkpoint_sequential


def test_gradients_are_those_of_pytorch():
    def gradients(library):
        run = library.utils.checkpoint.checkpoint
        x, weight = (library.linspace(-1, n, 6).view(3, 2).requires_grad_() for n in (1, 2))
        norm, doubled, seen = library.nn.BatchNorm1d(2), x * 2, []
        weight.register_hook(seen.append)

        def inner(y, power):
            return {"value": (y * doubled * weight).sin() ** power}

        def outer(y):
            return norm(run(inner, y, power=3, use_reentrant=False)["value"]).exp()

        loss = (run(outer, x, use_reentrant=False) * weight).sum()
        (slope,) = library.autograd.grad(loss, x, create_graph=True)
        tracked = norm.running_var.clone()  # which both runs have updated
        slope.square().sum().backward()
        return [slope, x.grad, weight.grad, norm.weight.grad, tracked, *seen]

    for ours, theirs in zip(gradients(tw), gradients(torch), strict=True):
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=2e-3, atol=1e-4)


def test_a_step_draws_the_same_numbers_eagerly_and_compiled(in_browser, device):
    def train(device, segments, compiled):
        tw.manual_seed(0)
        layers = [
            part for _ in range(3) for part in (tw.nn.Linear(8, 8), tw.nn.Dropout(), tw.nn.Tanh())
        ]
        model = tw.nn.Sequential(*layers).to(device)
        optimiser = tw.optim.SGD(model.parameters(), 0.1)

        def step(batch):
            optimiser.zero_grad()
            loss = tw.utils.checkpoint.checkpoint_sequential(model, segments, batch).square().sum()
            loss.backward()
            optimiser.step()
            return loss

        step = tw.compile(step, fullgraph=True) if compiled else step
        return [step(tw.randn(4, 8, device=device)).item() for _ in range(5)]

    expected = train("cpu", 1, False)
    for compiled in (False, True):
        np.testing.assert_allclose(in_browser(train, device, 3, compiled), expected, rtol=1e-3)


def test_only_the_segments_inputs_are_kept():
    x = tw.ones(2**14, requires_grad=True)
    gc.collect()
    start, peak = tw.memory_allocated("cpu"), []
    x.register_hook(lambda grad: peak.append(tw.memory_allocated("cpu") - start))

    def tensors_kept(segments):
        loss = checkpoint_sequential([tw.sin] * 64, segments, x).sum()
        kept = tw.memory_allocated("cpu") - start
        tw.autograd.grad(loss, x)
        assert tw.memory_allocated("cpu") - start < x.nbytes
        return kept // x.nbytes

    assert (tensors_kept(1), tensors_kept(8)) == (63, 14)
    assert max(peak) < 3 * x.nbytes


def test_a_compiled_module_can_be_checkpointed():
    layer, x = tw.nn.Linear(2, 2), tw.ones(2)
    compiled = tw.compile(layer)
    for _ in range(3):
        checkpoint(compiled, x).sum().backward()
    assert layer.weight.grad.tolist() == [[3, 3], [3, 3]]


def test_a_function_that_cannot_be_repeated_is_refused():
    x, functions = tw.ones(2, requires_grad=True) * 2, [tw.sin]
    changed, overwritten = checkpoint(lambda y: functions[0](y), x), checkpoint(tw.exp, x)
    functions[0] = lambda y: y.sin().sin()
    with pytest.raises(RuntimeError, match="other operations"):
        changed.sum().backward()
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        overwritten.sum().backward()
