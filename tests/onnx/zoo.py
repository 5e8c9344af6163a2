"""The models that tests and benchmarks run: where each file is, and what to feed it.

Exports are made on first use and kept in the user's cache, until this code or PyTorch changes.

    path = model_path("vit", exporter="dynamo")
    feeds = feeds_for("vit", batch=2)
"""

import hashlib
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tensorweb.host.cache import cached, hugging_face_file

SHARED_FOLDER = Path(__file__).resolve().parents[3] / "shared" / "models"
SHARED = {"ultraface": "version-RFB-320.onnx", "super_resolution": "super-resolution-10.onnx"}
DOWNLOADED = {"minilm": "onnx/model.onnx", "minilm_int8": "onnx/model_quantized.onnx"}
CLASSIFIERS = ("resnet18", "mobilenet_v2")
SMALL_EXPORTS = ("vit", "decoder", "detector", "style_transfer", "lstm")

_BUILDERS = {
    "vit": "VisionTransformer",
    "decoder": "Decoder",
    "detector": "Detector",
    "lstm": "Tagger",
}
_CACHES = ("key0", "value0", "key1", "value1")
_SIDES = {"resnet18": 224, "mobilenet_v2": 224, "vit": 128, "detector": 160, "style_transfer": 128}


def feeds_for(name, batch=1, length=None, past=16, side=None, seed=0):
    """Inputs by name. `length` counts tokens, `past` those in a cache, and `side` pixels."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    def tokens(default, words=1000):
        return random.integers(0, words, (batch, length or default), np.int64)

    if name in DOWNLOADED:
        ids = tokens(128, 30000)
        mask = np.arange(ids.shape[1]) < ids.shape[1] - 2 * np.arange(batch)[:, None]
        return {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": ids * 0,
        }
    if name == "decoder":
        return {"tokens": tokens(8)} | {key: normal(batch, 4, past, 32) for key in _CACHES}
    if name == "lstm":
        return {"tokens": tokens(32)}
    if name in SHARED:
        return {"input": normal(batch, *((3, 240, 320) if name == "ultraface" else (1, 224, 224)))}
    return {"image": normal(batch, 3, side or _SIDES[name], side or _SIDES[name])}


def network(name):
    """The PyTorch network behind an export, with the same weights each time."""
    import torch

    from tests.onnx import networks

    with torch.random.fork_rng():
        torch.manual_seed(0)
        return networks.settled(getattr(networks, _BUILDERS.get(name, name))(), _example(name))


def _example(name):
    import torch

    batch = 1 if name == "detector" else 2
    return tuple(map(torch.from_numpy, feeds_for(name, batch, seed=1).values()))


def _free_axes(name, exporter):
    if name == "decoder":
        return [{0: "batch", 1: "length"}, *[{0: "batch", 2: "past"}] * 4]
    if name == "lstm":
        return [{0: "batch", 1: "length"} if exporter == "legacy" else {}]
    if name == "detector":
        return [{}]
    return [{0: "batch"} if name == "vit" else {0: "batch", 2: "height", 3: "width"}]


def _export(name, exporter, path, options):
    import torch

    names, axes, example = list(feeds_for(name)), _free_axes(name, exporter), _example(name)
    if options.get("dynamic_axes", True) is None:  # a fixed shape, which is that of the feeds
        example = tuple(map(torch.from_numpy, feeds_for(name).values()))
    if exporter == "legacy":
        # Opset 14 has no LayerNormalization or Gelu, so they come spelt out.
        options = {"opset_version": 14, "dynamic_axes": dict(zip(names, axes))} | options
    else:
        shapes = [dict.fromkeys(free, torch.export.Dim.DYNAMIC) for free in axes]
        options = {"dynamic_shapes": shapes, "verbose": False} | options
    with warnings.catch_warnings(action="ignore"):
        dynamo = exporter == "dynamo"
        torch.onnx.export(network(name), example, path, input_names=names, dynamo=dynamo, **options)


def model_path(name, exporter="legacy", **options):
    """A model's file. Those in SHARED may be missing. `options` go to `torch.onnx.export`."""
    if name in SHARED:
        return SHARED_FOLDER / SHARED[name]
    if name in DOWNLOADED:
        return hugging_face_file("Xenova/all-MiniLM-L6-v2", DOWNLOADED[name])
    sources = [Path(__file__).with_name(file).read_text() for file in ("zoo.py", "networks.py")]
    recipe = repr((sources, options, [version(package) for package in ("torch", "onnxscript")]))
    key = f"onnx-{name}-{exporter}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder = cached(key, lambda folder: _export(name, exporter, folder / "model.onnx", options))
    return folder / "model.onnx"
