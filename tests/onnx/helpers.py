"""Small models from text, and ONNX Runtime's answers to compare with."""

import numpy as np
import onnx
import onnxruntime

import tensorweb as tw

onnxruntime.set_default_logger_severity(4)


def model_of(text, opset=17, **weights):
    """The bytes of a graph in ONNX's text form, with arrays as its initialisers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    return model.SerializeToString()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def run_each(model, all_feeds, device):
    """The results of one session on each of the feeds. A shape's second run is a compiled one."""
    session = tw.onnx.InferenceSession(model, device=device)
    return [session.run(None, feeds) for feeds in all_feeds]


def with_every_node_compiled(function, *args):
    """A stretch of one or two nodes is otherwise not worth compiling."""
    from tensorweb.onnx import stretches

    usual, stretches._FEWEST_COMPILED = stretches._FEWEST_COMPILED, 1
    try:
        return function(*args)
    finally:
        stretches._FEWEST_COMPILED = usual


def assert_close(got, expected, tolerance=1e-4):
    """Floats may be off by this share of their own size plus that of the largest."""
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)
