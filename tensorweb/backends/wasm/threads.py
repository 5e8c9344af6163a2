"""Starting the pool of worker threads. What they do once started is in `scheduler`."""

from __future__ import annotations

from operator import index

from tensorweb.backends.wasm.machine import machine
from tensorweb.core.bridge import IN_PYODIDE, bridge_url

_MOST_BY_DEFAULT = 8  # beyond this, the memory bus and not the cores sets the pace
_MOST_THREADS = 64


async def start_threads(n: int | None = None) -> int:
    """Run `wasm` kernels on `n` threads, by default one for each core up to eight.

    Returns the count in use. That is 1 unless the page is cross-origin isolated, and `info()` then
    says why. Call it again to change the count.
    """
    if n is not None and not 1 <= index(n) <= _MOST_THREADS:
        raise ValueError(f"start_threads() takes 1 to {_MOST_THREADS} threads, not {n}")
    if not IN_PYODIDE or not machine().can_start_workers:
        return 1
    from pyodide.ffi import JsException

    host = machine()
    wanted = min(host.engine.cores, _MOST_BY_DEFAULT) if n is None else index(n)
    started = host.workers
    host.workers = max(started, wanted - 1)
    try:
        host.provide()
    except BaseException:
        host.workers = started
        raise
    try:
        await host.engine.startWorkers(host.workers, bridge_url("wasm"))
    except JsException as error:
        host.dismiss_workers(f"a worker could not start: {error}")
    else:
        host.employ(wanted, "" if wanted > 1 else "one thread was asked for, or there is one core")
    return host.threads
