"""The site as it is deployed: built once, and served from a sub-path with no special headers."""

import pytest
from playwright.sync_api import expect

from tensorweb.host import site
from tensorweb.host.server import Server
from tests.manual import ROOT
from tests.site.visitor import PATIENCE

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("site")
    site.build(ROOT / "site", out)
    return out


@pytest.fixture(scope="session")
def address(built):
    with Server({"some/path": built}) as server:
        yield f"{server.url}some/path/"


@pytest.fixture
def visit(page, address):
    """Opens a page and waits for its state. No error may escape, and no request leave the site."""
    faults = []

    def note_outside(request):
        if not request.url.startswith((address, "blob:", "data:")):
            faults.append(request.url)

    def open_page(name, state="ready"):
        page.goto(address + name)
        page.wait_for_selector("body[data-state]:not([data-state=loading])")
        assert page.get_attribute("body", "data-state") == state, page.text_content("#failure")

    page.set_default_timeout(PATIENCE)
    page.on("pageerror", faults.append)
    page.context.on("request", note_outside)
    yield open_page
    assert not faults
