"""Modules that only remember the options of a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorweb.nn.modules.module import Module

_REQUIRED = object()


class Stateless(Module):
    """The constructor takes what `function` takes after its `inputs`, and keeps it as attributes.

    `options` lists their names where the constructor's differ from the function's in number or
    order. `shown` is the printed form, as a format string; without one, the options are printed
    by name.

    >>> class LeakyReLU(Stateless, function=F.leaky_relu): ...
    """

    _function: Callable[..., Any]
    _defaults: dict[str, Any]
    _shown: str | None = None

    def __init_subclass__(
        cls,
        function: Any = None,
        inputs: int = 1,
        options: str | None = None,
        shown: str | None = None,
    ) -> None:
        if shown is not None:
            cls._shown = shown
        if function is None:
            return
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        known = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
        known |= function.__kwdefaults__ or {}
        names = code.co_varnames[inputs : code.co_argcount + code.co_kwonlyargcount]
        cls._function = staticmethod(function)
        cls._defaults = {
            name: known.get(name, _REQUIRED)
            for name in (names if options is None else options.split())
        }
        cls.__doc__ = cls.__doc__ or function.__doc__

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__()
        names, title = list(self._defaults), type(self).__name__
        if len(args) > len(names) or not options.keys() <= set(names[len(args) :]):
            raise TypeError(f"{title}() takes the arguments {names}, but got {args} and {options}")
        for name, value in (self._defaults | dict(zip(names, args)) | options).items():
            if value is _REQUIRED:
                raise TypeError(f"{title}() missing the required argument '{name}'")
            self._keep(name, value)

    def _keep(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def forward(self, *inputs: Any, **more: Any) -> Any:
        for name in self._defaults:
            more[name] = getattr(self, name)
        return self._function(*inputs, **more)

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._defaults}
        inplace = ["inplace=True"] if values.pop("inplace", False) else []
        if self._shown is None:
            return ", ".join([f"{name}={value!r}" for name, value in values.items()] + inplace)
        return ", ".join(filter(None, [self._shown.format(**values), *inplace]))
