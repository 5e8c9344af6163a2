"""Convolutions, pools and their gradients in the browser, with random windows and strides."""

import pytest

import tensorweb as tw
from tests.backends import fuzz_images
from tests.backends.fuzz import run_trials
from tests.test_cases import LARGE_GPU

# For each target: its device, the options of its page, and its trials of each kernel.
TARGETS = {
    "relaxed-simd": ("wasm", {}, 80),
    "plain-simd": ("wasm", {"env": {"TENSORWEB_RELAXED_SIMD": "0"}}, 25),
    "threads": ("wasm", {"isolated": True, "threads": 3}, 25),
    "webgl": ("webgl", {"env": LARGE_GPU}, 12),
}
KERNELS = [name.removeprefix("fuzz_") for name in vars(fuzz_images) if name.startswith("fuzz_")]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("target", TARGETS)
def test_random_kernels_agree_with_numpy(shared_page, target, kernel, full):
    device, options, count = TARGETS[target]
    count *= 10 if full else 1
    first = 1_000_000 * list(TARGETS).index(target)
    trial, seeds = getattr(fuzz_images, f"fuzz_{kernel}"), range(first, first + count)
    failures, accepted = shared_page(**options)(run_trials, trial, device, seeds)
    assert not failures, f"{len(failures)} of {count} failed:\n" + "\n".join(failures[:5])
    assert accepted > count // 4


def test_windows_may_outnumber_the_elements_that_a_tensor_can_have(in_browser):
    def gradients():
        image = tw.ones(1, 2, 70_000, requires_grad=True)
        weights = tw.ones(2, 2, 16_500, requires_grad=True)
        result = tw.nn.functional.conv1d(image, weights, padding=8249)
        result.sum().backward()
        return result.max().item(), image.grad.max().item(), weights.grad.max().item()

    assert in_browser(gradients) == (33_000, 33_000, 69_999)


def bytes_beside_packed_weights(device):
    before = tw.memory_allocated(device)
    x, weight = tw.ones(1, 32, 16, 16, device=device), tw.ones(32, 32, 3, 3, device=device)
    for _ in range(3):
        tw.conv2d(x, weight, padding=1)
    assert weight._storage.derived
    assert tw.memory_allocated(device) - before == x.nbytes + weight.nbytes


@pytest.mark.parametrize("device", ["wasm", "webgl"])
def test_packed_weights_are_not_counted_as_tensors(in_browser, device):
    in_browser(bytes_beside_packed_weights, device)
