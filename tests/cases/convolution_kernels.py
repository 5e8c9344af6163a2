"""Convolutions and pools on both sides of each change of method on wasm, in both layouts."""

import numpy as np

from tests.table import Case, floats

# The image's shape, the weights' shape, and the options.
CONVOLUTIONS = {
    "Winograd, two blocks": ((2, 16, 17, 18), (40, 16, 3, 3), {"padding": 1}),
    "Winograd, odd channels": ((1, 19, 9, 13), (9, 19, 3, 3), {"padding": (2, 0)}),
    "Winograd, fewest patches": ((1, 16, 7, 7), (16, 16, 3, 3), {"padding": 1}),
    "too few patches for Winograd": ((3, 16, 4, 4), (16, 16, 3, 3), {"padding": 1}),
    "too few channels for Winograd": ((1, 15, 8, 8), (7, 15, 3, 3), {"padding": 1}),
    "stem": ((1, 3, 23, 30), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
    "two passes": ((1, 120, 5, 5), (8, 120, 3, 3), {"stride": 2}),
    "four outputs": ((1, 5, 9, 9), (4, 5, 5, 5), {"padding": 2}),
    "1x1, least plane": ((2, 12, 4, 4), (24, 12, 1, 1), {}),
    "1x1, smaller plane": ((2, 12, 3, 5), (24, 12, 1, 1), {}),
    "1x1, one pixel": ((4, 40, 1, 1), (10, 20, 1, 1), {"groups": 2}),
    "1x1, strided": ((1, 8, 9, 9), (16, 8, 1, 1), {"stride": 2}),
    "depthwise, whole strips": ((1, 8, 5, 14), (8, 1, 3, 3), {"groups": 8, "padding": 1}),
    "depthwise, ragged": ((2, 7, 9, 17), (7, 1, 5, 5), {"groups": 7, "stride": 2, "padding": 2}),
    "depthwise, wide window": ((1, 4, 3, 30), (4, 1, 2, 8), {"groups": 4, "dilation": (1, 2)}),
    "depthwise, two blocks": ((1, 388, 2, 4), (388, 1, 3, 3), {"groups": 388, "padding": 1}),
    "filter of each colour": ((1, 3, 12, 21), (3, 1, 3, 5), {"groups": 3, "padding": 1}),
    "filters of a grey image": ((2, 1, 12, 21), (2, 1, 3, 3), {}),
}


def layouts(torch, image):
    return image, image.contiguous(memory_format=torch.channels_last)


def convolving(options):
    def convolve(torch, image, weights, bias):
        conv2d = torch.nn.functional.conv2d
        return [conv2d(x, weights, bias, **options) for x in layouts(torch, image)]

    return convolve


def pool(torch, image):
    functional = torch.nn.functional
    pools = functional.max_pool2d, functional.avg_pool2d
    return [each(x, 3, 2, 1) for each in pools for x in layouts(torch, image)]


def small(*shape):
    return floats(*shape, low=-1, high=1)


def spoilt(count, *shape, dtype="float32"):
    """With so many infinities and NaNs."""

    def make(random):
        values = small(*shape)(random)
        values.flat[random.choice(values.size, count)] = random.choice(
            [np.inf, -np.inf, np.nan], count
        )
        return values.astype(dtype)

    return make


CASES = [
    *[
        Case(
            f"Winograd, special values in the {name}",
            convolving({"padding": padding}),
            spoilt(in_image, 3, 17, 21, 18, dtype=dtype),
            spoilt(in_weights, 43, 17, 3, 3, dtype=dtype),
            spoilt(0, 43, dtype=dtype),
            order=0,
            tolerance=2e-4 if dtype == "float32" else 2e-2,
            devices=["wasm"],
        )
        for name, in_image, in_weights, padding, dtype in [
            ("image", 40, 0, (1, 2), "float32"),
            ("weights", 0, 5, 0, "float32"),
            ("halves", 20, 0, 1, "float16"),
        ]
    ],
    *[
        Case(
            name,
            convolving(options),
            small(*x),
            small(*w),
            small(w[0]),
            tolerance=2e-4,
            devices=["wasm"],
        )
        for name, (x, w, options) in CONVOLUTIONS.items()
    ],
    *[
        Case(f"pools of {shape}", pool, floats(*shape), devices=["wasm"])
        for shape in [(1, 8, 6, 14), (2, 3, 9, 17), (1, 70, 5, 8)]
    ],
]
