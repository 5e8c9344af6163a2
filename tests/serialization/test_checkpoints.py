"""Checkpoints pass between PyTorch and tensorweb, and no file can run code or do harm."""

import io
import os
import pickle
import tracemalloc
import zipfile
from collections import Counter, OrderedDict, defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorweb as tw

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "uint16",
    "uint64",
]


def checkpoint():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3))
    optimiser = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 2, 3, 3)).square().sum().backward()
    optimiser.step()
    shared = torch.randn(4, 6)
    return {
        "model": model.state_dict(),
        "optimiser": optimiser.state_dict(),
        "views": [shared, shared[1:, ::2].t(), shared[0].expand(2, 6)],
        "dtypes": {name: torch.arange(3).to(getattr(torch, name)) for name in DTYPES},
        "odd": (torch.tensor(2.5), torch.zeros(0, 4), torch.nn.Parameter(torch.ones(2))),
        "plain": [None, True, 2**70, -1.5, "é", b"\xff", {3}, Counter([1, 1]), {(1, "a"): 2}],
        "rarer": [1.5j, bytearray(b"a")],
        "names": [torch.Size([2, 3]), torch.float16, torch.device("cpu")],
    }


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert (actual.dtype, actual.requires_grad) == (expected.dtype, expected.requires_grad)
        assert (actual.tolist(), actual.stride()) == (expected.tolist(), expected.stride())
    elif isinstance(expected, (dict, list, tuple)):
        assert len(actual) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key])
    else:
        assert actual == expected


def through_tensorweb(data, device):
    loaded = tw.load(io.BytesIO(data), map_location=device)
    assert loaded["views"][0].device == tw.device(device)
    loaded["views"][0].mul_(2)
    tw.save(loaded, "again.pt")
    with open("again.pt", "rb") as file:
        return file.read()


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 4}])
def test_there_and_back(in_browser, device, options):
    original = checkpoint()
    back = torch.load(io.BytesIO(in_browser(through_tensorweb, saved(original, **options), device)))
    original["views"][0].mul_(2)
    assert_same(back, original)
    assert len({view.untyped_storage().data_ptr() for view in back["views"]}) == 1


@pytest.mark.parametrize("zipped", [True, False])
def test_what_people_put_in_checkpoints(zipped):
    weights = torch.randn(5).bfloat16()
    history = defaultdict(list, loss=[np.float64(0.5)], scores=np.arange(6.0).reshape(2, 3).T)
    value = [weights, weights[2:], history, torch.ones(2, dtype=torch.float64)]
    loaded = tw.load(io.BytesIO(saved(value, _use_new_zipfile_serialization=zipped)))
    assert (loaded[0].dtype, loaded[0].tolist()) == (tw.float32, weights.tolist())
    assert loaded[1].tolist() == weights[2:].tolist()
    assert (loaded[2]["loss"], loaded[2]["new"]) == ([0.5], [])
    np.testing.assert_array_equal(loaded[2]["scores"], history["scores"])
    assert loaded[3].dtype == tw.float64


@pytest.mark.parametrize("protocol", [2, 5])
def test_class_names_may_be_numpy_text(protocol):
    names, file = np.array(["cat", "é"]), io.BytesIO()
    tw.save(tw.load(io.BytesIO(saved([names, names[0]], pickle_protocol=protocol))), file)
    array, first = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert (array.tolist(), first) == (["cat", "é"], "cat")


def test_a_function_may_choose_each_device(in_browser):
    def devices(data):
        ways = [lambda storage, _: storage.cuda(0), lambda storage, _: storage, lambda *_: None]
        return [str(tw.load(io.BytesIO(data), map_location=way).device) for way in ways]

    assert in_browser(devices, saved(torch.ones(2))) == ["webgl", "cpu", "wasm"]


def test_sparse_tensors():
    original = torch.eye(3).to_sparse()
    file = io.BytesIO()
    tw.save(tw.load(io.BytesIO(saved(original))), file)
    back = torch.load(io.BytesIO(file.getvalue()))
    assert back.is_sparse
    assert back.to_dense().tolist() == original.to_dense().tolist()


def test_complex_tensors():
    whole = torch.randn(3, 4, dtype=torch.complex64)
    originals = [whole, whole[1:].t(), whole.conj(), whole[0, 0].cdouble(), whole[:0]]
    file = io.BytesIO()
    tw.save(tw.load(io.BytesIO(saved(originals))), file)
    for back, original in zip(torch.load(io.BytesIO(file.getvalue())), originals, strict=True):
        assert (back.dtype, back.tolist()) == (original.dtype, original.tolist())
    negated = whole.conj().imag  # the file only notes that the sign is to change
    assert tw.load(io.BytesIO(saved(negated))).tolist() == negated.tolist()


def test_code_never_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for value, name in [(MakesAFolder(), "mkdir"), (torch.nn.Linear(1, 1), "Linear")]:
        with pytest.raises(tw.FileFormatError, match=f"{name}.*state_dict"):
            tw.load(io.BytesIO(saved(value)), weights_only=False)
    assert not (tmp_path / "made").exists()


def with_pickle(data, change):
    """A checkpoint with a changed pickle, and checksums that match."""
    source, file = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            archive.writestr(name, change(content) if name.endswith("data.pkl") else content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda data: data[:-40], "cut off"),
        (lambda data: b"", "empty"),
        (lambda data: saved([torch.ones(2).untyped_storage()]), "storage without a tensor"),
        (lambda data: saved(torch.ones(1).to(torch.float8_e5m2)), r"lacks \(torch.float8_e5m2"),
        (lambda data: saved(np.array([None])), "not numbers or text"),
        (lambda data: b"<!DOCTYPE html><p>Not found", "HTML page"),
        (lambda data: pickle.dumps([1]), "plain pickle"),
        (lambda data: tw.safetensors.save({"x": tw.ones(1)}), "safetensors"),
        (lambda data: with_pickle(data, lambda p: p.replace(b"K\x07\x85", b"K\x70\x85")), "bounds"),
    ],
)
def test_a_broken_file_names_its_cause(make, cause):
    with pytest.raises(tw.FileFormatError, match=cause):
        tw.load(io.BytesIO(make(saved(torch.ones(7)))))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "model.pt"
    tw.save(OrderedDict(x=tw.ones(2)), path)
    with pytest.raises(TypeError, match="state_dict"):
        tw.save({"x": tw.zeros(2), "model": tw.nn.ReLU()}, path)
    assert tw.load(path)["x"].tolist() == [1, 1]
    assert os.listdir(tmp_path) == ["model.pt"]


def test_damaged_files_load_or_raise_our_error(full):
    zipped = saved({**checkpoint(), "array": np.ones(2)})
    old = saved(checkpoint()["views"], _use_new_zipfile_serialization=False)
    edit = st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=9))

    @settings(max_examples=20000 if full else 300, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(["pickle", "zip", "old"]), st.lists(edit, min_size=1, max_size=3))
    def check(part, edits):
        def change(data):
            for where, removed, added in edits:
                at = int(where * len(data))
                data = data[:at] + added + data[at + removed :]
            return data

        data = (
            with_pickle(zipped, change)
            if part == "pickle"
            else change(zipped if part == "zip" else old)
        )
        tracemalloc.start()
        try:
            tw.load(io.BytesIO(data))
        except tw.FileFormatError:
            pass
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 20_000_000

    check()
