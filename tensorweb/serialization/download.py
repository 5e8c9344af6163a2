"""`tw.download`: fetches a URL to a local file, and keeps it for the next visit.

A kept file is used again if the server says that it is unchanged, or cannot be reached. So a
replaced model arrives, and an offline page still works.
"""

import asyncio
import hashlib
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from tensorweb.core.bridge import IN_PYODIDE
from tensorweb.core.errors import FileFormatError
from tensorweb.serialization.files import HEAD_BYTES, cache_folder, reject_stand_in, replacing
from tensorweb.serialization.safetensors import read_header

Progress = Callable[[int, int | None], object]

BROWSER_CACHE = "tensorweb-downloads"
CHECK_SECONDS = 5  # to wait for the server's word on a file that is already here
STALL_SECONDS = 60

_users: Counter[str] = Counter()  # of each local copy, by its path


class _Response(NamedTuple):
    status: int
    header: Callable[[str], Any]
    chunks: AsyncIterator[bytes]  # raises ConnectionError if the body is cut off

    def version(self) -> str:
        """Text that changes when the file does, or "" if the server gives none."""
        if tag := self.header("ETag"):
            return tag.removeprefix("W/")
        date = self.header("Last-Modified")
        return f"{date} ({self.header('Content-Length') or ''})" if date else ""


@asynccontextmanager
async def _request_in_browser(url: str, method: str) -> AsyncIterator[_Response]:
    import js
    from pyodide.ffi import JsException

    async def chunks(body: Any) -> AsyncIterator[bytes]:
        reader = body.getReader()
        while not (chunk := await reader.read()).done:
            yield chunk.value.to_bytes()

    controller = js.AbortController.new()
    try:
        # Cache Storage is the only store: the HTTP cache would keep a bad file too.
        response = await js.fetch(url, method=method, cache="no-store", signal=controller.signal)
        body = response.body or js.Blob.new().stream()
        yield _Response(response.status, response.headers.get, chunks(body))
    except JsException as error:
        raise ConnectionError(
            f"{error}. The network is down, or the server does not allow this page (CORS)."
        ) from None
    finally:
        controller.abort()


@asynccontextmanager
async def _request_on_desktop(url: str, method: str) -> AsyncIterator[_Response]:
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.parse import quote
    from urllib.request import Request, urlopen

    async def chunks(response: Any) -> AsyncIterator[bytes]:
        while chunk := await asyncio.to_thread(response.read, 1 << 20):
            yield chunk
        if response.length:
            raise ConnectionError(f"{response.length} bytes are missing")

    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"download() needs an http or https address, but got {url!r}")
    request = Request(quote(url, safe="%/:?#[]@!$&'()*+,;="), method=method)
    seconds = CHECK_SECONDS if method == "HEAD" else STALL_SECONDS
    try:
        try:
            response = await asyncio.to_thread(urlopen, request, timeout=seconds)
        except HTTPError as refusal:
            response = refusal
        with response:
            yield _Response(response.status, response.headers.get, chunks(response))
    except (URLError, HTTPException, TimeoutError) as error:
        raise ConnectionError(str(error)) from None


_request: Callable[[str, str], AbstractAsyncContextManager[_Response]] = (
    _request_in_browser if IN_PYODIDE else _request_on_desktop
)


class _Kept:
    """The local copy of a URL. In a browser, Cache Storage carries it from visit to visit."""

    def __init__(self, url: str) -> None:
        self.url = url = _absolute(url)
        parts = urlsplit(url)
        folder, _, name = parts.path.rpartition("/")
        plain = unquote(name)
        if not 0 < len(name) < 200 or plain.startswith(".") or set(plain) & set('/\\:\0*?"<>|'):
            plain = _digest(name)
        # Neighbours on the server stay neighbours, as a model and its external weights must.
        place = _digest(parts._replace(path=folder, fragment="").geturl())
        self.folder = os.path.join(cache_folder(), "downloads", place)
        self.path = os.path.join(self.folder, plain)
        self._version_path = os.path.join(self.folder, f".{plain}.version")
        os.makedirs(self.folder, exist_ok=True)

    async def version(self) -> str | None:
        """The version that is here, if any."""
        if IN_PYODIDE and not os.path.exists(self.path):
            await _with_browser_cache(self._restore)
        if not (os.path.exists(self.path) and os.path.exists(self._version_path)):
            return None
        with open(self._version_path, encoding="utf-8") as file:
            return file.read()

    async def keep(self, version: str) -> None:
        self._write_version(version)
        if IN_PYODIDE:
            await _with_browser_cache(lambda cache: self._store(cache, version))

    async def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self._version_path)
        if IN_PYODIDE:
            await _with_browser_cache(lambda cache: cache.delete(self.url))

    def _write_version(self, version: str) -> None:
        with replacing(self._version_path) as file:
            file.write(version.encode())

    async def _restore(self, cache: Any) -> None:
        if response := await cache.match(self.url):
            with replacing(self.path) as file:
                (await response.arrayBuffer()).to_file(file)
            self._write_version(response.headers.get("version"))

    async def _store(self, cache: Any, version: str) -> None:
        import js
        from pyodide_js import FS

        response = js.Response.new(FS.readFile(self.path))
        response.headers.set("version", version)
        await cache.put(self.url, response)


