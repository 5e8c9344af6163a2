"""The `tensorweb` command."""

import argparse
import sys
from pathlib import Path

from tensorweb.host import HostError, guest
from tensorweb.host.browser import BrowserPage, open_chromium


def _run(options: argparse.Namespace, arguments: list[str]) -> int:
    script = options.script.absolute()
    source = script.read_text("utf-8-sig")
    with open_chromium() as browser, BrowserPage(browser, isolated=options.isolated) as page:
        for path in [script, *options.mount]:
            page.mount(path)
        argv = [str(options.script), *arguments]
        return page(guest.run_script, source, str(script), argv, str(Path.cwd()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tensorweb", allow_abbrev=False)
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", allow_abbrev=False)
    run.add_argument("script", type=Path)
    run.add_argument("--mount", action="append", default=[], type=Path)
    run.add_argument("--isolated", action="store_true")
    options, arguments = parser.parse_known_args()
    try:
        sys.exit(_run(options, arguments))
    except (HostError, OSError) as error:
        sys.exit(f"tensorweb: {error}")
