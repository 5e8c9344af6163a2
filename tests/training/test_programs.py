"""Programs in plain PyTorch follow PyTorch's loss curves on each device, eager and compiled.

Each file in programs/ has `setup(device)`, which gives a model and a training step, and
`batch(random)`, which gives the step's arguments as numpy arrays.
"""

import warnings
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

FOLDER = Path(__file__).with_name("programs")
STEPS = 7


@cache
def under_pytorch(name):
    program = import_module(f"tests.training.programs.{name}")
    torch.manual_seed(0)
    model, step = program.setup("cpu")
    weights = {key: value.numpy().copy() for key, value in model.state_dict().items()}
    random = np.random.RandomState(0)
    batches = [program.batch(random) for _ in range(STEPS)]
    return weights, batches, [step(*map(torch.tensor, batch)).item() for batch in batches]


def under_tensorweb(path, device, compiled, weights, batches):
    import runpy

    import tensorweb as tw

    tw.install_as_torch()
    model, step = runpy.run_path(path)["setup"](device)
    model.load_state_dict({key: tw.tensor(value) for key, value in weights.items()})
    step = tw.compile(step, fullgraph=True) if compiled else step
    losses = []
    for batch in batches:
        tensors = [tw.tensor(array, device=device) for array in batch]
        with warnings.catch_warnings(action="error"):
            losses.append(step(*tensors).item())
    tensors = [tensor.detach() for tensor in tensors]
    with tw.profile() as profile:
        step(*tensors)
    return losses, profile.rows


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_loss_curve(in_browser, device, name, compiled):
    weights, batches, expected = under_pytorch(name)
    path = in_browser.mount(FOLDER / f"{name}.py")
    losses, rows = in_browser(under_tensorweb, path, device, compiled, weights, batches)
    assert losses == pytest.approx(expected, rel=2e-3, abs=1e-4)
    assert {row.device for row in rows if row.kind == "kernel"} == {device}
    assert not [row for row in rows if row.kind == "host"]
    # Reading one value, to check a distribution's arguments, is no computation.
    assert not [row for row in rows if row.name == "download" and (compiled or row.shapes != "[]")]
