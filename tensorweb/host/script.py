"""Runs a Python script in headless Chromium, much as `python script.py` would on this computer."""

import ast
import os
import tokenize
from collections.abc import Iterator
from pathlib import Path

from tensorweb.host import guest
from tensorweb.host.browser import BrowserPage, open_chromium
from tensorweb.serialization.files import replacing


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # the page reports it, unless its newer Python accepts the file
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _with_local_imports(script: Path) -> list[Path]:
    """The script, and the modules and packages beside it that it imports, directly or not."""
    found = [script]
    for path in found:
        files = path.rglob("*.py") if path.is_dir() else [path]
        for name in {name for file in files for name in _imported_names(file)} - {"tensorweb"}:
            module, package = script.with_name(f"{name}.py"), script.with_name(name)
            local = package if (package / "__init__.py").exists() else module
            if local.exists() and local not in found:
                found.append(local)
    return found


def run(script: Path, arguments: list[str], mounts: list[Path], *, isolated: bool) -> int:
    """Returns the exit status. Files that the script writes under `mounts` are copied back."""
    file = Path(os.path.abspath(script))
    with tokenize.open(file) as text:
        source = text.read()
    with open_chromium() as browser, BrowserPage(browser, isolated=isolated) as page:
        for path in _with_local_imports(file):
            page.mount(path)
        mounted = [page.mount(path) for path in mounts]
        before = page(guest.file_stamps, mounted)
        argv = [str(script), *arguments]
        status = page(guest.run_script, source, file.as_posix(), argv, Path.cwd().as_posix())
        for name, stamp in page(guest.file_stamps, mounted).items():
            inside = any(Path(os.path.abspath(name)).is_relative_to(path) for path in mounted)
            if inside and stamp != before.get(name):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(name) as copy:
                    copy.write(page(guest.read_file, name))
        return status
