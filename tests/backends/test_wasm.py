"""What is particular to the `wasm` device: its memory, bounds, accuracy and linked programs."""

import gc
import random
from itertools import pairwise

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Buffer, Program, Step, backend_of
from tensorweb.backends.wasm.heap import ALIGNMENT, Heap
from tensorweb.formula.expression import cast, operand, scalar

MEGABYTE = 1 << 20


def wasm_info():
    return tw.info()["wasm"]


def test_the_device_is_refused_outside_pyodide():
    with pytest.raises(tw.DeviceError, match="only in Pyodide"):
        tw.ones(1, device="wasm")


def test_heap_blocks_never_overlap_and_gaps_merge():
    heap, chance, live = Heap(1024, 64 * MEGABYTE, lambda pages: True), random.Random(0), []
    peak = 0
    for step in range(20_000):
        live.append(heap.allocator(tw.uint8, int(2 ** chance.uniform(0, 20)) - 1)())
        peak = max(peak, sum(block.size for block in live))
        if len(live) > 40:
            live.pop(chance.randrange(len(live)))
        if step % 50 == 0:
            spans = sorted((block.address, block.address + block.size) for block in live)
            assert all(end <= start for (_, end), (start, _) in pairwise(spans))
            assert all(start % ALIGNMENT == 0 and end < heap.size for start, end in spans)
            assert heap.allocated_bytes() == sum(block.size for block in live)
    assert heap.size <= 3 * peak
    live.clear()
    assert heap.allocator(tw.uint8, 63 * MEGABYTE)().address == 1024


def test_heap_survives_a_browser_that_refuses_to_grow():
    heap = Heap(1024, 64 * MEGABYTE, lambda pages: pages < 20)
    kept = heap.allocator(tw.uint8, MEGABYTE)()
    with pytest.raises(tw.OutOfMemoryError, match=r"2,097,152 bytes.*1,048,576.*67,108,864"):
        heap.allocator(tw.uint8, 2 * MEGABYTE)()
    assert heap.allocator(tw.uint8, 100)().address != kept.address


def test_full_memory_raises_and_high_addresses_work(fresh_page):
    def work():
        early = tw.arange(5.0)
        ballast = [tw.empty(1100 * MEGABYTE, dtype=tw.uint8) for _ in range(2)]
        values = np.random.default_rng(0).normal(size=(1200, 1000)).astype("float32")
        ballast += [tw.empty(MEGABYTE) for _ in range(8)]  # fills the gaps lower down
        high = tw.tensor(values)
        assert high._storage.address > 2**31
        try:
            tw.empty(2000 * MEGABYTE, dtype=tw.uint8)
        except tw.OutOfMemoryError as error:
            message = str(error)
        rows = tw.tensor([1199, 0])
        results = (high.T * 2).contiguous(), high.sum(0), high[rows], high.flip(0).cumsum(1)
        more = high[:40].sort().values, high[:64] @ high[:64].T
        del ballast
        return message, values, early, results, *more

    message, values, early, results, ordered, product = fresh_page()(work)
    assert "2,097,152,000 bytes" in message and "4,294,967,296" in message
    np.testing.assert_array_equal(early, np.arange(5))
    wanted = values.T * 2, values.sum(0), values[[1199, 0]], values[::-1].cumsum(1)
    for got, expected in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3)
    np.testing.assert_array_equal(ordered, np.sort(values[:40]))
    np.testing.assert_allclose(product, values[:64] @ values[:64].T, atol=1e-2)


