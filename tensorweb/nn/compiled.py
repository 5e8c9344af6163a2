"""`tw.compile`, and the module that it makes of a module."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tensorweb.compiler.compiled import Compiled
from tensorweb.nn.modules.module import Module


class OptimizedModule(Module):
    """Calls a module through the compiler, and passes on all its attributes."""

    def __init__(self, module: Module, is_strict: bool = False) -> None:
        super().__init__()
        del self.__dict__["training"]
        self._modules["_orig_mod"] = module
        self.__dict__["forward"] = Compiled(module, is_strict=is_strict)

    def __getattr__(self, name: str) -> Any:
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "forward" in self.__dict__ and not name.startswith("_"):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return OptimizedModule, (self._orig_mod, vars(self)["forward"].is_strict)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or module that gives the same results sooner, from its third call on.

    A call that cannot be compiled runs eagerly with one warning, or raises if `fullgraph`. There is
    one compiler, so PyTorch's `dynamic`, `backend`, `mode` and `options` have nothing to choose.
    """
    if model is None:
        return partial(compile, fullgraph=fullgraph, disable=disable)
    if disable:
        return model
    if isinstance(model, type):
        model.__call__ = Compiled(model.__call__, is_strict=fullgraph)  # type: ignore[method-assign]
        return model
    kind: Any = OptimizedModule if isinstance(model, Module) else Compiled
    return kind(model, is_strict=fullgraph)
