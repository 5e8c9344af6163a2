"""Seeded random kernels on images, against loops over taps in numpy. This code runs in the page."""

import itertools

import numpy as np

from tensorweb.backends import kernels
from tensorweb.core import dtypes
from tensorweb.formula.expression import cast
from tests.backends.fuzz import seen


def random_window(trial, batch):
    """A window, the size of an image, and how many windows fit along each of its axes."""
    rank = trial.pick(1, 2, 2, 2, 2, 3)
    usual = trial.pick(None, None, (3, 1, 1), (3, 1, 1), (3, 2, 1), (1, 1, 1), (5, 1, 1), (2, 2, 1))
    lengths = {1: (1, 9, 50, 300), 2: (1, 3, 4, 7, 8, 13, 14, 15, 29), 3: (1, 2, 5, 8)}[rank]
    axes = [(1, 1, 0, 1, 1, 1)] * (rank == 1)  # operations show one axis as the second of two
    for _ in range(rank):
        size, stride, dilation = usual or (
            trial.pick(1, 2, 3, 4, *[7, 8] * (rank < 3)),
            trial.pick(1, 1, 2, 3),
            trial.pick(1, 1, 2, 3),
        )
        reach = (size - 1) * dilation + 1
        before = trial.pick(0, reach // 2, reach // 2, trial.pick(1, reach))
        after = trial.pick(before, before, 0)
        length = max(trial.pick(*lengths[: 7 if batch > 1 else None]), reach - before - after)
        count = (length + before + after - reach) // stride + 1
        axes.append((size, stride, before, dilation, length, count))
    *window, lengths, counts = zip(*axes)
    return kernels.Window(*window), lengths, counts


def meetings(window, lengths, counts):
    """For each tap: its index, the windows in which it lies inside the image, and where it does."""
    for tap in itertools.product(*map(range, window.size)):
        windows, pixels = [], []
        for at, stride, before, gap, length, count in zip(tap, *window[1:], lengths, counts):
            places = np.arange(count) * stride - before + at * gap
            inside = (places >= 0) & (places < length)
            windows.append(np.flatnonzero(inside))
            pixels.append(places[inside])
        yield (..., *tap), (..., *np.ix_(*windows)), (..., *np.ix_(*pixels))


def image(trial, dtype, shape, style="small", written=False):
    """Channels-last, or else as any other array."""
    strides = None
    if trial.pick(True, False):
        strides = np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), np.int8), -1, 1).strides
    return trial.array(dtype, shape, style, written, strides)


def check(trial, make_kernel, inputs, result, tolerance=0.0):
    """On `cpu`, a Map puts numpy's `result` through the tail."""
    dtype = dtypes.from_numpy(inputs[0][0].dtype)
    tail, extras = trial.tail(dtype.compute, result.shape)
    tail = cast(tail, dtype)
    expected = result.astype(dtype.compute.numpy).flatten(), result.shape, None, 0
    output = image(trial, dtype, result.shape, written=True)
    reference = kernels.Map((tail,)), [expected, *extras]
    return trial.check(make_kernel(tail), [output], inputs + extras, tolerance, reference)


