"""A snapshot of Python state, and a quick check that it is as it was.

State is a set of slots: items of containers, attributes, globals and closure cells. A slot that
holds a tensor is an input, whichever tensor it holds. Every other slot must keep its value.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from operator import is_
from typing import Any

import numpy as np

from tensorweb.compiler.values import is_dense_tensor, is_same

Slot = tuple[Any, Any]  # an owner, and the key that it is indexed with


class State:
    def __init__(self) -> None:
        self.obstacle: str | None = None  # why the state cannot be guarded, if so
        self.seen: dict[int, Any] = {}  # the objects that were reached, by id
        self.values: list[tuple[Any, Any, Any]] = []  # each slot with its value
        self.tensor_slots: list[Slot] = []  # of the first `tensors()`; the rest were declared
        self._sizes: list[tuple[Any, int]] = []
        self._contents: list[tuple[Any, Any]] = []
        self._declared: list[tuple[Any, list[Any], list[int]]] = []

    def watch(self, owner: Any, key: Any) -> Any:
        """Add a slot, and give its value."""
        value = owner[key]
        if is_dense_tensor(value):
            self.tensor_slots.append((owner, key))
        else:
            self.values.append((owner, key, value))
        return value

    def watch_size(self, container: Any) -> None:
        self._sizes.append((container, len(container)))

    def watch_contents(self, value: Any) -> None:
        """Add an array or a set, which is compared with a copy."""
        if isinstance(value, set) and not value:
            self.watch_size(value)  # which is quicker, and every module has one
        else:
            self._contents.append((value, _contents_of(value)))

    def watch_declared(self, owner: Any) -> None:
        """Add what an object's `_guarded_state()` lists."""
        items = list(owner._guarded_state())
        places = [at for at, item in enumerate(items) if is_dense_tensor(item)]
        for at in places:
            items[at] = None
        self._declared.append((owner, items, places))

    def tensors(self) -> list[Any] | None:
        """The tensors in the slots now, or None if anything else has changed."""
        for container, size in self._sizes:
            if len(container) != size:
                return None
        try:
            for owner, key, value in self.values:
                if owner[key] is not value and not is_same(owner[key], value):
                    return None
            tensors = [owner[key] for owner, key in self.tensor_slots]
        except LookupError:
            return None
        for value, contents in self._contents:
            if _contents_of(value) != contents:
                return None
        for owner, expected, places in self._declared:
            items = list(owner._guarded_state())
            if len(items) != len(expected):
                return None
            for at in places:
                tensors.append(items[at])
                items[at] = None
            if not (all(map(is_, items, expected)) or all(map(is_same, items, expected))):
                return None
        return tensors

    @contextmanager
    def restored(self, tensors: list[Any]) -> Iterator[None]:
        """Put the slots back for a while, with the tensors of an earlier call."""
        held = [(*slot, tensor) for slot, tensor in zip(self.tensor_slots, tensors, strict=False)]
        undo = []
        for owner, key, value in self.values + held:
            if not is_same(owner[key], value):
                undo.append((owner, key, owner[key]))
                owner[key] = value
        try:
            yield
        finally:
            for owner, key, value in undo:
                owner[key] = value


def _contents_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return frozenset(value) if isinstance(value, (set, frozenset)) else bytes(value)
