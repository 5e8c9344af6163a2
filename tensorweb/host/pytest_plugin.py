"""pytest fixtures that run a test's Python in Chromium. docs/testing.md describes them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from tensorweb.host.browser import BrowserPage, launch_chromium

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Playwright

DEVICES = ("cpu", "wasm", "webgl")
MOST_SHARED_PAGES = 6


@pytest.fixture(params=DEVICES)
def device(request: pytest.FixtureRequest) -> str:
    """Each device's name in turn."""
    return request.param


@pytest.fixture(scope="session")
def chromium(
    playwright: "Playwright", browser_type_launch_args: dict[str, Any]
) -> Iterator["Browser"]:
    """A Chromium with WebGL2 and a fake camera. It follows options such as `--headed`."""
    with launch_chromium(playwright, **browser_type_launch_args) as browser:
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
    open_page = partial(BrowserPage, chromium)
    with ExitStack() as pages:
        yield lambda **options: pages.enter_context(open_page(**options))
