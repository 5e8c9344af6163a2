"""Layers have PyTorch's printed form, parameter names, results, gradients and updated buffers."""

import pytest
import torch

import tensorweb as tw
from tests.nn.layers import CORE, OTHERS, observe
from tests.table import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

LAYERS = dict(CORE + OTHERS)


def observe_ours(device, build, call):
    return observe(tw, device, build, call)


def check(actual, build):
    (text, values), (expected_text, expected) = actual, observe(torch, "cpu", build, LAYERS[build])
    assert text.replace("torch.cuda.", "torch.") == expected_text  # the reference is on cpu
    assert list(values) == list(expected)
    for name in expected:
        assert_close(values[name], expected[name], 2e-4, name)


@pytest.mark.parametrize("build", LAYERS)
def test_layer_on_the_desktop(build):
    check(observe_ours("cpu", build, LAYERS[build]), build)


def test_layers_in_the_browser(in_browser, device, full):
    for build in LAYERS if full else dict(CORE):
        check(in_browser(observe_ours, device, build, LAYERS[build]), build)
