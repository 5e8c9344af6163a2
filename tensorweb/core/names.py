"""Packages whose names are imported on first use, so that a program loads only its own layers."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_WAYS_OUT = {
    "bfloat16": "Use float(), or half() to save memory.",
    "SparseAdam": "Gradients of embeddings are dense here: use Adam.",
}


def missing(owner: str, name: str) -> AttributeError:
    advice = _WAYS_OUT.get(name, "If PyTorch has it, tensorweb does not offer it yet.")
    return AttributeError(f"{owner} has no attribute '{name}'. {advice}")


def nothing_more(module: str) -> Any:
    """The `__getattr__` of a module that has all its names from the start."""

    def refuse(name: str) -> Any:
        raise missing(f"module '{module}'", name)

    return refuse


def offer(namespace: dict[str, Any], families: dict[str, str]) -> Any:
    """List a package's names, given by the submodule that has them, and make its `__getattr__`."""
    package = namespace["__name__"]
    homes = {name: family for family, names in families.items() for name in names.split()}
    namespace["__all__"] = list(homes)
    namespace["__dir__"] = lambda: sorted({*namespace, *homes})

    def find(name: str) -> Any:
        if name in homes:
            value = getattr(import_module(f".{homes[name]}", package), name)
        elif name in families:
            value = import_module(f".{name}", package)
        else:
            raise missing(f"module '{package}'", name)
        namespace[name] = value
        return value

    return find


def in_each_rank(*names: str) -> str:
    return " ".join(f"{name}{rank}d" for name in names for rank in (1, 2, 3))
