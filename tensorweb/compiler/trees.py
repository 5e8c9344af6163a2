"""Taking the tensors out of nested arguments and results, and putting others in their place."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import Any

from tensorweb.compiler.state import PLAIN_TYPES, is_constant, is_dense_tensor

# Hashable, and equal for values that differ only in their tensors.
Structure = tuple[Any, ...]


class Identity:
    """Wraps an object so that it compares, and hashes, by identity."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


def flatten(
    value: Any, tensors: list[Any], objects: list[Any], known: Container[int] | None = None
) -> Structure:
    """The structure of a value. Its tensors, and the objects not looked into, join the lists.

    Given the ids of the `known` objects, any other was made by the call and is looked into.
    """
    if is_dense_tensor(value):
        tensors.append(value)
        return ("tensor",)
    kind = type(value)
    if kind in PLAIN_TYPES:
        # The type tells 1 from 1.0 and True, and the text tells 0.0 from -0.0.
        return ("plain", value, kind, repr(value) if not value else None)

    def each(items: Any) -> tuple[Structure, ...]:
        return tuple([flatten(item, tensors, objects, known) for item in items])

    if isinstance(value, tuple) or kind is list:
        return ("sequence", kind, each(value))
    if kind is dict or kind.__name__ == "OrderedDict":
        return ("mapping", kind, tuple(value), each(value.values()))
    is_new = known is not None and id(value) not in known and not is_constant(value)
    if is_new and kind.__new__ is object.__new__ and hasattr(value, "__dict__"):
        return ("object", kind, tuple(vars(value)), each(vars(value).values()))
    objects.append(value)
    return ("same", Identity(value))


def unflatten(structure: Structure, tensors: Iterator[Any]) -> Any:
    return _BUILDERS[structure[0]](tensors, *structure[1:])


def _sequence(tensors: Iterator[Any], kind: type, items: tuple[Structure, ...]) -> Any:
    values = [unflatten(item, tensors) for item in items]
    return values if kind is list else tuple.__new__(kind, values)


def _mapping(tensors: Iterator[Any], kind: type, keys: Any, items: tuple[Structure, ...]) -> Any:
    return kind(zip(keys, _sequence(tensors, list, items), strict=True))


def _object(tensors: Iterator[Any], kind: type, keys: Any, items: tuple[Structure, ...]) -> Any:
    value: Any = object.__new__(kind)
    vars(value).update(_mapping(tensors, dict, keys, items))
    return value


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tensor": next,
    "plain": lambda tensors, value, *_: value,
    "sequence": _sequence,
    "mapping": _mapping,
    "object": _object,
    "same": lambda tensors, identity: identity.value,
}
