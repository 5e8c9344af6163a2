"""The work on a graph: what is folded, fused, freed and compiled, seen through `tw.profile`."""

import warnings

import numpy as np
import onnx
import pytest

import tensorweb as tw
from tests.onnx.helpers import assert_close, model_of, normal, reference, run_each
from tests.onnx.zoo import feeds_for, model_path


def operators_run(model):
    """The operators that each call runs."""
    steps = model._runner(frozenset()).plan.program.steps
    return [step.node.op.removeprefix("tensorweb.") for step in steps]


NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "root": 2**0.5, "tiny": 1e-3}
NUMBERS |= {"cubic": 0.044715, "slope": 0.7978846, "minus": -np.inf, "zero": 0}
WEIGHTS = {name: np.float32(value) for name, value in NUMBERS.items()}
WEIGHTS |= {
    "gain": normal(4),
    "shift": normal(4, seed=1),
    "w": normal(4, 4),
    "column": normal(4, 1),
}
WEIGHTS |= {"hidden": np.triu(np.ones((4, 4), bool), 1), "last": np.array([-1], np.int64)}
SCORES = "k = Transpose <perm = [0, 1, 3, 2]> (x) p = MatMul(x, k)"


def normalised(axis, mean_axis=None):
    return f"""m = ReduceMean <axes = [{mean_axis or axis}]> (x) d = Sub(x, m) q = Pow(d, two)
        v = ReduceMean <axes = [{axis}]> (q) e = Add(v, tiny) s = Sqrt(e) n = Div(d, s)"""


SPELT_OUT = [
    (normalised(-1) + " g = Mul(gain, n) y = Add(g, shift)", ["Normalize"]),
    (normalised(1) + " g = Mul(n, column) y = Add(g, shift)", ["Normalize"]),
    (normalised(-1, 2) + " y = Identity(n)", ["ReduceMean", "Sub", "Normalize"]),
    (
        "q = Mul(x, x) v = ReduceMean <axes = [-1]> (q) e = Add(v, tiny) s = Sqrt(e) "
        "r = Reciprocal(s) n = Mul(x, r) y = Mul(n, gain)",
        ["Normalize"],
    ),
    ("a = Div(x, root) e = Erf(a) b = Add(e, one) c = Mul(x, b) y = Mul(c, half)", ["Gelu"]),
    (
        "a = Div(x, two) e = Erf(a) b = Add(e, one) c = Mul(x, b) y = Mul(c, half)",
        ["Div", "Erf", "Add", "Mul", "Mul"],
    ),
    (
        "p = Pow(x, three) c = Mul(p, cubic) a = Add(x, c) s = Mul(a, slope) t = Tanh(s) "
        "b = Add(t, one) h = Mul(x, half) y = Mul(h, b)",
        ["Gelu"],
    ),
    (
        "m = ReduceMax <axes = [-1]> (x) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) "
        "y = Div(e, s)",
        ["Softmax"],
    ),
    (
        SCORES + " s = Div(p, two) m = Add(w, s) a = Softmax(m) y = MatMul(a, x)",
        ["Transpose", "Attention"],
    ),
    (
        SCORES + " m = Where(hidden, minus, p) a = Softmax(m) y = MatMul(a, x)",
        ["Transpose", "Attention"],
    ),
    (
        SCORES + " s = Mul(p, half) a = Softmax <axis = 2> (s) y = MatMul(a, x)",
        ["Transpose", "Attention"],
    ),
    (
        SCORES + " m = Add(p, gain) a = Softmax(m) y = MatMul(a, x)",
        ["Transpose", "Attention"],
    ),
    ("t = Transpose(w) p = MatMul(x, t) y = Add(shift, p)", ["Linear"]),
    (
        "a = Neg(x) b = Neg(x) unused = Exp(x) c = Add(one, two) s = Mul(a, b) y = Mul(s, c)",
        ["Neg", "Mul", "Mul"],
    ),
]


