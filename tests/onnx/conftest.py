"""Runs a function on the desktop, or in the page with one of its devices."""

from pathlib import Path

import pytest


class Target:
    def __init__(self, page, device):
        self.page, self.device = page, device

    def __call__(self, function, *args):
        """`function(*args, device)`. The folders of any paths are there too."""
        if self.page is None:
            return function(*args, self.device)
        for path in args:
            if isinstance(path, Path):
                self.page.mount(path.parent)
        return self.page(function, *args, self.device)


@pytest.fixture(params=["desktop", "cpu", "wasm", "webgl"])
def target(request, full):
    if request.param == "desktop":
        return Target(None, "cpu")
    if request.param == "cpu" and not full:
        pytest.skip("numpy in a page has no BLAS, and is slow: pass --full")
    return Target(request.getfixturevalue("in_browser"), request.param)
