"""Each schedule gives PyTorch's rates, also after a resume and inside a compiled step."""

import io
import warnings

import pytest
import torch

import tensorweb as tw

pytestmark = pytest.mark.filterwarnings("ignore:(Detected call of|The epoch parameter)")


class Counting:
    calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 1 / self.calls


SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (e + 1)]),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda e: 0.9),
    "step": lambda s, o: s.StepLR(o, 3, 0.5),
    "multi-step": lambda s, o: s.MultiStepLR(o, [2, 5, 5]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.8),
    "constant": lambda s, o: s.ConstantLR(o, 0.5, 4),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.7, 6),
    "polynomial": lambda s, o: s.PolynomialLR(o, 12, 2),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 6, 0.01),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01),
    "cyclic": lambda s, o: s.CyclicLR(o, 0.01, [0.1, 0.2], 3, 2, mode="triangular2"),
    "cyclic, by step": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9),
    "one cycle": lambda s, o: s.OneCycleLR(o, 0.5, total_steps=20),
    "three phases": lambda s, o: s.OneCycleLR(
        o, [1, 2], 20, three_phase=True, anneal_strategy="linear"
    ),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=1e-3, factor=0.3),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 4), s.CosineAnnealingLR(o, 9)], [4]
    ),
    "no warm-up": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 0), s.CosineAnnealingWarmRestarts(o, 5)], [0]
    ),
    "nested": lambda s, o: s.SequentialLR(
        o,
        [
            s.ChainedScheduler([s.LinearLR(o), s.ConstantLR(o)]),
            s.MultiplicativeLR(o, lambda e: 0.8),
            s.StepLR(o, 2),
        ],
        [4, 10],
    ),
    "counting": lambda s, o: s.LambdaLR(o, [Counting(), Counting()]),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
}


def start(library, make):
    groups = [{"params": [library.ones(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.3)]
    optimiser = library.optim.SGD(groups, momentum=0.9)
    return optimiser, make(library.optim.lr_scheduler, optimiser)


def rates(library, make):
    optimiser, scheduler = start(library, make)
    seen = []
    for epoch in range(18):
        seen += [*scheduler.get_last_lr(), *(group["momentum"] for group in optimiser.param_groups)]
        optimiser.step()
        scheduler.step(*[(epoch - 4) ** 2] * (type(scheduler).__name__ == "ReduceLROnPlateau"))
        if epoch == 7:
            file = io.BytesIO()
            library.save([optimiser.state_dict(), scheduler.state_dict()], file)
            optimiser, scheduler = start(library, make)
            states = library.load(io.BytesIO(file.getvalue()), weights_only=False)
            optimiser.load_state_dict(states[0])
            scheduler.load_state_dict(states[1])
    return seen


@pytest.mark.parametrize("name", SCHEDULES)
def test_rates(name):
    assert rates(tw, SCHEDULES[name]) == pytest.approx(rates(torch, SCHEDULES[name]), abs=1e-12)


@pytest.mark.parametrize("name", [*SCHEDULES][:14])
def test_a_step_to_a_given_epoch(name):
    def jumped(library):
        _, scheduler = start(library, SCHEDULES[name])
        return [scheduler.step(at) or scheduler.get_last_lr()[1] for at in (5, 2.5, None, 0, 13)]

    assert jumped(tw) == pytest.approx(jumped(torch), abs=1e-12)


@pytest.mark.parametrize("name", ["step", "linear", "cosine", "plateau"])
def test_a_group_may_be_added_later(name):
    def later(library):
        optimiser, scheduler = start(library, SCHEDULES[name])
        optimiser.add_param_group({"params": [library.ones(1, requires_grad=True)], "lr": 0.5})
        for _ in range(4):
            scheduler.step(*[1.0] * (name == "plateau"))
        return scheduler.get_last_lr()

    assert later(tw) == pytest.approx(later(torch), abs=1e-12)


@pytest.mark.parametrize("options", [(4,), (3, "linear"), (0,)])
def test_the_rates_for_averaging(options):
    def averaging(library):
        return rates(library, lambda _, o: library.optim.swa_utils.SWALR(o, 0.01, *options))

    assert averaging(tw) == pytest.approx(averaging(torch), abs=1e-12)


def trained(library, compiled):
    weight = library.ones(3, requires_grad=True)
    optimiser = library.optim.AdamW([weight])
    scheduler = library.optim.lr_scheduler.OneCycleLR(optimiser, 0.5, total_steps=12)

    def step(target):
        optimiser.zero_grad()
        (weight - target).square().sum().backward()
        optimiser.step()
        scheduler.step()

    step = library.compile(step) if compiled else step
    with warnings.catch_warnings(action="error"):
        for number in range(10):
            step(library.arange(3.0) * number)
    return weight.tolist()


def test_a_compiled_step_follows_its_schedule(in_browser, device):
    def in_page():
        with tw.device(device):
            return trained(tw, compiled=True)

    assert in_browser(in_page) == pytest.approx(trained(torch, compiled=False), rel=1e-4)
