"""Optimisers that keep Adam's two averages, and weigh them in other ways."""

from __future__ import annotations

from math import sqrt as root
from typing import Any

from tensorweb.core import dtypes
from tensorweb.formula.expression import Expr, sqrt, where
from tensorweb.ops.creation import tensor
from tensorweb.optim.algorithms import AdamLike, average_rates, update_averages
from tensorweb.optim.fused import On, State
from tensorweb.optim.optimizer import Group, Parameters
from tensorweb.tensor import Tensor


class NAdam(AdamLike):
    """Adam with Nesterov's momentum, which grows on a schedule."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False} | options,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _update(self, param: Tensor, group: Group, on: On, names: tuple[str, ...]) -> None:
        if "mu_product" not in self.state[param]:
            self.state[param]["mu_product"] = tensor(1, dtypes.float32, device="cpu")
        super()._update(param, group, on, names)

    def _next_numbers(self, group: Group, state: State, is_first: bool) -> tuple[float, ...]:
        step, (first, second) = self._advance(state, "step", lambda n: n + 1), group["betas"]
        now, ahead = (
            first * (1 - 0.96 ** (n * group["momentum_decay"]) / 2) for n in (step, step + 1)
        )
        product = self._advance(state, "mu_product", lambda so_far: so_far * now)
        sizes = group["lr"] * (1 - now) / (1 - product), group["lr"] * ahead / (1 - product * ahead)
        return tuple(
            map(float, (*sizes, (1 - second**step) ** -0.5, group["eps"], *average_rates(group)))
        )

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        grad_size, mean_size, unbias, eps, *rates = numbers
        param, grad = update_averages(on, param, grad, kept, *rates)
        change = grad_size * grad + mean_size * kept.exp_avg
        return param - change / (sqrt(kept.exp_avg_sq) * unbias + eps)


class RAdam(AdamLike):
    """Adam that trusts its mean square only as far as enough gradients have gone into it."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False} | options,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        first, second = group["betas"]
        filled, longest = 1 - second**step, 2 / (1 - second) - 1
        length = longest - 2 * step * (1 - filled) / filled
        trust = 0.0
        if length > 5:
            ratio = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
            trust = root(ratio * filled)
        return group["lr"] / (1 - first**step), trust, group["eps"], *average_rates(group)

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        size, trust, eps, *rates = numbers
        param, _ = update_averages(on, param, grad, kept, *rates)
        return param - size * kept.exp_avg * where(
            trust > 0, trust / (sqrt(kept.exp_avg_sq) + eps), 1
        )
