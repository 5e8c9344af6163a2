"""Reads the examples of README.md and docs/, so that tests run what users copy."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, label):
    """The line and text of each code block whose opening fence reads ```label."""
    text = page.read_text("utf-8")
    for found in re.finditer(rf"^```{re.escape(label)}\n(.*?)^```$", text, re.M | re.S):
        yield text.count("\n", 0, found.start(1)), found[1]


def example(label):
    """The one block with this label, such as `js main.mjs`."""
    ((_, text),) = (block for page in PAGES for block in blocks(page, label))
    return text
