"""Reads pickles without running their code.

Python's own unpickler can be made to call things, to change the objects that it is given, and to
allocate what a length merely claims. This one builds data, and calls only what a table names.
"""

from __future__ import annotations

import pickletools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

_PUSHES_ITS_ARGUMENT = {
    *("BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "LONG4", "BINFLOAT", "FLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_MAKES: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
_LONGEST_KEY = 64


class Refused(ValueError):
    """A pickle that is sound, but holds more than data."""


class Stateful:
    """A value that a pickle completes in a later step. It then stands in the pickle for `value`."""

    value: Any = None

    def complete(self, state: Any) -> None:
        raise NotImplementedError


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Stateful) else value


def checked_key(key: Any) -> Any:
    """Refuse a nested key, since hashing one that repeats its parts can take any time."""
    if isinstance(key, tuple) and (
        len(key) > _LONGEST_KEY or any(isinstance(part, tuple) for part in key)
    ):
        raise ValueError("a key is a nested or long tuple")
    return key


def checked_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Refuse the numpy arrays that hold more than numbers or text."""
    if dtype.kind not in "biufcSU":
        raise ValueError(f"a numpy array holds values of type {dtype}, not numbers or text")
    return dtype


class _Reader:
    """Gives `pickletools` no more than a file holds, whatever length it asks for."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.read = lambda count: file.read(min(count, size))
        self.readline = file.readline


def unpickle(
    file: BinaryIO, size: int, names: Mapping[str, Any], persistent: Callable[[Any], Any]
) -> Any:
    """The next pickle in a file of `size` bytes. `names` has the globals that it may use."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        """The last values on the stack; with no count, those since the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        if start < 0:
            raise ValueError("the pickle takes more values than it has made")
        items, stack[start:] = stack[start:], []
        return list(map(_plain, items))

    for opcode, argument, _ in pickletools.genops(_Reader(file, size)):  # type: ignore[arg-type]
        name = opcode.name
        if name in _PUSHES_ITS_ARGUMENT:
            stack.append(argument)
        elif name in _MAKES:
            stack.append(_MAKES[name]())
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])  # type: ignore[index]
        elif name == "MARK":
            marks.append(len(stack))
        elif name.startswith("TUPLE"):
            stack.append(tuple(take(int(name[5:]) if name[5:] else None)))
        elif name in ("APPEND", "APPENDS"):
            items = take(1 if name == "APPEND" else None)
            list.extend(stack[-1], items)
        elif name in ("SETITEM", "SETITEMS"):
            items = take(2 if name == "SETITEM" else None)
            if not isinstance(stack[-1], dict):
                raise ValueError("the pickle sets an item of what is not a dict")
            for key, value in zip(items[::2], items[1::2], strict=True):
                stack[-1][checked_key(key)] = value
        elif name == "ADDITEMS":
            items = take()
            set.update(stack[-1], map(checked_key, items))
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            path = argument.replace(" ", ".") if argument else ".".join(take(2))
            if path not in names:
                raise Refused(path)
            stack.append(names[path])
        elif name == "REDUCE":
            function, arguments = take(2)
            # Nothing in the stack is callable but what `names` gave.
            stack.append(function(*tuple.__iter__(arguments)))
        elif name == "BUILD":
            (state,) = take(1)
            if isinstance(stack[-1], Stateful):
                stack[-1].complete(state)
            elif type(stack[-1]) is not OrderedDict:  # a state dict's notes on versions
                raise ValueError("the pickle sets the state of a plain value")
        elif name == "BINPERSID":
            stack.append(persistent(*take(1)))
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"the pickle has the instruction {name}")
    (result,) = take(1)
    return result
