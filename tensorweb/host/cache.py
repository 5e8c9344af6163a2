"""Pinned downloads from npm, PyPI and Hugging Face, kept in the user's cache folder."""

import base64
import hashlib
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorweb.host import HostError
from tensorweb.serialization.files import cache_folder

PYODIDE_PLATFORM = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder of this name, which `fill` fills the first time.

    It appears by a rename, so neither an interruption nor a concurrent run sees half of it.
    """
    root = Path(cache_folder())
    folder = root / name
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        print(f"tensorweb: preparing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder


def _entry(folder: Path, pattern: str) -> Path:
    """What a download left in its folder of the cache, beside which systems put hidden files."""
    for path in folder.glob(pattern):
        return path
    raise HostError(f"the cache is damaged: delete {folder}, and run this again")


def run_tool(*command: str | Path, **options: Any) -> str:
    """Runs a program and returns its output, which the user sees only if it fails."""
    program = shutil.which(command[0])
    if not program:
        raise HostError(f"this needs `{command[0]}`, which is not on PATH")
    try:
        return subprocess.run(
            [program, *command[1:]], check=True, capture_output=True, text=True, **options
        ).stdout
    except subprocess.CalledProcessError as error:
        line = " ".join(map(str, command))
        raise HostError(f"`{line}` failed:\n{error.stdout}{error.stderr}") from None


def _check(name: str, found: str, pinned: str) -> None:
    if found != pinned:
        raise HostError(f"{name} is not the pinned file: its hash is {found}, not {pinned}")


def _check_sha256(path: Path, pinned: str) -> None:
    with path.open("rb") as file:
        _check(path.name, hashlib.file_digest(file, "sha256").hexdigest(), pinned)


def npm_package(spec: str, integrity: str) -> Path:
    """The folder of the npm package `name@version`. `npm view SPEC dist.integrity` is its pin."""

    def fill(folder: Path) -> None:
        run_tool("npm", "pack", "--ignore-scripts", spec, cwd=folder)
        (archive,) = folder.iterdir()
        content = archive.read_bytes()
        archive.unlink()
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        _check(spec, f"sha512-{digest}", integrity)
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
            tar.extractall(folder)

    pin = hashlib.sha256(integrity.encode()).hexdigest()[:8]
    return _entry(cached(f"npm-{spec.replace('/', '-')}-{pin}", fill), "*/package.json").parent


def pypi_wheel(requirement: str, sha256: str, platform: list[str] = PYODIDE_PLATFORM) -> Path:
    """The wheel of `name==version` for Pyodide, or for the platform that pip's options name."""

    def fill(folder: Path) -> None:
        options = ["--no-deps", "--only-binary=:all:", *platform, f"--dest={folder}"]
        run_tool(sys.executable, "-m", "pip", "download", *options, requirement)
        _check_sha256(next(folder.iterdir()), sha256)

    return _entry(cached(f"pypi-{requirement.replace('==', '-')}-{sha256[:8]}", fill), "*.whl")


def hugging_face_file(repository: str, name: str, sha256: str | None = None) -> Path:
    """A file of a model on Hugging Face. Once it is cached, the network is not asked again."""

    def fill(folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(repository, name, local_dir=folder))
        except Exception as error:  # its HTTP client's errors share no other base
            raise HostError(f"cannot fetch {name} of {repository}: {error}") from None
        if sha256:
            _check_sha256(path, sha256)

    key = f"hf-{repository}-{name}-{(sha256 or 'main')[:8]}".replace("/", "-")
    return cached(key, fill) / name
