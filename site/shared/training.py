"""A training loop that leaves the page responsive, and draws its loss in `#chart`."""

import time
from collections.abc import AsyncIterator, Callable

import page

import tensorweb as tw

REDRAW_SECONDS = 0.1


async def steps(step: Callable[[], tw.Tensor], count: int) -> AsyncIterator[int]:
    """Calls `step`, which returns its loss, `count` times. Yields the number of each, from 1."""
    losses: list[float] = []
    drawn = 0.0
    page.progress("Compiling the training step…")
    for number in range(1, count + 1):
        await page.breathe()
        with page.timed("a step"):
            losses.append(float(await step().detach().numpy_async()))
        if time.perf_counter() > drawn + REDRAW_SECONDS or number == count:
            drawn = time.perf_counter()
            page.show_lines("#chart", loss=losses)
            page.progress("Training…", number, count)
            page.one("#loss").textContent = f"Step {number}: loss {losses[-1]:.3f}"
        yield number
    page.say("Finished.")


def _stop(event: object) -> None:
    page.cancel_job()
    page.say("Stopped.")


def connect(train: page.Handler) -> None:
    """Starts a training job, and gives it to the buttons and the device picker."""
    page.on("#train", "click", train)
    page.on("#device", "change", train)
    page.on("#stop", "click", _stop)
    train()
