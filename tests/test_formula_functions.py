"""The definitions of the function library, in primitives alone, against exact values."""

import math

import mpmath as mp
import numpy as np
import pytest
import torch

import tensorweb as tw
from tensorweb.backends.cpu.formulas import evaluator
from tensorweb.core import dtypes
from tensorweb.formula import division, exponential, special, trigonometric
from tensorweb.formula.expression import operand, walk
from tensorweb.formula.function import expand
from tests.test_cases import LARGE_GPU

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, 0.5, 1.0, 2.0, 3.0, 100.0, 1e9, 1e-40, 1e38, math.inf, math.nan]
SPECIAL += [-value for value in SPECIAL]

# The function, its exact form, its stated error in ulp, and the interval that is sampled densely.
UNARY = {
    "exp": (exponential.exp, mp.exp, 4, (-110, 90)),
    "exp2": (exponential.exp2, lambda x: 2**x, 4, (-1100, 1100)),
    "expm1": (exponential.expm1, mp.expm1, 4, (-3, 3)),
    "log": (exponential.log, mp.log, 4, (0, 3)),
    "log2": (exponential.log2, lambda x: mp.log(x, 2), 4, (0, 3)),
    "log10": (exponential.log10, mp.log10, 4, (0, 3)),
    "log1p": (exponential.log1p, mp.log1p, 4, (-1, 2)),
    "sigmoid": (exponential.sigmoid, mp.sigmoid, 4, (-20, 20)),
    "sinh": (exponential.sinh, mp.sinh, 4, (-3, 3)),
    "cosh": (exponential.cosh, mp.cosh, 4, (-3, 3)),
    "tanh": (exponential.tanh, mp.tanh, 4, (-4, 4)),
    "asinh": (exponential.asinh, mp.asinh, 4, (-3, 3)),
    "acosh": (exponential.acosh, mp.acosh, 4, (1, 3)),
    "atanh": (exponential.atanh, mp.atanh, 4, (-1, 1)),
    "sin": (trigonometric.sin, mp.sin, 4, (-10, 10)),
    "cos": (trigonometric.cos, mp.cos, 4, (-10, 10)),
    "tan": (trigonometric.tan, mp.tan, 6, (-10, 10)),
    "asin": (trigonometric.asin, mp.asin, 4, (-1, 1)),
    "acos": (trigonometric.acos, mp.acos, 4, (-1, 1)),
    "atan": (trigonometric.atan, mp.atan, 4, (-3, 3)),
    "erf": (special.erf, mp.erf, 8, (-5, 5)),
    "erfc": (special.erfc, lambda x: mp.erfc(max(min(x, 50), -50)), 8, (-3, 11)),
    "erfinv": (special.erfinv, lambda x: mp.erfinv(x) if 1e-30 < abs(x) < 1 else None, 8, (-1, 1)),
    "lgamma": (special.lgamma, lambda x: mp.loggamma(x) if x > 0 else None, 8, (0, 12)),
    "digamma": (special.digamma, lambda x: mp.digamma(x) if x > 3 else None, 8, (3, 30)),
}
BINARY = {
    "pow": exponential.pow,
    "atan2": trigonometric.atan2,
    "hypot": trigonometric.hypot,
    "fmod": division.fmod,
    "remainder": division.remainder,
    "floor_divide": division.floor_divide,
}


def definition(function, dtype, arity=1):
    return expand(function(*(operand(n, dtypes.from_numpy(dtype)) for n in range(arity))))


@np.errstate(all="ignore")
def compute(function, *arrays):
    formula = definition(function, arrays[0].dtype, len(arrays))
    return evaluator(formula)(arrays[0].shape, arrays, ())[0]


