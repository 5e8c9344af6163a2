"""Prints tensorweb's times beside its peers', as a Markdown table."""

from __future__ import annotations

import argparse
import sys
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks.chart import draw_chart
from benchmarks.contenders import open_python
from benchmarks.first_visit import print_first_visit
from benchmarks.measure import Timing, measure
from benchmarks.workloads import WORKLOADS, Workload
from tensorweb.host import script
from tensorweb.host.browser import BrowserPage, open_chromium

HEADER = """| Work | ms | Peer | ms | Speed-up | Target | First result, ms |
|---|--:|---|--:|--:|--:|--:|"""
TIME_IMPORTS = """
from time import perf_counter
start = perf_counter(); import numpy; middle = perf_counter(); import tensorweb
__import__("builtins").import_times = [1000 * (middle - start), 1000 * (perf_counter() - middle)]
"""


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def print_row(name: str, ours: Timing, peer: Timing) -> float:
    speed_up = peer.median / ours.median
    target = f"{peer.target}x{'' if speed_up >= peer.target else ' missed'}" if peer.target else ""
    library = peer.library + ("" if peer.is_right else " (wrong result)")
    cells = [name, _figure(ours.median), library, _figure(peer.median), f"{speed_up:.2f}x"]
    print(
        "|", " | ".join([*cells, target, f"{ours.first:.0f} / {peer.first:.0f}"]), "|", flush=True
    )
    return speed_up


def time_imports(browser: Any) -> None:
    times = []
    for _ in range(3):
        with BrowserPage(browser, setup=TIME_IMPORTS) as page:
            times.append(page.run("import_times"))
    numpy, ours = map(median, zip(*times, strict=True))
    print_row("import, from source", Timing("", ours, ours, None), Timing("numpy", numpy, numpy, 2))


def run_section(browser: Any, workloads: list[Workload], seconds: float) -> list[tuple[str, float]]:
    """Time workloads of one device and thread count, and give each row's label and speed-up."""
    device, threads = workloads[0].device, workloads[0].threads
    groups: dict[str, list[float]] = {}
    bars = []
    with open_python(browser, device, threads) as shared:
        facts = shared.run(f"tensorweb.info()[{device!r}]")
        detail = facts.get("renderer") or f"{facts['simd']} SIMD, threads: {facts['threads']}"
        print(f"\n{device} ({detail}) in Chromium {browser.version}\n\n{HEADER}", flush=True)
        for workload in workloads:
            fresh = open_python(browser, device, threads) if workload.is_cold else None
            with fresh or nullcontext(shared) as page:
                ours, *peers = measure(browser, page, workload, seconds)
            for peer in peers:
                speed_up = print_row(workload.name, ours, peer)
                if workload.group:
                    groups.setdefault(workload.group, []).append(speed_up)
                elif peer.target and peer.target > 1.2:
                    bars.append((f"{device}: {workload.name}, against {peer.library}", speed_up))
    for group, speed_ups in groups.items():
        print(f"| {group}, geometric mean | | | | {geometric_mean(speed_ups):.2f}x | | |")
    return bars if threads == 1 else []


def main() -> None:
    parser = argparse.ArgumentParser(prog="./build_pyodide.sh bench", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="words, one of which is in the name"
    )
    parser.add_argument("--device", choices=["wasm", "webgl"])
    parser.add_argument("--threads", type=int, choices=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="of timed calls for each library")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speed-ups in")
    parser.add_argument(
        "--sweep",
        nargs=argparse.REMAINDER,
        help="time every family of operations beside numpy; what follows goes to sweep.py",
    )
    options = parser.parse_args()
    if options.sweep is not None:
        sys.exit(
            script.run(Path(__file__).with_name("sweep.py"), options.sweep, [], isolated=False)
        )

    def is_chosen(name: str, device: str, threads: int) -> bool:
        is_named = any(word.lower() in name.lower() for word in options.only)
        return is_named and options.device in (None, device) and options.threads in (None, threads)

    bars = []
    chosen = [workload for workload in WORKLOADS if is_chosen(*workload[:3])]
    with open_chromium() as browser:
        for _, section in groupby(chosen, lambda workload: workload[1:3]):
            bars += run_section(browser, list(section), options.seconds)
        if is_chosen("import", "wasm", 1):
            print(f"\n{HEADER}")
            time_imports(browser)
        if is_chosen("visit", "wasm", 1):
            print_first_visit(browser)
    if options.chart:
        options.chart.write_text(draw_chart(bars))


main()
