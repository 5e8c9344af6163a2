"""From a path, bytes or an address to a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from typing import Any, BinaryIO

from tensorweb.core.devices import DeviceLike
from tensorweb.core.errors import FileFormatError
from tensorweb.onnx import stored
from tensorweb.onnx.model import Model
from tensorweb.onnx.proto import parse
from tensorweb.onnx.reader import MAX_FILE_BYTES, Document, read
from tensorweb.onnx.support import check_support
from tensorweb.ops.creation import device_or_default
from tensorweb.serialization.files import (
    HEAD_BYTES,
    ONNX,
    FilePath,
    opened,
    refusal,
    reject_stand_in,
)

Source = FilePath | bytes | bytearray | memoryview | BinaryIO
Outputs = str | Sequence[str] | None


def load(path_or_bytes: Source, device: DeviceLike | None = None, outputs: Outputs = None) -> Model:
    """An ONNX model as a module, in `eval()` mode.

    `outputs` names values anywhere in the graph to give in place of the model's own outputs. What
    they do not need is not loaded.
    """
    target = device_or_default(device)
    if isinstance(path_or_bytes, (str, os.PathLike)):
        name = os.fspath(path_or_bytes)
        locate = stored.beside(name)
    else:
        name, locate = "the model", _nowhere
    document = _document(path_or_bytes, name, outputs)
    with _naming(name):
        return Model(document, locate, target)


async def load_url(
    url: str,
    device: DeviceLike | None = None,
    progress: Callable[[int, int | None], object] | None = None,
    outputs: Outputs = None,
) -> Model:
    """Download a model, and the data files beside it, through the browser's cache, and load it.

    `progress(received, total)` counts the bytes of all those files. `total` is None while unknown.
    """
    from urllib.parse import quote, urljoin

    from tensorweb.serialization.download import borrowed

    target = device_or_default(device)
    done = expected = 0

    def report(received: int, total: int | None) -> None:
        if progress is not None:
            progress(done + received, None if total is None else max(done + total, expected))

    async with AsyncExitStack() as files:
        path = await files.enter_async_context(borrowed(url, report))
        document = _document(path, url, outputs)
        with _naming(url):
            sizes = stored.data_files(document.constants)
        done = os.path.getsize(path)
        expected, paths = done + sum(sizes.values()), {}
        for location in sizes:
            try:
                data = borrowed(urljoin(url, quote(location)), report)
                paths[location] = await files.enter_async_context(data)
            except FileNotFoundError as error:
                way_out = f"put it beside the model on the server ({error})"
                raise stored.missing(location, way_out) from None
            done += os.path.getsize(paths[location])
        with _naming(url):
            return Model(document, paths.__getitem__, target)


@contextmanager
def _naming(name: str, head: bytes = b"") -> Iterator[None]:
    try:
        yield
    except FileFormatError as error:
        raise refusal(name, ONNX, head, str(error)) from None


def _nowhere(location: str) -> str:
    way_out = "bytes have no folder, so load the model from a path, or with load_url"
    raise stored.missing(location, way_out)


def _document(source: Source, name: str, outputs: Outputs) -> Document:
    with _naming(name):
        content = _content(source)
    head = content[:HEAD_BYTES]
    reject_stand_in(head, name)
    with _naming(name, head):
        parsed = parse("Model", content)
        del content  # the parser has made its own copies, and reading makes more
        document = read(parsed, [outputs] if isinstance(outputs, str) else outputs)
    check_support(document)
    return document


def _content(source: Any) -> bytes:
    if isinstance(source, (str, os.PathLike)):
        with opened(source) as file:
            _check_size(os.fstat(file.fileno()).st_size)
            return file.read()
    if isinstance(source, (bytes, bytearray, memoryview)):
        _check_size(len(source))
        return bytes(source)
    if hasattr(source, "read"):
        return _content(source.read())
    raise TypeError(f"Expected the path or the bytes of a model, not a {type(source).__name__}")


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileFormatError(
            f"it has {size:,} bytes, and the format's limit is {MAX_FILE_BYTES:,}. Save it with "
            "its weights as external data."
        )
