"""Averages of a model's weights over training: equally weighted (SWA), or exponential (EMA)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from tensorweb.autograd.mode import no_grad
from tensorweb.backends import dispatch
from tensorweb.nn.modules.batchnorm import _BatchNorm
from tensorweb.nn.modules.module import Module
from tensorweb.ops.creation import tensor
from tensorweb.optim.lr_scheduler.base import LRScheduler, PerGroup, choose, cosine, line, per_group
from tensorweb.optim.optimizer import Optimizer
from tensorweb.tensor import Tensor

# From the average, the new value and the count of values so far, to the new average.
Rule = Callable[[Any, Any, Any], Any]


def get_swa_avg_fn() -> Rule:
    return lambda average, value, count: average + (value - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> Rule:
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay}: it must be from 0 to 1")
    return lambda average, value, count: decay * average + (1 - decay) * value


def _for_lists(rule: Rule) -> Rule:
    @no_grad()
    def update(averages: list[Tensor], values: list[Tensor], count: Any) -> None:
        for average, value in zip(averages, values):
            average.copy_(rule(average, value, count))

    return update


def get_swa_multi_avg_fn() -> Rule:
    return _for_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> Rule:
    return _for_lists(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, into whose weights `update_parameters` averages the model's."""

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Rule | None = None,
        multi_avg_fn: Rule | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = deepcopy(model).to(device=device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        averages, values = (
            [*each.parameters(), *(each.buffers() if self.use_buffers else ())]
            for each in (self.module, model)
        )
        values = [value.to(average.device) for average, value in zip(averages, values)]
        # A compiled program cannot branch on the count, so it does both and then picks.
        is_first, does_both = self.n_averaged == 0, dispatch.watcher().records
        if does_both or not is_first:
            update = self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn())
            update(averages, values, self.n_averaged)
        if does_both or is_first:
            for average, value in zip(averages, values):
                average.copy_(value.where(is_first, average))
        if not self.use_buffers:
            for own, buffer in zip(self.module.buffers(), model.buffers()):
                own.copy_(buffer)
        self.n_averaged += 1


class SWALR(LRScheduler):
    """Takes the rate to `swa_lr` over `anneal_epochs` epochs, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: PerGroup,
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        for group, rate in zip(optimizer.param_groups, per_group(optimizer, "swa_lr", swa_lr)):
            group["swa_lr"] = rate
        self.anneal_epochs = anneal_epochs
        self._anneal_strategy = choose("anneal_strategy", anneal_strategy, "cos", "linear")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        anneal = cosine if self._anneal_strategy == "cos" else line
        step, share = self._step_count - 1, 0.0  # of the last rate's distance from `swa_lr`
        if step < self.anneal_epochs:
            now, before = (anneal(1, 0, n / self.anneal_epochs) for n in (step, max(step - 1, 0)))
            share = now / before
        return [line(group["swa_lr"], group["lr"], share) for group in self.optimizer.param_groups]


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Measure the statistics of batch normalisation anew, in one pass over the data."""
    momenta = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.train()
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            batch = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(batch if device is None else batch.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)
