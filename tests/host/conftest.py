"""The wheel and a built site, each made once."""

import subprocess
import sys

import pytest

from tensorweb.host import site
from tests.manual import ROOT, example


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = ["--quiet", "--no-deps", "--no-build-isolation", f"--wheel-dir={folder}"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, ROOT], check=True)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The manual's first page, built as `tensorweb build` does by default."""
    pages = tmp_path_factory.mktemp("pages")
    (pages / "index.html").write_text(example("html index.html"))
    out = tmp_path_factory.mktemp("a project") / "dist"
    site.build(pages, out)
    return out
