"""Tiled products on webgl against PyTorch: around tile edges, and on both sides of each switch.

The case table's tensors are so small that they all take the one-row shader.
"""

import numpy as np
import pytest
import torch

import tensorweb as tw
from tests.backends.shader_rules import check_shaders
from tests.test_cases import LARGE_GPU, SMALL_GPU

PAGES = {"swiftshader": {}, "small_gpu": {"env": SMALL_GPU}, "large_gpu": {"env": LARGE_GPU}}


def whole_numbers(seed, *shape):
    """Their sums are exact, so a tolerance hides no missing term."""
    return np.random.RandomState(seed).randint(-3, 4, shape).astype("float32")


def evaluate(library, device, function, arrays, gradients):
    tensors = [library.tensor(a, device=device, requires_grad=gradients) for a in arrays]
    result = function(library, *tensors)
    if not gradients:
        return [result]
    result.backward(library.tensor(whole_numbers(9, *result.shape), device=device).to(result.dtype))
    return [result.detach(), *[tensor.grad for tensor in tensors]]


def compare(page, function, arrays, gradients=False, tolerance=0.0):
    actual = page(lambda: evaluate(tw, "webgl", function, arrays, gradients))
    for got, wanted in zip(
        actual, evaluate(torch, "cpu", function, arrays, gradients), strict=True
    ):
        assert got.dtype == wanted.numpy().dtype
        bound = tolerance and tolerance * float(wanted.abs().max())
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound)


def in_turn(cases):
    """Each case on each page. Without --full, the pages take turns."""
    return [
        pytest.param(page, case, id=f"{name}, {page}", marks=[pytest.mark.full] * bool((i + j) % 3))
        for i, (name, case) in enumerate(cases.items())
        for j, page in enumerate(PAGES)
    ]


@pytest.fixture
def gpu(shared_page, which):
    page = shared_page(**PAGES[which])
    yield page
    check_shaders(page)


@pytest.mark.parametrize("which", PAGES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(32, 32, 32), (33, 32, 32), (64, 64, 64), (39, 41, 43), (1, 700, 90), (90, 701, 1)],
)
def test_matmul_in_every_transposition(gpu, rows, depth, columns):
    def products(library, a, b):
        lefts, rights = ([x, x.T.contiguous().T] for x in (a, b))
        return library.stack([left @ right for left in lefts for right in rights])

    compare(gpu, products, [whole_numbers(0, rows, depth), whole_numbers(1, depth, columns)])


PRODUCTS = {
    "batch": ((3, 2, 17, 24), (3, 2, 24, 20), lambda t, a, b: a @ b),
    "broadcast": ((3, 1, 18, 23), (4, 23, 9), lambda t, a, b: a @ b),
    "batch of rows": ((12, 1, 64), (12, 64, 50), lambda t, a, b: a @ b),
    "two rows": ((2, 300), (300, 80), lambda t, a, b: a @ b),
    "depth of three": ((150, 3), (3, 90), lambda t, a, b: a @ b),
    "outer": ((200, 1), (1, 201), lambda t, a, b: a @ b),
    "long sum": ((4, 70001), (70001, 3), lambda t, a, b: a @ b),
    "slices": ((50, 90), (45, 61), lambda t, a, b: a[1:, 1::2] @ b[:, 3:]),
    "bias": ((40, 36), (44, 36), lambda t, a, b: t.nn.functional.linear(a, b, b[:, 0])),
    "half": ((24, 3000), (3000, 8), lambda t, a, b: a.abs().half() @ b.abs().half()),
}


@pytest.mark.parametrize(("which", "case"), in_turn(PRODUCTS))
def test_matmul(gpu, case):
    left, right, function = case
    compare(gpu, function, [whole_numbers(0, *left), whole_numbers(1, *right)])


@pytest.mark.parametrize("which", PAGES)
def test_what_lies_beside_a_factor_stays_out_of_the_result(gpu):
    left, right = np.full((2, 48, 48), np.nan, "float32")
    left[:37, :41], right[:41, :35] = whole_numbers(0, 37, 41), whole_numbers(1, 41, 35)
    left[5, 5] = np.inf
    compare(gpu, lambda t, a, b: a[:37, :41] @ b[:41, :35], [left, right])


@pytest.mark.parametrize("which", ["large_gpu"])
@pytest.mark.parametrize("channels", [6, 48])
def test_kept_copies_follow_writes_to_the_weights(gpu, channels):
    def repeated(library, image, weights, matrix):
        results = []
        for _ in range(2):
            for _ in range(3):
                result = library.nn.functional.conv2d(image, weights).view(-1, 9) @ matrix
            results.append(result)
            weights.add_(1)
            matrix.add_(1)
        return library.stack(results)

    shapes = (1, channels, 14, 14), (channels, channels, 3, 3), (9, 99)
    compare(gpu, repeated, [whole_numbers(0, *shape) for shape in shapes], tolerance=1e-5)