def test_changing_shapes_level_off_without_the_collector(fresh_page, full):
    def work(count):
        gc.disable()
        chance, marks = random.Random(0), []
        for _ in range(4):
            for _ in range(count // 12):
                x = tw.ones(chance.randint(1, 200), chance.randint(1, 200))
                (x + x).sum(1)
            del x
            facts = wasm_info()
            objects = len(gc.get_objects())
            marks.append((tw.memory_allocated(), facts["memory_bytes"], facts["kernels"], objects))
        return marks

    _, (_, size, compiled, objects), _, last = fresh_page()(work, 100_000 if full else 24_000)
    assert last[0] == 0
    assert last[1] <= 2 * size <= 64 * MEGABYTE
    assert last[2] <= compiled + 4 <= 30
    assert last[3] <= 1.1 * objects


def test_kernels_that_nothing_uses_are_dropped(in_browser):
    def work():
        x, before = tw.ones(3), wasm_info()["kernels"]
        for number in range(700):
            kernel = kernels.Map((operand(0, tw.float32) + number,))
            launch = backend_of(x.device).plan(kernel, (x._layout,), (x._layout,))
            launch(x, x)
        return x, wasm_info()["kernels"] - before

    x, added = in_browser(work)
    np.testing.assert_array_equal(x, [1 + sum(range(700))] * 3)
    assert added <= 513


@pytest.mark.parametrize("index", [5, -6, 2**31, 2**32, 2**32 + 1, -(2**32), -(2**63), 2**63 - 1])
def test_a_bad_index_raises_and_touches_nothing(in_browser, index):
    def work():
        whole, messages = tw.zeros(15, 8), []
        part, rows = whole[5:10], tw.tensor([index])
        for attempt in (
            lambda: part[rows],
            lambda: part[:, 0][rows],
            lambda: part.index_put_((rows,), tw.ones(8)),
            lambda: part[:, 0].index_put_((rows,), tw.ones(1), accumulate=True),
        ):
            try:
                attempt()
            except IndexError as error:
                messages.append(str(error))
        return messages, (whole + 1).sum().item()

    messages, total = in_browser(work)
    assert messages == [f"index {index} is out of bounds for a dimension with size 5"] * 4
    assert total == 120


def test_sums_of_millions_stay_accurate(in_browser):
    def work():
        tenths = tw.full((6_000_000,), 0.1)
        sums = tenths.sum(), tenths.view(-1, 3).sum(0), tenths.view(-1, 60).sum(0)
        return [total.flatten()[-1].item() for total in (*sums, tenths.cumsum(0))]

    np.testing.assert_allclose(in_browser(work), [600_000, 200_000, 10_000, 600_000], rtol=1e-6)


def test_normalizing_over_axes_that_do_not_merge(in_browser):
    values = np.random.default_rng(0).normal(size=(2, 4, 5, 6, 9)).astype("float32")
    part = values[:, 1:, 1:, 1:, 1:]
    got = in_browser(
        lambda: tw.nn.functional.layer_norm(tw.tensor(values)[:, 1:, 1:, 1:, 1:], (3, 4, 5, 8))
    )
    mean, variance = (f(part, (1, 2, 3, 4), keepdims=True) for f in (np.mean, np.var))
    np.testing.assert_allclose(got, (part - mean) / np.sqrt(variance + 1e-5), atol=1e-5)


def test_the_first_winner_is_found_at_every_place(in_browser):
    def work():
        steps = tw.tensor(np.triu(np.ones((88, 88), "float32")))
        broken = tw.tensor(np.where(steps.numpy(), np.nan, np.inf).astype("float32"))
        found = [x.argmax(1) for x in (steps, steps.T.contiguous().T, steps.double(), broken)]
        return [*found, broken.argmin(1), (-steps).long().argmin(1)]

    for found in in_browser(work):
        np.testing.assert_array_equal(found, np.arange(88))


def test_any_and_all_see_one_odd_value_at_every_place(in_browser):
    odd = np.eye(1101, 1100, dtype=bool)  # the last row has none

    def work():
        rows = tw.tensor(odd)
        pieces = rows.view(-1, 11, 100)[:, :, :99]
        return rows.any(1), ~(~rows).all(1), rows.float().any(1), pieces.any((1, 2))

    *whole, pieces = in_browser(work)
    for found in whole:
        np.testing.assert_array_equal(found, odd.any(1))
    np.testing.assert_array_equal(pieces, odd.reshape(-1, 11, 100)[:, :, :99].any((1, 2)))


def test_float16_converts_exactly(in_browser):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    finite = halves[:0x7C00].astype("float32")
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32(65520))
    singles = np.concatenate([ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    widened, narrowed = in_browser(lambda: (tw.tensor(halves).float(), tw.tensor(singles).half()))
    np.testing.assert_array_equal(widened, halves.astype("float32"))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(narrowed, singles.astype("float16"))


def test_64_bit_integers_convert_and_divide_exactly(in_browser):
    edges = [2**power + near for power in (30, 31, 32, 49, 50, 53, 62) for near in (-1, 0, 1)]
    # Each fills whole vectors, since one large lane sends its neighbours the long way too.
    values = np.repeat(np.array([*edges, *[-edge for edge in edges]], "int64"), 4)

    def work():
        x = tw.tensor(values)
        return x.double(), x.float(), x.double().long(), x // 7, x % -3, (x - 1) // x

    rounded = values.astype("float64")
    wanted = rounded, values.astype("float32"), rounded.astype("int64"), values // 7, values % -3
    for got, expected in zip(in_browser(work), (*wanted, (values - 1) // values), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_rare_arguments_do_not_disturb_their_neighbours(in_browser):
    values = np.random.default_rng(0).normal(size=4001).astype("float32") * 500
    values[::13] *= 1e12
    x = in_browser(lambda: (tw.tensor(values).sin(), tw.tensor(values).fmod(0.37)))
    np.testing.assert_allclose(x[0], np.sin(values.astype("float64")), rtol=5e-7)
    np.testing.assert_array_equal(x[1], np.fmod(values, np.float32(0.37)))


def test_a_linked_program_replays_and_holds_no_arena(in_browser):
    def work():
        size = 100_001
        source, result = tw.arange(size + 2), tw.zeros(size, dtype=tw.int64)
        kernel = kernels.Map(
            (operand(0, tw.int64) + scalar(0, tw.int64) + cast(scalar(1, tw.float32), tw.int64),)
        )
        plan = dispatch.plan_for(kernel, (result._layout,), (result._layout,))
        chain = [(0, 2), *[(buffer, 0) for buffer in range(2, 41)], (1, 0)]
        steps = [Step(plan, (after, before), (1, 0)) for before, after in pairwise(chain)]
        program = Program(tuple(steps), (Buffer(tw.int64, size),) * 41, 2, (3.0,))
        before, found = wasm_info()["memory_bytes"], []
        replays = [backend_of(source.device).link(program) for _ in range(50)]
        for number, replay in enumerate(replays):
            replay([source._storage, result._storage], [-(2**40) * number])
            found.append(result[-1].item())
        return found, wasm_info()["memory_bytes"] - before, before

    found, growth, before = in_browser(work)
    assert found == [100_002 + 40 * (3 - 2**40 * number) for number in range(50)]
    assert growth <= max(8 * MEGABYTE, before // 4)
