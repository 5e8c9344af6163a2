"""Each reader says what a file is, when it is of another format."""

import gzip
import io
import json
import tarfile
import zipfile

import numpy as np
import pytest
import torch

import tensorweb as tw
from tests.onnx.helpers import model_of

READERS = {"tw.load": tw.load, "load_file": tw.safetensors.load_file, "tw.onnx.load": tw.onnx.load}
MODEL = model_of("g (float x) => (float y) { y = Neg(x) }")
INDEX = {"metadata": {"total_size": 8}, "weight_map": {"w": "model-00001-of-00002.safetensors"}}


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.onnx", MODEL)


def tarred(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("sys_info"))


FILES = [
    ("tw.load", written(lambda file: torch.save(torch.ones(2), file))),
    ("tw.load", written(lambda file: torch.save(1, file, _use_new_zipfile_serialization=False))),
    ("load_file", tw.safetensors.save({"w": tw.ones(2)})),
    ("tw.onnx.load", MODEL),
    ("compressed: unpack", gzip.compress(MODEL)),
    ("zip .*unpack", written(zipped)),
    ("tar archive", written(tarred)),
    ("numpy.load", written(lambda file: np.save(file, np.ones(2)))),
    ("GGUF", b"GGUF\3\0\0\0" + bytes(40)),
    ("index of a sharded checkpoint", json.dumps(INDEX, indent=2).encode()),
    ("text, which starts with 'Entry not found", b"Entry not found\n"),
    ("text, .*AccessDenied", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
]


@pytest.mark.parametrize(("cause", "content"), FILES, ids=[cause for cause, _ in FILES])
def test_a_file_of_another_format_is_named(tmp_path, cause, content):
    path = tmp_path / "weights"
    path.write_bytes(content)
    for name, read in READERS.items():
        if name != cause:
            with pytest.raises(tw.FileFormatError, match=f"weights as .*: .*{cause}"):
                read(path)


@pytest.mark.parametrize("name", READERS)
def test_an_address_is_not_taken_for_a_path(name):
    with pytest.raises(ValueError, match=r"is an address.*tw\.download"):
        READERS[name]("http://localhost/weights")


@pytest.mark.parametrize("make", [lambda x: x.to_sparse(), lambda x: tw.complex(x, x)])
def test_safetensors_refuses_what_it_cannot_hold(make):
    with pytest.raises(ValueError, match="'w' is sparse or complex"):
        tw.safetensors.save({"w": make(tw.ones(2))})
