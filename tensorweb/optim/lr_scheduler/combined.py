"""Schedules made of others: one after another, or all at once."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from tensorweb.optim.lr_scheduler.base import LRScheduler
from tensorweb.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        self.optimizer, self._schedulers = optimizer, list(schedulers)
        self._last_lr = self._rates()

    def _step_members(self) -> None:
        raise NotImplementedError

    def _advance(self, epoch: Any = None) -> None:
        if epoch is None:
            self._step_members()
        else:  # undo what making the members did to the rates, and go through the epochs
            self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
            self._restart()
            for _ in range(epoch):
                self._step_members()
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Combined):
    """One schedule after another, each of which starts at its own epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError("SequentialLR needs one milestone fewer than it has schedulers")
        super().__init__(optimizer, schedulers)
        self._milestones = list(milestones)
        self.step(0)
        self.last_epoch = last_epoch + 1

    def _restart(self) -> None:
        self.last_epoch = 0
        self._current()._restart()

    def _current(self) -> LRScheduler:
        return self._schedulers[bisect_right(self._milestones, self.last_epoch)]

    def _step_members(self) -> None:
        self.last_epoch += 1
        self._current().step(*[0] if self.last_epoch in self._milestones else [])


class ChainedScheduler(_Combined):
    """Several schedules at once, each acting on the rates that the one before it left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)

    def _restart(self) -> None:
        for scheduler in self._schedulers:
            scheduler._restart()

    def _step_members(self) -> None:
        for scheduler in self._schedulers:
            scheduler.step()
