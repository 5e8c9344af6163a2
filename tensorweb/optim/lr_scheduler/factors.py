"""Schedules that multiply the rate: by a function of the epoch, by a fixed rule, or at plateaus."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from math import inf
from types import FunctionType
from typing import Any

from tensorweb.optim.lr_scheduler.base import LRScheduler, PerGroup, choose, line, per_group
from tensorweb.optim.optimizer import Optimizer


class LambdaLR(LRScheduler):
    """The first rate, times a function of the epoch."""

    def __init__(self, optimizer: Optimizer, lr_lambda: PerGroup, last_epoch: int = -1) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]

    def state_dict(self) -> dict[str, Any]:
        """Of a callable object the attributes are saved, and of a function nothing."""
        kept = [None if isinstance(f, FunctionType) else dict(vars(f)) for f in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, state_dict.get("lr_lambdas", ())):
            if attributes:
                vars(function).update(attributes)


class MultiplicativeLR(LambdaLR):
    """The last rate, times a function of the epoch."""

    def get_lr(self) -> list[float]:
        if self._step_count == 1:
            return self._rates()
        return [rate * f(self.last_epoch) for rate, f in zip(self._rates(), self.lr_lambdas)]


class _Scaling(LRScheduler):
    """Multiplies each rate by a number that depends on the epoch."""

    def _factor(self, epoch: Any) -> float:
        """An epoch's rate over the first rate."""
        raise NotImplementedError

    def _change(self) -> float:
        """This epoch's rate over the last one's."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._change() for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self) -> float:
        return self.gamma if self.last_epoch and not self.last_epoch % self.step_size else 1


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _change(self) -> float:
        return self.gamma ** self.milestones[self.last_epoch]


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.gamma**epoch

    def _change(self) -> float:
        return self.gamma if self._step_count > 1 else 1


class _Ramp(_Scaling):
    """A factor that stays as it is after `total_iters` epochs."""

    total_iters: int

    def _done(self, epoch: Any) -> float:
        return epoch and min(epoch / self.total_iters, 1)

    def _change(self) -> float:
        epoch = self.last_epoch
        if epoch == 0:
            return self._factor(0)
        if epoch > self.total_iters or self._step_count == 1:
            return 1
        return self._factor(epoch) / self._factor(epoch - 1)


class ConstantLR(_Ramp):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError("Constant multiplicative factor expected to be between 0 and 1.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Ramp):
    """Scales the rate by a factor that goes evenly from `start_factor` to `end_factor`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be in (0, 1], and end_factor in [0, 1].")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return line(self.start_factor, self.end_factor, self._done(epoch))


class PolynomialLR(_Ramp):
    """Takes the rate to zero over `total_iters` epochs, along a power."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Any) -> float:
        return (1 - self._done(epoch)) ** self.power


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError("Factor should be < 1.0.")
        self.optimizer = optimizer
        self.mode = choose("mode", mode, "min", "max")
        self.threshold_mode = choose("threshold_mode", threshold_mode, "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = inf if mode == "min" else -inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def step(self, metrics: Any) -> None:
        super().step(float(metrics))

    def _advance(self, metric: float = inf) -> None:
        self.last_epoch += 1
        sign = -1 if self.mode == "min" else 1
        change = sign * self.threshold
        bar = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        self.num_bad_epochs += 1
        if sign * metric > sign * bar:
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            if self.default_min_lr is not None and len(rates) > len(self.min_lrs):
                self.min_lrs = [self.default_min_lr] * len(rates)  # a group has been added
            lower = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(rates)
