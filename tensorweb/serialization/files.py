"""What the readers and writers of all file formats share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from tensorweb.core.errors import FileFormatError

FilePath = str | os.PathLike[str]

HEAD_BYTES = 1024
_HTML_OPENINGS = (b"<!doctype html", b"<!--", b"<html", b"<head", b"<body", b"<meta", b"<script")


def cache_folder() -> str:
    """Where downloads are kept on this computer, or in this page's file system."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.join(os.path.expanduser("~"), ".cache")
    return os.path.join(root, "tensorweb")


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