@pytest.mark.parametrize(("body", "operators"), SPELT_OUT)
def test_layers_are_recognised_and_mean_the_same(body, operators):
    content = model_of(f"g (float[2, 3, 4, 4] x) => (float[2, 3, 4, 4] y) {{ {body} }}", **WEIGHTS)
    assert operators_run(tw.onnx.load(content)) == operators
    feeds = {"x": normal(2, 3, 4, 4)}
    assert_close(run_each(content, [feeds], "cpu")[0], reference(content, feeds), 1e-5)


@pytest.mark.parametrize(
    ("name", "exporter", "layers"),
    [
        ("minilm", "legacy", 6),
        ("minilm_int8", "legacy", 6),
        ("vit", "legacy", 3),
        ("vit", "dynamo", 3),
    ],
)
def test_exported_transformers_reach_the_tuned_kernels(name, exporter, layers):
    operators = operators_run(tw.onnx.load(model_path(name, exporter)))
    assert operators.count("Attention") == operators.count("Gelu") == layers
    assert not {"Softmax", "ReduceMean", "Erf", "MatMul", "MatMulInteger"} & set(operators)


def test_batch_norms_are_folded():
    model = tw.onnx.load(model_path("mobilenet_v2", do_constant_folding=False))
    assert "BatchNormalization" not in operators_run(model)


def test_packed_weights_are_unpacked_once_and_their_scales_are_not_trained():
    text = """g (float[1, 16] x) => (float[1, 80] y) {
        y = com.microsoft.MatMulNBits <K = 16, N = 80, block_size = 16> (x, w, s) }"""
    model = tw.onnx.load(model_of(text, w=np.ones((80, 1, 8), np.uint8), s=normal(80)))
    assert (operators_run(model), list(model.parameters())) == (["MatMul"], [])


def test_shape_arithmetic_never_reads_the_device(target):
    def downloads(path, feeds, device):
        model = tw.onnx.load(path, device)
        with tw.no_grad(), tw.profile() as profile:
            model(**feeds)
        return [
            row.name for row in profile.rows if row.kind != "kernel" and "upload" not in row.name
        ]

    assert target(downloads, model_path("decoder"), feeds_for("decoder")) == []


def test_static_stretches_are_compiled_around_data_dependent_nodes():
    text = """g (float[6] x, int64[2] shape) => (float[a, b] y) {
        a = Exp(x) b = Neg(a) c = Abs(b) r = Reshape(c, shape) i = NonZero(r)
        f = Cast <to = 1> (i) d = Add(f, f) e = Sqrt(d) y = Neg(e) }"""
    session, launches = tw.onnx.InferenceSession(content := model_of(text)), []
    for shape in ([2, 3], [2, 3], [2, 3], [6, 1], [2, 3]):
        feeds = {"x": normal(6, seed=len(launches)), "shape": np.array(shape, np.int64)}
        with warnings.catch_warnings(action="error"), tw.profile() as profile:
            assert_close(session.run(None, feeds), reference(content, feeds))
        launches.append(sum(row.calls for row in profile.rows if row.kind == "kernel"))
    assert launches[2] == launches[4] <= launches[0] - 5


def kernels_run(model, *feeds):
    with tw.no_grad(), tw.profile() as profile:
        model(*feeds)
    return sum(row.calls for row in profile.rows if row.kind == "kernel")


def test_a_stretch_that_hands_on_a_shape_is_compiled():
    text = """g (float[n] x) => (float[n] y) {
        s = Shape(x) a = Exp(x) b = Neg(a) c = Abs(b) i = NonZero(c) y = Reshape(i, s) }"""
    model = tw.onnx.load(model_of(text))
    first, *_, last = [kernels_run(model, tw.ones(6)) for _ in range(3)]
    assert last == first - 2


