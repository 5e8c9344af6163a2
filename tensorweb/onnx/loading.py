"""From a path, bytes or an address to a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from tensorweb.core.bridge import IN_PYODIDE
from tensorweb.core.devices import DeviceLike
from tensorweb.core.errors import FileFormatError
from tensorweb.onnx import stored
from tensorweb.onnx.model import Model
from tensorweb.onnx.proto import parse
from tensorweb.onnx.reader import MAX_FILE_BYTES, Document, read
from tensorweb.onnx.support import check_support
from tensorweb.ops.creation import device_or_default
from tensorweb.serialization.files import HEAD_BYTES, FilePath, reject_stand_in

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
        if name.startswith(("http://", "https://")):
            raise ValueError(f"{name} is an address: use `await tw.onnx.load_url(...)`")
        locate = stored.beside(name)
    else:
        name, locate = "the model", _nowhere
    with _naming(name):
        return Model(_document(path_or_bytes, outputs), locate, target)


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

    from tensorweb.serialization.download import download, forget

    target = device_or_default(device)
    paths: dict[str, str] = {}
    addresses = []
    done = expected = 0

    def report(received: int, total: int | None) -> None:
        if progress is not None:
            progress(done + received, None if total is None else max(done + total, expected))

    async def fetch(location: str, address: str) -> None:
        nonlocal done
        addresses.append(address)
        paths[location] = await download(address, report)
        done += os.path.getsize(paths[location])

    try:
        await fetch("", url)
        with _naming(url):
            document = _document(paths[""], outputs)
            sizes = stored.data_files(document.constants)
        expected = done + sum(sizes.values())
        for location in sizes:
            try:
                await fetch(location, urljoin(url, quote(location)))
            except FileNotFoundError as error:
                raise FileNotFoundError(
                    f"The model keeps its weights in the data file '{location}', which is "
                    f"missing: put it beside the model on the server ({error})"
                ) from None
        with _naming(url):
            return Model(document, paths.__getitem__, target)
    except FileFormatError:
        for address in addresses:
            await forget(address)
        raise
    finally:
        # A page's files take memory, and the browser's cache has them for the next time.
        for path in paths.values() if IN_PYODIDE else ():
            if os.path.exists(path):
                os.remove(path)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except FileFormatError as error:
        raise FileFormatError(f"Cannot load {name} as ONNX: {error}") from None


def _nowhere(location: str) -> str:
    raise FileNotFoundError(
        f"The model keeps its weights in the data file '{location}', which bytes cannot lead to: "
        "load it from a path, or with load_url"
    )


def _document(source: Source, outputs: Outputs) -> Document:
    # Only the parser holds the file's bytes, so they are freed before any weight is decoded.
    document = read(
        parse("Model", _content(source)), [outputs] if isinstance(outputs, str) else outputs
    )
    check_support(document)
    return document


def _content(source: Any) -> bytes:
    if isinstance(source, (str, os.PathLike)):
        with open(source, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            content = file.read()
    elif isinstance(source, (bytes, bytearray, memoryview)):
        _check_size(len(source))
        content = bytes(source)
    elif hasattr(source, "read"):
        return _content(source.read())
    else:
        raise TypeError(f"Expected the path or the bytes of a model, not a {type(source).__name__}")
    reject_stand_in(content[:HEAD_BYTES], "it")
    return content


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileFormatError(
            f"it has {size:,} bytes, and the format's limit is {MAX_FILE_BYTES:,}. Save it with "
            "its weights as external data."
        )
