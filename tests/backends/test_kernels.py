"""Random kernels with random dtypes, shapes and strides: each browser device against `cpu`."""

import pytest

from tensorweb.backends import kernels
from tests.backends import fuzz
from tests.backends.fuzz import run_trials
from tests.backends.shader_rules import check_shaders
from tests.test_cases import SMALL_GPU

# For each target: its device, the options of its page, and its trials of each kernel.
TARGETS = {
    "wasm": ("wasm", {}, 150),
    "wasm-plain-simd": ("wasm", {"env": {"TENSORWEB_RELAXED_SIMD": "0"}}, 40),
    "wasm-threads": ("wasm", {"isolated": True, "threads": 3}, 40),
    "webgl": ("webgl", {"env": SMALL_GPU}, 25),
}
KERNELS = ["Map", "Reduce", "Matmul", "Gather", "Scatter", "Scan", "Sort", "Softmax", "Normalize"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_kernels_agree_with_cpu(shared_page, target, kernel, full):
    device, options, count = TARGETS[target]
    count *= (3 if kernel == "Map" else 1) * (20 if full else 1)
    first = 1_000_000 * list(TARGETS).index(target)
    trial = getattr(fuzz, f"fuzz_{kernel.lower()}")
    failures, accepted = shared_page(**options)(
        run_trials, trial, device, range(first, first + count)
    )
    assert not failures, f"{len(failures)} of {count} failed:\n" + "\n".join(failures[:5])
    if device == "webgl":
        check_shaders(shared_page(**options))
    if getattr(kernels, kernel) in kernels.FAMILIES:
        assert accepted == count
    elif device == "wasm":
        assert accepted > count // 5
