"""The pool of worker threads: that it takes part, changes no result, and fails with an error."""

import asyncio
import time

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.backends.wasm import scheduler, values
from tensorweb.backends.wasm.launch import generator

UNITS = 64


def probe(k, fault):
    """Each unit takes a while, and writes the number of its thread. Workers may trap or stall."""
    first, size = (k.load(values.I32, at) for at in (scheduler.SCRATCH, scheduler.SCRATCH_BYTES))
    thread = (k.scratch - first) // size
    if fault == "stall":
        with k.loop(lambda: thread):
            pass
    for unit in k.range(k.begin, k.end):
        for _ in k.range(0, 200_000):
            k.store(k.array(0) + unit * 4, thread // thread.eq(0) if fault else thread)


def threads_seen(wanted, seconds=20, fault=None):
    """Launch until so many threads have taken part. A busy machine may keep a worker waiting."""
    owners, seen, end = tw.zeros(UNITS, dtype=tw.int32), set(), time.monotonic() + seconds
    code = generator(probe)(fault)
    launch = code.bind((owners._layout,), units=UNITS, cost=100_000, scratch=64)
    while len(seen) < wanted and time.monotonic() < end:
        launch(owners)
        seen |= set(owners.tolist())
    return sorted(seen)


def test_one_thread_without_isolation(in_browser):
    async def work():
        return await tw.start_threads(4), tw.info()["wasm"]

    count, facts = in_browser(work)
    assert count == facts["threads"] == 1
    assert "Cross-Origin-Opener-Policy" in facts["off"]["threads"]


def test_a_count_below_one_is_refused(in_browser):
    with pytest.raises(ValueError, match="1 to 64 threads"):
        in_browser(lambda: tw.start_threads(0))


def test_the_count_changes_and_results_do_not(shared_page):
    async def work():
        x, outcomes = tw.randn(700, 1001), []
        for count in (1, np.int64(2), 3):
            assert await tw.start_threads(count) == tw.info()["wasm"]["threads"] == count
            await asyncio.sleep(0.05)  # the workers fall asleep
            results = x.sum(), x.sum(0), x.softmax(1), x.T.contiguous().exp(), x[:99] @ x[:99].T
            # The plan of this product is new, and depends on the count.
            assert (tw.ones(999) @ tw.ones(999, 500 + count) == 999).all()
            outcomes.append((threads_seen(count), threads_seen(count + 1, 0.1), results))
        return outcomes

    outcomes = shared_page(isolated=True, threads=3)(work)
    for count, (seen, later, results) in enumerate(outcomes, 1):
        assert seen == list(range(count)) and max(later) < count
        for got, expected in zip(results, outcomes[0][2], strict=True):
            np.testing.assert_array_equal(got, expected)


def test_a_worker_that_fails_gives_an_error(fresh_page):
    """The page runs in a worker and under a strict policy, where threads must start as well."""
    page = fresh_page(isolated=True, threads=2, worker=True, strict_csp=True)
    assert page(threads_seen, 2) == [0, 1]
    with pytest.raises(RuntimeError, match="worker thread died"):
        page(threads_seen, 2, fault="trap")
    total, facts = page(lambda: (tw.ones(1_000_000).sum().item(), tw.info()["wasm"]))
    assert (total, facts["threads"]) == (1_000_000, 1)
    assert "died" in facts["off"]["threads"]


@pytest.mark.full
def test_a_worker_that_never_finishes_gives_no_hang(fresh_page):
    page = fresh_page(isolated=True, threads=2)
    with pytest.raises(RuntimeError, match="worker thread died"):
        page(threads_seen, 2, fault="stall")
    assert page(threads_seen, 2, seconds=0.2) == [0]
