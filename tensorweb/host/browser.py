"""Drives Python in a real browser, for `tensorweb run`, the pytest plugin and benchmarks."""

import base64
import inspect
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from tensorweb.host import HostError, guest
from tensorweb.host.runtime import runtime_files
from tensorweb.host.server import ISOLATION_HEADERS, Server
from tensorweb.host.shipping import pickle_call
from tensorweb.host.site import belongs_to_tools

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserType, ConsoleMessage

CHROMIUM_FLAGS = [
    "--enable-unsafe-swiftshader",  # WebGL2 on a machine with no GPU
    "--disable-gpu-watchdog",  # a software renderer may take long over one draw
    "--use-fake-device-for-media-stream=fps=60",
    "--use-fake-ui-for-media-stream",
]
STRICT_CSP = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'"
PYTEST_MODULES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")


def chromium_options(chromium: "BrowserType", **options: Any) -> dict[str, Any]:
    """Launch options for $TENSORWEB_CHROMIUM, else the Chromium on PATH, else Playwright's."""
    options = {"timeout": 0, **options, "args": [*CHROMIUM_FLAGS, *options.get("args", ())]}
    if "channel" in options or "executable_path" in options:
        return options
    names = ("chromium", "chromium-browser", "google-chrome")
    on_path = next(filter(None, map(shutil.which, names)), None)
    program = os.environ.get("TENSORWEB_CHROMIUM") or on_path or chromium.executable_path
    if not shutil.which(program):
        raise HostError("found no Chromium: put one on PATH, or run `playwright install chromium`")
    return options | {"executable_path": shutil.which(program)}


@contextmanager
def open_chromium(**options: Any) -> Iterator["Browser"]:
    """A headless Chromium for the length of a `with` block."""
    if not find_spec("playwright"):
        raise HostError('this needs the browser extra: pip install ".[browser]"')
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium
        with chromium.launch(**chromium_options(chromium, **options)) as browser:
            yield browser


class PageCrashed(HostError):
    """The tab or its Python died, and the page cannot be used again."""


class PageTraceback(Exception):
    """The traceback from the page, shown as the cause of the error that is raised on the host."""


