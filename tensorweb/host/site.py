"""Turns a folder of pages into a self-contained site: built into a folder, or served as it is."""

import hashlib
import json
import os
import re
import sys
from pathlib import Path

from tensorweb.host import HostError
from tensorweb.host.assets import SETTINGS_FILE, asset_files
from tensorweb.host.cache import npm_package
from tensorweb.host.precompile import precompiled_wheel
from tensorweb.host.publishing import belongs_to_tools, is_public
from tensorweb.host.runtime import RUNTIME_FOLDER, runtime_files
from tensorweb.host.server import ISOLATION_HEADERS, Server
from tensorweb.serialization.files import replacing

# Lists what a build wrote, so that the next one can tell its own files from the user's.
RECORD_FILE = ".tensorweb-build.json"

ISOLATING_WORKER = "coi-serviceworker.js"
ISOLATING_PACKAGE = (
    "coi-serviceworker@0.1.7",
    "sha512-bjSUqEngCPOkErY2vbyWsaIGCNRODYzlNycaREVw5s12/C8SM+RnRUUeX6pZbTtov6C52ZLY/+tvHK+BDxuUuA==",
)

# What a script may follow, best first. Nothing may come before a doctype or a byte order mark.
_PAGE_OPENINGS = (rb"<head(\s[^>]*)?>", rb"<!doctype[^>]*>", rb"^(\xef\xbb\xbf)?")

Files = dict[str, bytes | Path]


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise HostError(f"{folder} is not a folder")


def _own_files(folder: Path, out: Path) -> Files:
    """What `serve` would show of the folder, less tools' folders and earlier builds."""
    files: Files = {}
    for parent, children, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        for path in [here / name for name in children + names]:
            skipped = (
                belongs_to_tools(path) or path.resolve() == out or (path / RECORD_FILE).exists()
            )
            loops = here.resolve().is_relative_to(path.resolve())
            if not skipped and (loops or not is_public(path, folder)):
                print(f"tensorweb: left out {path}: it links out of the site", file=sys.stderr)
                skipped = True
            if skipped and path.name in children:
                children.remove(path.name)
            elif not skipped and path.is_file():
                files[path.relative_to(folder).as_posix()] = path
    files.pop(SETTINGS_FILE, None)
    return files


def _read(content: bytes | Path) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def _isolating(files: Files) -> Files:
    """The pages with a service worker that adds the headers for threads, and that worker."""
    changed: Files = {ISOLATING_WORKER: npm_package(*ISOLATING_PACKAGE) / ISOLATING_WORKER}
    for name in files:
        if name.endswith((".html", ".htm")):
            page = _read(files[name])
            tag = f'<script src="{"../" * name.count("/")}{ISOLATING_WORKER}"></script>'.encode()
            openings = (re.search(opening, page, re.I) for opening in _PAGE_OPENINGS)
            position = next(filter(None, openings)).end()
            changed[name] = page[:position] + tag + page[position:]
    return changed


def _digest(content: bytes | Path) -> str:
    return hashlib.sha256(_read(content)).hexdigest()


def _write(files: Files, out: Path) -> None:
    """Makes `out` hold the files. It replaces or removes only what an earlier build left there."""
    record = out / RECORD_FILE
    try:
        earlier: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
    except ValueError:
        raise HostError(f"{record} is damaged: delete it, and build again") from None
    wanted = {name: _digest(content) for name, content in files.items()}
    present = {name: _digest(out / name) for name in earlier | wanted if (out / name).is_file()}
    for name, digest in present.items():
        if name in wanted and digest not in (wanted[name], earlier.get(name)):
            raise HostError(
                f"{out / name} was not written by `tensorweb build`, or was edited since. "
                "Move it away, or choose another folder with -o."
            )
    for name, digest in present.items():
        if name not in wanted and digest == earlier[name] and is_public(out / name, out):
            (out / name).unlink()
    for name, content in files.items():
        if present.get(name) != wanted[name]:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(out / name) as file:
                file.write(_read(content))
    record.write_text(json.dumps(wanted, indent=1))


def build(folder: Path, out: Path, *, threads: bool = False, precompile: bool = True) -> None:
    """Writes the folder's pages, their assets and the runtime to `out`, for any static host."""
    _require_folder(folder)
    if folder.resolve().is_relative_to(out.resolve()):
        raise HostError(f"the output folder {out} must not hold the pages' folder {folder}")
    files = _own_files(folder, out.resolve())
    added = asset_files(folder) | runtime_files(precompiled_wheel() if precompile else None)
    if clashes := sorted(files.keys() & added.keys()):
        raise HostError(f"{folder / clashes[0]} has the name of a file that the build adds")
    if threads:
        files |= _isolating(files)
    # Without .nojekyll, GitHub Pages drops names such as __init__.py.
    _write({".nojekyll": b"", **files, **added}, out)


def serve(folder: Path, *, isolated: bool = False, port: int = 0) -> Server:
    """Serves a built site, or a folder of pages as if it were built, so edits show on reload."""
    _require_folder(folder)
    routes: Files = {"": folder}
    if not (folder / RUNTIME_FOLDER).exists():
        routes |= asset_files(folder) | runtime_files()
    return Server(routes, ISOLATION_HEADERS if isolated else {}, port)
