"""Schedules that take the rate down and up again, along cosines or lines."""

from __future__ import annotations

from collections.abc import Callable
from math import floor
from typing import Any

from tensorweb.optim.lr_scheduler.base import LRScheduler, PerGroup, choose, cosine, line, per_group
from tensorweb.optim.optimizer import Optimizer


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    elif "momentum" in group:
        group["momentum"] = momentum
    else:
        raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum` enabled")


class CosineAnnealingLR(LRScheduler):
    """Takes the rate to `eta_min` over `T_max` epochs, along half a cosine."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, least = self.last_epoch, self.eta_min
        if self._step_count == 1 or epoch == 0:
            return self._rates()
        now, before = (cosine(1, 0, at / self.T_max) for at in (epoch, epoch - 1))
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # the way up from the bottom
            return [rate + (base - least) * now for rate, base in zip(self._rates(), self.base_lrs)]
        return [least + (rate - least) * now / before for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that starts again after `T_0` epochs, each time `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not (isinstance(T_0, int) and T_0 > 0 and isinstance(T_mult, int) and T_mult > 0):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def _restart(self) -> None:
        self.step(0)

    def _advance(self, epoch: float | None = None) -> None:
        """`epoch` may be a fraction, for a step after each batch."""
        if epoch is None:
            self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        else:
            self.last_epoch, self.T_cur, self.T_i = floor(epoch), epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set_rates(self.get_lr())


class CyclicLR(LRScheduler):
    """Takes the rate up to `max_lr` and down again, over and over, and momentum the other way."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if last_epoch == -1:
            for group, rate in zip(
                optimizer.param_groups, per_group(optimizer, "base_lr", base_lr)
            ):
                group["lr"] = rate
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode = (
            mode if scale_fn else choose("mode", mode, "triangular", "triangular2", "exp_range")
        )
        self.gamma, self.scale_fn, self.scale_mode = gamma, scale_fn, scale_mode
        self.cycle_momentum = cycle_momentum
        self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        cycle, done = divmod(self.last_epoch / self.total_size, 1)
        rising = self.step_ratio
        height = done / rising if done <= rising else (1 - done) / (1 - rising)
        if self.scale_fn:
            height *= self.scale_fn(cycle + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycle if self.mode == "triangular2" else self.gamma**self.last_epoch
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, most, least in zip(groups, self.max_momentums, self.base_momentums):
                _set_momentum(group, line(most, least, height))
        return [line(base, most, height) for base, most in zip(self.base_lrs, self.max_lrs)]


class OneCycleLR(LRScheduler):
    """Takes the rate up to `max_lr` and then far down, once, and momentum the other way."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps <= 0 or not 0 <= pct_start <= 1:
            raise ValueError(
                "OneCycleLR needs total_steps, or epochs and steps_per_epoch, and a pct_start "
                "between 0 and 1"
            )
        self.anneal_strategy = choose("anneal_strategy", anneal_strategy, "cos", "linear")
        self.cycle_momentum = cycle_momentum
        # The steps where the phases meet, with the names of the rate and the momentum there.
        top = pct_start * self.total_steps - 1
        self.corners = [(0.0, "initial_lr", "max_momentum"), (top, "max_lr", "base_momentum")]
        if three_phase:
            self.corners.append((2 * top, "initial_lr", "max_momentum"))
        self.corners.append((self.total_steps - 1, "min_lr", "max_momentum"))
        if last_epoch == -1:
            given = {"max_lr": max_lr, "max_momentum": max_momentum, "base_momentum": base_momentum}
            for name, value in given.items():
                for group, own in zip(optimizer.param_groups, per_group(optimizer, name, value)):
                    group[name] = own
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"Tried to step {step} times, but total_steps is {self.total_steps}")
        phase = next(
            (n for n, end in enumerate(self.corners[1:]) if step <= end[0]), len(self.corners) - 2
        )
        start, end = self.corners[phase : phase + 2]
        anneal = cosine if self.anneal_strategy == "cos" else line
        done = (step - start[0]) / (end[0] - start[0])
        groups = self.optimizer.param_groups
        if self.cycle_momentum:
            for group in groups:
                _set_momentum(group, anneal(group[start[2]], group[end[2]], done))
        return [anneal(group[start[1]], group[end[1]], done) for group in groups]
