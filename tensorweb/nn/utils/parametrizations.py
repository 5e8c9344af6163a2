"""Weight normalisation (Salimans and Kingma) and spectral normalisation (Miyato et al.)."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorweb.nn.functional.norms import normalize
from tensorweb.nn.modules.module import Module
from tensorweb.nn.utils.parametrize import register_parametrization
from tensorweb.ops.norms import vector_norm
from tensorweb.tensor import Tensor

_FIRST_ITERATIONS = 15  # bring random singular vectors near the true ones


class _WeightNorm(Module):
    """A weight from its lengths and its directions: one for each index along `dim`, or one."""

    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def _lengths(self, weight: Tensor) -> Tensor:
        if self.dim in (None, -1):  # PyTorch takes -1 for "no axis" here
            return vector_norm(weight)
        others = [axis for axis in range(weight.ndim) if axis != weight._axis(self.dim)]
        return vector_norm(weight, 2, others, True) if others else weight.abs()

    def forward(self, lengths: Tensor, directions: Tensor) -> Tensor:
        return directions * (lengths / self._lengths(directions))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._lengths(weight), weight


class PowerIteration:
    """Divides a weight by its greatest singular value, estimated from vectors that it refines."""

    def __init__(self, module: Module, iterations: int, eps: float, dim: int | None) -> None:
        if iterations < 1:
            raise ValueError(f"Expected n_power_iterations to be positive, but got {iterations}")
        self.iterations, self.eps = iterations, eps
        self.dim = int(getattr(module, "transposed", False)) if dim is None else dim

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def random_vectors(self, weight: Tensor) -> list[Tensor]:
        sizes = self._matrix(weight.detach()).shape
        return [normalize(weight.new_empty(size).normal_(), dim=0, eps=self.eps) for size in sizes]

    def refine(self, weight: Tensor, u: Tensor, v: Tensor, times: int, u_first: bool) -> None:
        matrix = self._matrix(weight.detach())
        halves = [(u, matrix, v), (v, matrix.t(), u)]
        for target, factor, source in (halves if u_first else halves[::-1]) * times:
            target.copy_(normalize(factor @ source, dim=0, eps=self.eps))

    def divided(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # The gradient keeps copies, because another call may refine the vectors before backward.
        return weight / (u.clone() @ (self._matrix(weight) @ v.clone()))


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, power: PowerIteration) -> None:
        super().__init__()
        self.power = power
        for name, vector in zip(("_u", "_v"), power.random_vectors(weight)):
            self.register_buffer(name, vector)
        power.refine(weight, self._u, self._v, _FIRST_ITERATIONS, u_first=True)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight

    def forward(self, weight: Tensor) -> Tensor:
        if self.training:
            self.power.refine(weight, self._u, self._v, self.power.iterations, u_first=True)
        return self.power.divided(weight, self._u, self._v)


def _rename_hooked_parts(name: str, module: Module, state: Any, prefix: str, *rest: Any) -> None:
    for number, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
        if key in state:
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Learn a weight's lengths and its directions apart. It also loads the hooked form's keys."""
    module.register_load_state_dict_pre_hook(partial(_rename_hooked_parts, name))
    return register_parametrization(module, name, _WeightNorm(dim))


def spectral_norm(
    module: Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Module:
    """Keep a weight's greatest singular value at 1."""
    power = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, _SpectralNorm(getattr(module, name), power))
