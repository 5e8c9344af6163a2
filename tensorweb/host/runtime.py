"""Assembles the self-hosted runtime: Pyodide, the wheels, their lock, the loader and the bridge."""

import hashlib
import json
from pathlib import Path
from typing import Any

from tensorweb.core.bridge import resource_folder
from tensorweb.host.cache import npm_package, pypi_wheel
from tensorweb.host.wheel import WHEEL_NAME, pack_wheel

RUNTIME_FOLDER = "tensorweb-runtime"
LOADER_FILES = ("tensorweb.js", "tensorweb.d.ts")

PYODIDE = (
    "pyodide@314.0.8",
    "sha512-74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ==",
)
WHEELS = {
    "numpy==2.6.0": "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
    "micropip==0.11.1": "768de165adb8e66906039d8fec4127a57f522dfdf8e6fbff877a4616941ecfd3",
    "protobuf==7.37.1": "4bd055200f6efc2ce1a7bdfc73c9849092b2c12b3a3f6be4d39cc1d1c4a7331d",
}


def _lock(pyodide: Path, wheels: dict[str, bytes]) -> dict[str, Any]:
    """Pyodide's lock names the builds of its own distribution, so ours need their own."""
    packages = {}
    for file_name, content in wheels.items():
        name, version = file_name.split("-")[:2]
        packages[name] = {
            "name": name,
            "version": version,
            "file_name": file_name,
            "sha256": hashlib.sha256(content).hexdigest(),
            "imports": ["google" if name == "protobuf" else name],
            "depends": ["numpy", "protobuf"] if name == "tensorweb" else [],
            "install_dir": "site",
            "package_type": "package",
        }
    info = json.loads((pyodide / "pyodide-lock.json").read_bytes())["info"]
    return {"info": info, "packages": packages}


def runtime_files(own_wheel: tuple[str, bytes] | None = None) -> dict[str, bytes]:
    """The runtime's files, by path from the site's root. `own_wheel` replaces the source wheel."""
    pyodide = npm_package(*PYODIDE)
    fetched = [pypi_wheel(*pin) for pin in WHEELS.items()]
    wheels = {path.name: path.read_bytes() for path in fetched}
    wheels.update([own_wheel or (WHEEL_NAME, pack_wheel())])
    lock = _lock(pyodide, wheels)

    binaries = ["pyodide.asm.wasm", "python_stdlib.zip"]
    scripts = ["pyodide.mjs", "pyodide.asm.mjs"]
    files = wheels | {name: (pyodide / name).read_bytes() for name in binaries + scripts}
    files["pyodide-lock.json"] = json.dumps(lock).encode()
    bridge = Path(resource_folder("js_bridge"))
    bridges = sorted(path.stem for path in bridge.glob("*.js") if path.name not in LOADER_FILES)
    files |= {f"bridge/{name}.js": (bridge / f"{name}.js").read_bytes() for name in bridges}

    def address(name: str) -> str:
        return f"{name}?{hashlib.sha256(files[name]).hexdigest()[:12]}"

    needed = binaries + [name for name in wheels if not name.startswith("micropip")]
    manifest = {
        "downloads": {name: {"url": address(name), "size": len(files[name])} for name in needed},
        "bridges": {name: address(f"bridge/{name}.js") for name in bridges},
        "pyodide": address("pyodide.mjs"),
        "emscripten": address("pyodide.asm.mjs"),
        "lock": lock,
    }
    files["manifest.js"] = f"export default {json.dumps(manifest, indent=1)};\n".encode()
    loader = {name: (bridge / name).read_bytes() for name in LOADER_FILES}
    return loader | {f"{RUNTIME_FOLDER}/{name}": content for name, content in files.items()}
