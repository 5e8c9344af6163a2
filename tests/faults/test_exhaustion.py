"""Too large a tensor or a full memory gives an error with sizes, and work goes on."""

import asyncio

import numpy as np

import tensorweb as tw
from tensorweb.backends import dispatch

MEGABYTE = 2**20


def refusal(action):
    try:
        action()
    except tw.OutOfMemoryError as error:
        return str(error)
    return "no error"


def test_too_large_a_result(in_browser, device):
    def work():
        with tw.device(device):
            row = tw.ones(1).expand(70_000)
            actions = [
                lambda: tw.zeros(70_000, 70_000),
                lambda: row[:, None] + row,
                lambda: row[:, None] @ row[None],
                lambda: row.repeat(70_000),
                lambda: row.repeat_interleave(row.long() * 70_000),
                lambda: tw.arange(70_000**2),
                lambda: tw.nn.functional.one_hot(row.long(), 70_000),
            ]
            large = tw.ones(1).expand(2**31 - 1)  # within the count, but not within the memory
            return [*map(refusal, actions)], refusal(large.clone), row.sum().item()

    messages, too_many_bytes, after = in_browser(work)
    assert all("4,900,000,000" in text and "2,147,483,647" in text for text in messages), messages
    assert device in too_many_bytes
    assert "8,589,934,5" in too_many_bytes or "2,147,483,647" in too_many_bytes
    assert after == 70_000


def test_a_product_makes_no_temporary_of_all_its_terms(in_browser, device):
    def work():
        sizes = []

        class Measuring(dispatch.Watcher):
            def allocate(self, layout):
                sizes.append(layout.size)
                return super().allocate(layout)

        a, b = (tw.ones(128, 128, device=device, requires_grad=True) for _ in range(2))
        dispatch.watched_by(Measuring(), lambda: (a @ b).sum().backward())
        return max(sizes), a.grad[0, 0].item()

    largest, gradient = in_browser(work)
    assert largest <= 4 * 128**2
    assert gradient == 128


def test_training_goes_on_after_memory_ran_out_in_a_step(fresh_page):
    def work(device):
        tw.set_default_device(device)
        fill = tw.empty if device == "wasm" else tw.zeros  # a texture is made on the first write
        x, weight = tw.ones(2**16), tw.zeros(2**16, requires_grad=True)

        def step(x):
            weight.grad = None
            (x * weight).exp().cumsum(0).sum().backward()

        def failures_of(form):
            ballast, count = [], 0
            for size in (2**28, 2**22, 2**19, 2**16):
                refusal(lambda size=size: ballast.extend(fill(size) for _ in range(999)))
            for _ in range(3):
                while refusal(lambda: form(x)) != "no error":
                    ballast.pop()
                    count += 1
                assert weight.grad.numpy()[-3:].tolist() == [3, 2, 1]
            return count

        return failures_of(step), failures_of(tw.compile(step))

    page = fresh_page(env={"TENSORWEB_MAX_GPU_BYTES": str(2**24)})
    for device in ("wasm", "webgl"):
        assert min(page(work, device)) > 0


def test_a_growing_and_then_full_python_heap(fresh_page):
    async def work():
        values = np.arange(5000, dtype="float32")
        tensors = [tw.tensor(values, device=name) for name in ("cpu", "wasm", "webgl")]
        doubles = [tw.compile(lambda x: x * 2) for _ in tensors]
        large = [tw.ones(1, device=x.device).expand(72 * MEGABYTE) for x in tensors[:2]]

        def check():
            for x, double in zip(tensors, doubles, strict=True):
                high = tw.tensor(values.repeat(200), device=x.device)  # too large for a low gap
                np.testing.assert_array_equal(high.numpy()[::200], values)
                np.testing.assert_array_equal(double(x).numpy(), values * 2)

        check()
        pending = asyncio.gather(*[x.numpy_async() for x in tensors])
        await asyncio.sleep(0)
        ballast = [np.empty(128 * MEGABYTE, "uint8") for _ in range(17)]
        np.testing.assert_array_equal(await pending, [values] * 3)
        check()
        try:
            while True:
                ballast.append(np.empty(128 * MEGABYTE, "uint8"))
        except MemoryError:
            ballast.pop()
        whole = tw.empty(28 * MEGABYTE, device="cpu")
        actions = [large[0].clone, large[1].numpy, whole.sinc_]
        messages = [*map(refusal, actions)]
        del whole, actions
        check()
        return messages

    messages = fresh_page()(work)
    assert all("bytes" in text and "4 GiB" in text for text in messages), messages
