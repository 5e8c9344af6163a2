"""Finds the Python state that a function can reach.

Of users' objects, only the attributes that reachable code names are state, so that a log kept on a
model does no harm. A class may replace its attributes with `_guarded_roots()`, the objects to look
into, or with `_guarded_state()`, which is called at each check and lists tensors and other values.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial, partialmethod
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from weakref import ref

import numpy as np

from tensorweb.compiler.reflection import (
    LOOKUPS_BY_TEXT,
    Attributes,
    Results,
    Through,
    functions_of,
    names_in,
    names_in_class,
)
from tensorweb.compiler.state import Slot, State
from tensorweb.compiler.values import PLAIN_TYPES, is_dense_tensor
from tensorweb.ops.classes import extras
from tensorweb.tensor import Tensor

_MOST_SLOTS = 200_000

_LIBRARIES = {"tensorweb", "numpy", "pyodide", "js", *sys.stdlib_module_names}
_ANY_GLOBAL = {"globals", "eval", "exec"}  # code that uses one of these may read anything
_UNREPEATABLE_MODULES = {"time", "datetime", "secrets", "uuid", "js"}
_UNREPEATABLE_NAMES = {"default_rng", "urandom", "environ", "getenv"}
# The libraries whose objects keep users' values in attributes.
_HOLDING_MODULES = {"tensorweb", "argparse", "collections", "queue", "weakref", "_thread"}
# Types written in C that hold users' values where only the garbage collector can see them.
_HIDING_TYPES = {"mappingproxy", "_lru_cache_wrapper", "dict_keys", "dict_values", "dict_items"}


def explore(function: Any, objects: Sequence[Any], tensors: Sequence[Tensor]) -> State:
    """The state of a call of the function with these arguments."""
    explorer = _Explorer([function, *objects])
    for tensor in tensors:
        explorer.visit_hooks(tensor)
    explorer.run()
    state = explorer.state
    for name in {name for tensor in tensors for name in extras(tensor)} & explorer.users_names:
        state.obstacle = f"it reads the attribute {name} of a tensor that it is given"
    state.seen |= dict.fromkeys(map(id, objects))  # a recording keeps no argument alive
    return state


def _is_library(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0] in _LIBRARIES


class _Explorer:
    def __init__(self, roots: list[Any]) -> None:
        self.state = State()
        self.users_names: set[str] = set()  # the names that users' code reads
        self._names = {"forward", "backward", "setup_context"}  # and those that any code does
        self._unnamed: list[Slot] = []  # slots that no code seen so far reads
        self._exposed: list[Slot] = []  # slots that matter only if users' code reads them
        self._classes: set[type] = set()
        self._waiting = deque(roots)

    def run(self) -> None:
        while self._waiting and not self.state.obstacle:
            while self._waiting and not self.state.obstacle:
                value = self._waiting.popleft()
                if id(value) not in self.state.seen:
                    self.state.seen[id(value)] = value
                    self._visit(value)
            unnamed, self._unnamed = self._unnamed, []
            for owner, name in unnamed:
                self._watch_if_named(owner, name)
            exposed, self._exposed = self._exposed, []
            for slot in exposed:
                if slot[1] in self.users_names:
                    self._watch(*slot)
                else:
                    self._exposed.append(slot)

    def _watch(self, owner: Any, key: Any) -> None:
        value = self.state.watch(owner, key)
        if is_dense_tensor(value):
            self.visit_hooks(value)
            self._exposed += [(Through(owner, key), name) for name in extras(value)]
        elif type(value) not in PLAIN_TYPES:
            self._waiting.append(value)

    def visit_hooks(self, tensor: Tensor) -> None:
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
            self.state.watch_contents(value)
            self._waiting += [item for item in value if type(item) not in PLAIN_TYPES]
        elif isinstance(value, (np.ndarray, bytearray, memoryview)) or kind.__module__ == "array":
            self.state.watch_contents(value)
        elif isinstance(value, type):
            if value.__module__ in _UNREPEATABLE_MODULES:
                self.state.obstacle = f"it uses the module {value.__module__}"
            self._visit_class(value)
            self._waiting.append(value.__init__)  # type: ignore[misc]
        elif isinstance(value, ModuleType):
            if value.__name__ in _UNREPEATABLE_MODULES:
                self.state.obstacle = f"it uses the module {value.__name__}"
            elif not _is_library(value):
                self._unnamed += [(vars(value), name) for name in vars(value) if name[:2] != "__"]
        elif hasattr(kind, "_guarded_roots"):
            self._waiting += value._guarded_roots()
        elif hasattr(kind, "_guarded_state") and _is_library(kind):
            self._exposed += [(vars(value), name) for name in vars(value)]
            self.state.watch_declared(value)
        elif hasattr(kind, "__next__") or kind.__module__.startswith(("numpy.random", "random")):
            self.state.obstacle = f"it uses a {kind.__name__}, whose next value cannot be foreseen"
        elif kind.__module__.startswith("pyodide"):
            self.state.obstacle = "it uses a JavaScript object, which may change at any time"
        elif not is_dense_tensor(value):
            self._visit_object(value)

    def _visit_container(self, value: Any) -> None:
        if len(self.state.values) + len(value) > _MOST_SLOTS:
            self.state.obstacle = f"it can reach more than {_MOST_SLOTS:,} Python values"
            return
        if type(value) is not tuple:
            self.state.watch_size(value)
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            self._watch(value, key)
            if type(key) not in PLAIN_TYPES:
                self._waiting.append(key)

    def _visit_function(self, function: FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if name == "__class__":  # for super(), which does not run `__init__`
                self._visit_class(cell.cell_contents)
            else:
                self._watch(Attributes(cell), "cell_contents")
        if function.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
            return
        self._waiting += [function.__defaults__, function.__kwdefaults__]
        self._unnamed += [(vars(function), name) for name in vars(function)]
        names, global_names, imports = names_in(function.__code__)
        if not global_names.isdisjoint(_ANY_GLOBAL):
            global_names = frozenset(name for name in function.__globals__ if name[:2] != "__")
            names |= LOOKUPS_BY_TEXT
        self._names |= names
        self.users_names |= names
        for name in sorted(global_names & function.__globals__.keys()):
            self._watch(function.__globals__, name)
        for name in imports:
            self._watch(Results(), partial(sys.modules.get, name))
        for name in names & _UNREPEATABLE_NAMES:
            self.state.obstacle = f"it uses {name}, whose next value cannot be foreseen"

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
        self.state.watch_size(vars(kind))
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
            self.state.watch_size(attributes)
            for name in attributes:
                if is_read_whole:
                    self._watch(attributes, name)
                else:
                    self._unnamed.append((attributes, name))
