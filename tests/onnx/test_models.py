"""Whole models against ONNX Runtime, eagerly and compiled, at more than one size."""

from functools import cache

import numpy as np
import pytest

import tensorweb as tw
from tests.onnx.helpers import assert_close, reference, run_each
from tests.onnx.zoo import CLASSIFIERS, SHARED, SMALL_EXPORTS, feeds_for, model_path

# The sizes to run, for `feeds_for`. The first runs twice, with other values the second time.
SIZES = {
    "resnet18": [{"side": 64}, {"side": 40, "batch": 2}],
    "mobilenet_v2": [{"side": 64}, {"side": 40, "batch": 2}],
    "minilm": [{"length": 9, "batch": 2}, {"length": 1}, {"length": 17, "batch": 3}],
    "vit": [{}, {"batch": 2}],
    "decoder": [{}, {"length": 1, "past": 24, "batch": 2}, {"length": 5, "past": 0}],
    "style_transfer": [{"side": 32}, {"side": 24, "batch": 2}],
    "lstm": [{"batch": 2}],
}
SIZES["minilm_int8"] = SIZES["minilm"]
FULL_SIZES = {name: [{}] for name in (*CLASSIFIERS, "minilm", "minilm_int8", "style_transfer")}

# A software renderer is slow, so the others run on webgl only with --full.
QUICK_ON_WEBGL = {(name, "legacy") for name in ("mobilenet_v2", "minilm_int8", "decoder", "lstm")}
MODELS = [(name, "legacy") for name in (*SHARED, *CLASSIFIERS, "minilm", "minilm_int8")]
MODELS += [(name, exporter) for name in SMALL_EXPORTS for exporter in ("legacy", "dynamo")]


@cache
def feeds_and_answers(name, exporter, full):
    first, *others = SIZES.get(name, [{}])
    others += FULL_SIZES.get(name, []) * full
    feeds = [feeds_for(name, **sizes, seed=at) for at, sizes in enumerate([first, first, *others])]
    return feeds, [reference(model_path(name, exporter), each) for each in feeds]


def cosines(first, second):
    return (first * second).sum(-1) / np.sqrt((first**2).sum(-1) * (second**2).sum(-1))


@pytest.mark.parametrize(("name", "exporter"), MODELS)
def test_a_model_matches_onnx_runtime(target, full, name, exporter):
    if target.device == "webgl" and not full and (name, exporter) not in QUICK_ON_WEBGL:
        pytest.skip("a software renderer is slow: pass --full")
    path = model_path(name, exporter)
    if not path.exists():
        pytest.skip(f"{path} is missing")
    feeds, answers = feeds_and_answers(name, exporter, full)
    for got, expected in zip(target(run_each, path, feeds), answers, strict=True):
        if name == "minilm_int8":
            # A last digit moves an activation to the next of 256 steps, and six layers spread that.
            assert cosines(got[0], expected[0]).min() > 0.99
        else:
            assert_close(got, expected, 1e-3 if target.device == "wasm" else 2e-4)


def test_the_first_int8_layer_is_exact(target):
    import onnx

    def run_cut(path, name, feeds, device):
        model = tw.onnx.load(path, device, outputs=[name])
        with tw.no_grad():
            return [model(feeds["input_ids"], feeds["token_type_ids"]) for _ in range(2)][1].numpy()

    path, name = model_path("minilm_int8"), "/encoder/layer.0/attention/self/query/Add_output_0"
    cut = onnx.load(path)
    cut.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(name, 1, None))
    feeds = feeds_for("minilm_int8", length=4)
    assert_close(
        [target(run_cut, path, name, feeds)], reference(cut.SerializeToString(), feeds), 1e-5
    )


def test_a_decoder_extends_its_cache_on_the_device(target):
    steps = 9  # by then parts of it are replayed

    def generate(path, feeds, device):
        model, (tokens, *cache) = tw.onnx.load(path, device), feeds.values()
        for _ in range(steps):
            with tw.no_grad():
                logits, *cache = model(tokens, *cache)
            tokens = logits[:, -1:].argmax(-1)
        return [logits.numpy(), *(part.numpy() for part in cache)]

    path, feeds = model_path("decoder"), feeds_for("decoder", past=0)
    got = target(generate, path, feeds)
    for _ in range(steps):
        expected = reference(path, feeds)
        feeds = dict(zip(feeds, [expected[0][:, -1:].argmax(-1), *expected[1:]]))
    assert_close(got, expected)
