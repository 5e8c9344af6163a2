"""What the guard needs to know of Python: the names that code reads, and ways to reach a value."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from opcode import opmap
from types import CodeType, FunctionType
from typing import Any, NamedTuple

LOOKUPS_BY_TEXT = {"getattr", "setattr", "vars", "__dict__", "globals", "eval", "attrgetter"}
LOOKUPS_BY_TEXT |= {"asdict", "astuple"}
_ABSENT = object()


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that code, or a function inside it, may read."""
    inner = [names_in(item) for item in code.co_consts if isinstance(item, CodeType)]
    return frozenset(code.co_names).union(*inner)


@lru_cache(maxsize=4096)
def imports_in(code: CodeType) -> frozenset[str]:
    """The modules that code, or a function inside it, imports when it runs."""
    inner = [imports_in(item) for item in code.co_consts if isinstance(item, CodeType)]
    names, high = set(), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == opmap["IMPORT_NAME"]:
            names.add(code.co_names[high + low])
        high = (high + low) << 8 if operation == opmap["EXTENDED_ARG"] else 0
    return frozenset(names).union(*inner)


def functions_of(member: Any) -> list[Any]:
    if isinstance(member, property):
        return [member.fget, member.fset]
    return [getattr(member, "__func__", None) or getattr(member, "func", member)]


@lru_cache(maxsize=256)
def names_in_class(kind: type) -> frozenset[str]:
    members = [each for member in vars(kind).values() for each in functions_of(member)]
    codes = [each.__code__ for each in members if isinstance(each, FunctionType)]
    return frozenset().union(*map(names_in, codes)) - LOOKUPS_BY_TEXT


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
