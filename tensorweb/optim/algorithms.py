"""Gradient descent, and the optimisers before Adam that scale it for each element."""

from __future__ import annotations

from typing import Any

from tensorweb.formula.expression import Expr, sqrt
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
