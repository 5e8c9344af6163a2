"""Files as people have them, feeds as people get them wrong, and what each error says."""

import gc
import io
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import tensorweb as tw
from tensorweb.onnx import reader
from tests.onnx.helpers import assert_close, model_of, normal, reference

LAYER = """g (float[batch, 30] x) => (float[batch, 20] y) {
    p = MatMul(x, w) r = Relu(p) y = Add(r, b) }"""
CONTENT = model_of(LAYER, w=normal(30, 20), b=normal(20))
FEEDS = {"x": normal(2, 30)}


def save_with_data(folder, location="model.onnx.data"):
    options = {"save_as_external_data": True, "location": location, "size_threshold": 0}
    (folder / location).parent.mkdir(exist_ok=True)
    onnx.save(onnx.load_from_string(CONTENT), folder / "model.onnx", **options)
    return folder / "model.onnx"


def with_tensor(tensor, body="y = Identity(w)", result=1):
    model = onnx.load_from_string(model_of(f"g () => (float[] y) {{ {body} }}", 21))
    model.graph.output[0].type.tensor_type.elem_type = result
    model.graph.initializer.append(tensor)
    return model.SerializeToString()


def test_the_session_has_onnxruntimes_interface(tmp_path):
    theirs = onnxruntime.InferenceSession(CONTENT)
    path = save_with_data(tmp_path)
    for source in (CONTENT, bytearray(CONTENT), io.BytesIO(CONTENT), path, str(path)):
        ours = tw.onnx.InferenceSession(
            source, providers=["CUDAExecutionProvider", "CPUExecutionProvider"]
        )
        assert_close(ours.run(["y"], FEEDS), theirs.run(["y"], FEEDS))
    for method in ("get_inputs", "get_outputs"):
        described = [
            [(p.name, p.type, p.shape) for p in getattr(s, method)()] for s in (ours, theirs)
        ]
        assert described[0] == described[1]
    assert ours.get_modelmeta().graph_name == theirs.get_modelmeta().graph_name
    with pytest.warns(UserWarning, match="does not use sess_options"):
        tw.onnx.InferenceSession(CONTENT, onnxruntime.SessionOptions())
    assert ours.get_providers() == ["CPUExecutionProvider"]
    assert_close(ours.run(None, {"x": FEEDS["x"].tolist()}), theirs.run(None, FEEDS))


def test_initialisers_among_the_inputs_may_be_overridden():
    content = model_of(LAYER.replace(" x)", " x, float[20] b)"), w=normal(30, 20), b=normal(20))
    session = tw.onnx.InferenceSession(content)
    assert [port.name for port in session.get_inputs()] == ["x"]
    for feeds in (FEEDS, FEEDS | {"b": normal(20, seed=1)}, FEEDS):
        assert_close(session.run(None, feeds), reference(content, feeds))


@pytest.mark.parametrize(
    ("feeds", "error", "message"),
    [
        ({}, ValueError, r"'x' is missing: it takes tensor\(float\) of shape \['batch', 30\]"),
        ({"z": 1} | FEEDS, ValueError, r"no input 'z'. Its inputs are \['x'\]"),
        (
            {"x": np.ones((2, 30))},
            TypeError,
            r"'x' takes tensor\(float\).* got float64.*np.float32",
        ),
        (
            {"x": normal(2, 31)},
            ValueError,
            r"'x' takes .*\['batch', 30\], and got the shape \[2, 31\]",
        ),
        ({"x": normal(30)}, ValueError, r"'x' takes .* got the shape \[30\]"),
        ({"x": "text"}, TypeError, r"'x' takes tensor\(float\)"),
    ],
)
def test_a_wrong_feed_is_named(feeds, error, message):
    session = tw.onnx.InferenceSession(CONTENT)
    with pytest.raises(error, match=message):
        session.run(None, feeds)
    assert_close(session.run(None, FEEDS), reference(CONTENT, FEEDS))


def test_a_failing_node_is_named():
    model = tw.onnx.load(model_of("g (float[n] x) => (float[3] y) { y = Add(x, w) }", w=normal(3)))
    with pytest.raises(RuntimeError, match=r"Add node 'y' failed on inputs of \[\[2\], \[3\]\]"):
        model(tw.ones(2))


