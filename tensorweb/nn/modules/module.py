"""The base class of layers and models: a tree of parameters, buffers and other modules."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from tensorweb.autograd.mode import no_grad
from tensorweb.core import dtypes
from tensorweb.nn.modules.hooks import Hooked, hooks_for
from tensorweb.nn.modules.state import (
    EXTRA_STATE,
    IncompatibleKeys,
    load_own_state,
    load_state,
    own_state,
)
from tensorweb.nn.parameter import Buffer, Parameter, is_lazy
from tensorweb.ops.conversion import parse_target, preserve_format
from tensorweb.tensor import Tensor

_GROUPS = ("_parameters", "_buffers", "_modules")


class Module(Hooked):
    """Subclasses assign their parameters and layers in `__init__`, and define `forward`."""

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        self.__dict__.update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
        )
        super().__init__()

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        if "_modules" in own:
            if name in own["_parameters"]:
                return own["_parameters"][name]
            if name in own["_modules"]:
                return own["_modules"][name]
            if name in own["_buffers"]:
                return own["_buffers"][name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, (Parameter, Buffer, Module)):
            _check_initialized(self)
            if isinstance(value, Buffer):
                _forget(self, name, but="_buffers")
                self.register_buffer(name, value, value.persistent)
            elif isinstance(value, Parameter) or name in self._parameters:
                _check_kind(name, value, Parameter)
                _forget(self, name, but="_parameters")
                self.register_parameter(name, value)
            else:
                _forget(self, name, but="_modules")
                self._modules[name] = value
            return
        if "_modules" in own and _has_member(self, name):
            for group, kind in zip(_GROUPS, (Parameter, Tensor, Module)):
                if name in own[group]:
                    _check_kind(name, value, kind)
                    own[group][name] = value
                    return
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if _has_member(self, name):
            _forget(self, name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules]
        return sorted(name for name in names if not name[0].isdigit())

    def register_parameter(self, name: str, param: Any) -> None:
        _register(self, "_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that moves with the module. If `persistent`, it is in the state dict."""
        _register(self, "_buffers", name, tensor, Tensor)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        _register(self, "_modules", name, module, Module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        module = self
        for name in target.split(".") if target else ():
            module = getattr(module, name)
            if not isinstance(module, Module):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return module

    def set_submodule(self, target: str, module: Module) -> None:
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        return _member(self, "_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        return _member(self, "_buffers", target)

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        memo = set() if memo is None else memo
        waiting = [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if module is not None and module not in memo:
                if remove_duplicate:
                    memo.add(module)
                yield path, module
                children = reversed(module._modules.items())
                waiting += [(_joined(path, name), child) for name, child in children]

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _named(self, "_modules", "", False, True)

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return _named(self, "_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return _named(self, "_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else parameter.grad.detach_().zero_()

    @no_grad()
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every tensor. Parameters keep their identity, and an error changes nothing.

        A descendant that overrides this method converts its own branch, afterwards.
        """
        apart = {x for x in self.modules() if type(x)._apply is not Module._apply} - {self}
        modules = [module for _, module in self.named_modules(set(apart))] if recurse else [self]
        learnt = [x for module in modules for x in module._parameters.values() if x is not None]
        learnt += [parameter.grad for parameter in learnt if parameter.grad is not None]
        buffers = [x for module in modules for x in module._buffers.values() if x is not None]
        converted = {tensor: fn(tensor) for tensor in dict.fromkeys(learnt + buffers)}
        for tensor in (*learnt, *filter(is_lazy, buffers)):
            tensor.data = converted[tensor]
        for module in modules:
            for name, buffer in module._buffers.items():
                if buffer is not None and not is_lazy(buffer):
                    module._buffers[name] = converted[buffer]
            for child in module.children() if recurse else ():
                if child in apart:
                    child._apply(fn)
        return self

    def to(
        self,
        *args: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = preserve_format,
    ) -> Self:
        """Move all tensors, and cast the floating-point ones, in place."""
        device, dtype = parse_target(args, device, dtype)
        if dtype is not None and not dtype.is_floating_point:
            raise TypeError(f"nn.Module.to only accepts floating point dtypes, but got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            return tensor.to(
                device=device,
                dtype=dtype if tensor.dtype.is_floating_point else None,
                memory_format=memory_format if tensor.ndim in (4, 5) else preserve_format,
            )

        return self._apply(convert)

    def to_empty(self, *, device: Any) -> Self:
        """Give every tensor new memory on a device, without copying its values."""
        return self._apply(lambda tensor: tensor.new_empty(tensor.shape, device=device))

    def type(self, dst_type: Any) -> Self:
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by their dotted names. They share their memory."""
        state = OrderedDict() if destination is None else destination
        for hook in hooks_for(self, "before_save"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in hooks_for(self, "after_save"):
            hook(self, state, prefix, {})
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in own_state(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    _load_from_state_dict = load_own_state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in the tensors of a state dict. If it does not fit, nothing changes."""
        return load_state(self, state_dict, strict, assign)

    def compile(self, **options: Any) -> None:
        """Send later calls through `tw.compile`. Copies of the module are not compiled."""
        from tensorweb.nn.compiled import compile  # it imports this file

        self.__dict__["_compiled_call_impl"] = compile(self.forward, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled_call_impl"}

    def share_memory(self) -> Self:
        """There is only one process, so its memory is shared already."""
        return self

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        return ""

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in extra:
            return f"{self._get_name()}({extra})"
        body = "\n".join([extra, *children] if extra else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


def _check_initialized(module: Module) -> None:
    if "_modules" not in module.__dict__:
        raise AttributeError(
            "cannot assign parameters, buffers or modules before Module.__init__() call"
        )


def _has_member(module: Module, name: str) -> bool:
    return name in module._parameters or name in module._buffers or name in module._modules


def _class_has(module: Module, name: str) -> bool:
    """A property may bear the name of a member that it reads, and fails until that is there."""
    return hasattr(type(module), name) and hasattr(module, name)


def _forget(module: Module, name: str, but: str = "") -> None:
    module.__dict__.pop(name, None)
    module._non_persistent_buffers_set.discard(name)
    for group in _GROUPS:
        if group != but:
            module.__dict__[group].pop(name, None)


def _register(module: Module, group: str, name: str, value: Any, kind: type) -> None:
    _check_initialized(module)
    if not isinstance(name, str):
        raise TypeError(f"a name should be a string, not {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f'a name can\'t be empty or contain ".", but got "{name}"')
    taken = name in module.__dict__ or _has_member(module, name) or _class_has(module, name)
    if taken and name not in module.__dict__[group]:
        raise KeyError(f"attribute '{name}' already exists")
    _check_kind(name, value, kind)
    module.__dict__[group][name] = value


def _member(module: Module, group: str, target: str) -> Any:
    path, _, name = target.rpartition(".")
    members = module.get_submodule(path).__dict__[group]
    if name not in members:
        raise AttributeError(f"`{target}` is not among the module's {group[1:]}")
    return members[name]


def _named(module: Module, group: str, prefix: str, recurse: bool, distinct: bool) -> Iterator[Any]:
    seen = set()
    owners = module.named_modules(None, prefix, distinct) if recurse else [(prefix, module)]
    for path, owner in owners:
        for name, member in owner.__dict__[group].items():
            if member is not None and not (distinct and id(member) in seen):
                seen.add(id(member))
                yield _joined(path, name), member


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _check_kind(name: str, value: Any, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"cannot assign '{type(value).__name__}' as '{name}' ({kind.__name__} or None expected)"
        )