async def _with_browser_cache(action: Callable[[Any], Any]) -> None:
    """Does nothing where there is no Cache Storage (Node, plain http) or it is full."""
    import js
    from pyodide.ffi import JsException

    with suppress(JsException):
        if hasattr(js, "caches"):
            await action(await js.caches.open(BROWSER_CACHE))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


async def _may_have_changed(url: str, version: str) -> bool:
    try:
        async with asyncio.timeout(CHECK_SECONDS), _request(url, "HEAD") as response:
            if response.status == 200:
                return not version or response.version() != version
            return response.status < 500 or response.status == 501  # only a GET can tell
    except OSError:
        return False


def _check_content(file: BinaryIO, kept: _Kept) -> None:
    if kept.path.endswith(".safetensors"):  # its header also shows a file cut off on the server
        read_header(file, kept.url)
    elif not kept.path.endswith((".html", ".htm")):
        file.seek(0)
        reject_stand_in(file.read(HEAD_BYTES), kept.url)


async def _fetch(kept: _Kept, progress: Progress) -> None:
    url, received, response = kept.url, 0, None
    try:
        async with _request(url, "GET") as response:
            if response.status != 200:
                kind = FileNotFoundError if response.status == 404 else OSError
                raise kind(f"cannot download {url}: the server answered {response.status}")
            length = int(response.header("Content-Length") or 0)
            with replacing(kept.path) as file:
                async for chunk in response.chunks:
                    received += file.write(chunk)
                    # The length is that of the compressed body, which may be shorter.
                    progress(received, length if received <= length else None)
                _check_content(file, kept)
    except ConnectionError as error:
        if response:
            raise FileFormatError(f"the download of {url} was cut off: try again") from error
        raise ConnectionError(f"cannot download {url}: {error}") from None
    await kept.keep(response.version())


def _absolute(url: str) -> str:
    if IN_PYODIDE:
        import js

        return urljoin(js.location.href, url) if hasattr(js, "location") else url
    return url


async def _up_to_date(kept: _Kept, progress: Progress | None) -> str:
    report = progress or (lambda received, total: None)
    version = await kept.version()
    if version is None or await _may_have_changed(kept.url, version):
        await _fetch(kept, report)
    size = os.path.getsize(kept.path)
    report(size, size)
    return kept.path


async def download(url: str, progress: Progress | None = None) -> str:
    """Fetches `url`, which in a page may be relative, and returns the path of a local copy.

    `progress(received, total)` is called as bytes arrive. `total` is None while it is unknown,
    and equals `received` in the last call.
    """
    kept = _Kept(url)
    _users[kept.path] += 1  # for good, since the caller has the path
    return await _up_to_date(kept, progress)


@asynccontextmanager
async def borrowed(url: str, progress: Progress) -> AsyncIterator[str]:
    """A download for one reader. If that finds it damaged, it is fetched anew the next time."""
    kept = _Kept(url)
    _users[kept.path] += 1
    try:
        yield await _up_to_date(kept, progress)
    except FileFormatError:
        await kept.forget()
        raise
    finally:
        _users[kept.path] -= 1
        # A page's files take memory, and the browser's cache has them for the next time.
        if IN_PYODIDE and not _users[kept.path]:
            with suppress(FileNotFoundError):
                os.remove(kept.path)
