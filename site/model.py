"""Opens any ONNX model, lists its inputs and outputs, and runs it on one device or on all."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import page

import tensorweb as tw

RUNS = 4  # the first records the model, and the second compiles it
NUMPY_NAMES = {"float": "float32", "double": "float64"}
session: Any = None
shape_fields: list[Any] = []


def add_row(table: str, *texts: str) -> Any:
    row = page.one(table).insertRow()
    for text in texts:
        row.insertCell().textContent = text
    return row


def add_port(table: str, port: Any) -> Any:
    """Lists an input or an output, and returns the empty cell beside it."""
    row = page.add_copy("#port", table)
    sizes = ", ".join("?" if size is None else str(size) for size in port.shape or [])
    row.querySelector("span").textContent = port.name
    row.querySelector("p").textContent = f"{port.element_type} [{sizes}]"
    return row.lastChild


def open_model(path: str, name: str) -> None:
    global session
    session = tw.onnx.InferenceSession(path, device="cpu")
    page.cancel_job()
    page.say("")
    page.one("#timing").replaceChildren()
    shape_fields.clear()
    for table in ("#inputs", "#outputs", "#devices"):
        page.one(table).replaceChildren()
    for port in session.get_inputs():
        shape = port.shape or []
        usual = [1, 3, 224, 224] if len(shape) == 4 else [1] + [16] * len(shape)
        field = page.add_copy("#shape", "#inputs")
        field.value = ", ".join(str(n if type(n) is int else m) for n, m in zip(shape, usual))
        add_port("#inputs", port).append(field)
        shape_fields.append(field)
    for port in session.get_outputs():
        add_port("#outputs", port)
    page.one("#name").textContent = name
    page.one("#run").disabled = page.one("#compare").disabled = False


async def open_files(files: Any) -> None:
    names = [file.name for file in files if file.name.lower().endswith(".onnx")]
    if len(names) != 1:
        raise ValueError("Give one file whose name ends in .onnx, with any files of its weights.")
    with TemporaryDirectory() as folder:
        for file in files:
            Path(folder, file.name).write_bytes((await file.arrayBuffer()).to_bytes())
        open_model(f"{folder}/{names[0]}", names[0])


async def open_sample(event: Any) -> None:
    open_model(await page.download("models/minilm/model.onnx"), "all-MiniLM-L6-v2, int8")


def made_up_inputs() -> dict[str, np.ndarray]:
    feeds = {}
    for port, field in zip(session.get_inputs(), shape_fields):
        if not re.fullmatch(r"[\d, ]*", field.value):
            raise ValueError(f"Write the shape of {port.name} as numbers, such as 1, 3, 224, 224.")
        shape = [int(size) for size in re.findall(r"\d+", field.value)]
        dtype = np.dtype(NUMPY_NAMES.get(port.element_type, port.element_type))
        values = np.random.default_rng(0).random(shape) if dtype.kind == "f" else np.ones(shape)
        feeds[port.name] = values.astype(dtype)
    return feeds


def flat(output: Any) -> np.ndarray:
    """All the numbers of a tensor, or of a sequence of them."""
    parts = output if isinstance(output, list) else [] if output is None else [output]
    return np.concatenate([np.empty(0), *map(np.ravel, parts)])


async def measure(device: str, feeds: dict[str, np.ndarray]) -> tuple[list[Any], list[float]]:
    """The outputs, and the milliseconds of each run."""
    session.model.to(device)
    times = []
    for number in range(RUNS):
        page.progress(f"Running on {device}…", number, RUNS)
        await page.breathe()
        start = time.perf_counter()
        outputs = session.run(None, feeds)
        times.append((time.perf_counter() - start) * 1000)
    page.say("")
    return outputs, times


@page.job
async def run() -> None:
    outputs, times = await measure(page.device(), made_up_inputs())
    page.show_timing(min(times), "ms a run")
    for row, output in zip(page.one("#outputs").rows, outputs):
        values = flat(output)
        size = f"{len(output)} tensors" if isinstance(output, list) else list(np.shape(output))
        spread = f", from {values.min():.4g} to {values.max():.4g}" if values.size else ""
        row.lastChild.textContent = f"{size}{spread}"


@page.job
async def compare() -> None:
    feeds, first = made_up_inputs(), None
    page.one("#devices").replaceChildren()
    for device in tw.available_devices():
        try:
            outputs, times = await measure(device, feeds)
            values = flat(list(map(flat, outputs)))
            first = first or (device, values)
            gap = f"{np.abs(values - first[1]).max(initial=0):.2g} from {first[0]}"
            add_row("#devices", device, f"{times[0]:.1f} ms", f"{min(times):.1f} ms", gap)
        except Exception as error:  # one device's refusal leaves the others to compare
            page.say("")
            add_row("#devices", device, page.explain(error)).lastChild.colSpan = 3


page.on_files("#file", open_files)
page.on("#sample", "click", open_sample)
page.on("#run", "click", run)
page.on("#device", "change", lambda event: session and run())
page.on("#compare", "click", compare)
