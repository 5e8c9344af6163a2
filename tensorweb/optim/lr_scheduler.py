"""Schedules for the learning rate.

Most give each rate from the one before it, so that several can act on one optimiser.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import cos, floor, inf, pi
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.core.names import nothing_more
from tensorweb.optim.optimizer import Optimizer

__getattr__ = nothing_more(__name__)

PerGroup = Any  # one value for all groups, or a list with one for each


def _per_group(optimizer: Optimizer, name: str, value: PerGroup) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"expected {count} values for {name}, got {len(values)}")
    return values


def _choose(name: str, value: Any, *choices: Any) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but got {value!r}")
    return value


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + cos(pi * done)) / 2


def _line(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    elif "momentum" in group:
        group["momentum"] = momentum
    else:
        raise ValueError("optimizer must support momentum or beta1 with `cycle_momentum` enabled")


class LRScheduler:
    """The base class. A subclass defines `get_lr`, for the groups' rates at `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError("param 'initial_lr' is not specified when resuming an optimizer")
        self.optimizer = optimizer
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch: Any = last_epoch
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        return [self._next(*pair) for pair in zip(self._rates(), self.base_lrs, strict=True)]

    def _next(self, rate: float, base: float) -> float:
        """A group's rate, from its rate so far and its first."""
        raise NotImplementedError

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self._last_lr = self._rates()

    def get_last_lr(self) -> list[float]:
        dispatch.watcher().unrepeatable("it reads a scheduler's rate")
        return self._last_lr

    def _guarded_state(self) -> tuple[()]:
        return ()

    def step(self, *args: Any, **kwargs: Any) -> None:
        """Go on to the next epoch's rates."""

        def advance() -> tuple[()]:
            self._advance(*args, **kwargs)
            return ()

        dispatch.runtime_scalars(advance)  # so that a compiled step advances too

    def _advance(self) -> None:
        self._step_count += 1
        self.last_epoch += 1
        self._set_rates(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """All but the optimiser and functions, which the program must give again."""
        left_out = ("optimizer", "lr_lambdas", "scale_fn")
        state = {name: value for name, value in vars(self).items() if name not in left_out}
        if "_schedulers" in state:
            state["_schedulers"] = [inner.state_dict() for inner in state["_schedulers"]]
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, value in state_dict.items():
            if name == "_schedulers":
                for inner, state in zip(vars(self)[name], value, strict=True):
                    inner.load_state_dict(state)
            elif name != "lr_lambdas":
                setattr(self, name, value)


_LRScheduler = LRScheduler  # the name that many programs subclass


class LambdaLR(LRScheduler):
    """The first rate, times a function of the epoch."""

    def __init__(self, optimizer: Optimizer, lr_lambda: PerGroup, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LambdaLR):
    """The last rate, times a function of the epoch."""

    def get_lr(self) -> list[float]:
        pairs = zip(self._rates(), self.lr_lambdas)
        return [rate * f(self.last_epoch) if self.last_epoch else rate for rate, f in pairs]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _next(self, rate: float, base: float) -> float:
        return (
            rate * self.gamma if self.last_epoch and not self.last_epoch % self.step_size else rate
        )


class MultiStepLR(LRScheduler):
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

    def _next(self, rate: float, base: float) -> float:
        return rate * self.gamma ** self.milestones[self.last_epoch]


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _next(self, rate: float, base: float) -> float:
        return rate * self.gamma if self._step_count > 1 else rate


class _FactorLR(LRScheduler):
    """Scales the rate by a factor that depends on the epoch, and ends at `total_iters`."""

    total_iters: int

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _next(self, rate: float, base: float) -> float:
        epoch = self.last_epoch
        if epoch == 0:
            return rate * self._factor(0)
        if epoch > self.total_iters or self._step_count == 1:
            return rate
        return rate * self._factor(epoch) / self._factor(epoch - 1)


class ConstantLR(_FactorLR):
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

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_FactorLR):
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

    def _factor(self, epoch: int) -> float:
        return _line(self.start_factor, self.end_factor, epoch and epoch / self.total_iters)


class PolynomialLR(_FactorLR):
    """Takes the rate to zero over `total_iters` epochs, along a power."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return (1 - epoch / self.total_iters) ** self.power


class CosineAnnealingLR(LRScheduler):
    """Takes the rate to `eta_min` over `T_max` epochs, along half a cosine."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _next(self, rate: float, base: float) -> float:
        epoch, least = self.last_epoch, self.eta_min
        if self._step_count == 1 or epoch == 0:
            return rate
        now, before = (_cosine(1, 0, at / self.T_max) for at in (epoch, epoch - 1))
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # the way up from the bottom
            return rate + (base - least) * now
        return least + (rate - least) * now / before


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

    def _next(self, rate: float, base: float) -> float:
        return _cosine(base, self.eta_min, self.T_cur / self.T_i)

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
                optimizer.param_groups, _per_group(optimizer, "base_lr", base_lr)
            ):
                group["lr"] = rate
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode = (
            mode if scale_fn else _choose("mode", mode, "triangular", "triangular2", "exp_range")
        )
        self.gamma, self.scale_fn, self.scale_mode = gamma, scale_fn, scale_mode
        self.cycle_momentum = cycle_momentum
        self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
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
            for group, *ends in zip(
                self.optimizer.param_groups, self.max_momentums, self.base_momentums
            ):
                _set_momentum(group, _line(ends[0], ends[1], height))
        return [_line(base, most, height) for base, most in zip(self.base_lrs, self.max_lrs)]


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
        self.anneal_strategy = _choose("anneal_strategy", anneal_strategy, "cos", "linear")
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
                for group, own in zip(optimizer.param_groups, _per_group(optimizer, name, value)):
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
        anneal = _cosine if self.anneal_strategy == "cos" else _line
        done = (step - start[0]) / (end[0] - start[0])
        groups = self.optimizer.param_groups
        if self.cycle_momentum:
            for group in groups:
                _set_momentum(group, anneal(group[start[2]], group[end[2]], done))
        return [anneal(group[start[1]], group[end[1]], done) for group in groups]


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
        self.mode = _choose("mode", mode, "min", "max")
        self.threshold_mode = _choose("threshold_mode", threshold_mode, "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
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
            lower = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set_rates(rates)


class SequentialLR(LRScheduler):
    """One schedule after another, changing at the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError("SequentialLR needs one milestone fewer than it has schedulers")
        self.optimizer = optimizer
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self.last_epoch = last_epoch + 1
        self._start(schedulers[0])

    def _start(self, scheduler: LRScheduler) -> None:
        """Begin a schedule from the first rates, as if no other had been made."""
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        scheduler.last_epoch, scheduler._step_count = -1, 0
        if isinstance(scheduler, CosineAnnealingWarmRestarts):
            scheduler.T_cur = -1
        scheduler.step()
        self._last_lr = self._rates()

    def _advance(self) -> None:
        self.last_epoch += 1
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            self._start(scheduler)
        else:
            scheduler.step()
            self._last_lr = self._rates()


class ChainedScheduler(LRScheduler):
    """Several schedules at once, each acting on the rates that the one before it left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self.optimizer = optimizer or schedulers[0].optimizer
        self._schedulers = list(schedulers)
        self._last_lr = self._rates()

    def _advance(self) -> None:
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()
