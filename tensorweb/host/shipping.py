"""Pickles a call for a page, with the developer's own functions and classes as source text.

Only what the call uses travels, so a test file may import torch, which the page does not have.
"""

import __future__

import ast
import dis
import inspect
import io
import linecache
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tensorweb.host import guest
from tensorweb.host.guest import Definition, definitions_in


def _is_developers(defined: FunctionType | type) -> bool:
    """Whether a function or class comes from neither the standard library nor a package."""
    module = defined.__module__ or "builtins"
    if module.partition(".")[0] in {"tensorweb", *sys.stdlib_module_names}:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _encloses(node: ast.expr, code: CodeType) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    spans: list[Any] = [span for span in code.co_positions() if span[2] or span[3]]
    return all(start <= (span[0], span[2]) and (span[1], span[3]) <= end for span in spans)


@lru_cache(maxsize=4096)
def _locate(origin: CodeType | type, file: str, bare: bool) -> Definition:
    source = "".join(linecache.getlines(file))
    if isinstance(origin, type):
        name, line = origin.__name__, inspect.getsourcelines(origin)[1]
    else:
        name, line = origin.co_name, origin.co_firstlineno
    # Backwards, because the innermost of the lambdas that enclose the code is the right one.
    for position, node in reversed(definitions_in(source).items()):
        if isinstance(node, ast.Lambda):
            found = name == "<lambda>" and node.lineno == line and _encloses(node.body, origin)  # type: ignore[arg-type]
        else:
            found = node.name == name and [*node.decorator_list, node][0].lineno == line
        if found:
            return Definition(file, source, position, bare)
    raise pickle.PicklingError(f"cannot send {name} to the page: its source is not in {file}")


def _global_reads(code: CodeType, deferred: bool = False) -> Iterator[tuple[str, bool]]:
    """Each global name that the code reads, and whether the read waits for a call."""
    deferred |= bool(code.co_flags & inspect.CO_OPTIMIZED)
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval, deferred
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_reads(constant, deferred)


@lru_cache(maxsize=4096)
def _names_read(definition: Definition) -> list[tuple[str, bool]]:
    # Annotations are not evaluated in the page, so the names in them need not travel.
    flags = __future__.annotations.compiler_flag
    return sorted(set(_global_reads(compile(definition.statement(), "", "exec", flags))))


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # the variable has no value yet
            values[name] = cell.cell_contents
    return values


def _reduce_definition(defined: Any) -> tuple[Any, ...]:
    attributes = {}
    if isinstance(defined, type):
        definition = _locate(defined, inspect.getfile(defined), False)
        scope = dict(vars(sys.modules[defined.__module__]))
        for member in vars(defined).values():
            if isinstance(member, FunctionType) and _is_developers(member):
                scope |= _closure(member)
    else:
        function = inspect.unwrap(defined)
        code = function.__code__
        definition = _locate(code, code.co_filename, function is defined)
        scope = function.__globals__ | _closure(function)
        if definition.bare:
            attributes = {key: getattr(function, key) for key in ("__defaults__", "__kwdefaults__")}
    now: dict[str, Any] = {}
    later: dict[str, Any] = {}
    for name, deferred in _names_read(definition):
        if name in scope and (deferred or scope[name] is not defined):
            (later if deferred else now)[name] = scope[name]
    namespace: dict[str, Any] = {}  # pickle keeps it one object in both places
    state = (namespace, later, attributes)
    return guest.define, (definition, namespace, now), state, None, None, guest.complete


class _CallWriter(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, guest.PICKLE_PROTOCOL)
        self.packages: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
            return guest.import_by_name, (value.__name__,)
        if isinstance(value, FunctionType | type):
            if _is_developers(value):
                return _reduce_definition(value)
            self.packages.add(str(value.__module__).partition(".")[0])
        return NotImplemented


def pickle_call(function: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[bytes, set[str]]:
    """The pickled call, and the names of the packages that it uses."""
    file = io.BytesIO()
    writer = _CallWriter(file)
    writer.dump((function, args, kwargs))
    return file.getvalue(), writer.packages