class BrowserPage:
    """A tab in which Pyodide runs with tensorweb. Calling it calls a function there.

    Args:
        isolated: serve with the headers that allow threads.
        threads: how many to start on an isolated page; by default as many as help.
        worker: run Python in a module worker.
        strict_csp: forbid `eval`, inline scripts and every other origin.
        env: entries for `os.environ`.
        setup: Python source to run before tensorweb is imported.

    Attributes:
        tab: Playwright's page, for screenshots, input and JavaScript.
    """

    def __init__(
        self,
        browser: "Browser",
        *,
        isolated: bool = False,
        threads: int | None = None,
        worker: bool = False,
        strict_csp: bool = False,
        env: Mapping[str, str] | None = None,
        setup: str = "",
    ) -> None:
        headers = dict(ISOLATION_HEADERS) if isolated else {}
        if strict_csp:
            headers["Content-Security-Policy"] = STRICT_CSP
        self._server = Server({"": Path(__file__).with_name("page"), **runtime_files()}, headers)
        self._has_pytest = False
        self.alive = True
        self.tab = browser.new_page()
        self.tab.set_default_timeout(0)
        self.tab.on("console", _show_message)
        self.tab.on("pageerror", lambda error: print(f"[page] {error}", file=sys.stderr))
        self.tab.goto(self._server.url)
        self._python_scope: Any = self.tab
        if worker:
            with self.tab.expect_worker() as started:
                self.tab.evaluate("globalThis.worker = new Worker('driver.js', {type: 'module'})")
            self._python_scope = started.value
        options = {"guest": inspect.getsource(guest), "setup": setup, "env": dict(env or {})}
        self._drive("start", options | {"threads": threads})

    def _drive(self, name: str, argument: object) -> Any:
        from playwright.sync_api import Error

        script = f"async (argument) => (await import('/driver.js')).{name}(argument)"
        try:
            return self._python_scope.evaluate(script, argument)
        except Error as error:
            self.close()
            raise PageCrashed(f"the page stopped working: {error.message}") from None

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function, plain or async, in the page. Tensors come back as numpy arrays."""
        __tracebackhide__ = True
        request, packages = pickle_call(function, args, kwargs)
        if packages & {"pytest", "_pytest"} and not self._has_pytest:
            self._lend_pytest()
        reply = self._drive("answer", base64.b64encode(request).decode())
        result, failure = pickle.loads(base64.b64decode(reply))
        if failure:
            lineage, message, report = failure
            raise _rebuild_error(lineage, message) from PageTraceback(f"\n{report}")
        return result

    def run(self, source: str, file: str = "<page>", namespace: str = "__main__") -> Any:
        """Runs source text, which may await, and returns the value of its last expression.

        Its variables stay in the module `namespace`, for later runs and for `import`.
        """
        __tracebackhide__ = True
        return self(guest.run_source, source, file, namespace)

    def serve(self, content: str | os.PathLike[str] | bytes, name: str | None = None) -> str:
        """Serves a file, a folder or bytes from the page's origin, and returns the URL."""
        target = content if isinstance(content, bytes) else Path(content).absolute()
        default = target.name if isinstance(target, Path) else "data"
        route = name or f"served/{hash(target)}/{default}"
        self._server.routes[route] = target
        return self._server.url + quote(route)

    def mount(self, path: str | os.PathLike[str], at: str | None = None) -> str:
        """Copies a file or folder into the page, and returns its path there: by default the same.

        Hidden folders, environments, `node_modules` and `__pycache__` are left out.
        """
        source = Path(os.path.abspath(path))
        if not source.exists():
            raise HostError(f"cannot mount {path}: there is no such file or folder")
        target = Path(at or source)
        urls = {target.as_posix(): self.serve(source)} if source.is_file() else {}
        folders = [target.parent.as_posix()]
        for parent, children, names in os.walk(source):
            children[:] = [name for name in children if not belongs_to_tools(Path(parent, name))]
            folder = target / Path(parent).relative_to(source)
            folders.append(folder.as_posix())
            files = filter(Path.is_file, (Path(parent, name) for name in names))
            urls |= {(folder / file.name).as_posix(): self.serve(file) for file in files}
        self(guest.fetch_files, urls, folders)
        return target.as_posix()

    def _lend_pytest(self) -> None:
        """Copies the host's pytest, which is pure Python, for `pytest.raises` and the like."""
        self._has_pytest = True
        site_packages = self.run("__import__('site').getsitepackages()[0]")
        for name in PYTEST_MODULES:
            file = Path(inspect.getfile(import_module(name)))
            path = file.parent if file.name == "__init__.py" else file
            self.mount(path, f"{site_packages}/{path.name}")

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.tab.context.close()
            self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _show_message(message: "ConsoleMessage") -> None:
    stream, _, text = message.text.partition(":")
    if message.type == "debug" and stream in ("stdout", "stderr"):
        print(text, end="", file=getattr(sys, stream), flush=True)
    elif "GPU stall due to ReadPixels" not in message.text:  # logged for any synchronous read
        print(f"[console] {message.text}", file=sys.stderr)


def _rebuild_error(lineage: list[tuple[str, str]], message: str) -> BaseException:
    """An error with the page's class name and message, which the same `except` clauses catch."""
    name = lineage[0][1]
    if name == "Skipped":
        return import_module("pytest").skip.Exception(message)
    known = (getattr(sys.modules.get(module), kind, None) for module, kind in lineage)
    base = next((k for k in known if isinstance(k, type) and issubclass(k, Exception)), Exception)
    # A subclass, because the real constructor's arguments are not known.
    members = {
        "__init__": Exception.__init__,
        "__str__": lambda _: message,
        "__module__": lineage[0][0],
    }
    return type(name, (base,), members)(message)
