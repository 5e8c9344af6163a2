"""`torch.testing`, with which tutorials and notebooks check their own results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorweb.core.devices import WEBGL
from tensorweb.core.names import nothing_more
from tensorweb.tensor import Tensor

__getattr__ = nothing_more(__name__)

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


def assert_true(condition: Any, message: str) -> None:
    """`torch._assert`."""
    if not condition:
        raise AssertionError(message)


def _pairs(actual: Any, expected: Any) -> list[tuple[Any, Any]]:
    """The tensors and numbers at the same places of two nested containers."""
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        assert_true(actual.keys() == expected.keys(), "The keys of the mappings do not match")
        parts = [(actual[key], expected[key]) for key in actual]
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        assert_true(len(actual) == len(expected), "The lengths of the sequences do not match")
        parts = list(zip(actual, expected))
    else:
        return [(actual, expected)]
    return [pair for part in parts for pair in _pairs(*part)]


def _values(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere."""
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted")
    try:
        for pair in _pairs(actual, expected):
            if check_device:  # `cpu` and `wasm` mix everywhere else too
                on_gpu = {x.device is WEBGL for x in pair if isinstance(x, Tensor)}
                assert_true(len(on_gpu) < 2, "The devices do not match")
            ours, theirs = map(_values, pair)
            assert_true(ours.shape == theirs.shape, f"Shape {ours.shape} is not {theirs.shape}")
            if check_dtype:
                assert_true(ours.dtype == theirs.dtype, f"dtype {ours.dtype} is not {theirs.dtype}")
            usual = max(_TOLERANCES.get(x.dtype.name, (0.0, 0.0)) for x in (ours, theirs))
            relative, absolute = usual if rtol is None or atol is None else (rtol, atol)
            if relative or absolute or equal_nan:
                np.testing.assert_allclose(ours, theirs, relative, absolute, equal_nan)
            else:  # without a detour through floats, which would round large integers
                wrong = np.count_nonzero(ours != theirs)
                assert_true(not wrong, f"Mismatched elements: {wrong} / {ours.size}")
    except AssertionError as error:
        if msg is None:
            raise
        raise AssertionError(msg if isinstance(msg, str) else msg(str(error))) from None
