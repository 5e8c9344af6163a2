"""Weight and spectral normalisation in PyTorch's first form, which most checkpoints have.

The parts are the module's own `weight_g` and `weight_v`, or `weight_orig`, `weight_u` and
`weight_v`. A hook computes the weight from them before each call.
"""

from __future__ import annotations

from typing import Any

from tensorweb.autograd.mode import no_grad
from tensorweb.nn.modules.module import Module
from tensorweb.nn.parameter import Parameter
from tensorweb.nn.utils.parametrizations import PowerIteration, _WeightNorm
from tensorweb.tensor import Tensor


class _Recompute:
    suffixes: tuple[str, ...]

    def __init__(self, name: str, method: Any) -> None:
        self.name, self.method = name, method

    def parts(self, module: Module) -> list[Any]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def weight(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.weight(module, module.training))

    def install(self, module: Module, parts: list[Tensor]) -> Module:
        delattr(module, self.name)
        for suffix, part in zip(self.suffixes, parts):
            keep = (
                module.register_parameter if isinstance(part, Parameter) else module.register_buffer
            )
            keep(self.name + suffix, part)
        setattr(module, self.name, self.weight(module, False).detach())
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def remove(cls, module: Module, name: str) -> Module:
        for key, (_, hook, *_) in module._module_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                setattr(module, name, Parameter(hook.weight(module, False)))
                for suffix in cls.suffixes:
                    delattr(module, name + suffix)
                del module._module_hooks[key]
                return module
        raise ValueError(f"'{name}' of {type(module).__name__} is not normalised in this way")


class _FromLengths(_Recompute):
    suffixes = ("_g", "_v")

    def weight(self, module: Module, training: bool) -> Tensor:
        return self.method(*self.parts(module))


class _OverSingularValue(_Recompute):
    suffixes = ("_orig", "_u", "_v")

    def weight(self, module: Module, training: bool) -> Tensor:
        if training:
            self.method.refine(*self.parts(module), self.method.iterations, u_first=False)
        return self.method.divided(*self.parts(module))


@no_grad()
def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    method = _WeightNorm(dim)
    parts = method.right_inverse(module.get_parameter(name))
    return _FromLengths(name, method).install(module, [Parameter(part) for part in parts])


def spectral_norm(
    module: Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Module:
    power, weight = PowerIteration(module, n_power_iterations, eps, dim), module.get_parameter(name)
    _OverSingularValue(name, power).install(module, [weight, *power.random_vectors(weight)])
    # Until the first call, initialising `module.weight` in place reaches the parameter.
    setattr(module, name, weight.data)
    return module


def remove_weight_norm(module: Module, name: str = "weight") -> Module:
    return _FromLengths.remove(module, name)


def remove_spectral_norm(module: Module, name: str = "weight") -> Module:
    return _OverSingularValue.remove(module, name)
