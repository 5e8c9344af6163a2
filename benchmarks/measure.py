"""Times the entries of a workload in turns, and checks every result."""

from __future__ import annotations

from contextlib import ExitStack, closing
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import Entry, InJavaScript, InPython
from benchmarks.workloads import Workload
from tensorweb.host.browser import BrowserPage

WARM_CALLS = 3  # tw.compile replays from the second call, or the third if the first makes state
CHECKED_VALUES = 200


class Timing(NamedTuple):
    library: str
    median: float  # milliseconds for a call
    first: float  # milliseconds from the start to the first result
    target: float | None
    is_right: bool = True


class _Runner:
    def __init__(self, contender: Any, entry: Entry, workload: Workload) -> None:
        self.contender, self.entry, self.workload = contender, entry, workload
        size = 1 if workload.is_training else entry.expected.size
        self.places = (
            np.random.default_rng(0).choice(size, min(size, CHECKED_VALUES), False).tolist()
        )
        self.calls = 0
        self.is_right = True

    def time(self, count: int) -> list[float]:
        calls = self.contender.time_calls(count, self.places)
        for _, values in calls:
            self._check(np.array(values))
        return [milliseconds for milliseconds, _ in calls]

    def _check(self, values: np.ndarray) -> None:
        expected = self.entry.expected.ravel()
        if not self.workload.is_training:
            error = np.abs(values - expected[self.places]).max()
        elif self.calls < len(expected):
            error = abs(values[0] - expected[self.calls]) / 10  # rounding grows from step to step
        else:
            error = values[0] - expected[-1]  # past PyTorch's steps, the loss must stay down
        self.calls += 1
        if not error <= self.workload.tolerance * np.abs(expected).max():
            if self.entry.library == "tensorweb":
                raise AssertionError(f"tensorweb is off by {error} on {self.workload.name}")
            self.is_right = False  # a peer is timed all the same, and marked in the table


def measure(browser: Any, page: BrowserPage, workload: Workload, seconds: float) -> list[Timing]:
    """The timing of each entry, which gets about `seconds` of calls after as long a warm-up."""
    entries = workload.entries()
    with ExitStack() as stack:
        runners, firsts = [], []
        for entry in entries:
            contender: Any = (
                InPython(page, entry)
                if entry.library in InPython.MODULES
                else InJavaScript(browser, entry, workload.device, workload.threads)
            )
            runners.append(_Runner(stack.enter_context(closing(contender)), entry, workload))
            firsts.append(contender.setup + runners[-1].time(1)[0])
        times = [[first] for first in firsts] if workload.is_cold else _in_turns(runners, seconds)
    return [
        Timing(entry.library, median(own), first, entry.target, runner.is_right)
        for entry, runner, own, first in zip(entries, runners, times, firsts, strict=True)
    ]


def _in_turns(runners: list[_Runner], seconds: float, turns: int = 5) -> list[list[float]]:
    counts = []
    for runner in runners:
        latest = runner.time(1)[0]
        if latest < 2000 * seconds:  # a call that takes longer warms itself up
            latest = runner.time(WARM_CALLS)[-1]
            runner.time(int(500 * seconds / latest))
        counts.append(max(1, round(1000 * seconds / turns / latest)))
    times: list[list[float]] = [[] for _ in runners]
    for _ in range(turns):
        for runner, count, own in zip(runners, counts, times, strict=True):
            own += runner.time(count)
    return times
