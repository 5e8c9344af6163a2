"""The REPL's Python side, in the worker: runs code, shows its results and keeps track of files."""

import io
import itertools
import json
import linecache
import sys
import traceback
from functools import reduce
from pathlib import Path
from typing import Any

import js
import numpy as np
import pyodide_js
from pyodide.code import eval_code_async
from pyodide.ffi import to_js
from repl_page import emit

import tensorweb as tw

FOLDER = Path.cwd()
LEAST_DRAWN = 16  # a result with shorter sides reads better as numbers
RUNS_REMEMBERED = 100  # for the source lines of tracebacks
namespace = vars(sys.modules["__main__"])
run_numbers = itertools.count(1)
file_stamps: dict[str, tuple[int, int]] = {}
picked_device = ""


class Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def write(self, text: str) -> int:
        emit(self.kind, text)
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        raise EOFError("This page cannot ask for input: put the value in the code.")


def show(image: Any) -> None:
    """Draws `[H, W]`, `[C, H, W]` or a batch of those. Values beyond 0 to 1 are scaled to fit."""
    image = tw.as_tensor(image).detach()
    if image.dtype not in (tw.uint8, tw.bool):
        image = image.float()
        finite = image.nan_to_num(0, 0, 0)
        low, high = finite.min().clamp(max=0), finite.max().clamp(min=1)
        image = (image - low) / (high - low)
    for picture in image if image.dim() == 4 else [image]:
        canvas = js.OffscreenCanvas.new(1, 1)
        tw.to_canvas(picture, canvas)
        emit("image", canvas.transferToImageBitmap())


def plot(values: Any = None, /, **named: Any) -> None:
    """Draws values against their index: `plot(losses)`, or `plot(train=a, test=b)`."""
    series = named if values is None else {"": values, **named}
    rows = [(name, tw.as_tensor(row).float().flatten().tolist()) for name, row in series.items()]
    emit("plot", to_js(rows))


async def read_image(path: str) -> tw.Tensor:
    """The picture in a file, as `[3, H, W]` from 0 to 1."""
    blob = js.Blob.new(to_js([Path(path).read_bytes()]))
    return tw.from_image(await js.createImageBitmap(blob))


def display(value: Any) -> None:
    """Prints the last expression's value, and draws it if it looks like a series or an image."""
    print(repr(value))
    if isinstance(value, tw.Tensor):
        is_real = not (value.is_complex() or value.is_sparse)
    else:
        is_real = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    if is_real and value.ndim and min(value.shape[-2:]) >= LEAST_DRAWN:
        if value.ndim == 1:
            plot(value)
        elif tuple(value.shape[:-2]) in [(), (1,), (3,), (4,), (1, 1), (1, 3)]:
            show(value)


def short_traceback(error: BaseException) -> str:
    """The traceback with the visitor's own frames only."""
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    for part in pending:
        own = ("<run ", str(FOLDER))
        part.stack[:] = [frame for frame in part.stack if frame.filename.startswith(own)]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(report.format())


def changed_files() -> list[tuple[str, bytes | None]]:
    """The files that differ since the last call, with None for one that is gone."""
    before = file_stamps.copy()
    file_stamps.clear()
    for path in FOLDER.rglob("*"):
        name = path.relative_to(FOLDER).as_posix()
        if path.is_file() and not name.startswith("."):
            file_stamps[name] = path.stat().st_mtime_ns, path.stat().st_size
    return [
        (name, (FOLDER / name).read_bytes() if name in file_stamps else None)
        for name in before | file_stamps
        if before.get(name) != file_stamps.get(name)
    ]


# The page calls the functions from here on.


async def run(source: str, device: str) -> Any:
    global picked_device
    number = next(run_numbers)
    name = f"<run {number}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    linecache.cache.pop(f"<run {number - RUNS_REMEMBERED}>", None)
    try:
        if device != picked_device:  # so that a default which the code has set lasts
            tw.set_default_device(picked_device := device)
        if "micropip" in source:
            await pyodide_js.loadPackage("micropip")
        if (value := await eval_code_async(source, namespace, filename=name)) is not None:
            namespace["_"] = value
            display(value)
    except BaseException as error:
        emit("stderr", short_traceback(error))
    return to_js(changed_files())


async def add_files(entries: Any) -> None:
    for name, blob in entries:
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_bytes((await blob.arrayBuffer()).to_bytes())
    changed_files()


def members(owner: str) -> Any:
    """The public names of a dotted name, or the variables if it is empty."""
    # The usual imports complete even before the code that makes them has run.
    known = {"np": np, "nn": tw.nn, "F": tw.nn.functional} | namespace
    try:
        first, *rest = owner.split(".")
        names = dir(reduce(getattr, rest, known[first])) if owner else list(namespace)
    except Exception:
        names = []
    return to_js([name for name in names if not name.startswith("_")])


def info() -> Any:
    return js.JSON.parse(json.dumps(tw.info()))


tw.install_as_torch()
sys.stdin, sys.stdout, sys.stderr = map(Stream, ("stdin", "stdout", "stderr"))
sys.dont_write_bytecode = True
namespace.update(tw=tw, torch=tw, show=show, plot=plot, read_image=read_image)
