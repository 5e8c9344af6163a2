"""Compiles our wheel to bytecode with pyodide-build, so that a page imports it sooner."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tensorweb.host import HostError
from tensorweb.host.cache import cached, run_tool
from tensorweb.host.wheel import WHEEL_NAME, pack_wheel

PYTHON = "3.14"  # bytecode fits only the version that Pyodide runs
PYODIDE_BUILD = "0.39.2"


def _python_on_path() -> str:
    return run_tool(f"python{PYTHON}", "-c", "import sys; print(sys.executable)").strip()


def _python_from_micromamba() -> str:
    def fill(folder: Path) -> None:
        options = ["--yes", f"--prefix={folder / 'env'}", "--channel=conda-forge"]
        run_tool("micromamba", "create", *options, f"python={PYTHON}")

    return str(cached(f"python-{PYTHON}", fill) / "env" / "bin" / "python")


def _python_from_uv() -> str:
    command = ["python", "-c", "import sys; print(sys.executable)"]
    return run_tool("uv", "run", "--no-project", f"--python={PYTHON}", *command).strip()


def _find_python() -> str:
    for source in (_python_on_path, _python_from_micromamba, _python_from_uv):
        with suppress(HostError):
            return source()
    raise HostError(f"no Python {PYTHON} on PATH, or from micromamba or uv")


def _compile(python: str) -> tuple[str, bytes]:
    def install(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", f"--python={python}"]
        run_tool(*pip, "install", f"--target={folder}", f"pyodide-build=={PYODIDE_BUILD}")

    tools = cached(f"pyodide-build-{PYODIDE_BUILD}", install)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, WHEEL_NAME)
        source.write_bytes(pack_wheel())
        environment = os.environ | {"PYTHONPATH": str(tools)}
        run_tool(python, "-P", "-m", "pyodide_cli", "py-compile", source, env=environment)
        (compiled,) = Path(scratch).iterdir()
        return compiled.name, compiled.read_bytes()


def precompiled_wheel() -> tuple[str, bytes] | None:
    """The wheel's name and content, or None where it cannot be compiled."""
    try:
        return _compile(_find_python())
    except HostError as error:
        print(f"tensorweb: shipping the source wheel, not bytecode: {error}", file=sys.stderr)
        return None