@pytest.mark.parametrize("node", ["Gather(x, i)", "GatherND(x, v)", "ScatterND(x, v, u)"])
def test_a_lone_index_stays_on_the_device(node):
    text = f"g (float[3, 2] x, int64 i, int64[1] v, float[2] u) => (float[] y) {{ y = {node} }}"
    feeds = {"x": normal(3, 2), "i": np.array(-2), "v": np.array([1]), "u": normal(2)}
    with tw.profile() as profile:
        got = tw.onnx.load(content := model_of(text))(**feeds)
    assert not [row for row in profile.rows if "download" in row.name]
    assert_close([got.numpy()], reference(content, feeds))


def test_the_work_that_a_growing_cache_does_not_affect_is_compiled():
    model = tw.onnx.load(model_path("decoder"))
    counts = [
        kernels_run(model, *feeds_for("decoder", length=1, past=past).values())
        for past in range(1, 12)
    ]
    assert counts[-1] < counts[0] - 10


def test_a_value_is_freed_after_its_last_use(monkeypatch):
    chain = " ".join(f"v{n + 1} = Sin(v{n})" for n in range(50))
    model = tw.onnx.load(model_of(f"g (float[n] v0) => (float[n] v50) {{ {chain} }}"))
    x, peaks = tw.ones(100_000), []
    start, launch = tw.memory_allocated(), tw.compiler.recorder.Recorder.launch

    def watched(*args):
        peaks.append(tw.memory_allocated() - start)
        launch(*args)

    monkeypatch.setattr(tw.compiler.recorder.Recorder, "launch", watched)
    model(x)
    assert len(peaks) == 50
    assert max(peaks) <= 2 * x.nbytes


def test_results_are_the_callers_own():
    text = """g (float[2] x) => (float[4, 4] w, float[1, 4] a, int64[1] s) {
        a = Unsqueeze(gain, last) s = Shape(x) }"""
    model = tw.onnx.load(model_of(text, **WEIGHTS))
    with tw.no_grad():
        first = [result.clone() for result in model(tw.ones(2))]
        for _ in range(3):
            for result, expected in zip(model(tw.ones(2)), first):
                assert result.equal(expected)
                result.zero_()


def test_a_float16_model_matches_onnx_runtime(target):
    text = """g (float16[n, 40] x) => (float16[n, 40] y, float[n, 40] z) {
        p = MatMul(x, w) a = Add(p, b) s = Softmax(a) y = Mul(s, two) z = Cast <to = 1> (a) }"""
    weights = {"w": normal(40, 40) / 6, "b": normal(40), "two": np.float32(2)}
    content = model_of(text, **{name: array.astype(np.float16) for name, array in weights.items()})
    feeds = {"x": normal(3, 40).astype(np.float16)}
    for got in target(run_each, content, [feeds, feeds]):
        assert_close(got, reference(content, feeds), 2e-3)


def test_float64_shape_arithmetic_runs_on_every_device(target):
    text = """g (float[n] x) => (float[m] y) {
        s = Shape(x) d = Cast <to = 11> (s) h = Mul(d, half)
        e = Cast <to = 7> (h) y = Slice(x, zero, e) }"""
    content = model_of(text, half=np.float64(0.5), zero=np.zeros(1, np.int64))
    assert_close(target(run_each, content, [{"x": normal(7)}])[0], [normal(7)[:3]])


def test_nodes_may_come_in_any_order_and_number():
    chain = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(3001))
    model = onnx.load_from_string(model_of(f"g (float[2] v0) => (float[2] v3001) {{ {chain} }}"))
    model.graph.node.reverse()
    assert tw.onnx.load(model.SerializeToString())(tw.ones(2)).tolist() == [-1, -1]


def test_a_seed_repeats_from_load_to_load_and_not_from_run_to_run():
    text = """g (float[500] x) => (float[500] y) {
        r = RandomNormalLike <seed = 3.0, mean = 2.0> (x) a = Add(r, x) b = Neg(a) y = Neg(b) }"""
    feeds = [{"x": np.zeros(500, np.float32)}] * 4
    first, second = (np.array(run_each(model_of(text), feeds, "cpu")) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first)) > 1990
    assert (first.mean(), first.std()) == pytest.approx((2, 1), abs=0.1)
