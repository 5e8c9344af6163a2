"""pytest fixtures that run a test's Python in Chromium, on top of pytest-playwright's."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from pytest_playwright import pytest_playwright

from tensorweb.host.browser import BrowserPage, chromium_options
from tensorweb.host.site import serve

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserType, Playwright

DEVICES = ("cpu", "wasm", "webgl")
MOST_SHARED_PAGES = 6


@pytest.fixture(params=DEVICES)
def device(request: pytest.FixtureRequest) -> str:
    """Each device's name in turn."""
    return request.param


@pytest.fixture(scope="session")
def browser_context_args(request: pytest.FixtureRequest) -> dict[str, Any]:
    """pytest-playwright's own, for which `device` still means the phone that `--device` names."""
    original = inspect.unwrap(pytest_playwright.browser_context_args)
    names = inspect.signature(original).parameters.keys() - {"device"}
    arguments = {name: request.getfixturevalue(name) for name in names}
    return original(device=request.config.getoption("--device"), **arguments)


@pytest.fixture(scope="session")
def browser_type_launch_args(
    browser_type_launch_args: dict[str, Any], browser_type: "BrowserType"
) -> dict[str, Any]:
    """Adds WebGL2 and a fake camera to Chromium, and prefers the one on PATH."""
    if browser_type.name != "chromium":
        return browser_type_launch_args
    return chromium_options(browser_type, **browser_type_launch_args)


@pytest.fixture(scope="session")
def chromium(playwright: "Playwright", pytestconfig: pytest.Config) -> Iterator["Browser"]:
    """Holds our pages. `browser` would not do: it restarts between tests, with `browser_name`."""
    options = chromium_options(playwright.chromium, headless=not pytestconfig.getoption("--headed"))
    with playwright.chromium.launch(**options) as browser:
        yield browser


@pytest.fixture(scope="session")
def shared_page(chromium: "Browser") -> Iterator[Callable[..., BrowserPage]]:
    """Gives the session's page for `BrowserPage`'s options, and a new one after a crash."""
    pages: dict[str, BrowserPage] = {}  # the least recently used comes first

    def page_for(**options: Any) -> BrowserPage:
        key = repr(sorted(options.items()))
        page = pages.pop(key, None)
        pages[key] = page if page and page.alive else BrowserPage(chromium, **options)
        if len(pages) > MOST_SHARED_PAGES:
            pages.pop(next(iter(pages))).close()
        return pages[key]

    yield page_for
    for page in pages.values():
        page.close()


@pytest.fixture
def in_browser(shared_page: Callable[..., BrowserPage]) -> BrowserPage:
    """The page that tests share: `in_browser(function, *args)` calls the function there."""
    return shared_page()


@pytest.fixture
def fresh_page(chromium: "Browser") -> Iterator[Callable[..., BrowserPage]]:
    """Opens a page, with `BrowserPage`'s options, that this test alone uses and may ruin."""
    with ExitStack() as pages:
        yield lambda **options: pages.enter_context(BrowserPage(chromium, **options))


@pytest.fixture
def serve_site() -> Iterator[Callable[..., str]]:
    """Serves a folder of pages as `tensorweb serve` does, for this test, and gives its URL."""
    with ExitStack() as servers:
        yield lambda folder, **options: servers.enter_context(serve(Path(folder), **options)).url
