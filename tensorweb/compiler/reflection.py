"""What the guard needs to know of Python: the names that code reads, and ways to reach a value."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from opcode import opname
from types import CodeType, FunctionType
from typing import Any, NamedTuple

# Code that uses one of these may read any attribute.
LOOKUPS_BY_TEXT = {"getattr", "setattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"}
_ABSENT = object()


class Names(NamedTuple):
    """What some code, or a function inside it, mentions."""

    every: frozenset[str]  # attributes too
    globals: frozenset[str]
    imports: frozenset[str]


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    global_names, imports, high = set(), set(), 0
    for number, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        operation, argument = opname[number], high + low
        if operation == "IMPORT_NAME":
            imports.add(code.co_names[argument])
        elif operation.endswith(("_GLOBAL", "_GLOBALS", "_NAME")):
            global_names.add(code.co_names[argument >> (operation == "LOAD_GLOBAL")])
        high = argument << 8 if operation == "EXTENDED_ARG" else 0
    inner = [names_in(item) for item in code.co_consts if isinstance(item, CodeType)]
    columns = zip((code.co_names, global_names, imports), *inner, strict=True)
    return Names(*[frozenset().union(*column) for column in columns])


def functions_of(member: Any) -> list[Any]:
    if isinstance(member, property):
        return [member.fget, member.fset]
    return [getattr(member, "__func__", None) or getattr(member, "func", member)]


@lru_cache(maxsize=256)
def names_in_class(kind: type) -> frozenset[str]:
    members = [each for member in vars(kind).values() for each in functions_of(member)]
    codes = [each.__code__ for each in members if isinstance(each, FunctionType)]
    return frozenset().union(*[names_in(code).every for code in codes]) - LOOKUPS_BY_TEXT


class Attributes:
    """Gives `owner[name]` access to attributes that no writable dict holds."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(name, _ABSENT)
        try:
            return object.__getattribute__(self.owner, name)
        except (AttributeError, ValueError):  # an empty slot or cell
            return _ABSENT

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)


class Through(NamedTuple):
    """Gives `owner[name]` access to the attributes of whichever tensor a slot holds."""

    owner: Any
    key: Any

    def __getitem__(self, name: Any) -> Any:
        return getattr(self.owner[self.key], name, _ABSENT)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner[self.key], name, value)


class Results:
    """Gives `owner[method]` access to what an object shows only through a method."""

    def __getitem__(self, method: Callable[[], Any]) -> Any:
        return method()
