"""A static web server on the loopback interface."""

import io
import sys
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urlsplit

from tensorweb.host.publishing import is_public

ISOLATION_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


class Server(ThreadingHTTPServer):
    """Serves `routes` from a thread, until it is closed.

    A route maps a path from the root to bytes, a file or a folder; "" is the root itself.
    The longest route that has the file answers.
    """

    request_queue_size = 64  # browsers open many connections at once

    def __init__(
        self,
        routes: Mapping[str, bytes | Path],
        headers: Mapping[str, str] | None = None,
        port: int = 0,
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.routes = dict(routes)
        self.extra_headers = dict(headers or {})
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def find(self, path: str) -> bytes | Path | None:
        parts = path.split("/")
        for length in range(len(parts), -1, -1):
            target = self.routes.get("/".join(parts[:length]))
            if isinstance(target, Path) and target.is_dir():
                inside = target.joinpath(*parts[length:])
                if is_public(inside, target) and inside.exists():
                    return inside
            elif target is not None and length == len(parts):
                return target
        return None

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is no fault
            super().handle_error(request, client_address)


class _Handler(SimpleHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"  # browsers ignore the ETag of an older one, and cache nothing
    extensions_map = {
        ".js": "text/javascript",
        ".mjs": "text/javascript",
        ".wasm": "application/wasm",
        ".py": "text/plain; charset=utf-8",
    }

    def send_head(self) -> BinaryIO | None:
        # Another site can point its own name at 127.0.0.1 in order to read from this server.
        if urlsplit(f"//{self.headers['Host']}").hostname not in ("localhost", "127.0.0.1"):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
            return None
        path = unquote(urlsplit(self.path).path)
        if path.endswith("/"):
            path += "index.html"
        try:
            found = self.server.find(path.lstrip("/"))
            if isinstance(found, Path) and found.is_dir():
                self.send_response(HTTPStatus.FOUND)
                self.send_header("Location", f"/{quote(path.lstrip('/'))}/")
                self.end_headers()
                return None
            body, tag = _open(found)
        except (OSError, ValueError, RuntimeError):  # also a NUL in the name, or a loop of links
            self.send_error(HTTPStatus.NOT_FOUND, explain=f"This site has no file {path!a}")
            return None
        unchanged = self.headers["If-None-Match"] == tag
        self.send_response(HTTPStatus.NOT_MODIFIED if unchanged else HTTPStatus.OK)
        self.send_header("ETag", tag)
        self.send_header("Content-Type", self.guess_type(path))
        self.send_header("Content-Length", str(body.seek(0, io.SEEK_END)))
        self.send_header("Cache-Control", "no-cache")
        for name, value in self.server.extra_headers.items():
            self.send_header(name, value)
        self.end_headers()
        if unchanged:
            body.close()
            return None
        body.seek(0)
        return body

    def end_headers(self) -> None:
        if not self.close_connection:  # so that no connection outlives the server
            self.send_header("Connection", "close")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: the terminal belongs to the page's own output."""


def _open(found: bytes | Path | None) -> tuple[BinaryIO, str]:
    """The content, and a tag that changes with it."""
    if isinstance(found, bytes):
        return io.BytesIO(found), f'"{hash(found)}"'
    if found is None or not found.is_file():
        raise FileNotFoundError
    status = found.stat()
    return found.open("rb"), f'"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"'