def test_one_error_lists_everything_unsupported():
    text = """g (float[4] x) => (float[4] y) {
        a = Relu(x) b = own.Strange(a) c = own.Strange(b) d = Tanh <bend = 2> (c)
        e = Pad <mode = "mirror"> (d, x) f = Cast <to = 17> (e)
        y = If <then_branch = t () => (float[4] r) { r = Invented(f) },
                else_branch = e () => (float[4] r) { r = Neg(f) }> (x) }"""
    with pytest.raises(tw.onnx.UnsupportedModelError) as caught:
        tw.onnx.load(model_of(text))
    assert [line.strip() for line in str(caught.value).splitlines()[1:-1]] == [
        "Cast with to=float8e4m3fn",
        "Pad with mode='mirror'",
        "the attribute bend of Tanh",
        "the operator Invented",
        "the operator own.Strange (2 times)",
    ]
    assert tw.onnx.load(model_of(text), outputs=["a"])(tw.tensor([-1.0, 0, 1, 2])).tolist() == [
        0,
        0,
        1,
        2,
    ]


def test_a_result_that_is_not_computed_is_refused():
    text = "g (float[4] x) => (float[] z) { y, z = SimplifiedLayerNormalization(x, x) }"
    with pytest.raises(tw.onnx.UnsupportedModelError, match="output 1 of Simplified"):
        tw.onnx.load(model_of(text))


