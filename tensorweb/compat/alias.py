"""Makes `import torch` give tensorweb."""

from __future__ import annotations

import operator
import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from tensorweb.version import __version__

_PYTORCH_RELEASE = "2.13.0"  # the one whose behaviour the tests compare with

# PyTorch gives each class of these a module of its own, such as `torch.optim.adam`.
_MODULE_FOR_EACH_CLASS = ("torch.optim", "torch.nn.modules")


def _release(version: Any) -> tuple[int, ...]:
    parts = re.findall(r"\d+", str(version).partition("+")[0])
    return (*map(int, parts), 0, 0, 0)[:3]


def _by_release(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda version, other: compare(_release(version), _release(other))


class _Version(str):
    """Orders by number, as `torch.__version__` does: "2.13" is later than "2.2" and (2, 2)."""

    __lt__, __le__, __gt__, __ge__ = map(
        _by_release, (operator.lt, operator.le, operator.gt, operator.ge)
    )


def _resolve(name: str) -> Any:
    """Our counterpart of a PyTorch module whose parent is already imported, or None."""
    parent_name, _, last = name.rpartition(".")
    parent = sys.modules[parent_name]
    member = getattr(parent, last, None)
    if isinstance(member, (ModuleType, SimpleNamespace)):
        return member
    ours = f"{parent.__name__}.{last}"
    if find_spec(ours):
        return import_module(ours)
    names_a_class = last.replace("_", "") in map(str.lower, dir(parent))
    return parent if parent_name in _MODULE_FOR_EACH_CLASS and names_a_class else None


class _Aliases:
    """Finds each `torch.*` module, and loads it by putting ours in its place."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("torch."):
            return None
        if _resolve(name) is None:
            raise ModuleNotFoundError(f"tensorweb does not offer {name}", name=name)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _resolve(module.__name__)


def install_as_torch() -> None:
    """From now on, `import torch`, `import torch.nn` and so on give tensorweb's modules."""
    package = sys.modules["tensorweb"]
    if sys.modules.setdefault("torch", package) is not package:
        raise RuntimeError("PyTorch is already imported. Call install_as_torch() before that.")
    # Programs choose their code paths by PyTorch's version.
    vars(package)["__version__"] = _Version(f"{_PYTORCH_RELEASE}+tensorweb.{__version__}")
    if not any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Aliases())
