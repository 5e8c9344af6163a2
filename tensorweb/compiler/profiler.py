"""`tw.profile()`: which kernels and transfers a block of code ran, and how long they took."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.dispatch import Watcher
from tensorweb.backends.interface import Plan, backend_of
from tensorweb.core.devices import CPU, Device
from tensorweb.core.storage import Array, Storage


class Row(NamedTuple):
    """All the events of one kind on one device, for operands of one shape."""

    kind: str  # "kernel", "transfer" or "host"
    name: str
    device: str
    shapes: str
    calls: int
    milliseconds: float


class profile(Watcher):
    """Times each kernel and transfer in a `with` block, and prints as a table.

    The device finishes each kernel before the next starts, so the block runs slower than usual.
    """

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str, str, str], tuple[int, float]] = {}

    def __enter__(self) -> profile:
        self._outer, self._is_open = dispatch.watcher(), True
        dispatch.install(self)
        return self

    def __exit__(self, *error: Any) -> None:
        # Blocks in tasks that interleave may end in any order.
        self._is_open = False
        while isinstance(current := dispatch.watcher(), profile) and not current._is_open:
            dispatch.install(current._outer)

    def _time(
        self, kind: str, name: str, device: Device, shapes: str, action: Callable[[], Any]
    ) -> Any:
        backend = backend_of(device)
        backend.synchronize()
        start = perf_counter()
        result = dispatch.watched_by(self._outer, action)
        backend.synchronize()
        elapsed = (perf_counter() - start) * 1000
        calls, total = self._totals.get((kind, name, device.type, shapes), (0, 0.0))
        self._totals[kind, name, device.type, shapes] = (calls + 1, total + elapsed)
        return result

    def launch(self, plan: Plan, operands: tuple[Any, ...]) -> None:
        main = plan.inputs[: getattr(plan.kernel, "arity", 0)]
        shapes = " ".join(str(list(layout.shape)) for layout in main or plan.outputs[:1])
        name, device = type(plan.kernel).__name__, plan.outputs[0].device
        self._time("kernel", name, device, shapes, lambda: self._outer.launch(plan, operands))

    def upload(self, values: np.ndarray, device: Device) -> Storage:
        shapes = str([values.size])
        return self._time(
            "transfer", "upload", device, shapes, lambda: self._outer.upload(values, device)
        )

    def download(self, array: Array) -> np.ndarray:
        device, shapes = array._layout.device, str(list(array._layout.shape))
        return self._time(
            "transfer", "download", device, shapes, lambda: self._outer.download(array)
        )

    def host_trip(self, name: str) -> None:
        self._time("host", name, CPU, "", lambda: self._outer.host_trip(name))

    @property
    def rows(self) -> list[Row]:
        """What ran, the most time first."""
        rows = [Row(*key, *totals) for key, totals in self._totals.items()]
        return sorted(rows, key=lambda row: -row.milliseconds)

    def table(self, most_rows: int | None = 30) -> str:
        """The rows that took the most time, and every trip through the host."""
        rows = self.rows
        shown = [
            row
            for at, row in enumerate(rows)
            if most_rows is None or at < most_rows or row.kind == "host"
        ]
        cells = [("name", "device", "shapes", "calls", "ms")]
        for kind, name, device, shapes, calls, milliseconds in shown:
            label = f"{name} (through the host)" if kind == "host" else name
            cells.append((label, device, shapes, str(calls), f"{milliseconds:.3f}"))
        hidden = f"{len(rows) - len(shown)} rows not shown" if len(rows) > len(shown) else ""
        calls, total = sum(row.calls for row in rows), sum(row.milliseconds for row in rows)
        cells.append(("total", "", hidden, str(calls), f"{total:.3f}"))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join(
            "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(line, "<<<>>", widths))
            for line in cells
        )

    __repr__ = table
