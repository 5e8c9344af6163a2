"""Drives Python in a real browser, for `tensorweb run`, the pytest plugin and benchmarks."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tensorweb.host import HostError
from tensorweb.host.server import ISOLATION_HEADERS
from tensorweb.host.session import PageCrashed, Session

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserType, ConsoleMessage

CHROMIUM_FLAGS = [
    "--enable-unsafe-swiftshader",  # WebGL2 on a machine with no GPU
    "--disable-gpu-watchdog",  # a software renderer may take long over one draw
    # Chromium samples allocations in a few tabs, and now and then crashes on Pyodide's stacks.
    # This list replaces Playwright's, so it also names the features that call other hosts.
    "--disable-features=HeapProfilerReporting,GwpAsanMalloc,GwpAsanPartitionAlloc,AimEnabled,"
    "HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
    "--use-fake-device-for-media-stream=fps=60",
    "--use-fake-ui-for-media-stream",
]
STRICT_CSP = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'"


def chromium_options(chromium: "BrowserType", **options: Any) -> dict[str, Any]:
    """Launch options for $TENSORWEB_CHROMIUM, else the Chromium on PATH, else Playwright's."""
    options = {"timeout": 0, **options, "args": [*CHROMIUM_FLAGS, *options.get("args", ())]}
    if "channel" in options or "executable_path" in options:
        return options
    names = ("chromium", "chromium-browser", "google-chrome")
    on_path = next(filter(None, map(shutil.which, names)), None)
    chosen = os.environ.get("TENSORWEB_CHROMIUM")
    if program := shutil.which(chosen or on_path or chromium.executable_path):
        return options | {"executable_path": program}
    if chosen:
        raise HostError(f"TENSORWEB_CHROMIUM is {chosen}, which is not a program")
    raise HostError("found no Chromium: put one on PATH, or run `playwright install chromium`")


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


class BrowserPage(Session):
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
        super().__init__(headers)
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
        self._start(threads, env, setup)

    def _drive(self, name: str, argument: object) -> Any:
        from playwright.sync_api import Error

        script = f"async (argument) => (await import('/driver.js')).{name}(argument)"
        try:
            return self._python_scope.evaluate(script, argument)
        except Error as error:
            self.close()
            raise PageCrashed(f"the page stopped working: {error.message}") from None

    def close(self) -> None:
        if self.alive:
            super().close()
            self.tab.context.close()


def _show_message(message: "ConsoleMessage") -> None:
    stream, _, text = message.text.partition(":")
    if message.type == "debug" and stream in ("stdout", "stderr"):
        print(text, end="", file=getattr(sys, stream), flush=True)
    elif "GPU stall due to ReadPixels" not in message.text:  # logged for any synchronous read
        print(f"[console] {message.text}", file=sys.stderr)
