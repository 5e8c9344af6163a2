"""Runs a Python script in headless Chromium, much as `python script.py` would on this computer."""

import ast
import os
import sys
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from tensorweb.host import HostError, guest
from tensorweb.host.browser import BrowserPage, open_chromium
from tensorweb.serialization.files import replacing

_PAGE_HOME = Path("/home/pyodide")


def _imported_names(file: Path) -> Iterator[str]:
    """The dotted names that may be modules."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # the page reports it, unless its newer Python accepts the file
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _local_code(folder: Path, name: str) -> list[Path]:
    """The module or package in a folder that a dotted name starts with, if there is one."""
    first, _, rest = name.partition(".")
    module, package = folder / f"{first}.py", folder / first
    if (package / "__init__.py").exists():
        return [package]
    if module.exists():
        return [module]
    # A folder without __init__.py may be mostly data, so only its code travels.
    return sorted(package.glob("*.py")) + (_local_code(package, rest) if rest else [])


def _with_local_imports(script: Path) -> list[Path]:
    """The script, and the modules and packages beside it that it imports, directly or not."""
    found = [script]
    for path in found:
        files = path.rglob("*.py") if path.is_dir() else [path]
        for name in {name for file in files for name in _imported_names(file)}:
            if name.partition(".")[0] != "tensorweb":
                found += [new for new in _local_code(script.parent, name) if new not in found]
    return found


def _copy_back(page: BrowserPage, name: str, was_in_page: bool) -> None:
    target = Path(name)
    if target.exists() and not was_in_page:  # the script may have meant to add to it
        target = Path(f"{name}.from-page")
        print(f"tensorweb: wrote {target}: to replace {name}, --mount it", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as copy:
        copy.write(page(guest.read_file, name))


def run(script: Path, arguments: list[str], mounts: list[Path], *, isolated: bool) -> int:
    """Returns the exit status. What it writes in the working folder or `mounts` is copied back."""
    file, folder = Path(os.path.abspath(script)), Path.cwd()
    try:
        source = decode_source(file.read_bytes())
    except (SyntaxError, UnicodeDecodeError):
        raise HostError(f"{script} is not text in UTF-8: save it in that encoding") from None
    with open_chromium() as browser, BrowserPage(browser, isolated=isolated) as page:
        for path in _with_local_imports(file):
            page.mount(path)
        watched = [page.mount(path) for path in mounts]
        if not _PAGE_HOME.is_relative_to(folder):  # as / is, where the page has files of its own
            watched.append(folder.as_posix())
        before = page(guest.file_stamps, watched)
        argv = [str(script), *arguments]
        status = page(guest.run_script, source, file.as_posix(), argv, folder.as_posix())
        for name, stamp in page(guest.file_stamps, watched).items():
            inside = any(Path(os.path.abspath(name)).is_relative_to(path) for path in watched)
            if inside and stamp != before.get(name):
                _copy_back(page, name, name in before)
        return status
