"""What is timed: for each workload, our entry, the peers' entries and the reference result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch

from benchmarks import programs
from benchmarks.contenders import Entry, tflite_folder
from tensorweb.host.cache import cached
from tests.onnx import zoo

ORT, TFJS = "ONNX Runtime Web", "TF.js"
CHECKED_STEPS = 20

onnxruntime.set_default_logger_severity(3)  # errors only


class Workload(NamedTuple):
    name: str
    device: str
    threads: int
    entries: Callable[[], list[Entry]]  # ours first
    tolerance: float = 1e-3  # as a share of the greatest expected value
    group: str = ""  # whose speed-ups also get a geometric mean
    is_training: bool = False
    is_cold: bool = False  # in a new page, up to the first result


def _normal(**shapes: tuple[int, ...]) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def _channels_last(array: np.ndarray) -> np.ndarray:
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def _operation(
    name: str, shapes: dict[str, Any], targets: dict[str, Any], **options: Any
) -> list[Entry]:
    inputs = _normal(**shapes)
    expected = programs.operation(torch, inputs, name, **options)()
    theirs = {key: _channels_last(array) for key, array in inputs.items()}
    if "w" in inputs:
        theirs["w"] = inputs["w"].transpose((2, 3, 0, 1) if name == "depthwise" else (2, 3, 1, 0))
    ours = {"maker": "operation", "name": name, "compiled": name != "matmul", **options}
    return [
        Entry("tensorweb", inputs, ours, expected),
        *[
            Entry(peer, theirs, {"operation": name, **options}, _channels_last(expected), target)
            for peer, target in targets.items()
        ],
    ]


def _matmul(rows: int, inner: int, columns: int, targets: dict[str, Any]) -> list[Entry]:
    return _operation("matmul", {"a": (rows, inner), "b": (inner, columns)}, targets)


def _against_peak(side: int) -> list[Entry]:
    inputs = _normal(a=(side, side), b=(side, side))
    peak = {"maker": "multiply_adds", "operations": 2 * side**3}
    return [
        Entry("tensorweb", inputs, {"maker": "resident_matmul"}, inputs["a"][0] @ inputs["b"]),
        Entry("the FMA peak", {}, peak, np.zeros(1), 0.8),
    ]


def _model(
    name: str, target: float | None, litert: float | None = None, way: str = "onnx", **export: Any
) -> list[Entry]:
    """An ONNX model, or by `way` the PyTorch source of one, eager or compiled."""
    path, feeds = zoo.model_path(name), zoo.feeds_for(name)
    expected = onnxruntime.InferenceSession(path).run(None, feeds)[0]
    ours: dict[str, Any] = {"maker": "onnx_model", "path": path}
    if way != "onnx":
        folder = cached(
            f"weights-{path.parent.name}",
            lambda to: torch.save(zoo.network(name).state_dict(), to / "model.pt"),
        )
        ours = {
            "maker": "network",
            "name": name,
            "weights": folder / "model.pt",
            "compiled": way == "compiled",
        }
    entries = [
        Entry("tensorweb", feeds, ours, expected),
        Entry(ORT, feeds, {"model": zoo.model_path(name, **export)}, expected, target),
    ]
    if litert:
        folder = tflite_folder()
        image, result = np.load(folder / "image.npy"), np.load(folder / f"{name}.npy")
        entries.append(
            Entry(
                "LiteRT.js", {"image": image}, {"model": folder / f"{name}.tflite"}, result, litert
            )
        )
    return entries


def _training(name: str, compiled: bool, peer: str, target: float) -> list[Entry]:
    torch.manual_seed(0)
    weights = {
        key: value.numpy() for key, value in programs.trainable(torch, name).state_dict().items()
    }
    batch = _normal(x=(64, 784) if name == "mlp" else (64, 1, 28, 28))
    inputs = batch | {"labels": np.arange(64, dtype=np.int64) % 10} | weights
    step = programs.training(torch, inputs, name)
    losses = np.array([step() for _ in range(CHECKED_STEPS)])
    ours = Entry(
        "tensorweb", inputs, {"maker": "training", "name": name, "compiled": compiled}, losses
    )
    if peer == "pyborch":
        return [ours, Entry(peer, inputs, {"maker": "training", "name": name}, losses, target)]

    if name == "cnn":  # its last layer reads a flattened image
        weights["7.weight"] = _channels_last(weights["7.weight"].reshape(10, 32, 7, 7)).reshape(
            10, -1
        )
    theirs = {"x": _channels_last(batch["x"]), "labels": inputs["labels"].astype(np.int32)}
    theirs |= {
        f"layer{key}": w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T for key, w in weights.items()
    }
    return [ours, Entry(peer, theirs, {"network": name}, losses, target)]


def _small_adds() -> list[Entry]:
    inputs, options = _normal(a=(16,), b=(16,)), {"maker": "small_adds"}
    total = inputs["a"] + inputs["b"]
    return [
        Entry("tensorweb", inputs, options, total),
        Entry("pyborch", inputs, options, total, 1.3),
    ]


def _on_wasm(threads: int) -> Iterator[Workload]:
    def workload(name: str, entries: Any, *args: Any, **options: Any) -> Workload:
        return Workload(name, "wasm", threads, partial(entries, *args), **options)

    yield workload("ResNet-18", _model, "resnet18", 2.8, 2)
    yield workload("MobileNetV2", _model, "mobilenet_v2", 2, 1.35)
    yield workload("MiniLM", _model, "minilm", 1.65)
    # Dynamic quantisation rounds differently wherever an earlier sum does.
    yield workload("MiniLM int8", _model, "minilm_int8", 2, tolerance=0.1)
    for name in (*zoo.SHARED, *zoo.SMALL_EXPORTS):
        if name not in zoo.SHARED or zoo.model_path(name).exists():
            yield workload(name.replace("_", " "), _model, name, 1.3, group="other models")
    if threads > 1:  # jax-js takes every core that it finds
        yield workload("matmul 1024²", _matmul, 1024, 1024, 1024, {"jax-js": None})
        return
    yield workload("ResNet-18 source, compiled", _model, "resnet18", 2.8, None, "compiled")
    yield workload("MobileNetV2 source, compiled", _model, "mobilenet_v2", 2, None, "compiled")
    yield workload("ResNet-18 source, eager", _model, "resnet18", 1.2, None, "eager")
    yield workload("MobileNetV2 source, eager", _model, "mobilenet_v2", 0.8, None, "eager")
    yield workload("MobileNetV2, start to first result", _model, "mobilenet_v2", 0.5, is_cold=True)
    yield workload("matmul 512²", _matmul, 512, 512, 512, {TFJS: None})
    for side in (512, 1024):
        yield workload(f"matmul {side}², resident", _against_peak, side)
    yield workload("MLP step, eager", _training, "mlp", False, TFJS, 3, is_training=True)
    yield workload("MLP step, compiled", _training, "mlp", True, TFJS, 5, is_training=True)
    yield workload("CNN step, compiled", _training, "cnn", True, "pyborch", 12, is_training=True)
    yield workload(f"{programs.ADDS_IN_A_CALL} adds of 16 values", _small_adds)


def _sweep() -> Iterator[tuple[str, str, dict[str, Any], dict[str, int]]]:
    for inputs, outputs, side, size, stride in [
        (3, 32, 224, 3, 2),
        (64, 64, 56, 3, 1),
        (256, 256, 14, 3, 1),
        (96, 576, 14, 1, 1),
        (22, 38, 45, 5, 1),
    ]:
        shapes = {"x": (1, inputs, side, side), "w": (outputs, inputs, size, size)}
        options = {"stride": stride, "padding": size // 2}
        yield (
            f"convolution {size}×{size}, {inputs} to {outputs} at {side}²",
            "convolution",
            shapes,
            options,
        )
    for channels, side, size, stride in [(144, 56, 3, 1), (96, 112, 3, 2), (240, 28, 5, 1)]:
        shapes = {"x": (1, channels, side, side), "w": (channels, 1, size, size)}
        options = {"stride": stride, "padding": size // 2}
        yield f"depthwise {size}×{size}, {channels} at {side}²", "depthwise", shapes, options
    for shape in [(1536, 128), (64, 5003)]:
        yield f"softmax {shape[0]}×{shape[1]}", "softmax", {"x": shape}, {}
    for name, shape in [("gate", (1024, 1024)), ("affine", (300, 333))]:
        yield f"{name} chain of {prod(shape):,}", name, {"x": shape, "y": shape}, {}


def _on_webgl() -> Iterator[Workload]:
    def workload(name: str, entries: Any, **options: Any) -> Workload:
        return Workload(name, "webgl", 1, entries, **options)

    for shape in [(512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048), (333, 777, 555)]:
        name = f"{shape[0]}²" if len(set(shape)) == 1 else "×".join(map(str, shape))
        yield workload(f"matmul {name}", partial(_matmul, *shape, {TFJS: 1.3}))
    for label, name, shapes, options in _sweep():
        yield workload(
            label, partial(_operation, name, shapes, {TFJS: 1}, **options), group="sweep"
        )
    for label, name, target in [("ResNet-18", "resnet18", 3), ("MobileNetV2", "mobilenet_v2", 2)]:
        # ONNX Runtime's WebGL build needs an old opset and fixed shapes.
        model = partial(_model, name, opset_version=10, dynamic_axes=None)
        yield workload(label, partial(model, target))
        yield workload(f"{label} source, eager", partial(model, 1, way="eager"))
    yield workload("CNN step, compiled", partial(_training, "cnn", True, TFJS, 2), is_training=True)


WORKLOADS = [*_on_wasm(1), *_on_wasm(2), *_on_webgl()]
