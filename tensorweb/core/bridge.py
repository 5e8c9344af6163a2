"""Finds the JavaScript modules of js_bridge/ and the GLSL files of shaders/.

Every bridge file but the loader is an ES module with no imports, no `import.meta`, and a single
export: a line that starts with `export default`. The loader imports them all and registers them,
which a strict Content Security Policy allows. On stock Pyodide there is no loader, so their text
is evaluated from the wheel.
"""

import os
import sys
from functools import cache
from typing import Any

IN_PYODIDE = sys.platform == "emscripten"


def resource_folder(name: str) -> str:
    """The path of js_bridge/ or shaders/: inside an installed package, beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, name)
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(package), name)


def _read(folder: str, name: str) -> str:
    with open(os.path.join(resource_folder(folder), name), encoding="utf-8") as file:
        return file.read()


@cache
def read_shader(name: str) -> str:
    """The text of shaders/<name>."""
    return _read("shaders", name)


def _registered(name: str) -> Any:
    """The loader's record of a bridge module, or None on stock Pyodide."""
    try:
        import tensorweb_bridge
    except ImportError:
        return None
    return getattr(tensorweb_bridge, name)


@cache
def load_bridge(name: str) -> Any:
    """The default export of js_bridge/<name>.js."""
    if registered := _registered(name):
        return registered.exported
    from pyodide.code import run_js

    body = _read("js_bridge", f"{name}.js").replace("\nexport default", "\nconst exported =")
    return run_js(f'(() => {{ "use strict"; {body}\nreturn exported; }})()')


@cache
def bridge_url(name: str) -> str:
    """An address of js_bridge/<name>.js from which a module worker can start."""
    if registered := _registered(name):
        return registered.url
    import js
    from pyodide.ffi import to_js

    blob = js.Blob.new(to_js([_read("js_bridge", f"{name}.js")]), type="text/javascript")
    return js.URL.createObjectURL(blob)
