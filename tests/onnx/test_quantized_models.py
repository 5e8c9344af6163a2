"""A network as each of ONNX Runtime's quantisers writes it."""

from types import SimpleNamespace

import numpy as np
import pytest
from onnxruntime import quantization

from tests.onnx.helpers import model_of, normal, reference, run_each

NETWORK = """g (float[n, 3, 12, 12] x) => (float[n, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1) r = Relu(a)
    d = Conv <pads = [1, 1, 1, 1], group = 8> (r, w2) s = Sigmoid(d) m = Mul(d, s) t = Add(m, r)
    l = LeakyRelu(t) c = Concat <axis = 1> (l, r) p = AveragePool <kernel_shape = [2, 2]> (c)
    q = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (p) e = Conv(q, w3)
    g = GlobalAveragePool(e) f = Flatten(g) h = MatMul(f, w4) y = Gemm <transB = 1> (h, w5, b5) }"""
SHAPES = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (24, 16, 1, 1)}
SHAPES |= {"w4": (24, 20), "w5": (10, 20), "b5": (10,)}
FEEDS = {"x": normal(2, 3, 12, 12)}


@pytest.fixture(scope="module", params=["QDQ", "QOperator", "dynamic"])
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    source, path = folder / "float.onnx", folder / "int8.onnx"
    weights = {name: normal(*shape) / 4 for name, shape in SHAPES.items()}
    source.write_bytes(model_of(NETWORK, **weights))
    # Unsigned weights, since ONNX Runtime's signed ones saturate on some processors.
    unsigned = quantization.QuantType.QUInt8
    if request.param == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=unsigned)
    else:
        batches = iter([FEEDS, None])
        quantization.quantize_static(
            source,
            path,
            SimpleNamespace(get_next=lambda: next(batches)),
            quantization.QuantFormat[request.param],
            activation_type=unsigned,
            weight_type=unsigned,
        )
    return path


def test_it_matches_onnx_runtime_within_a_step_or_two(target, path):
    (expected,) = reference(path, FEEDS)
    for (got,) in target(run_each, path, [FEEDS, FEEDS]):
        np.testing.assert_allclose(got, expected, rtol=0, atol=2.1 * np.ptp(expected) / 255)