def fuzz_convolution(trial, unknown="output"):
    """Of the image, the weights and the output, two are given and the `unknown` is computed."""
    batch, dtype = trial.pick(1, 1, 2, 3), trial.pick(dtypes.float32, trial.pick(*trial.floats))
    window, lengths, counts = random_window(trial, batch)
    groups, channels, made = trial.pick(
        (1, trial.pick(1, 1, 3, 4, 9), trial.pick(1, 3, 4, 5, 8, 16, 20)),
        (1, trial.pick(16, 19, 40), trial.pick(9, 16, 33, 70)),
        (trial.pick(2, 3), trial.pick(1, 4, 5), trial.pick(1, 2, 9)),
        (trial.pick(3, 4, 7, 8, 35, 390 if batch == 1 and len(lengths) == 2 else 64), 1, 1),
    )
    arrays = {
        "output": image(trial, dtype, (batch, groups * made, *counts), "signs"),
        "image": image(trial, dtype, (batch, groups * channels, *lengths), "signs"),
        "weights": trial.array(dtype, (groups * made, channels, *window.size), "signs"),
    }
    y, x, w = (seen(array).astype(np.float64) for array in arrays.values())
    result = {"output": y, "image": x, "weights": w}[unknown]
    shape, result = result.shape, np.zeros(result.size)
    y, x = (each.reshape(batch, groups, -1, *each.shape[2:]) for each in (y, x))
    w = w.reshape(groups, made, channels, *window.size)
    result = result.reshape({"output": y, "image": x, "weights": w}[unknown].shape)
    for tap, windows, pixels in meetings(window, lengths, counts):
        if unknown == "output":
            result[windows] += np.einsum("ngc...,goc->ngo...", x[pixels], w[tap])
        elif unknown == "image":
            result[pixels] += np.einsum("ngo...,goc->ngc...", y[windows], w[tap])
        else:
            rest = "xyz"[: len(counts)]
            result[tap] = np.einsum(f"ngo{rest},ngc{rest}->goc", y[windows], x[pixels])
    kernel = {
        "output": kernels.Convolution,
        "image": kernels.ConvolutionInputGradient,
        "weights": kernels.ConvolutionWeightGradient,
    }[unknown]
    del arrays[unknown]
    # Sums of signs are exact, but for the rounding in Winograd's transforms.
    tolerance = 1e-3 if min(channels, made) >= 8 and max(channels, made) >= 16 else 0
    make = lambda tail: kernel(window, groups, tail)  # noqa: E731
    return check(trial, make, [*arrays.values()], result.reshape(shape), tolerance)


def fuzz_convolution_input_gradient(trial):
    return fuzz_convolution(trial, "image")


def fuzz_convolution_weight_gradient(trial):
    return fuzz_convolution(trial, "weights")


def fuzz_pool(trial):
    planes = trial.pick(1, 2), trial.pick(1, 3, 4, 6, 35)
    window, lengths, counts = random_window(trial, planes[0])
    dtype = trial.pick(dtypes.float32, trial.pick(*trial.floats, dtypes.uint8, dtypes.int64))
    combine = trial.pick("max", "sum")
    source = image(trial, dtype, planes + lengths, "wild" if combine == "max" else "small")
    start = kernels.identity_of(combine, dtype.compute).value
    result = np.full(planes + counts, start, dtype.compute.numpy)
    for _, windows, pixels in meetings(window, lengths, counts):
        step = np.maximum if combine == "max" else np.add
        result[windows] = step(result[windows], seen(source)[pixels])
    return check(trial, lambda tail: kernels.Pool(window, combine, tail), [source], result)


def fuzz_max_pool_gradient(trial):
    planes = trial.pick(1, 2), trial.pick(1, 3, 4, 6, 9)
    window, lengths, counts = random_window(trial, planes[0])
    dtype = trial.pick(dtypes.float32, trial.pick(*trial.floats))
    gradient = image(trial, dtype, planes + counts)
    source = image(trial, dtype, planes + lengths, trial.pick("small", "wild"))
    best, winner = np.full(planes + counts, -np.inf), np.full(planes + counts, -1)
    taps = list(enumerate(meetings(window, lengths, counts)))
    for number, (_, windows, pixels) in taps:
        values = seen(source)[pixels]
        wins = (values > best[windows]) | np.isnan(values) | (winner[windows] < 0)
        best[windows] = np.where(wins, values, best[windows])
        winner[windows] = np.where(wins, number, winner[windows])
    result = np.zeros(planes + lengths)
    for number, (_, windows, pixels) in taps:
        result[pixels] += seen(gradient)[windows] * (winner[windows] == number)
    inputs = [gradient, source]
    return check(trial, lambda tail: kernels.MaxPoolGradient(window, tail), inputs, result)
