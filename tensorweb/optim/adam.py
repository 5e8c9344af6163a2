"""Adam, and the optimisers that vary how it averages gradients and weighs the averages."""

from __future__ import annotations

from math import sqrt as root
from typing import Any

from tensorweb.core import dtypes
from tensorweb.formula.expression import Expr, maximum, sqrt, where
from tensorweb.ops.creation import tensor
from tensorweb.optim.fused import FusedOptimizer, On, State, decayed, toward
from tensorweb.optim.optimizer import Group, Parameters
from tensorweb.tensor import Tensor


def _update_averages(on: On, param: Expr, grad: Expr, kept: Any, *rates: Expr) -> tuple[Expr, Expr]:
    """Update the running mean and mean square. Gives the parameter and gradient after decay."""
    decay, mean_share, square_share = rates
    if "decoupled_weight_decay" in on:
        param = param * decay
    else:
        grad = decayed(on, param, grad, decay)
    kept.exp_avg = toward(kept.exp_avg, grad, mean_share)
    kept.exp_avg_sq = toward(kept.exp_avg_sq, grad * grad, square_share)
    return param, grad


def _average_rates(group: Group) -> tuple[float, ...]:
    """The numbers of `_update_averages`."""
    decay, (first, second) = group["weight_decay"], group["betas"]
    if group["decoupled_weight_decay"]:
        decay = 1 - group["lr"] * decay
    return decay, 1 - first, 1 - second


class _AdamLike(FusedOptimizer):
    switches: tuple[str, ...] = ("weight_decay", "decoupled_weight_decay")

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + ("amsgrad" in on)]


class Adam(_AdamLike):
    """Steps by the gradient's running mean over its running root mean square."""

    switches = (*_AdamLike.switches, "amsgrad")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        decoupled_weight_decay: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False, "fused": None} | options,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        first, second = group["betas"]
        size, unbias = group["lr"] / (1 - first**step), (1 - second**step) ** -0.5
        return size, unbias, group["eps"], *_average_rates(group)

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        size, unbias, eps, *rates = numbers
        param, _ = _update_averages(on, param, grad, kept, *rates)
        square = kept.exp_avg_sq
        if "amsgrad" in on:
            square = kept.max_exp_avg_sq = maximum(kept.max_exp_avg_sq, square)
        return param - size * kept.exp_avg / (sqrt(square) * unbias + eps)


class AdamW(Adam):
    """Adam, with weight decay applied to the parameter and not to its gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **options
        )


class Adamax(FusedOptimizer):
    """Adam, with a decaying maximum in place of the root mean square."""

    switches = ("weight_decay",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False} | options,
            lr=lr,
            betas=tuple(betas),
            eps=eps,
            weight_decay=weight_decay,
        )

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return "exp_avg", "exp_inf"

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        first, second = group["betas"]
        size = group["lr"] / (1 - first**step)
        return size, group["weight_decay"], 1 - first, second, group["eps"]

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        size, decay, mean_share, fading, eps = numbers
        grad = decayed(on, param, grad, decay)
        kept.exp_avg = toward(kept.exp_avg, grad, mean_share)
        kept.exp_inf = maximum(kept.exp_inf * fading, abs(grad) + eps)
        return param - size * kept.exp_avg / kept.exp_inf


class NAdam(_AdamLike):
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
            map(float, (*sizes, (1 - second**step) ** -0.5, group["eps"], *_average_rates(group)))
        )

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        grad_size, mean_size, unbias, eps, *rates = numbers
        param, grad = _update_averages(on, param, grad, kept, *rates)
        change = grad_size * grad + mean_size * kept.exp_avg
        return param - change / (sqrt(kept.exp_avg_sq) * unbias + eps)


class RAdam(_AdamLike):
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
        return group["lr"] / (1 - first**step), trust, group["eps"], *_average_rates(group)

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        size, trust, eps, *rates = numbers
        param, _ = _update_averages(on, param, grad, kept, *rates)
        return param - size * kept.exp_avg * where(
            trust > 0, trust / (sqrt(kept.exp_avg_sq) + eps), 1
        )
