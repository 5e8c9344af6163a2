"""Both sides of each switch in the webgl kernels, at sizes that small random cases do not reach."""

import numpy as np
import pytest
import torch

import tensorweb as tw
from tensorweb.backends import dispatch, kernels
from tensorweb.core import dtypes
from tensorweb.formula.expression import cast, operand, position, scalar
from tests.test_cases import LARGE_GPU, SMALL_GPU


@pytest.fixture
def in_browser(shared_page):
    """The switches lie where a real GPU has them."""
    return shared_page(env=LARGE_GPU)


def gpu(values):
    return tw.tensor(values, device="webgl")


def normal(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def scatter_rows(target, index, values, combine):
    """`target[index[i]] = combine(itself, values[i])`."""
    target, index, values = gpu(target), gpu(index), gpu(values)
    places = target[:, None].expand(len(target), *values.shape)
    dispatch.run(
        kernels.Scatter(1, False, combine), [places], [values, index[:, None].expand(values.shape)]
    )
    return target


@pytest.mark.parametrize("combine", ["set", "sum", "max"])
@pytest.mark.parametrize(
    ("rows", "hits", "width"), [(50, 30, 3), (3000, 1001, 8), (37, 40001, 3), (100, 70000, 1)]
)
def test_scatter_with_many_hits_on_one_place(in_browser, combine, rows, hits, width):
    random = np.random.RandomState(hits)
    index = np.where(random.rand(hits) < 0.7, 5, random.randint(0, rows, hits)).astype("int64")
    target = random.randint(-9, 9, (rows, width)).astype("float32")
    values = random.randint(-999, 999, (hits, width)).astype("float32")
    actual = in_browser(scatter_rows, target, index, values, combine)
    if combine == "set":
        target[index] = values
    else:
        {"sum": np.add, "max": np.maximum}[combine].at(target, index, values)
    np.testing.assert_array_equal(actual, target)


@pytest.mark.parametrize("dtype", ["int64", "float16"])
def test_scatter_with_indices_for_each_row(in_browser, dtype):
    def scatter(index, values):
        target, index, values = gpu(np.ones((6, 701), dtype)), gpu(index), gpu(values)
        places = target.T[:, :, None].expand(701, *values.shape)
        dispatch.run(kernels.Scatter(1, True, "sum"), [places], [values, index])
        return target

    random = np.random.RandomState(0)
    index = random.randint(-701, 701, (6, 999)).astype("int64")
    values = random.randint(-9, 9, index.shape).astype(dtype)
    expected = np.ones((6, 701), dtype)
    np.add.at(expected, (np.arange(6)[:, None], index), values)
    np.testing.assert_array_equal(in_browser(scatter, index, values), expected)


def test_sums_of_every_length_and_axis(in_browser):
    shapes = [(31, 5), (32, 32), (128, 132), (129, 516), (3, 70000), (1, 1000003), (20000, 8)]
    arrays = [normal(0, *shape) + 1 for shape in shapes]
    sums = in_browser(lambda: [[x.sum(0), x.sum(1), x.sum()] for x in map(gpu, arrays)])
    for array, actual in zip(arrays, sums, strict=True):
        for axis, total in zip((0, 1, None), actual, strict=True):
            np.testing.assert_allclose(total, array.sum(axis, "float64"), rtol=2e-6, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64", "bool"])
def test_partial_writes_keep_the_rest(in_browser, dtype):
    keys = [np.s_[7], np.s_[199, 299], np.s_[3:9, 5:17], np.s_[100:104, 8:24], np.s_[::3, 1::7]]

    def write(make):
        target = make((np.arange(200 * 300).reshape(200, 300) % 251).astype(dtype))
        for number, key in enumerate(keys):
            shape = tuple(target[key].shape)
            target[key] = make(np.array(normal(number, *shape) > 0).astype(dtype))
        return target, target[150, 3:], target[199]

    for actual, expected in zip(in_browser(write, gpu), write(np.array), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_one_routine_serves_every_row(in_browser):
    def differences(values):
        rows = gpu(values)
        return tw.stack([(rows[n] - rows[n // 2]) * n for n in range(30)]), tw.stack(list(rows))

    values = np.arange(30 * 6, dtype="int64").reshape(30, 6) ** 2
    actual, restacked = in_browser(differences, values)
    np.testing.assert_array_equal(actual, [(values[n] - values[n // 2]) * n for n in range(30)])
    np.testing.assert_array_equal(restacked, values)


def test_more_inputs_than_samplers_and_more_outputs_than_targets(shared_page):
    def rotate(arrays):
        tensors = [gpu(array) for array in arrays]
        terms = [operand(number, dtypes.float32) for number in range(len(tensors))]
        total = sum(term * (number + 1) for number, term in enumerate(terms))
        count = cast(position(), dtypes.int64) + scalar(0, dtypes.int64)
        counts = tw.empty(5, 7, dtype=tw.int64, device="webgl")
        kernel = kernels.Map((*terms[1:6], total, count))
        dispatch.run(kernel, [*tensors[:6], counts], tensors, [2**60])
        return tensors[:6], counts

    arrays = normal(0, 40, 5, 7)
    outputs, counts = shared_page(env=SMALL_GPU)(rotate, arrays)
    np.testing.assert_array_equal(outputs[:5], arrays[1:6])
    np.testing.assert_allclose(outputs[5], np.tensordot(np.arange(1, 41), arrays, 1), atol=1e-4)
    np.testing.assert_array_equal(counts.ravel(), 2**60 + np.arange(35))


def test_every_half_float_and_its_neighbours_round_as_numpy_does(in_browser):
    halves = np.arange(2**16, dtype="uint16").view("float16")
    exact = halves.astype("float32")
    bits = exact[np.isfinite(exact)].view("int32")
    values = np.concatenate(
        [exact, *[(bits + step).view("float32") for step in (4095, 4096, 4097)]]
    )
    widened, rounded = in_browser(lambda: (gpu(halves).float(), gpu(values).half()))
    np.testing.assert_array_equal(widened, exact)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded, values.astype("float16"))


def test_half_infinities_survive_a_partial_write(in_browser):
    def write():
        target = tw.full((10000,), -np.inf, dtype=tw.float16, device="webgl")
        target[5] = np.inf
        return target[4:7]

    assert in_browser(write).tolist() == [-np.inf, np.inf, -np.inf]


def test_a_side_beyond_the_texture_limit(shared_page):
    def look_up(index):
        table = tw.arange(71194 * 32, dtype=tw.float32, device="webgl").view(71194, 32)
        index = gpu(index)[:, None].expand(-1, 32)
        rows = tw.empty(*index.shape, device="webgl")
        source = table[:, None].expand(-1, *index.shape)
        dispatch.run(kernels.Gather(1, False), [rows], [source, index])
        return rows, table[:3672, :1] + 1, tw.info()["webgl"]["max_texture_size"]

    index = np.array([0, 71193, 2048, 40000])
    rows, column, limit = shared_page(env=SMALL_GPU)(look_up, index)
    assert limit == 2048
    np.testing.assert_array_equal(rows, index[:, None] * 32 + np.arange(32))
    np.testing.assert_array_equal(column[:, 0], np.arange(3672) * 32 + 1)


@pytest.mark.parametrize("descending", [False, True])
def test_long_sort_and_scan(in_browser, descending):
    def sort_and_scan(values):
        values = gpu(values)
        ordered, running = tw.empty_like(values), tw.empty_like(values)
        indices = tw.empty_like(values, dtype=tw.int64)
        dispatch.run(kernels.Sort(0, descending), [ordered, indices], [values])
        dispatch.run(kernels.Scan("sum", 0), [running], [values])
        return ordered, indices, running

    values = normal(0, 5001, 3).round(1)
    values[4000:4004, 0] = [np.inf, -0.0, np.nan, -np.inf]
    ordered, indices, running = in_browser(sort_and_scan, values)
    expected = torch.tensor(values).sort(dim=0, descending=descending, stable=True)
    np.testing.assert_array_equal(ordered, expected.values)
    np.testing.assert_array_equal(indices, expected.indices)
    np.testing.assert_allclose(running, torch.tensor(values).cumsum(0), atol=1e-4)
