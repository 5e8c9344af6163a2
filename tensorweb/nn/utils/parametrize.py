"""Weights that a module computes from other parameters whenever they are read."""

from __future__ import annotations

from typing import Any

from tensorweb.autograd.mode import no_grad
from tensorweb.nn.modules.container import ModuleDict, ModuleList
from tensorweb.nn.modules.module import Module
from tensorweb.nn.parameter import Parameter
from tensorweb.tensor import Tensor


class ParametrizationList(ModuleList):
    """The parameters `original`, or `original0` and so on, and the modules that they go through."""

    def __init__(self, first: Module, original: Tensor) -> None:
        super().__init__([first])
        with no_grad():
            start = first.right_inverse(original) if hasattr(first, "right_inverse") else original
        if isinstance(start, Tensor):
            original.data = start  # an optimiser may hold this parameter already
            self.original = original
        else:
            for number, part in enumerate(start):
                self.register_parameter(
                    f"original{number}", Parameter(part, original.requires_grad)
                )

    def forward(self) -> Tensor:
        values: Any = self._parameters.values()
        for parametrization in self:
            values = [parametrization(*values)]
        return values[0]

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Set the parameters to those that give this value."""
        for parametrization in reversed(self):
            if not hasattr(parametrization, "right_inverse"):
                raise RuntimeError(
                    f"parametrization {type(parametrization).__name__} does not implement "
                    "right_inverse, so the tensor that it computes cannot be assigned to"
                )
            value = parametrization.right_inverse(value)
        parts = [value] if isinstance(value, Tensor) else value
        for parameter, part in zip(self._parameters.values(), parts, strict=True):
            parameter.copy_(part)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    lists = vars(module).get("_modules", {}).get("parametrizations", ())  # a copy starts empty
    return bool(lists) if tensor_name is None else tensor_name in lists


def _parametrized(kind: Any) -> type:
    """A subclass whose instances read and assign their parametrized tensors like any other."""

    def read(module: Module, name: str) -> Any:
        if is_parametrized(module, name):
            return module.parametrizations[name]()
        return kind.__getattr__(module, name)

    def assign(module: Module, name: str, value: Any) -> None:
        if is_parametrized(module, name):
            module.parametrizations[name].right_inverse(value)
        else:
            kind.__setattr__(module, name, value)

    methods = {"__getattr__": read, "__setattr__": assign}
    return type(f"Parametrized{kind.__name__}", (kind,), methods)


def register_parametrization(module: Module, tensor_name: str, parametrization: Module) -> Module:
    """Make `module.<tensor_name>` the result of `parametrization` on what it was before."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if module._parameters.get(tensor_name) is None:
        raise ValueError(f"{type(module).__name__} does not have a parameter named '{tensor_name}'")
    chain = ParametrizationList(parametrization, module._parameters[tensor_name])
    if not is_parametrized(module):
        module.__class__ = _parametrized(type(module))
        module.parametrizations = ModuleDict()
    del module._parameters[tensor_name]
    module.parametrizations[tensor_name] = chain
    return module


def remove_parametrizations(
    module: Module, tensor_name: str, leave_parametrized: bool = True
) -> Module:
    """Make the tensor a plain parameter again, with its present value or else its original one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on '{tensor_name}'")
    chain = module.parametrizations[tensor_name]
    parameter = chain._parameters.get("original")
    if leave_parametrized:
        value = chain()
        if parameter is None:
            parameter = Parameter(value, any(x.requires_grad for x in chain.parameters()))
        parameter.data = value
    elif parameter is None:
        raise ValueError("A tensor that is made from several has no one original to go back to")
    del module.parametrizations[tensor_name]
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    module.register_parameter(tensor_name, parameter)
    return module
