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


@pytest.mark.parametrize("options", [{}, {"norm_first": True}, {"nhead": 1}, {"bias": False}])
def test_an_encoder_gives_zeros_for_padding_where_pytorch_does(options):
    def zeros(library):
        sizes = {"d_model": 4, "nhead": 2, "dim_feedforward": 8} | options
        layer = library.nn.TransformerEncoderLayer(**sizes, batch_first=True)
        encoder, x = library.nn.TransformerEncoder(layer, 2).eval(), library.randn(2, 3, 4)
        padding = library.tensor([[False, False, True], [False, False, False]])
        return [
            (infer(x, None, mask) == 0).all(2).tolist()
            for infer in (encoder, library.no_grad()(encoder.forward))
            for mask in (padding, padding.flip(1))
        ]

    assert zeros(tw) == zeros(torch)


def test_layers_in_the_browser(in_browser, device, full):
    for build in LAYERS if full else dict(CORE):
        check(in_browser(observe_ours, device, build, LAYERS[build]), build)
