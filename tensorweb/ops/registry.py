"""How one definition becomes `tw.name`, `Tensor.name` and `Tensor.name_`."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from typing import Any, TypeVar

from tensorweb.autograd.tape import needs_grad
from tensorweb.core.dtypes import as_dtype
from tensorweb.tensor import Tensor

Definition = TypeVar("Definition", bound=Callable[..., Any])


class _Functions(dict[str, Callable[..., Any]]):
    """The functions of the top-level namespace. Looking up a deferred one imports its module."""

    def __init__(self) -> None:
        self.homes: dict[str, str] = {}

    def __missing__(self, name: str) -> Callable[..., Any]:
        import_module(self.homes[name])
        if name not in self:
            raise ImportError(f"{self.homes[name]} has not published {name}")
        return self[name]


FUNCTIONS = _Functions()

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


class NotStridedError(NotImplementedError):
    """An operation asked for the memory of a tensor that is made of others; see `composite`."""

    kind: Any


def publish(
    *aliases: str, function: bool = True, method: bool = True, in_place: bool = False
) -> Callable[[Definition], Definition]:
    """Make a definition public, under its own name and the aliases.

    The function also takes `out=`, and both forms take numpy's `axis=` and `keepdims=`. For the
    in-place form, a definition that has an `into` parameter writes there itself.
    """

    def register(definition: Definition) -> Definition:
        for name in (definition.__name__, *aliases):
            if function:
                FUNCTIONS[name] = _findable_by_pickle(with_options(definition), name)
            if method:
                takes_dim = "dim" in _parameters(definition)
                setattr(Tensor, name, with_options(definition) if takes_dim else definition)
            if in_place:
                setattr(Tensor, f"{name}_", _in_place(definition))
        return definition

    return register


def _findable_by_pickle(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__module__, function.__name__, function.__qualname__ = "tensorweb", name, name
    return function


def attach(definition: Definition) -> Definition:
    """Make a definition a method of Tensor, and nothing else."""
    setattr(Tensor, definition.__name__, definition)
    return definition


def attach_property(getter: Definition) -> Definition:
    setattr(Tensor, getter.__name__, property(getter))
    return getter


class DeferredMethod:
    """Stands on Tensor until it is first read, when importing its module replaces it."""

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name

    def __get__(self, tensor: Tensor | None, owner: type) -> Any:
        import_module(self.module)
        return vars(Tensor)[self.name].__get__(tensor, owner)


def defer(module: str, names: str) -> None:
    """Offer what a module publishes, without importing it. `ops.DEFERRED` has the notation."""
    for entry in names.split():
        owner, dot, name = entry.removesuffix("(_)").rpartition(".")
        if owner or not dot:
            FUNCTIONS.homes[name] = module
        if not owner:
            for method in (name, f"{name}_") if entry.endswith("(_)") else (name,):
                setattr(Tensor, method, DeferredMethod(module, method))


def _parameters(definition: Callable[..., Any]) -> tuple[str, ...]:
    code = getattr(definition, "__wrapped__", definition).__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def with_options(definition: Callable[..., Any]) -> Callable[..., Any]:
    """The definition with `out=`, numpy's names, and its complex and sparse versions."""
    own = _parameters(definition)
    renames = {name: ours for name, ours in _NUMPY_NAMES.items() if ours in own}

    def call(*args: Any, **options: Any) -> Any:
        out = None
        if options:
            out = options.pop("out", None)
            if renames:
                options = {renames.get(name, name): value for name, value in options.items()}
            if "dtype" in options:
                options["dtype"] = as_dtype(options["dtype"])
        try:
            result = definition(*args, **options) if options else definition(*args)
        except NotStridedError as error:
            result = error.kind.function(definition.__name__)(*args, **options)
        except AttributeError as error:
            _blame_argument(call.__name__, error, (*args, *options.values()))
            raise
        if out is None:
            return result
        if isinstance(out, Tensor):
            return _store(out, result)
        return type(result)([_store(*pair) for pair in zip(out, result, strict=True)])

    return update_wrapper(call, definition)


def _blame_argument(name: str, error: AttributeError, arguments: tuple[Any, ...]) -> None:
    """Say so if an array, list or number was taken for a tensor. Only failed calls pay for this."""
    is_argument = any(error.obj is argument for argument in arguments)
    if is_argument and error.name and not isinstance(error.obj, Tensor):
        raise TypeError(
            f"{name}() takes a Tensor, not {type(error.obj).__name__}: convert it with tensor()"
        ) from None


def _store(out: Tensor, result: Tensor) -> Tensor:
    if needs_grad(out, result):
        raise RuntimeError(
            "functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad."
        )
    if out.shape != result.shape:
        out.resize_(result.shape)
    return out._assign(result)


def _in_place(definition: Callable[..., Any]) -> Callable[..., Tensor]:
    def write_directly(self: Tensor, *args: Any, **options: Any) -> Tensor:
        return definition(self, *args, **options, into=self)

    def compute_then_write(self: Tensor, *args: Any, **options: Any) -> Tensor:
        # The gradient may need the values that are about to be overwritten.
        source = self.clone() if needs_grad(self, *args, *options.values()) else self
        return self._assign(definition(source, *args, **options))

    chosen = write_directly if "into" in _parameters(definition) else compute_then_write
    return update_wrapper(chosen, definition)
