"""The `tensorweb` command: run, build and serve."""

import argparse
import errno
import signal
import sys
import threading
from pathlib import Path

from tensorweb.host import HostError, script, site
from tensorweb.version import __version__


def _run(options: argparse.Namespace) -> int:
    # Playwright cannot unwind a KeyboardInterrupt, but closes the browser when this process ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return script.run(options.script, options.arguments, options.mount, isolated=options.isolated)


def _build(options: argparse.Namespace) -> int:
    site.build(options.folder, options.out, threads=options.threads, precompile=options.precompile)
    print(f"Built {options.out}. Try it with: tensorweb serve {options.out}")
    return 0


def _serve(options: argparse.Namespace) -> int:
    if not 0 <= options.port < 2**16:
        raise HostError(f"a port is from 0 to 65535, not {options.port}")
    try:
        server = site.serve(options.folder, isolated=options.isolated, port=options.port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HostError(f"port {options.port} is in use: choose another with --port") from None
        raise
    with server:
        print(f"Serving {options.folder} at {server.url} (Ctrl+C stops)", flush=True)
        threading.Event().wait()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tensorweb", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)

    run = commands.add_parser(
        "run",
        help="run a script in headless Chromium",
        epilog="Other arguments, and all that follow --, go to the script.",
        allow_abbrev=False,
    )
    run.set_defaults(command=_run)
    run.add_argument("script", type=Path)
    run.add_argument(
        "--mount",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="let the script read and change this folder or file, at the same path",
    )

    build = commands.add_parser("build", help="copy a folder of pages and add the runtime")
    build.set_defaults(command=_build)
    build.add_argument("folder", type=Path)
    build.add_argument("-o", "--out", type=Path, default=Path("dist"), help="default: dist")
    build.add_argument(
        "--threads",
        action="store_true",
        help="add a service worker that allows threads on a host where you cannot set headers",
    )
    build.add_argument(
        "--no-precompile",
        dest="precompile",
        action="store_false",
        help="ship tensorweb as source, not as bytecode",
    )

    serve = commands.add_parser("serve", help="serve a folder of pages, built or not, on localhost")
    serve.set_defaults(command=_serve)
    serve.add_argument("folder", type=Path)
    serve.add_argument("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")

    for command in (run, serve):
        command.add_argument(
            "--isolated", action="store_true", help="send the headers that allow threads"
        )
    return parser


def main() -> None:
    parser, words = _parser(), sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options, unknown = parser.parse_known_args(words[:end])
    options.arguments = unknown + words[end + 1 :]
    if options.arguments and options.command is not _run:
        parser.error(f"unrecognized arguments: {' '.join(options.arguments)}")
    try:
        sys.exit(options.command(options))
    except (HostError, OSError) as error:
        sys.exit(f"tensorweb: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
