"""Packs the importable tensorweb, a checkout or an installed package, as a wheel for Pyodide."""

import base64
import hashlib
import io
import zipfile
from pathlib import Path

from tensorweb.core.bridge import resource_folder
from tensorweb.version import __version__

PACKAGE = Path(__file__).parents[1]
WHEEL_NAME = f"tensorweb-{__version__}-py3-none-any.whl"


def _files_under(folder: Path, prefix: str) -> dict[str, Path]:
    return {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path
        for path in folder.rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack_wheel() -> bytes:
    """The wheel, without the host tools. The same sources always give the same bytes."""
    files = _files_under(PACKAGE, "tensorweb")
    for name in ("js_bridge", "shaders"):
        files |= _files_under(Path(resource_folder(name)), f"tensorweb/{name}")
    contents = {
        name: path.read_bytes()
        for name, path in sorted(files.items())
        if not name.startswith("tensorweb/host/")
    }
    info = f"tensorweb-{__version__}.dist-info"
    contents[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: tensorweb\nVersion: {__version__}\n"
        "Requires-Dist: numpy\nRequires-Dist: protobuf\n"
    ).encode()
    contents[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = "".join(_record_line(name, content) for name, content in contents.items())
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return wheel.getvalue()
