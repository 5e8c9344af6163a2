"""Gradient descent, and the optimisers that scale it for each element, up to Adam."""

from __future__ import annotations

from typing import Any

from tensorweb.formula.expression import Expr, maximum, sqrt
from tensorweb.optim.fused import FusedOptimizer, On, decayed, toward
from tensorweb.optim.optimizer import Group, Parameters


class SGD(FusedOptimizer):
    """Gradient descent, with momentum if asked for."""

    switches = ("weight_decay", "momentum", "nesterov")
    counts_steps = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(
            params,
            {"fused": None} | options,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
        )

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return ("momentum_buffer",) if "momentum" in on else ()

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        share = 1 if step == 1 else 1 - group["dampening"]
        return group["lr"], group["weight_decay"], group["momentum"], share

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        lr, decay, momentum, share = numbers
        grad = decayed(on, param, grad, decay)
        if "momentum" in on:
            velocity = kept.momentum_buffer = momentum * kept.momentum_buffer + share * grad
            grad = grad + momentum * velocity if "nesterov" in on else velocity
        return param - lr * grad


class RMSprop(FusedOptimizer):
    """Steps by the gradient over its running root mean square."""

    switches = ("weight_decay", "momentum", "centered")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False} | options,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
        )

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        optional = {"momentum": "momentum_buffer", "centered": "grad_avg"}
        return "square_avg", *[name for switch, name in optional.items() if switch in on]

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        return (
            group["lr"],
            group["weight_decay"],
            1 - group["alpha"],
            group["momentum"],
            group["eps"],
        )

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        lr, decay, share, momentum, eps = numbers
        grad = decayed(on, param, grad, decay)
        square = kept.square_avg = toward(kept.square_avg, grad * grad, share)
        if "centered" in on:
            kept.grad_avg = toward(kept.grad_avg, grad, share)
            square = square - kept.grad_avg * kept.grad_avg
        change = grad / (sqrt(square) + eps)
        if "momentum" in on:
            change = kept.momentum_buffer = momentum * kept.momentum_buffer + change
        return param - lr * change


class Adagrad(FusedOptimizer):
    """Steps by the gradient over the root of the sum of all its squares so far."""

    switches = ("weight_decay",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"fused": None} | options,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
        )

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return ("sum",)

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        lr = group["lr"] / (1 + (step - 1) * group["lr_decay"])
        return lr, group["weight_decay"], group["eps"]

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        lr, decay, eps = numbers
        grad = decayed(on, param, grad, decay)
        kept.sum = kept.sum + grad * grad
        return param - lr * grad / (sqrt(kept.sum) + eps)


class Adadelta(FusedOptimizer):
    """Scales the gradient by the ratio of the running sizes of the steps and of the gradients."""

    switches = ("weight_decay",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            params,
            {"capturable": False} | options,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
        )

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    @staticmethod
    def numbers(group: Group, step: float) -> tuple[float, ...]:
        return group["lr"], group["weight_decay"], 1 - group["rho"], group["eps"]

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        lr, decay, share, eps = numbers
        grad = decayed(on, param, grad, decay)
        kept.square_avg = toward(kept.square_avg, grad * grad, share)
        change = sqrt(kept.acc_delta + eps) / sqrt(kept.square_avg + eps) * grad
        kept.acc_delta = toward(kept.acc_delta, change * change, share)
        return param - lr * change


def update_averages(on: On, param: Expr, grad: Expr, kept: Any, *rates: Expr) -> tuple[Expr, Expr]:
    """Update the running mean and mean square. Gives the parameter and gradient after decay."""
    decay, mean_share, square_share = rates
    if "decoupled_weight_decay" in on:
        param = param * decay
    else:
        grad = decayed(on, param, grad, decay)
    kept.exp_avg = toward(kept.exp_avg, grad, mean_share)
    kept.exp_avg_sq = toward(kept.exp_avg_sq, grad * grad, square_share)
    return param, grad


def average_rates(group: Group) -> tuple[float, ...]:
    """The numbers of `update_averages`."""
    decay, (first, second) = group["weight_decay"], group["betas"]
    if group["decoupled_weight_decay"]:
        decay = 1 - group["lr"] * decay
    return decay, 1 - first, 1 - second


class AdamLike(FusedOptimizer):
    switches: tuple[str, ...] = ("weight_decay", "decoupled_weight_decay")

    @staticmethod
    def buffers(on: On) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + ("amsgrad" in on)]


class Adam(AdamLike):
    """Steps by the gradient's running mean over its running root mean square."""

    switches = (*AdamLike.switches, "amsgrad")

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
        return size, unbias, group["eps"], *average_rates(group)

    @staticmethod
    def rule(on: On, param: Expr, grad: Expr, kept: Any, *numbers: Expr) -> Expr:
        size, unbias, eps, *rates = numbers
        param, _ = update_averages(on, param, grad, kept, *rates)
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
