"""The bytes and the time that the classify page takes to its first result, cold and warm."""

from __future__ import annotations

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from tensorweb.host import site
from tensorweb.host.browser import chromium_options
from tensorweb.host.server import Server

SITE = Path(__file__).parents[1] / "site"
SPENT = """() => [
  performance.getEntriesByType("resource").reduce((sum, each) => sum + each.transferSize, 0) / 1e6,
  performance.now() / 1e3,
]"""


def _visits(browser: Any, url: str) -> list[list[float]]:
    """Megabytes and seconds for a visit with empty caches, and for the next."""
    chromium, spent = browser.browser_type, []
    with (
        TemporaryDirectory() as profile,  # only a profile on disk caches files of this size
        chromium.launch_persistent_context(profile, **chromium_options(chromium)) as context,
    ):
        for _ in ("cold", "warm"):
            tab = context.new_page()
            tab.goto(url)
            tab.wait_for_function("document.querySelector('#labels li')", polling=20)
            spent.append(tab.evaluate(SPENT))
            tab.close()
    return spent


def print_first_visit(browser: Any) -> None:
    with TemporaryDirectory() as built:
        site.build(SITE, Path(built))
        with Server({"": Path(built)}) as server:
            runs = [_visits(browser, f"{server.url}classify.html") for _ in range(3)]
    print("\n| Visit to the classify page | MB | Seconds |\n|---|--:|--:|")
    for name, spent in zip(("cold", "warm"), zip(*runs, strict=True), strict=True):
        megabytes, seconds = map(median, zip(*spent, strict=True))
        print(f"| {name} | {megabytes:.1f} | {seconds:.1f} |")
