"""The tuples with named fields that operations such as `max` and `sort` return."""

from __future__ import annotations

from functools import lru_cache
from operator import itemgetter
from typing import Any


class NamedResult(tuple[Any, ...]):
    """It is made from one sequence, like the tuples in `torch.return_types`."""

    __slots__ = ()
    _fields: tuple[str, ...] = ()

    def __repr__(self) -> str:
        pairs = zip(self._fields, self, strict=True)
        items = ",\n".join(f"{name}={value!r}" for name, value in pairs)
        return f"torch.return_types.{type(self).__name__}(\n{items})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _build, (type(self).__name__, self._fields, tuple(self))


@lru_cache(maxsize=256)
def _kind(title: str, fields: tuple[str, ...]) -> type[NamedResult]:
    getters = {name: property(itemgetter(place)) for place, name in enumerate(fields)}
    return type(title, (NamedResult,), {"__slots__": (), "_fields": fields, **getters})


def _build(title: str, fields: tuple[str, ...], values: Any) -> Any:
    return _kind(title, fields)(values)


def named(title: str, /, **fields: Any) -> Any:
    return _build(title, tuple(fields), fields.values())
