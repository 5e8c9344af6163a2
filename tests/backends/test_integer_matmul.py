"""IntegerMatmul is exact: on wasm with each dot-product instruction, and on webgl in floats."""

import numpy as np
import pytest

from tensorweb.backends import kernels
from tensorweb.core import dtypes
from tensorweb.formula.expression import cast
from tests.backends.fuzz import SIZES, run_trials, seen
from tests.test_cases import LARGE_GPU


def check_product(trial, left_dtype=None):
    """With a `left_dtype`, the left factor has seven bits once it is moved into that type."""
    batch = trial.pick((), (), (3,), (2, 3))
    rows, depth, columns = (trial.pick(*SIZES[:18]) for _ in range(3))
    depth = trial.pick(depth, depth, 2100 if not batch else 64)
    kinds = [trial.pick(dtypes.uint8, dtypes.int8) for _ in range(2)]
    inputs = []
    for dtype, is_left, sides in zip(kinds, (True, False), [(rows, depth), (depth, columns)]):
        low, high = dtype.limits()
        if is_left and left_dtype:
            low -= left_dtype.limits()[0]
            high = low + 127
        elif not is_left:  # on both sides of the greatest magnitude that cannot saturate
            spare = trial.pick(0, 63, 64)
            low, high = low + spare, high - max(spare - 1, 0)
        values = trial.pick(range(low, high + 1), [low, high], [low], [high])
        fill = lambda count, values=values: trial.numbers.choice(values, count)  # noqa: E731
        inputs.append(trial.array(dtype, (*batch, *sides), fill=fill))
    for dtype, sides in zip(kinds, [(rows, 1), (1, columns)]):
        inputs.append(trial.array(dtype, (*batch, *sides)))
    a, b, a_zero, b_zero = (seen(array).astype(np.int32) for array in inputs)
    result = (a - a_zero) @ (b - b_zero)
    tail, extras = trial.tail(dtypes.int32, result.shape)
    tail = cast(tail, trial.pick(dtypes.int32, dtypes.float32))
    reference = kernels.Map((tail,)), [(result.flatten(), result.shape, None, 0), *extras]
    output = trial.output(tail.dtype, result.shape)
    return trial.check(kernels.IntegerMatmul(tail), [output], inputs + extras, reference=reference)


@pytest.mark.parametrize(
    "options",
    [{}, {"env": {"TENSORWEB_RELAXED_SIMD": "0"}}, {"isolated": True, "threads": 3}],
    ids=["relaxed-simd", "plain-simd", "threads"],
)
def test_every_value_is_exact(shared_page, options):
    assert shared_page(**options)(run_trials, check_product, "wasm", range(40)) == ([], 40)


def test_tiles_of_floats_are_exact(shared_page):
    failures, accepted = shared_page(env=LARGE_GPU)(run_trials, check_product, "webgl", range(16))
    assert not failures
    assert accepted >= 4


def run_with_bytes(left):
    """Every machine multiplies seven bits by eight exactly, whatever it makes of eight by eight."""
    from unittest.mock import patch

    from tensorweb.backends import dispatch
    from tensorweb.backends.wasm.products import blocks, byte_dots, integers, tiles

    def forget_plans():
        dispatch.plan_for.cache_clear()
        blocks._product.cache_clear()

    found = byte_dots.ByteDots(dtypes.BY_NAME[left], saturates=False)
    answer = {"byte_dots": lambda: found}
    with patch.multiple(tiles, **answer), patch.multiple(integers, **answer):
        forget_plans()
        outcome = run_trials(lambda trial: check_product(trial, found.dtype), "wasm", range(20))
    forget_plans()
    return outcome


@pytest.mark.parametrize("left", ["uint8", "int8"])
def test_the_byte_instruction_on_any_machine(in_browser, left):
    assert in_browser(run_with_bytes, left) == ([], 20)
