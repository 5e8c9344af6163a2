"""The ONNX page runs a visitor's model, with ONNX Runtime's results, and compares the devices."""

import numpy as np
import onnx
import onnxruntime
import pytest
from playwright.sync_api import expect

from tests.site.visitor import MARKUP, assert_fits_a_phone, drop, file, press, settle


def network():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[batch, 3] x) => (float[batch, 4] y) { z = MatMul(x, w)  y = Softmax(z) }""")
    weight = np.random.default_rng(1).normal(size=(3, 4)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    model.graph.output[0].name = model.graph.node[-1].output[0] = MARKUP
    return model


def test_models_are_run_and_devices_compared(page, visit, tmp_path):
    content = network().SerializeToString()
    x = np.random.default_rng(0).random((5, 3)).astype(np.float32)
    (y,) = onnxruntime.InferenceSession(content).run(None, {"x": x})
    summary = f"[5, 4], from {y.min():.4g} to {y.max():.4g}"

    def run(shape, failure=""):
        page.get_by_label("Shape to run").fill(shape)
        press(page, "Run")
        settle(page, failure)

    visit("model.html")
    page.set_input_files("#file", file("broken.onnx", b"<html>Sign in"))
    settle(page, "HTML")
    drop(page, "net.onnx", content)
    expect(page.locator("#outputs span").first).to_have_text(MARKUP)
    run("five", "as numbers")
    run("5, 2", "got the shape [5, 2]")
    run("5, 3")
    assert summary in page.text_content("#outputs")
    press(page, "Compare devices")
    settle(page)
    gaps = page.locator("#devices td:last-child").all_text_contents()
    assert [float(gap.split()[0]) for gap in gaps] == pytest.approx([0, 0, 0], abs=1e-6)
    assert_fits_a_phone(page)

    split, data = tmp_path / "split.onnx", tmp_path / "split.onnx.data"
    onnx.save(network(), split, save_as_external_data=True, location=data.name, size_threshold=0)
    page.set_input_files("#file", split)
    settle(page, data.name)
    page.set_input_files("#file", [split, data])
    settle(page)
    run("5, 3")
    assert summary in page.text_content("#outputs")

    press(page, "Try MiniLM")
    settle(page)
    press(page, "Run")
    settle(page)
    assert "[1, 16, 384], from -" in page.text_content("#outputs")
