"""safetensors files: both ways against the real library, and every kind of broken header."""

import contextlib
import io
import json
import tracemalloc

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorweb as tw

NAMES = ["bool", "float16", "float32", "float64"]
NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def sample_arrays():
    random = np.random.default_rng(0)
    arrays = {name: np.frombuffer(random.bytes(120), name)[:15].reshape(3, 5) for name in NAMES}
    arrays["bool"] = random.random((3, 5)) < 0.5
    return arrays | {"scalar": np.array(7), "empty": np.zeros((0, 4), "f"), "é\n": np.ones(1, "f")}


def file_of(header, body=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def entry(shape, start, end, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def assert_same(tensors, arrays):
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(tensors[name].numpy(), array, strict=True)


def test_files_pass_both_ways_with_the_real_library(tmp_path):
    arrays, path = sample_arrays(), tmp_path / "weights.safetensors"
    theirs = {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}
    safetensors.torch.save_file(theirs, path, {"by": "torch"})
    ours = tw.safetensors.load_file(path)
    assert_same(ours, arrays)
    assert tw.safetensors.load_metadata(path) == {"by": "torch"}

    tw.safetensors.save_file(ours, path, {"by": "tensorweb"})
    assert_same(safetensors.torch.load_file(path), arrays)
    assert safetensors.safe_open(path, "pt").metadata() == {"by": "tensorweb"}


def test_each_device_keeps_every_value(in_browser, device):
    arrays = {n: a for n, a in sample_arrays().items() if (n, device) != ("float64", "webgl")}
    data = safetensors.torch.save({n: torch.from_numpy(a.copy()) for n, a in arrays.items()})

    def round_trip():
        tensors = tw.safetensors.load(data, device)
        return {tensor.device.type for tensor in tensors.values()}, tw.safetensors.save(tensors)

    devices, saved = in_browser(round_trip)
    assert devices == {device}
    assert_same(safetensors.torch.load(saved), arrays)


def test_bfloat16_loads_as_float32():
    every_value = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16)
    theirs = {"all": every_value, "scalar": torch.tensor(1.5).bfloat16()}
    ours = tw.safetensors.load(safetensors.torch.save(theirs))
    assert_same(ours, {name: tensor.float().numpy() for name, tensor in theirs.items()})


def test_views_shared_storage_and_parameters_are_saved():
    array = np.arange(6, dtype="f").reshape(2, 3)
    base = tw.tensor(array, requires_grad=True)
    data = tw.safetensors.save({"a": base, "t": base.t(), "e": base.sum().expand(2)})
    assert_same(safetensors.torch.load(data), {"a": array, "t": array.T, "e": np.full(2, 15, "f")})


def test_unaligned_data_and_loose_booleans_load():
    header = {"flags": entry([3], 0, 3, "BOOL"), "x": entry([], 3, 7, "F32")}
    tensors = tw.safetensors.load(file_of(header, b"\0\1\7" + np.float32(2.5).tobytes()))
    assert tensors["flags"].numpy().view("u1").tolist() == [0, 1, 1]
    assert tensors["x"].item() == 2.5


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(b"earlier")
    with pytest.raises(ValueError, match="'step' must be a tensor"):
        tw.safetensors.save_file({"w": tw.ones(2), "step": 3}, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def checkpoint():
    file = io.BytesIO()
    torch.save({}, file)
    return file.getvalue()


BROKEN = {
    "is empty": b"",
    "HTML page": b"\xef\xbb\xbf\n<!DOCTYPE html><title>Sign in</title>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "a checkpoint, which tw.load reads": checkpoint(),
    "at most 100000000 bytes": (100_000_001).to_bytes(8, "little") + b"{}",
    "cut off inside its header": file_of({"a": entry([1], 0, 1)})[:20],
    "cut off after": file_of({"a": entry([2**50], 0, 2**50)}, b"x"),
    "not JSON": file_of(b"[" * 100_000),
    "not a JSON object": file_of([]),
    "'a' twice": file_of(b'{"a": {}, "a": {}}'),
    "follows a hole": file_of({"a": entry([1], 1, 2)}, b"xx"),
    "overlaps": file_of({"a": entry([2], 0, 2), "b": entry([1], 1, 2)}, b"xx"),
    "belong to no tensor": file_of({"a": entry([1], 0, 1)}, b"xx"),
    "do not fit": file_of({"a": entry([2], 0, 2, "F32")}, b"xx"),
    "list of at most 32 sizes": file_of({"a": entry([-1, -1], 0, 1)}, b"x"),
    "too large": file_of({"a": entry([0, 2**62, 2**62], 0, 0)}),
    "F8_E4M3": file_of({"a": entry([1], 0, 1, "F8_E4M3")}, b"x"),
    "metadata": file_of({"__metadata__": {"step": 1}}),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named(cause):
    with pytest.raises(tw.FileFormatError, match=cause):
        tw.safetensors.load(BROKEN[cause])


counts = st.integers(0, 4) | st.sampled_from([-1, 2**31, 2**58, 2**63, 10**30])
anything = st.recursive(
    st.none() | st.booleans() | counts | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=4,
)
entries = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["U8", "BOOL", "BF16", "F32"]) | anything,
        "shape": st.lists(counts, max_size=3) | anything,
        "data_offsets": st.tuples(st.just(0), counts) | anything,
    }
)
headers = st.dictionaries(st.sampled_from(["a", "b", "__metadata__"]), entries | anything)


@st.composite
def mutations(draw):
    header = {"a": entry([2, 1], 0, 4, "BF16"), "b": entry([0, 3], 4, 4), "c": entry([], 4, 5)}
    data = file_of(header, b"12345")
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=2)) + data[start + draw(st.integers(0, 2)) :]


def test_any_input_loads_or_is_refused_in_little_memory(full):
    @settings(max_examples=20_000 if full else 300, derandomize=True, deadline=None, database=None)
    @given(mutations() | st.builds(file_of, headers, st.binary(max_size=4)))
    def check(data):
        tracemalloc.start()
        with contextlib.suppress(tw.FileFormatError):
            tw.safetensors.load(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5_000_000

    check()


def test_tied_weights_are_stored_once_and_load_under_both_names(tmp_path):
    def tied(library):
        model = library.nn.Sequential(library.nn.Linear(2, 2, bias=False), library.nn.Linear(2, 2))
        model[1].weight = model[0].weight
        return model

    path, theirs, ours = tmp_path / "tied.safetensors", tied(torch), tied(tw)
    arrays = {name: tensor.numpy().copy() for name, tensor in theirs.state_dict().items()}
    safetensors.torch.save_model(theirs, path)
    assert tw.safetensors.load_model(ours, path) == ([], [])
    assert_same(ours.state_dict(), arrays)

    tw.safetensors.save_model(ours, path)
    assert len(tw.safetensors.load_file(path)) == 2
    safetensors.torch.load_model(again := tied(torch), path)
    assert_same(again.state_dict(), arrays)
