"""Taking the tensors out of nested arguments and results, and putting others in their place."""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import islice
from typing import Any

from tensorweb.compiler.values import PLAIN_TYPES, is_constant, is_dense_tensor
from tensorweb.tensor import Tensor

# Hashable, and equal for values that differ only in their tensors and objects. It starts with the
# function that builds such a value, from an iterator of each and from the rest of the structure.
Structure = tuple[Any, ...]

_are_all_tensor = {Tensor}.issuperset


def flatten(
    value: Any, tensors: list[Any], objects: list[Any], known: Container[int] | None = None
) -> Structure:
    """The structure of a value. Its tensors, and the objects not looked into, join the lists.

    Given the ids of the `known` objects, any other was made by the call and is looked into.
    """
    kind = type(value)
    if kind in PLAIN_TYPES:
        # The type tells 1 from 1.0 and True, and the text tells 0.0 from -0.0.
        return _plain, value, kind, repr(value) if not value else None
    if kind is tuple and _are_all_tensor(map(type, value)):
        tensors += value
        return _tensors, len(value)
    if is_dense_tensor(value):
        tensors.append(value)
        return (_tensor,)
    if isinstance(value, tuple) or known is None or id(value) not in known:
        if isinstance(value, tuple) or kind is list:
            return _sequence, kind, *[flatten(item, tensors, objects, known) for item in value]
        if kind is dict or kind.__name__ == "OrderedDict":
            return _mapping, kind, (*value,), flatten((*value.values(),), tensors, objects, known)
        is_simple = kind.__new__ is object.__new__ and hasattr(value, "__dict__")
        if known is not None and is_simple and not is_constant(value):
            return _new_object, kind, flatten(vars(value), tensors, objects, known)
    objects.append(value)
    return (_object,)


def unflatten(structure: Structure, tensors: Iterator[Any], objects: Iterator[Any]) -> Any:
    return structure[0](tensors, objects, *structure[1:])


def _plain(tensors: Any, objects: Any, value: Any, *_: Any) -> Any:
    return value


def _tensor(tensors: Any, objects: Any) -> Any:
    return next(tensors)


def _tensors(tensors: Any, objects: Any, count: int) -> Any:
    return tuple(islice(tensors, count))


def _object(tensors: Any, objects: Any) -> Any:
    return next(objects)


def _sequence(tensors: Any, objects: Any, kind: type, *items: Structure) -> Any:
    values = [unflatten(item, tensors, objects) for item in items]
    return values if kind is list else tuple.__new__(kind, values)


def _mapping(tensors: Any, objects: Any, kind: type, keys: Any, values: Structure) -> Any:
    return kind(zip(keys, unflatten(values, tensors, objects), strict=True))


def _new_object(tensors: Any, objects: Any, kind: type, attributes: Structure) -> Any:
    value: Any = object.__new__(kind)
    vars(value).update(unflatten(attributes, tensors, objects))
    return value
