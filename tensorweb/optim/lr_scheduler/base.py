"""What all schedules share: stepping, also inside a compiled program, and saving their state."""

from __future__ import annotations

from collections.abc import Iterable
from math import cos, pi
from typing import Any

from tensorweb.backends import dispatch
from tensorweb.optim.optimizer import Optimizer

PerGroup = Any  # one value for all groups, or a list with one for each


def per_group(optimizer: Optimizer, name: str, value: PerGroup) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"expected {count} values for {name}, got {len(values)}")
    return values


def choose(name: str, value: Any, *choices: Any) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but got {value!r}")
    return value


def cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + cos(pi * done)) / 2


def line(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


class LRScheduler:
    """The base class. A subclass defines `get_lr`, for the groups' rates at `last_epoch`."""

    _get_lr_called_within_step = True  # subclasses written for PyTorch test this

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
        raise NotImplementedError

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, when that was set by a jump and not reached step by step."""
        return self.get_lr()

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
        """Go on to the next epoch's rates, or to those of the `epoch` that is given."""

        def advance() -> tuple[()]:
            self._advance(*args, **kwargs)
            return ()

        dispatch.runtime_scalars(advance)  # so that a compiled step advances too

    def _advance(self, epoch: Any = None) -> None:
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _restart(self) -> None:
        """Go to the first epoch, from the rates that the groups have now."""
        self.last_epoch, self._step_count = -1, 0
        self.step()

    def state_dict(self) -> dict[str, Any]:
        """All but the optimiser and functions, which the program must give again."""
        return {key: x for key, x in vars(self).items() if key not in ("optimizer", "scale_fn")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


_LRScheduler = LRScheduler  # the name that many programs subclass
