"""What the demos' Python shares: elements, events, background jobs, downloads and failures."""

import asyncio
import json
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import js
import shell
from pyodide.code import eval_code_async
from pyodide.ffi import create_proxy, to_js

import tensorweb as tw

Handler = Callable[..., Any]

one, say = shell.one, shell.say
_tasks: set[asyncio.Task[None]] = set()  # the event loop itself keeps no task alive
_job: asyncio.Task[None] | None = None
_turn = asyncio.Lock()


def device() -> str:
    """The name of the device that the visitor has picked."""
    return shell.picker.value


def explain(error: Exception) -> str:
    """An error in words for the visitor. Its traceback goes to the browser's console."""
    js.console.warn("".join(traceback.format_exception(error)))
    return str(error) or type(error).__name__


def _start(function: Handler, *arguments: Any) -> asyncio.Task[None]:
    async def call() -> None:
        try:
            if isinstance(result := function(*arguments), Awaitable):
                await result
        except Exception as error:
            shell.showFailure(explain(error))

    def finish(task: asyncio.Task[None]) -> None:
        _tasks.remove(task)
        one("main").ariaBusy = str(bool(_tasks)).lower()

    task = asyncio.create_task(call())
    task.add_done_callback(finish)
    _tasks.add(task)
    one("main").ariaBusy = "true"
    return task


def _listener(handler: Handler) -> Any:
    def listen(argument: Any) -> None:
        shell.showFailure("")
        _start(handler, argument)

    return create_proxy(listen)


def on(target: Any, event: str, handler: Handler) -> None:
    """Calls `handler(event)`, plain or async, for an element or for all that a selector finds."""
    for found in js.document.querySelectorAll(target) if isinstance(target, str) else [target]:
        found.addEventListener(event, _listener(handler))


def on_files(target: Any, handler: Handler) -> None:
    """Calls `handler(files)` when files are chosen with an input, or dropped for it."""
    shell.onFiles(one(target) if isinstance(target, str) else target, _listener(handler))


def job(function: Callable[[], Awaitable[None]]) -> Handler:
    """Makes an async function into a handler that runs in place of the page's current job."""

    async def in_turn() -> None:
        async with _turn:  # the job before this one finishes its `finally` blocks first
            await function()

    def replace(event: Any = None) -> None:
        global _job
        cancel_job()
        _job = _start(in_turn)

    return replace


def cancel_job() -> None:
    if _job:
        _job.cancel()


async def breathe() -> None:
    """Lets the browser paint and take input, in the middle of long work."""
    # Pyodide runs shorter sleeps without a timer, as tasks that crowd out the page's own.
    await asyncio.sleep(0.004)


def progress(text: str, done: int = 0, total: int | None = None) -> None:
    shell.showProgress(text, done, total)


async def download(address: str) -> str:
    """`tw.download`, with its progress on view."""
    text = f"Downloading {PurePosixPath(address).name}…"
    path = await tw.download(address, lambda done, total: progress(text, done, total))
    say("")
    return path


def save(name: str, content: bytes) -> None:
    shell.save(name, to_js(content))


def show_timing(amount: float, unit: str) -> None:
    shell.showTiming(f"{amount:.{1 if amount < 100 else 0}f} {unit} on {device()}")


@contextmanager
def timed(what: str) -> Iterator[None]:
    """Shows how long the block takes. It should read its result, as the GPU runs behind."""
    start = time.perf_counter()
    yield
    show_timing((time.perf_counter() - start) * 1000, f"ms {what}")


def show_best(
    selector: str, labels: list[str], scores: Iterable[float], count: int = 5, percent: bool = True
) -> None:
    """Draws the labels that have the highest scores, as bars."""
    rows = sorted(zip(labels, map(float, scores)), key=lambda row: -row[1])[:count]
    one(selector).replaceChildren(shell.bars(to_js(rows), percent))


def show_lines(selector: str, **series: list[float]) -> None:
    one(selector).replaceChildren(shell.lines(to_js(list(series.items()))))


def add_copy(template: str, parent: str) -> Any:
    """Appends a copy of a `<template>`'s element to a parent, and returns it."""
    return one(parent).appendChild(one(template).content.firstElementChild.cloneNode(True))


async def run(source: str, name: str) -> str:
    """Runs a page's script. Returns why it failed, or ""."""
    shell.offerDevices(js.JSON.parse(json.dumps(tw.info())))
    say("")
    try:
        await eval_code_async(source, {"__name__": "__main__"}, filename=name)
    except Exception as error:
        return explain(error)
    return ""
