"""The Python state that a function can reach, and a quick check that it is as it was.

State is a set of slots: items of containers, attributes, globals and closure cells. A slot that
holds a tensor is an input, whichever tensor it holds. Every other slot must keep its value.

Of users' objects, only the attributes that reachable code names are state, so that a log kept on a
model does no harm. A class may replace its attributes with `_guarded_roots()`, the objects to look
into, or with `_guarded_state()`, which is called at each check and lists tensors and other values.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import partial, partialmethod
from operator import getitem, is_
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import ref

import numpy as np

from tensorweb.compiler.reflection import (
    LOOKUPS_BY_TEXT,
    Attributes,
    Results,
    Through,
    functions_of,
    imports_in,
    names_in,
    names_in_class,
)
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.ops.classes import extras
from tensorweb.tensor import Tensor

MOST_SLOTS = 200_000

PLAIN_TYPES = {type(None), bool, int, float, complex, str, bytes, range, type(...), DType, Device}
PLAIN_TYPES |= {kind for kind in np.sctypeDict.values() if issubclass(kind, (np.number, np.bool_))}

_LIBRARIES = {"tensorweb", "numpy", "pyodide", "js", *sys.stdlib_module_names}
_UNREPEATABLE_MODULES = {"time", "datetime", "secrets", "uuid", "js"}
_UNREPEATABLE_NAMES = {"default_rng", "urandom", "environ", "getenv"}
# The libraries whose objects keep users' values in attributes.
_HOLDING_MODULES = {"tensorweb", "argparse", "collections", "queue", "weakref", "_thread"}
# Types written in C that hold users' values where only the garbage collector can see them.
_HIDING_TYPES = {"mappingproxy", "_lru_cache_wrapper", "dict_keys", "dict_values", "dict_items"}

Slot = tuple[Any, Any]  # an owner, and the key that it is indexed with


def is_dense_tensor(value: Any) -> bool:
    """Sparse and complex tensors are not: they hold dense ones as attributes."""
    return isinstance(value, Tensor) and "_storage" in vars(value)


def _is_library(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0] in _LIBRARIES


def is_constant(value: Any) -> bool:
    """Whether a call that gives this object would give the same one again."""
    is_name = type(value).__name__ in ("MemoryFormat", "Arrangement")
    return is_name or isinstance(value, (type, ModuleType, Enum))


class State:
    """A snapshot of what some roots lead to. `obstacle` says why it cannot be guarded, if so."""

    def __init__(self, roots: list[Any], arguments: Sequence[Tensor] = ()) -> None:
        self.obstacle: str | None = None
        self.seen: dict[int, Any] = {}
        self._owners: list[Any] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._tensor_owners: list[Any] = []
        self._tensor_keys: list[Any] = []
        self._sized: list[Any] = []
        self._contents: list[tuple[Any, Any]] = []  # arrays and sets, with copies
        self._declared: list[tuple[Any, list[Any], list[Any]]] = []
        self._names = {"forward", "backward", "setup_context"}
        self._unnamed: list[tuple[Any, str]] = []  # slots that no code seen so far reads
        self._users_names: set[str] = set()
        self._exposed: list[
            tuple[Any, str]
        ] = []  # slots that matter only if users' code reads them
        self._classes: set[type] = set()
        self._waiting = deque(roots)
        for tensor in arguments:
            self._visit_hooks(tensor)
        self._explore()
        for name in {name for tensor in arguments for name in extras(tensor)}:
            if name in self._users_names:
                self.obstacle = f"it reads the attribute {name} of a tensor that it is given"
        self._sizes = list(map(len, self._sized))

    def _explore(self) -> None:
        while self._waiting and not self.obstacle:
            while self._waiting and not self.obstacle:
                value = self._waiting.popleft()
                if id(value) not in self.seen:
                    self.seen[id(value)] = value
                    self._visit(value)
            unnamed, self._unnamed = self._unnamed, []
            for owner, name in unnamed:
                self._watch_if_named(owner, name)
            exposed, self._exposed = self._exposed, []
            for slot in exposed:
                if slot[1] in self._users_names:
                    self._watch(*slot)
                else:
                    self._exposed.append(slot)

    def _watch(self, owner: Any, key: Any) -> None:
        value = owner[key]
        if is_dense_tensor(value):
            self._tensor_owners.append(owner)
            self._tensor_keys.append(key)
            self._visit_hooks(value)
            self._exposed += [(Through(owner, key), name) for name in extras(value)]
            return
        self._owners.append(owner)
        self._keys.append(key)
        self._values.append(value)
        if type(value) not in PLAIN_TYPES:
            self._waiting.append(value)

    def _visit_hooks(self, tensor: Tensor) -> None:
        self._waiting += [h for h in (tensor._hooks, tensor._accumulate_hooks) if h is not None]

    def _watch_if_named(self, owner: Any, name: str) -> None:
        if name in self._names or not self._names.isdisjoint(LOOKUPS_BY_TEXT):
            self._watch(owner, name)
        else:
            self._unnamed.append((owner, name))

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, (dict, list, tuple, deque)):
            self._visit_container(value)
            if not _is_library(kind):
                self._visit_object(value)
        elif kind is FunctionType:
            self._visit_function(value)
        elif kind is MethodType:
            self._waiting += [value.__self__, value.__func__]
        elif kind is BuiltinFunctionType:
            self._waiting.append(value.__self__)
        elif kind in (partial, partialmethod):
            self._waiting += [value.func, value.args, value.keywords]
        elif kind in (property, staticmethod, classmethod):
            self._waiting += functions_of(value)
        elif kind is ref or kind is ContextVar:
            self._watch(Results(), value.__call__ if kind is ref else partial(value.get, None))
        elif kind.__name__ in _HIDING_TYPES:
            self._waiting += [] if _is_library(value) else gc.get_referents(value)
        elif isinstance(value, (set, frozenset)):
            self._contents.append((value, _contents_of(value)))
            self._waiting += [item for item in value if type(item) not in PLAIN_TYPES]
        elif isinstance(value, (np.ndarray, bytearray, memoryview)) or kind.__module__ == "array":
            self._contents.append((value, _contents_of(value)))
        elif isinstance(value, type):
            if value.__module__ in _UNREPEATABLE_MODULES:
                self.obstacle = f"it uses the module {value.__module__}"
            self._visit_class(value)
            self._waiting.append(value.__init__)  # type: ignore[misc]
        elif isinstance(value, ModuleType):
            if value.__name__ in _UNREPEATABLE_MODULES:
                self.obstacle = f"it uses the module {value.__name__}"
            elif not _is_library(value):
                self._unnamed += [(vars(value), name) for name in vars(value) if name[:2] != "__"]
        elif hasattr(kind, "_guarded_roots"):
            self._waiting += value._guarded_roots()
        elif hasattr(kind, "_guarded_state") and _is_library(kind):
            self._exposed += [(vars(value), name) for name in vars(value)]
            items = list(value._guarded_state())
            places = [at for at, item in enumerate(items) if is_dense_tensor(item)]
            self._declared.append(
                (value, [None if is_dense_tensor(i) else i for i in items], places)
            )
        elif hasattr(kind, "__next__") or kind.__module__.startswith(("numpy.random", "random")):
            self.obstacle = f"it uses a {kind.__name__}, whose next value cannot be foreseen"
        elif kind.__module__.startswith("pyodide"):
            self.obstacle = "it uses a JavaScript object, which may change at any time"
        elif not is_dense_tensor(value):
            self._visit_object(value)

    def _visit_container(self, value: Any) -> None:
        if len(self._values) + len(value) > MOST_SLOTS:
            self.obstacle = f"it can reach more than {MOST_SLOTS:,} Python values"
            return
        if type(value) is not tuple:
            self._sized.append(value)
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            self._watch(value, key)
            if type(key) not in PLAIN_TYPES:
                self._waiting.append(key)

    def _visit_function(self, function: FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._watch(Attributes(cell), "cell_contents")
        if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
            return
        self._waiting += [function.__defaults__, function.__kwdefaults__]
        self._unnamed += [(vars(function), name) for name in vars(function)]
        names = names_in(function.__code__)
        self._names |= names
        self._users_names |= names
        for name in sorted(names & function.__globals__.keys()):
            self._watch(function.__globals__, name)
        for name in imports_in(function.__code__):
            self._watch(Results(), partial(sys.modules.get, name))
        for name in names & _UNREPEATABLE_NAMES:
            self.obstacle = f"it uses {name}, whose next value cannot be foreseen"

    def _visit_class(self, kind: type) -> None:
        if kind in self._classes:
            return
        self._classes.add(kind)
        for base in kind.__bases__:
            self._visit_class(base)
        if _is_library(kind):
            if kind.__module__.startswith(("tensorweb", "collections")):
                self._names |= names_in_class(kind)
            return
        self._sized.append(vars(kind))
        for name, member in vars(kind).items():
            if name[:2] != "__":
                self._unnamed.append((Attributes(kind), name))
            elif name not in ("__init__", "__repr__") and isinstance(member, FunctionType):
                self._waiting.append(member)

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        is_read_whole = kind.__module__.partition(".")[0] in _HOLDING_MODULES
        if _is_library(kind) and not is_read_whole and kind is not SimpleNamespace:
            return
        self._visit_class(kind)
        for base in kind.__mro__:
            self._unnamed += [(Attributes(value), name) for name in vars(base).get("__slots__", ())]
        attributes = getattr(value, "__dict__", None)
        if attributes is not None:
            self._sized.append(attributes)
            for name in attributes:
                if is_read_whole:
                    self._watch(attributes, name)
                else:
                    self._unnamed.append((attributes, name))

    def tensors(self) -> list[Any] | None:
        """The tensors in the slots now, or None if anything else has changed."""
        try:
            now = map(getitem, self._owners, self._keys)
            if list(map(len, self._sized)) != self._sizes or (
                not all(map(is_, now, self._values)) and self._has_changed()
            ):
                return None
            tensors = list(map(getitem, self._tensor_owners, self._tensor_keys))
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
            if not all(map(is_, items, expected)) and not all(map(_is_same, items, expected)):
                return None
        return tensors

    def _has_changed(self) -> bool:
        return not all(map(_is_same, map(getitem, self._owners, self._keys), self._values))

    def tensor_slots(self) -> list[Slot]:
        """The slots of the first tensors that `tensors` lists. The rest were declared."""
        return list(zip(self._tensor_owners, self._tensor_keys, strict=True))

    @contextmanager
    def restored(self, tensors: list[Any]) -> Iterator[None]:
        """Put the slots back for a while, with the tensors of an earlier call."""
        slots = [*zip(self._owners, self._keys, strict=True), *self.tensor_slots()]
        undo = []
        for (owner, key), value in zip(slots, [*self._values, *tensors], strict=False):
            if not _is_same(owner[key], value):
                undo.append((owner, key, owner[key]))
                owner[key] = value
        try:
            yield
        finally:
            for owner, key, value in undo:
                owner[key] = value


def _is_same(now: Any, before: Any) -> bool:
    if now is before:
        return True
    return type(now) is type(before) and type(now) in PLAIN_TYPES and repr(now) == repr(before)


def _contents_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return frozenset(value) if isinstance(value, (set, frozenset)) else bytes(value)
