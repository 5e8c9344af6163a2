"""The host's side of a conversation with Python in Pyodide: calls, their errors, and files."""

import base64
import inspect
import os
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from tensorweb.host import HostError, guest
from tensorweb.host.publishing import belongs_to_tools
from tensorweb.host.runtime import runtime_files
from tensorweb.host.server import Server
from tensorweb.host.shipping import pickle_call

PAGE_FOLDER = Path(__file__).with_name("page")
PYTEST_MODULES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")


class PageCrashed(HostError):
    """The tab or its Python died, and the page cannot be used again."""


class PageTraceback(Exception):
    """The traceback from the page, shown as the cause of the error that is raised on the host."""


class Session(ABC):
    """A Pyodide with tensorweb, wherever it runs. Calling it calls a function there."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._server = Server({"": PAGE_FOLDER, **runtime_files()}, headers)
        self._has_pytest = False
        self.alive = True

    @abstractmethod
    def _drive(self, name: str, argument: object) -> Any:
        """Calls a function of page/driver.js. Raises PageCrashed if it does not return."""

    def _start(
        self, threads: int | None = None, env: Mapping[str, str] | None = None, setup: str = ""
    ) -> None:
        options = {"threads": threads, "env": dict(env or {}), "setup": setup}
        self._drive("start", {"guest": inspect.getsource(guest), **options})

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function, plain or async, in the page. Tensors come back as numpy arrays."""
        __tracebackhide__ = True
        request, packages = pickle_call(function, args, kwargs)
        if packages & {"pytest", "_pytest"} and not self._has_pytest:
            self._lend_pytest()
        reply = self._drive("answer", base64.b64encode(request).decode())
        result, failure = pickle.loads(base64.b64decode(reply))
        if failure:
            lineage, message, report = failure
            raise _rebuild_error(lineage, message) from PageTraceback(f"\n{report}")
        return result

    def run(self, source: str, file: str = "<page>", namespace: str = "__main__") -> Any:
        """Runs source text, which may await, and returns the value of its last expression.

        Its variables stay in the module `namespace`, for later runs and for `import`.
        """
        __tracebackhide__ = True
        return self(guest.run_source, source, file, namespace)

    def serve(self, content: str | os.PathLike[str] | bytes, name: str | None = None) -> str:
        """Serves a file, a folder or bytes from the page's origin, and returns the URL."""
        target = content if isinstance(content, bytes) else _existing(content)
        default = target.name if isinstance(target, Path) else "data"
        route = name or f"served/{hash(target)}/{default}"
        self._server.routes[route] = target
        return self._server.url + quote(route)

    def mount(self, path: str | os.PathLike[str], at: str | None = None) -> str:
        """Copies a file or folder into the page, and returns its path there: by default the same.

        Hidden folders, environments, `node_modules` and `__pycache__` are left out.
        """
        source = _existing(path)
        target = Path(at or source)
        urls = {target.as_posix(): self.serve(source)} if source.is_file() else {}
        folders = [target.parent.as_posix()]
        for parent, children, names in os.walk(source):
            children[:] = [name for name in children if not belongs_to_tools(Path(parent, name))]
            folder = target / Path(parent).relative_to(source)
            folders.append(folder.as_posix())
            files = filter(Path.is_file, (Path(parent, name) for name in names))
            urls |= {(folder / file.name).as_posix(): self.serve(file) for file in files}
        self(guest.fetch_files, urls, folders)
        return target.as_posix()

    def _lend_pytest(self) -> None:
        """Copies the host's pytest, which is pure Python, for `pytest.raises` and the like."""
        self._has_pytest = True
        site_packages = self.run("__import__('site').getsitepackages()[0]")
        for name in PYTEST_MODULES:
            file = Path(inspect.getfile(import_module(name)))
            path = file.parent if file.name == "__init__.py" else file
            self.mount(path, f"{site_packages}/{path.name}")

    def close(self) -> None:
        self.alive = False
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _existing(path: str | os.PathLike[str]) -> Path:
    if not os.path.exists(path):
        raise HostError(f"cannot give the page {path}: there is no such file or folder")
    return Path(os.path.abspath(path))


def _rebuild_error(lineage: list[tuple[str, str]], message: str) -> BaseException:
    """An error with the page's class name and message, which the same `except` clauses catch."""
    name = lineage[0][1]
    if name == "Skipped":
        return import_module("pytest").skip.Exception(message)
    known = (getattr(sys.modules.get(module), kind, None) for module, kind in lineage)
    base = next((k for k in known if isinstance(k, type) and issubclass(k, Exception)), Exception)
    # A subclass, because the real constructor's arguments are not known.
    members = {
        "__init__": Exception.__init__,
        "__str__": lambda _: message,
        "__module__": lineage[0][0],
    }
    return type(name, (base,), members)(message)