# The image, the weights, and options.
CONVOLUTIONS = {
    "3x3": ((2, 8, 9, 17), (12, 8, 3, 3), {"padding": 1}),
    "odd channels, no padding": ((1, 7, 10, 11), (13, 7, 3, 3), {}),
    "one channel": ((4, 1, 14, 14), (16, 1, 3, 3), {"padding": 1}),
    "stem": ((1, 3, 21, 20), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    "stride": ((2, 8, 12, 13), (16, 8, 3, 3), {"stride": 2, "padding": 1}),
    "stride and dilation": ((2, 8, 15, 16), (8, 8, 3, 2), {"stride": (3, 2), "dilation": 2}),
    "1x1": ((2, 16, 6, 6), (40, 16, 1, 1), {}),
    "1x1, odd": ((1, 30, 7, 7), (25, 30, 1, 1), {}),
    "1x1, stride": ((1, 32, 9, 9), (48, 32, 1, 1), {"stride": 2}),
    "groups": ((2, 12, 8, 8), (10, 6, 3, 3), {"groups": 2, "padding": 1}),
    "depthwise": ((2, 20, 12, 12), (20, 1, 3, 3), {"groups": 20, "padding": 1}),
    "depthwise, stride": ((2, 18, 15, 15), (18, 1, 5, 5), {"groups": 18, "stride": 2}),
    "depthwise, doubled": (
        (2, 8, 12, 14),
        (16, 1, 3, 3),
        {"groups": 8, "dilation": 2, "padding": 2},
    ),
    "narrow, in a batch": ((9, 16, 2, 3), (16, 16, 3, 3), {"padding": 1}),
    "wide window": ((2, 8, 70), (8, 8, 9), {"padding": 4}),
    "window of ten": ((1, 1, 3500), (1, 1, 10), {"padding": 12}),
    "volume": ((1, 4, 5, 6, 7), (8, 4, 3, 3, 3), {"padding": 1}),
    "too few channels for Winograd": ((1, 47, 6, 5), (48, 47, 3, 3), {"padding": 1}),
    "too low for Winograd": ((1, 48, 5, 5), (48, 48, 3, 3), {"padding": 1}),
    "Winograd": ((2, 48, 7, 9), (52, 48, 3, 3), {"padding": 1}),
    "Winograd, odd": ((1, 49, 11, 9), (51, 49, 3, 2), {"stride": (1, 2)}),
    "Winograd, one column": ((1, 48, 6, 1), (48, 48, 3, 1), {"padding": (2, 0)}),
}


@pytest.mark.parametrize(("which", "case"), in_turn(CONVOLUTIONS))
def test_convolution_and_its_gradients(gpu, case):
    image, weights, options = case

    def convolve(library, image, weights):
        return getattr(library.nn.functional, f"conv{image.ndim - 2}d")(image, weights, **options)

    arrays = [whole_numbers(0, *image), whole_numbers(1, *weights)]
    compare(gpu, convolve, arrays, gradients=True, tolerance=1e-5)


def network(library, image, wide, depthwise, transposed, bias):
    functional = library.nn.functional
    image = functional.conv2d(image, wide, bias, padding=1).relu() + image
    image = functional.conv2d(image, depthwise, bias, padding=1, groups=48).clamp(-999, 999)
    image = functional.conv_transpose2d(functional.max_pool2d(image, 3, 2, 1), transposed, stride=2)
    return functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)


@pytest.mark.parametrize(
    ("which", "dtype"), in_turn({"float32": torch.float32, "float16": torch.float16})
)
def test_compiled_layers_with_tails_between_them(gpu, dtype):
    def run(library, *tensors):
        tensors = [tensor.to(getattr(library, name)) for tensor in tensors]
        if library.__name__ == "torch":
            return network(library, *tensors)
        compiled = library.compile(lambda image: network(library, image, *tensors[1:]))
        return [compiled(tensors[0]) for _ in range(2)][-1]

    name = str(dtype).removeprefix("torch.")
    shapes = (1, 48, 10, 12), (48, 48, 3, 3), (48, 1, 3, 3), (48, 8, 4, 4), (48,)
    arrays = [whole_numbers(seed, *shape) / 4 for seed, shape in enumerate(shapes)]
    compare(gpu, run, arrays, tolerance=max(1e-5, 2 * torch.finfo(dtype).eps))


@pytest.mark.parametrize("which", ["large_gpu"])
def test_compiled_training_transforms_the_weights_in_each_step(gpu):
    def train(library, image, weights):
        def step(image):
            result = library.nn.functional.conv2d(image, weights, padding=1)
            (gradient,) = library.autograd.grad((result * image).sum(), weights)
            weights.data.sub_(gradient / 64)
            return result.detach()

        weights.requires_grad_()
        run = step if library.__name__ == "torch" else library.compile(step)
        return library.stack([run(image) for _ in range(4)])

    arrays = [whole_numbers(0, 1, 48, 8, 8), whole_numbers(1, 48, 48, 3, 3)]
    compare(gpu, train, arrays, tolerance=1e-5)


@pytest.mark.parametrize("which", ["large_gpu"])
@pytest.mark.parametrize("size", [1024, 1025])
def test_pools_with_long_windows(gpu, size):
    def pools(library, signal):
        functional = library.nn.functional
        return functional.max_pool1d(signal, size, 700) + functional.avg_pool1d(signal, size, 700)

    compare(gpu, pools, [whole_numbers(0, 1, 3, 2500)], gradients=True, tolerance=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("which", ["small_gpu"])
@pytest.mark.parametrize("columns", [4, 5])
def test_a_product_that_nearly_fills_the_largest_texture(gpu, columns):
    def product(library, rows, right):
        return (rows.repeat(1_000_000, 1) @ right)[::299_999]

    compare(gpu, product, [whole_numbers(0, 3, 5), whole_numbers(1, 5, columns)])
