"""Makes `import torch` give tensorweb."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any


def _resolve(name: str) -> Any:
    """Our counterpart of a PyTorch module whose parent is already imported, or None."""
    parent_name, _, last = name.rpartition(".")
    parent = sys.modules[parent_name]
    member = getattr(parent, last, None)
    if isinstance(member, (ModuleType, SimpleNamespace)):
        return member
    ours = f"{parent.__name__}.{last}"
    return import_module(ours) if find_spec(ours) else None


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
    if not any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Aliases())