def any_floats(rng, dtype, count):
    """Finite floats of every size."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return values[np.isfinite(values)]


@np.errstate(all="ignore")
def worst_error(results, exact_values):
    """In ulp, over the exact values that are real and in range."""
    limit = mp.mpf(float(np.finfo(results.dtype).max))
    return max(
        abs(mp.mpf(float(result)) - exact) / float(np.spacing(results.dtype.type(abs(exact))))
        if np.isfinite(result)
        else math.inf
        for result, exact in zip(results, exact_values, strict=True)
        if isinstance(exact, mp.mpf) and abs(exact) < limit
    )


def assert_like_torch(results, expected):
    tiny = np.finfo(results.dtype).tiny
    np.testing.assert_allclose(results, expected, rtol=2e-6, atol=tiny)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(results[zeros]), np.signbit(expected[zeros]))


def arguments_for(name, dtype, count):
    rng = np.random.default_rng(0)
    wide = any_floats(rng, dtype, count)
    if name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "sigmoid"):
        wide = wide[abs(wide) < (80 if name == "sigmoid" else 1e4)]
    return np.concatenate([rng.uniform(*UNARY[name][3], count).astype(dtype), wide])


@FLOATS
@pytest.mark.parametrize("name", UNARY)
def test_error_bound(name, dtype, full):
    function, exact, bound, _ = UNARY[name]
    x = arguments_for(name, dtype, 3000 if full else 150)
    with mp.workprec(80):
        assert worst_error(compute(function, x), [exact(mp.mpf(float(v))) for v in x]) <= bound


@pytest.mark.parametrize("device", ["wasm", "webgl"])
def test_error_bounds_survive_compilation(shared_page, device):
    inputs = {name: arguments_for(name, np.float32, 5000) for name in UNARY}
    inputs["lgamma"] = abs(inputs["lgamma"])
    inputs["digamma"] = abs(inputs["digamma"]) + 3
    results = shared_page(env=LARGE_GPU)(
        lambda: {n: getattr(tw, n)(tw.tensor(x, device=device)) for n, x in inputs.items()}
    )
    single, errors = np.finfo(np.float32), {}
    for name, x in inputs.items():
        exact = getattr(torch, name)(torch.from_numpy(x).double()).numpy()
        # A GPU may flush denormals.
        judged = (abs(x) > 8 * single.tiny) & (abs(exact) > single.tiny) & (abs(exact) < single.max)
        exact, result = exact[judged], results[name][judged]
        error = abs(result - exact) / np.spacing(abs(exact).astype(np.float32))
        if (name, device) == ("sigmoid", "webgl"):
            error -= 2 * np.maximum(-x[judged], 0)  # the GPU's own exp
        errors[name] = error.max()
    assert {name: error for name, error in errors.items() if not error <= UNARY[name][2]} == {}


@FLOATS
@pytest.mark.parametrize("name", UNARY)
def test_special_values(name, dtype):
    x = np.array(SPECIAL, dtype)
    expected = getattr(torch, name)(torch.from_numpy(x)).numpy()
    results = compute(UNARY[name][0], x)
    if name == "digamma":
        np.testing.assert_allclose(results, expected, rtol=2e-6, atol=1e-6)
    else:
        assert_like_torch(results, expected)


@FLOATS
@pytest.mark.parametrize("name", BINARY)
def test_special_pairs(name, dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.array(SPECIAL, dtype)] * 2))
    # One at a time, because PyTorch's vector code for remainders overflows on huge quotients.
    pairs = zip(torch.from_numpy(x), torch.from_numpy(y), strict=True)
    expected = torch.stack([getattr(torch, name)(*pair) for pair in pairs]).numpy()
    assert_like_torch(compute(BINARY[name], x, y), expected)


@FLOATS
def test_sine_next_to_multiples_of_pi(dtype):
    hardest = 16367173 * 2.0**72 if dtype is np.float32 else 6381956970095103 * 2.0**797
    x = np.array([hardest, *(np.arange(1, 200) * np.pi / 2)], dtype)
    for function, exact in ((trigonometric.sin, mp.sin), (trigonometric.cos, mp.cos)):
        with mp.workprec(80):
            assert worst_error(compute(function, x), [exact(float(v)) for v in x]) <= 4


@FLOATS
def test_fmod_is_exact(dtype):
    rng = np.random.default_rng(1)
    x, y = (any_floats(rng, dtype, 21000)[:20000] for _ in range(2))
    np.testing.assert_array_equal(compute(division.fmod, x, y), np.fmod(x, y))


@FLOATS
def test_pow(dtype):
    rng = np.random.default_rng(2)
    x = np.exp(rng.uniform(-3, 3, 500)).astype(dtype)
    for octaves in (8, np.finfo(dtype).maxexp):
        y = (rng.uniform(-octaves, octaves, 500) / np.log2(x)).astype(dtype)
        with mp.workprec(80):
            exact = [mp.mpf(float(a)) ** float(b) for a, b in zip(x, y, strict=True)]
            assert worst_error(compute(exponential.pow, x, y), exact) <= 4 + octaves // 32

    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-12, 13), np.arange(7)))
    np.testing.assert_array_equal(compute(exponential.pow, x.astype(dtype), y.astype(dtype)), x**y)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_integer_pow(dtype):
    x, y = torch.cartesian_prod(torch.arange(-5, 6), torch.tensor([-3, -2, 0, 1, 7, 70, 99999])).T
    x, y = x.to(dtype), y.to(dtype)
    np.testing.assert_array_equal(compute(exponential.integer_pow, x.numpy(), y.numpy()), x**y)


@FLOATS
@pytest.mark.parametrize("order", range(5))
def test_polygamma(order, dtype):
    x = np.random.default_rng(3).uniform(-6, 20, 60).astype(dtype)
    exact = [float(mp.psi(order, float(value))) for value in x]
    tolerance = 40 * np.finfo(dtype).eps
    results = compute(special.polygamma(order), x)
    np.testing.assert_allclose(results, exact, rtol=tolerance, atol=tolerance * 10**order)


@FLOATS
@pytest.mark.parametrize("order", [2, 4, 20])
def test_polygamma_midway_between_poles(order, dtype):
    x = np.array([-0.5, -2.5, -7.5], dtype)
    with mp.workdps(60):
        exact = [float(mp.psi(order, float(value))) for value in x]
    results = compute(special.polygamma(order), x)
    np.testing.assert_allclose(results, exact, rtol=40 * np.finfo(dtype).eps)


def test_polygamma_refuses_an_order_whose_factorial_overflows():
    x = np.array([20.0, 30.0])
    expected = torch.polygamma(170, torch.from_numpy(x))
    np.testing.assert_allclose(compute(special.polygamma(170), x), expected, rtol=1e-11)
    with pytest.raises(NotImplementedError, match="up to 170"):
        special.polygamma(171)


def test_float32_needs_no_wider_type():
    formulas = [definition(row[0], np.float32) for row in UNARY.values()]
    formulas += [definition(function, np.float32, 2) for function in BINARY.values()]
    assert all(node.dtype.itemsize <= 4 for node in walk(*formulas))
