"""Modules that hold other modules, or parameters, in order or by name."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import index as as_integer
from typing import Any, Self

from tensorweb.nn.modules.module import Module
from tensorweb.nn.parameter import Parameter
from tensorweb.tensor import Tensor


class _HoldsModules(Module):
    def _members(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, value: Any) -> None:
        self.add_module(name, value)

    def __len__(self) -> int:
        return len(self._members())


class _HoldsParameters(_HoldsModules):
    def _members(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, value: Any) -> None:
        is_plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
        self.register_parameter(name, Parameter(value) if is_plain else value)

    def _kind_of(self, value: Tensor) -> Any:
        return value.dtype

    def _child_lines(self) -> list[str]:
        return [
            f"  ({name}): Parameter containing: [{self._kind_of(value)} of size "
            f"{'x'.join(map(str, value.shape))}]"
            for name, value in self._parameters.items()
        ]


class _List(_HoldsModules):
    def _name_at(self, index: int) -> str:
        if not -len(self) <= as_integer(index) < len(self):
            raise IndexError(f"index {index} is out of range")
        return list(self._members())[index]

    def _refill(self, values: list[Any]) -> None:
        self._members().clear()
        self.extend(values)

    def _sliced(self, part: slice) -> Any:
        return self.__class__(list(self)[part])  # type: ignore[call-arg]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members().values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._sliced(index)
        return self._members()[self._name_at(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._put(self._name_at(index), value)

    def __delitem__(self, index: int | slice) -> None:
        values = list(self)
        del values[index]
        self._refill(values)

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, module: Any) -> Self:
        self._put(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        for value in list(modules):
            self.append(value)
        return self

    def insert(self, index: int, module: Any) -> Self:
        values = list(self.append(module))
        values.insert(index, values.pop())
        self._refill(values)
        return self

    def pop(self, key: int | slice) -> Any:
        value = self[key]
        del self[key]
        return value


class Sequential(_List):
    """Modules that run one after another. Give them in order, or as one OrderedDict."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        named = len(modules) == 1 and isinstance(modules[0], OrderedDict)
        for name, module in modules[0].items() if named else enumerate(modules):
            self.add_module(str(name), module)

    def _sliced(self, part: slice) -> Sequential:
        return Sequential(OrderedDict(list(self._modules.items())[part]))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_List):
    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_lines(self) -> list[str]:
        lines, first = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            label = f"({first}):" if count == 1 else f"({first}-{first + count - 1}): {count} x"
            lines.append(f"{label} {text}")
            first += count
        return lines


class ParameterList(_HoldsParameters, _List):
    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class _Dict(_HoldsModules):
    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._put(key, value)

    def __delitem__(self, key: str) -> None:
        del self._members()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def keys(self) -> Iterable[str]:
        return self._members().keys()

    def values(self) -> Iterable[Any]:
        return self._members().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._members().items()

    def pop(self, key: str) -> Any:
        return self._members().pop(key)

    def clear(self) -> None:
        self._members().clear()

    def update(self, values: Any) -> None:
        for key, value in values.items() if isinstance(values, (Mapping, _Dict)) else values:
            self[key] = value


class ModuleDict(_Dict):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterDict(_HoldsParameters, _Dict):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        # PyTorch sorts the keys of a plain dict, and optimiser checkpoints depend on the order.
        self.update(sorted(parameters.items()) if type(parameters) is dict else parameters or ())

    def _kind_of(self, value: Tensor) -> Any:
        return value.type()

    def get(self, key: str, default: Any = None) -> Any:
        return self._parameters.get(key, default)