def test_a_cut_keeps_only_what_it_needs():
    model = tw.onnx.load(CONTENT, outputs=["r", "p"])
    assert list(model.state_dict()) == ["w"]
    product = FEEDS["x"] @ normal(30, 20)
    assert_close([y.detach().numpy() for y in model(**FEEDS)], [product.clip(0), product])
    with pytest.raises(ValueError, match=r"no value named 'rr'. The nearest are \['r'"):
        tw.onnx.load(CONTENT, outputs=["rr"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><title>Not found</title>", "is an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "is a Git LFS pointer"),
        *[(CONTENT[:end], "cut off") for end in (1, 2, 60, len(CONTENT) // 2, -1)],
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_what_is_not_a_model_is_named(tmp_path, content, message):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(tw.FileFormatError, match=f"bad.onnx .*{message}"):
        tw.onnx.load(tmp_path / "bad.onnx")


def test_a_missing_or_cut_off_data_file_is_named(tmp_path):
    path, data = save_with_data(tmp_path), tmp_path / "model.onnx.data"
    with pytest.raises(FileNotFoundError, match=r"'model\.onnx\.data'.*from a path"):
        tw.onnx.load(path.read_bytes())
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(tw.FileFormatError, match=r"'model\.onnx\.data' is cut off"):
        tw.onnx.load(path)
    data.unlink()
    with pytest.raises(FileNotFoundError, match=r"'model\.onnx\.data', which is missing"):
        tw.onnx.load(path)


@pytest.mark.parametrize(
    "location", ["../secret", "{}/secret", "a/../../secret", "..\\secret", "link"]
)
def test_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "secret").write_bytes(bytes(16))
    (tmp_path / "inner" / "a").mkdir(parents=True)
    (tmp_path / "inner" / "link").symlink_to(tmp_path / "secret")
    tensor = onnx.TensorProto(name="w", dims=[4], data_type=1, data_location=1)
    tensor.external_data.add(key="location", value=location.format(tmp_path))
    (tmp_path / "inner" / "m.onnx").write_bytes(with_tensor(tensor))
    with pytest.raises(tw.FileFormatError, match="outside the model's folder"):
        tw.onnx.load(tmp_path / "inner" / "m.onnx")


def test_a_model_and_its_data_may_both_be_links(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    save_with_data(tmp_path / "blobs")
    for name in ("model.onnx", "model.onnx.data"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    session = tw.onnx.InferenceSession(tmp_path / "snapshot" / "model.onnx")
    assert_close(session.run(None, FEEDS), reference(CONTENT, FEEDS))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "name",
    "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64".split(),  # noqa: SIM905
)
def test_every_way_to_store_a_tensor(name, raw):
    dtype = np.dtype(name)
    values = np.frombuffer(np.random.default_rng(0).bytes(96 * dtype.itemsize), dtype)
    values = normal(96) > 0 if name == "bool" else np.nan_to_num(values)
    code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    tensor = onnx.helper.make_tensor("w", code, [8, 12], values.tobytes() if raw else values, raw)
    (got,) = tw.onnx.InferenceSession(with_tensor(tensor, result=code)).run(None, {})
    np.testing.assert_array_equal(got, values.reshape(8, 12), strict=True)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", ["bfloat16", "int4", "uint4", "int2", "uint2"])
def test_narrow_weights_are_widened(name, raw):
    values = np.arange(-7, 8).astype(getattr(ml_dtypes, name))
    tensor = onnx.numpy_helper.from_array(values, "w")
    if not raw:
        tensor = onnx.helper.make_tensor("w", tensor.data_type, [15], values)
    (got,) = tw.onnx.InferenceSession(with_tensor(tensor, "y = Cast <to = 1> (w)")).run(None, {})
    np.testing.assert_array_equal(got, values.astype(np.float32))
    with pytest.raises(tw.onnx.UnsupportedModelError, match=f"Add on {name}"):
        tw.onnx.load(with_tensor(tensor, "y = Add(w, w)"))


def nested(depth):
    """An If in an If, as bytes: protobuf's own classes refuse such depths."""
    helper, graph = onnx.helper, None
    result = [helper.make_empty_tensor_value_info("y")]
    plain = helper.make_graph([helper.make_node("Not", ["x"], ["y"])], "g", [], result)

    def field(number, content):
        size = len(content)
        return (
            bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content
        )

    graph = plain.SerializeToString()
    for _ in range(depth):
        branch = onnx.AttributeProto(name="then_branch", type=5).SerializeToString() + field(
            6, graph
        )
        node = helper.make_node("If", ["x"], ["y"], else_branch=plain).SerializeToString()
        graph = field(1, node + field(5, branch)) + field(12, result[0].SerializeToString())
    graph += field(11, helper.make_tensor_value_info("x", 9, []).SerializeToString())
    return field(7, graph) + field(8, helper.make_opsetid("", 17).SerializeToString())


def test_limits(tmp_path):
    assert tw.onnx.load(nested(reader.MAX_DEPTH))(np.True_).item() is False
    with pytest.raises(tw.FileFormatError, match="nest more than 32 deep"):
        tw.onnx.load(nested(reader.MAX_DEPTH + 1))

    def calling(inner, count):
        header = '<domain: "own", opset_import: ["" : 17, "own" : 1]>'
        bodies = [
            f"F{n} (a) => (c) {{ b = {inner(n)}(a) c = {inner(n)}(b) }}" for n in range(count)
        ]
        text = f"g (float x) => (float y) {{ y = own.F{count - 1}(x) }}"
        return model_of(text + "".join(header + body for body in bodies))

    with pytest.raises(tw.FileFormatError, match="more than 500,000 nodes"):
        tw.onnx.load(calling(lambda n: f"own.F{n - 1}" if n else "Neg", 30))
    with pytest.raises(tw.FileFormatError, match="nest more than 32 deep"):
        tw.onnx.load(calling(lambda n: "own.F0", 1))
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(tw.FileFormatError, match="limit is 2,147,483,647"):
        tw.onnx.load(tmp_path / "huge.onnx")


def test_load_url_fetches_the_data_beside_the_model(in_browser, tmp_path):
    async def work(url):
        import os

        from tensorweb.serialization.files import cache_folder

        reports = []
        model = await tw.onnx.load_url(url, progress=lambda *report: reports.append(report))
        left = [
            name for _, _, names in os.walk(cache_folder()) for name in names if "weights é" in name
        ]
        return model(**FEEDS).detach(), reports, [name for name in left if name[0] != "."]

    path = save_with_data(tmp_path, "parts/weights é#1.bin")
    size = path.stat().st_size + (tmp_path / "parts/weights é#1.bin").stat().st_size
    url = in_browser.serve(tmp_path).rstrip("/") + "/model.onnx"
    for _ in range(2):
        result, reports, left = in_browser(work, url)
        assert_close([result], reference(CONTENT, FEEDS))
        assert reports == sorted(reports)
        assert (reports[-1], left) == ((size, size), [])


def test_load_url_leaves_the_file_to_others_who_use_it(in_browser):
    async def work(first, second):
        import asyncio
        import os

        models = await asyncio.gather(*[tw.onnx.load_url(first) for _ in range(3)])
        path = await tw.download(second)
        await tw.onnx.load_url(second)
        return len(models), os.path.getsize(path)

    urls = [in_browser.serve(CONTENT, f"{name}.onnx") for name in ("together", "downloaded")]
    assert in_browser(work, *urls) == (3, len(CONTENT))


def test_a_bad_download_is_named_and_not_kept(in_browser, tmp_path):
    async def is_kept(url):
        import js

        return bool(await js.caches.match(url))

    async def work(url):
        await tw.onnx.load_url(url)

    save_with_data(tmp_path)
    (tmp_path / "model.onnx.data").unlink()
    (tmp_path / "cut.onnx").write_bytes(CONTENT[:999])
    folder = in_browser.serve(tmp_path).rstrip("/")
    with pytest.raises(FileNotFoundError, match=r"'model\.onnx\.data', which is missing"):
        in_browser(work, f"{folder}/model.onnx")
    with pytest.raises(ValueError, match=r"cut\.onnx .*cut off"):
        in_browser(work, f"{folder}/cut.onnx")
    assert [in_browser(is_kept, f"{folder}/{name}.onnx") for name in ("model", "cut")] == [
        True,
        False,
    ]


@pytest.mark.parametrize("raw", [False, True])
def test_loading_takes_twice_the_file_and_keeps_no_copy(in_browser, tmp_path, raw):
    def measure(path):
        tw.onnx.load(CONTENT)
        tracemalloc.start()
        model = tw.onnx.load(path, "wasm")
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return kept, peak, sum(p.nbytes for p in model.parameters())

    values = normal(2_000_000)
    tensor = onnx.helper.make_tensor("w", 1, values.shape, values.tobytes() if raw else values, raw)
    (tmp_path / "big.onnx").write_bytes(with_tensor(tensor))
    in_browser.mount(tmp_path)
    kept, peak, on_device = in_browser(measure, tmp_path / "big.onnx")
    assert on_device == values.nbytes
    assert peak < 2.1 * values.nbytes
    assert kept < 0.02 * values.nbytes


def test_a_model_loads_again_after_a_lost_context(fresh_page):
    async def lose(content):
        import asyncio

        from tensorweb.core.bridge import load_bridge

        old = tw.onnx.InferenceSession(content, device="webgl")
        before = [old.run(None, FEEDS) for _ in range(3)][-1]
        context = load_bridge("webgl").context()
        control = context.getExtension("WEBGL_lose_context")
        control.loseContext()
        await asyncio.sleep(0.1)
        control.restoreContext()
        while context.isContextLost():
            await asyncio.sleep(0.01)
        with pytest.raises(tw.DeviceError, match="lost"):
            old.run(None, FEEDS)
        return before, tw.onnx.InferenceSession(content, device="webgl").run(None, FEEDS)

    text = LAYER.replace("Add(r, b)", "Max(r, least)")
    content = model_of(text, w=normal(30, 20), least=np.float32(0.5))
    for got in fresh_page()(lose, content):
        assert_close(got, reference(content, FEEDS))


def test_loading_and_dropping_leaks_nothing_without_the_collector(target, full):
    def cycle(content, count, device):
        import sys

        def use():
            model = tw.onnx.load(content, device)
            for mode in (tw.no_grad, tw.no_grad, tw.enable_grad, tw.enable_grad):
                with mode():
                    model(**FEEDS).sum().item()

        gc.collect()
        gc.disable()
        try:
            levels = []
            for _ in range(2):
                for _ in range(count // 2):
                    use()
                # A collection also empties Python's free lists, which would look like growth.
                levels.append((tw.memory_allocated(device), gc.collect(), sys.getallocatedblocks()))
            return levels
        finally:
            gc.enable()

    text = LAYER.replace(
        "y = Add(r, b)",
        """s = Shape(r) t = Reshape(r, s) c = Equal(s, s) k = Gather(c, zero)
        y = If <then_branch = a () => (float[] u) { u = Add(t, b) },
                else_branch = e () => (float[] u) { u = Neg(t) }> (k)""",
    )
    content = model_of(text, w=normal(30, 20), b=normal(20), zero=np.int64(0))
    count = 200 if full or target.page is None else 30
    (tensors, _, blocks), (later_tensors, in_cycles, later_blocks) = target(cycle, content, count)
    assert (later_tensors, in_cycles) == (tensors, 0)
    assert later_blocks - blocks < 200
