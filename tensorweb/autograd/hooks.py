"""Ordered collections of callbacks that their owners can remove again."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

Hooks = dict[int, Callable[..., Any]]

_numbers = count()


class RemovableHandle:
    """Adds a hook to a collection. `remove()`, or the end of a `with` block, takes it out."""

    def __init__(self, hooks: Hooks, hook: Callable[..., Any], prepend: bool = False) -> None:
        self.hooks = hooks
        self.id = next(_numbers)
        hooks[self.id] = hook
        if prepend:
            for other in list(hooks)[:-1]:
                hooks[other] = hooks.pop(other)

    def remove(self) -> None:
        self.hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()
