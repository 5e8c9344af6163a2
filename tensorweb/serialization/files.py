"""What the readers and writers of all file formats share."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from tensorweb.core.errors import FileFormatError

FilePath = str | os.PathLike[str]

HEAD_BYTES = 1024
_HTML_OPENINGS = (b"<!doctype html", b"<!--", b"<html", b"<head", b"<body", b"<meta", b"<script")

ONNX, CHECKPOINT, SAFETENSORS = "ONNX", "a checkpoint", "safetensors"
_CONVERT = "which tensorweb cannot read: convert it to ONNX or safetensors"
# What files of each format start with, and what to do about one that came to the wrong reader.
_FORMATS = [
    (SAFETENSORS, rb".{4}\0{4}\{", "a safetensors file, which tw.safetensors.load_file reads"),
    (
        CHECKPOINT,
        rb"PK\x03\x04.{26}[^\0]*?/data\.pkl|\x80[\x02-\x05]",
        "a checkpoint, which tw.load reads",
    ),
    (CHECKPOINT, rb"PK\x03\x04", "a zip archive: unpack it first"),
    (ONNX, rb"\x08.[\x12\x1a\x22\x28\x32\x3a]", "an ONNX model, which tw.onnx.load reads"),
    ("", rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd", "compressed: unpack it first"),
    (
        "",
        rb".{257}ustar",
        "a tar archive: unpack it, or if PyTorch 0.1 wrote it, save it again with a later one",
    ),
    ("", rb".{4}ORTM", "in ONNX Runtime's own format: load the .onnx file that it was made from"),
    ("", rb".{4}TFL3", f"a TensorFlow Lite model, {_CONVERT}"),
    ("", rb"GGUF", f"a GGUF model, {_CONVERT}"),
    ("", rb"\x89HDF", f"an HDF5 file such as Keras writes, {_CONVERT}"),
    ("", rb"\x93NUMPY", "a numpy array, which numpy.load reads"),
    (
        "",
        rb'\s*\{.*"weight_map"',
        "the index of a sharded checkpoint: load each file that its weight_map names, and join "
        "the dicts",
    ),
]


def cache_folder() -> str:
    """Where downloads are kept on this computer, or in this page's file system."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.join(os.path.expanduser("~"), ".cache")
    return os.path.join(root, "tensorweb")


def opened(path: FilePath) -> BinaryIO:
    """A file to read. In a page it is natural to pass its address instead."""
    if os.fsdecode(path).startswith(("http://", "https://")):
        raise ValueError(
            f"{path} is an address: get a path from `await tw.download(url)`, or an ONNX model "
            "from `await tw.onnx.load_url(url)`"
        )
    return open(path, "rb")


def reject_stand_in(head: bytes, name: str) -> None:
    """Raises if a file that starts with `head` is what servers and Git give in place of data."""
    if not head:
        raise FileFormatError(f"{name} is empty")
    text = head[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(_HTML_OPENINGS):
        raise FileFormatError(
            f"{name} is an HTML page, not the file itself. Servers send one for a wrong address, "
            "a sign-in, or a page about the file: use its raw address."
        )
    if text.startswith(b"version https://git-lfs"):
        raise FileFormatError(
            f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`, "
            "or use an address that serves the content."
        )


def refusal(name: str, wanted: str, head: bytes, reason: str) -> FileFormatError:
    """The error for a file that a reader has given up on, which says what the file is if it can."""
    for kind, pattern, what in _FORMATS:
        if re.match(pattern, head, re.DOTALL):
            reason = reason if kind == wanted else f"it is {what}"
            break
    else:
        if head and head.isascii() and "".join(head.decode().split()).isprintable():
            reason = f"it is text, which starts with {head[:80].decode()!r}"
    return FileFormatError(f"cannot read {name} as {wanted}: {reason}")


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    """The float32 values of bfloat16 numbers, given as uint16: they are a float32's upper half."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only if the block succeeds."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.partial")
    if not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    try:
        with open(draft, "x+b") as file:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            yield file
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.remove(draft)
