"""Runs every ```python block of the manual in the browser, with one namespace for each page.

The examples find the site's assets at their relative addresses, and an image of a cat
(`#photo`), a canvas and a video of the fake camera in the document.
"""

import pytest

from tensorweb.host.assets import asset_files
from tensorweb.host.browser import BrowserPage
from tests.manual import PAGES, ROOT, blocks

FURNISH = """async () => {
  document.body.innerHTML =
    '<img id="photo" src="photos/cat.png"><canvas></canvas><video muted></video>';
  const video = document.querySelector("video");
  video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
  await Promise.all([document.querySelector("img").decode(), video.play()]);
}"""
START_AFRESH = """
import os, tempfile, tensorweb
os.chdir(tempfile.mkdtemp())
tensorweb.set_default_device(None)
tensorweb.set_default_dtype(tensorweb.float32)
"""


@pytest.fixture(scope="module")
def reader(chromium):
    """A page of its own, as examples change settings and call `install_as_torch`."""
    with BrowserPage(chromium) as page:
        for name, content in asset_files(ROOT / "site").items():
            page.serve(content, name)
        page.tab.evaluate(FURNISH)
        yield page


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page, "python"))], ids=lambda page: page.name
)
def test_examples_run(reader, page):
    reader.run(START_AFRESH)
    for line, source in blocks(page, "python"):
        reader.run("\n" * line + source, file=str(page), namespace=f"example_{page.stem}")
