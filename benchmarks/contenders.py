"""Starts a library on some work in a tab, and times its calls there."""

from __future__ import annotations

import shutil
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorweb.host.browser import BrowserPage
from tensorweb.host.cache import cached, pypi_wheel, run_tool
from tensorweb.host.server import ISOLATION_HEADERS, Server

HERE = Path(__file__).parent
PYBORCH = "pyborch==1.14.1", "80809bb34907f5d1a31e919c0affd228f16baa871592a24815d812298992c19c"

Calls = list[tuple[float, list[float]]]


class Entry(NamedTuple):
    """One library's way to do some work, and what it must give."""

    library: str  # a peer's name, or "tensorweb"
    inputs: dict[str, np.ndarray]
    options: dict[str, Any]  # a Path is a file to serve; in Python, "maker" names the program
    expected: np.ndarray  # the result; or, for training, one loss for each of the first steps
    target: float | None = None  # how many times as fast as this peer tensorweb should be


def _npm_packages() -> Path:
    def fill(folder: Path) -> None:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(HERE / "peers" / name, folder)
        run_tool("npm", "ci", "--ignore-scripts", cwd=folder)

    lock = (HERE / "peers" / "package-lock.json").read_bytes()
    return cached(f"peers-{zlib.crc32(lock):x}", fill) / "node_modules"


def tflite_folder() -> Path:
    """The classifiers for LiteRT, made by TensorFlow in an environment of its own."""
    script = HERE / "peers" / "make_tflite.py"

    def fill(folder: Path) -> None:
        environment = folder.with_name("environment")
        run_tool(sys.executable, "-m", "venv", environment)
        run_tool(environment / "bin" / "pip", "install", "--no-compile", "tensorflow-cpu==2.22.1")
        run_tool(environment / "bin" / "python", script, folder)

    return cached(f"tflite-{zlib.crc32(script.read_bytes()):x}", fill)


class InJavaScript:
    """A peer, in a tab of its own."""

    def __init__(self, browser: Any, entry: Entry, device: str, threads: int) -> None:
        routes: dict[str, Any] = {"": HERE / "peers", "npm": _npm_packages()}
        options = {"device": device, "threads": threads, **entry.options}
        for name, value in options.items():
            if isinstance(value, Path):
                routes[name], options[name] = value, f"/{name}"
        inputs = {}
        for name, array in entry.inputs.items():
            routes[f"inputs/{name}"] = array.tobytes()
            inputs[name] = {
                "url": f"/inputs/{name}",
                "dtype": array.dtype.name,
                "shape": list(array.shape),
            }
        self.server = Server(routes, ISOLATION_HEADERS)
        self.tab = browser.new_page()
        self.tab.goto(self.server.url)
        self.setup = self._call("prepare", peer=entry.library, options=options, inputs=inputs)

    def _call(self, name: str, **argument: Any) -> Any:
        return self.tab.evaluate(f"async (x) => (await import('/peers.js')).{name}(x)", argument)

    def time_calls(self, count: int, places: list[int]) -> Calls:
        return self._call("timeCalls", count=count, places=places)

    def close(self) -> None:
        self.tab.context.close()
        self.server.close()


def open_python(browser: Any, device: str, threads: int) -> BrowserPage:
    """A page with tensorweb, pyborch and the benchmarks' programs."""
    page = BrowserPage(browser, isolated=True, threads=threads)
    wheel = page.mount(pypi_wheel(*PYBORCH))
    for path in (HERE / "programs.py", HERE.parent / "tests" / "onnx" / "networks.py"):
        page.mount(path)
    page.run(
        f"import sys, tensorweb; sys.path += [{str(HERE.parent)!r}, {wheel!r}]\n"
        f"from benchmarks import programs; tensorweb.set_default_device({device!r})"
    )
    return page


def _call_program(name: str, *arguments: Any) -> Any:
    return getattr(sys.modules["benchmarks.programs"], name)(*arguments)


class InPython:
    """tensorweb or a Python peer, in Pyodide."""

    MODULES = {"tensorweb": "tensorweb", "pyborch": "borch", "the FMA peak": "tensorweb"}

    def __init__(self, page: BrowserPage, entry: Entry) -> None:
        self.page, self.name = page, entry.library
        options = {k: page.mount(v) if isinstance(v, Path) else v for k, v in entry.options.items()}
        module, maker = self.MODULES[self.name], options.pop("maker")
        self.setup = page(_call_program, "prepare", self.name, module, maker, entry.inputs, options)

    def time_calls(self, count: int, places: list[int]) -> Calls:
        return self.page(_call_program, "time_calls", self.name, count, places)

    def close(self) -> None:
        self.page(_call_program, "forget", self.name)
