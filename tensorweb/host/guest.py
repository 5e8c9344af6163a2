"""The Python half of a page that the host drives: it rebuilds the host's calls and answers them.

The page runs this file's text by itself, so it imports nothing of tensorweb. The host imports it
too, to name these functions in what it pickles.
"""

import ast
import base64
import copy
import io
import linecache
import os
import pickle
import sys
import traceback
from collections.abc import Coroutine
from functools import lru_cache
from importlib import import_module, invalidate_caches
from typing import Any, NamedTuple

PICKLE_PROTOCOL = 4

DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


@lru_cache(maxsize=64)
def definitions_in(source: str) -> dict[tuple[int, int], DefinitionNode]:
    """The functions, lambdas and classes of a file, by line and column."""
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, DefinitionNode))
    return {(node.lineno, node.col_offset): node for node in nodes}


class Definition(NamedTuple):
    """Where a function or class is written. Bytecode cannot pass between Python versions."""

    file: str
    source: str
    position: tuple[int, int]
    bare: bool  # without decorators and defaults, which the host has already evaluated

    def statement(self) -> ast.Module:
        """A module that binds the definition to `__defined__`."""
        node = copy.copy(definitions_in(self.source)[self.position])
        if self.bare and not isinstance(node, ast.ClassDef):
            node.args = copy.copy(node.args)
            node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
            if not isinstance(node, ast.Lambda):
                node.decorator_list = []
        target: list[ast.expr] = [ast.Name("__defined__", ast.Store())]
        body: list[ast.stmt]
        if isinstance(node, ast.Lambda):
            body = [ast.Assign(target, node)]
        else:
            body = [node, ast.Assign(target, ast.Name(node.name, ast.Load()))]
        return ast.fix_missing_locations(ast.Module(body, []))


def _remember_source(file: str, source: str) -> None:
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)


def define(definition: Definition, namespace: dict[str, Any], needed: dict[str, Any]) -> Any:
    """Makes a function or class in `namespace`, given the names that its statement reads."""
    _remember_source(definition.file, definition.source)
    namespace.update(needed, __name__="__main__")
    exec(compile(definition.statement(), definition.file, "exec"), namespace)
    return namespace.pop("__defined__")


def complete(defined: Any, state: tuple[dict[str, Any], dict[str, Any], dict[str, Any]]) -> None:
    """Adds the names that its body reads. They come second, as they may refer back to it."""
    namespace, names, attributes = state
    namespace.update(names)
    for name, value in attributes.items():
        setattr(defined, name, value)


async def run_source(source: str, file: str, namespace: str) -> Any:
    """Runs code in the module `namespace`, and returns the value of its last expression."""
    from pyodide.code import eval_code_async

    _remember_source(file, source)
    module = sys.modules.setdefault(namespace, type(sys)(namespace))
    return await eval_code_async(source, vars(module), filename=file)


async def run_script(source: str, file: str, argv: list[str], folder: str) -> int:
    """Does what `python file` does in `folder`, and returns the exit status."""
    from pyodide.code import eval_code_async, find_imports
    from pyodide_js import loadPackage

    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(file))
    namespace = vars(sys.modules["__main__"])
    namespace["__file__"] = file
    try:
        if "micropip" in find_imports(source):
            await loadPackage("micropip", messageCallback=lambda _: None)
        await eval_code_async(source, namespace, filename=file, return_mode="none", dedent=False)
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.stderr.write(_format_error(error) + _advice(error))
        return 1
    return 0


def _advice(error: BaseException) -> str:
    """The way out of an error that the script would not have met under plain `python`."""
    if isinstance(error, FileNotFoundError):
        return "The page has only the files and folders that --mount names.\n"
    if not isinstance(error, ModuleNotFoundError):
        return ""
    if error.name == "torch":
        return "Call tensorweb.install_as_torch() before the first `import torch`.\n"
    return "The page has numpy and tensorweb. `await micropip.install(name)` adds pure packages.\n"


async def fetch_files(urls: dict[str, str], folders: list[str]) -> None:
    """Makes the folders, and downloads each URL to its path."""
    from asyncio import Semaphore, gather

    from pyodide.http import pyfetch

    connections = Semaphore(6)

    async def fetch(path: str, url: str) -> None:
        async with connections:
            response = await pyfetch(url)
            response.raise_for_status()
            with open(path, "wb") as file:
                (await response.buffer()).to_file(file)

    for folder in folders:
        os.makedirs(folder, exist_ok=True)
    await gather(*(fetch(path, url) for path, url in urls.items()))
    invalidate_caches()


def file_stamps(paths: list[str]) -> dict[str, tuple[int, int, int]]:
    """For each file at or under the paths, numbers that change when it is written."""
    files = [path for path in paths if os.path.isfile(path)]
    for parent, _, names in (entry for path in paths for entry in os.walk(path)):
        files += [os.path.join(parent, name) for name in names if "__pycache__" not in parent]
    statuses = {file: os.stat(file) for file in files}
    return {file: (s.st_ino, s.st_mtime_ns, s.st_size) for file, s in statuses.items()}


def read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _format_error(error: BaseException) -> str:
    """The traceback, from the first frame that is not this file's or Pyodide's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "_pyodide._base"):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def _asserted_values(error: BaseException) -> str:
    """The local variables of a failed `assert` line, since nothing rewrites it in the page."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    text = linecache.getline(frame.f_code.co_filename, line)
    words = "".join(sign if sign.isalnum() or sign == "_" else " " for sign in text).split()
    names = [name for name in frame.f_locals if name in words and words[0] == "assert"]
    return "".join(f"  {name} = {frame.f_locals[name]!r:.300}\n" for name in names)


class _RequestReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "tensorweb.host.guest":
            return globals()[name]
        return super().find_class(module, name)


class _ReplyWriter(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # The host has no wasm or webgl device to put a tensor on.
        if type(value).__module__.startswith("tensorweb") and hasattr(type(value), "detach"):
            return value.detach().cpu().numpy().__reduce__()
        return NotImplemented


def import_by_name(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        error.add_note(f"A function that runs in the page uses the module {name}.")
        raise


async def answer(request: str) -> str:
    """Makes a pickled call, and pickles `(result, None)` or `(None, the failure)`."""
    reply = io.BytesIO()
    try:
        function, args, kwargs = _RequestReader(io.BytesIO(base64.b64decode(request))).load()
        result = function(*args, **kwargs)
        if isinstance(result, Coroutine):
            result = await result
        _ReplyWriter(reply, PICKLE_PROTOCOL).dump((result, None))
    except BaseException as error:
        lineage = [(kind.__module__, kind.__name__) for kind in type(error).__mro__]
        report = _format_error(error)
        if isinstance(error, AssertionError):
            report += _asserted_values(error)
        reply = io.BytesIO(pickle.dumps((None, (lineage, str(error), report)), PICKLE_PROTOCOL))
    sys.stdout.flush()
    sys.stderr.flush()
    return base64.b64encode(reply.getvalue()).decode()
