"""Runs each file of the case table everywhere, against PyTorch. See tests/table.py."""

from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import torch

import tensorweb as tw
from tests.backends.shader_rules import check_shaders
from tests.table import cases_in, compare, outcome, outcomes

TESTS = Path(__file__).parent
FILES = sorted(path.stem for path in (TESTS / "cases").glob("*.py"))

# Pages with the shaders that real GPUs get. Other pages have those that suit SwiftShader.
LARGE_GPU = {"TENSORWEB_SOFTWARE_TUNING": "0"}
SMALL_GPU = LARGE_GPU | {"TENSORWEB_MAX_TEXTURE_SIZE": "2048", "TENSORWEB_MAX_DRAW_BUFFERS": "4"}

# For each target: its device, and the options of its page.
TARGETS = {
    "desktop": ("cpu", None),
    "cpu": ("cpu", {}),
    "wasm": ("wasm", {}),
    "strict_simd": ("wasm", {"env": {"TENSORWEB_RELAXED_SIMD": "0"}}),
    "webgl": ("webgl", {}),
    "small_gpu": ("webgl", {"env": SMALL_GPU}),
    "compiled_on_host": ("cpu", None),
    "compiled_simd": ("wasm", {}),
    "compiled_gpu": ("webgl", {"env": SMALL_GPU}),
}


def run_file(root, *arguments):
    import sys

    sys.path[:] = dict.fromkeys([*sys.path, root])
    return import_module("tests.table").outcomes(tw, *arguments)


@cache
def expected(case):
    return outcome(case, torch, "cpu")


def check_file(page, file, device, containing="", compiled=False):
    """Runs a file's cases in a page, or here if there is none, and compares them with PyTorch."""
    arguments = file, device, containing, compiled
    if page is None:
        actual = outcomes(tw, *arguments)
    else:
        page.mount(TESTS)
        actual = page(run_file, str(TESTS.parent), *arguments)

    failures = []
    for case in cases_in(file, device, containing):
        if device == "webgl" and "float64" in actual[case.name].get("text", ""):
            continue  # the one dtype that webgl refuses
        try:
            compare(actual[case.name], expected(case), case.tolerance)
        except AssertionError as error:
            failures.append(f"--- {case.name}\n{str(error).strip()[:900]}")
    if failures:
        pytest.fail(f"{len(failures)} cases differ\n" + "\n".join(failures[:25]), pytrace=False)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("target", TARGETS)
def test_cases(request, target, file):
    device, options = TARGETS[target]
    page = None if options is None else request.getfixturevalue("shared_page")(**options)
    containing = request.config.getoption("--case")
    check_file(page, file, device, containing, target.startswith("compiled"))
    if device == "webgl":
        check_shaders(page)
