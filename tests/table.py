"""The case table: small programs that run under PyTorch and under tensorweb, on every device.

Each file in tests/cases lists `CASES`. A case is a function of the library and some tensors:

    Case("add, broadcast", lambda torch, a, b: a + b, floats(2, 3), floats(3))

Its results (a tensor, a Python value, or sequences of those) must have PyTorch's shapes, dtypes and
values, and its float inputs PyTorch's gradients under random upstream gradients. If PyTorch raises,
tensorweb must raise the same kind of error. This file and the cases also run in the page, so they
do not import torch.
"""

import traceback
import warnings
import zlib
from contextlib import suppress
from functools import partial
from importlib import import_module

import numpy as np

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 100.0, -100.0, 1e9, np.inf, -np.inf, np.nan]


def floats(*shape, low=None, high=None, dtype="float32"):
    """An input of normal values, or of uniform ones if the bounds are given."""
    if low is None:
        return lambda random: np.asarray(random.standard_normal(shape), dtype)
    return lambda random: np.asarray(random.uniform(low, high, shape), dtype)


def integers(*shape, low=-9, high=10, dtype="int64"):
    return lambda random: np.asarray(random.randint(low, high, shape, np.int64)).astype(dtype)


def booleans(*shape):
    return integers(*shape, low=0, high=2, dtype="bool")


def exactly(values, dtype="float32"):
    return lambda random: np.array(values, dtype)


class Case:
    """`order` is how many times to differentiate. `devices` limits where the case runs."""

    upstream_dtype = "float64"  # what the upstream gradients are first rounded to

    def __init__(self, name, function, *inputs, order=1, tolerance=None, devices=None):
        self.name = name
        self.function = function
        self.inputs = inputs
        self.order = order
        self.tolerance = tolerance
        self.devices = devices

    def tensors(self, torch, device, draw=0):
        random = np.random.RandomState(zlib.crc32(self.name.encode()) ^ draw)
        tensors = [torch.tensor(make(random), device=device) for make in self.inputs]
        return [x.requires_grad_(bool(self.order) and x.dtype.is_floating_point) for x in tensors]

    def compute(self, torch, device, *tensors):
        """Everything that is compared, by label."""
        leaves = [x for x in tensors if x.requires_grad]
        with torch.device(device):
            results = [as_real(torch, x) for x in flattened(self.function(torch, *tensors))]
        seen = {f"result {n}": describe(torch, value) for n, value in enumerate(results)}
        random = np.random.RandomState(0)
        for order in range(1, self.order + 1):
            outputs = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]
            if not outputs or not leaves:
                break
            drawn = [random.standard_normal(tuple(x.shape)) for x in outputs]
            upstream = [
                x.new_tensor(np.asarray(values, self.upstream_dtype))
                for x, values in zip(outputs, drawn, strict=True)
            ]
            results = torch.autograd.grad(
                outputs, leaves, upstream, create_graph=order < self.order, allow_unused=True
            )
            for n, grad in enumerate(results):
                if grad is not None:
                    seen[f"gradient {n} of order {order}"] = grad.detach()
        return seen

    def run(self, torch, device, compiled=False):
        """The outcome as plain values. If compiled, it is a replay of a call on other values."""
        compute = partial(self.compute, torch, device)
        if compiled:
            compute = torch.compile(compute)
            with warnings.catch_warnings(action="ignore"), suppress(Exception):
                compute(*self.tensors(torch, device, draw=1))
        with warnings.catch_warnings(action="ignore"):
            return on_host(torch, compute(*self.tensors(torch, device)))


def on_host(torch, value):
    if isinstance(value, dict):
        return {key: on_host(torch, item) for key, item in value.items()}
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value


def flattened(value):
    if isinstance(value, (tuple, list)) and type(value).__name__ != "Size":
        for item in value:
            yield from flattened(item)
    else:
        yield value


def as_real(torch, value):
    is_complex = isinstance(value, torch.Tensor) and value.dtype.is_complex
    return torch.view_as_real(value.resolve_conj()) if is_complex else value


def describe(torch, value):
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, (int, float, np.ndarray)) else repr(value)
    return {
        "values": value.detach(),
        "requires_grad": value.requires_grad,
        "contiguous": value.is_contiguous(),
    }


def outcome(case, torch, device, compiled=False):
    try:
        return case.run(torch, device, compiled)
    except Exception as error:
        kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"]
        return {"raised": kinds, "text": "".join(traceback.format_exception(error)[-4:])}


def cases_in(file, device, containing=""):
    cases = import_module(f"tests.cases.{file}").CASES
    assert len({case.name for case in cases}) == len(cases), "case names must be distinct"
    return [c for c in cases if containing in c.name and device in (c.devices or [device])]


def outcomes(torch, file, device, containing="", compiled=False):
    return {c.name: outcome(c, torch, device, compiled) for c in cases_in(file, device, containing)}


def compare(actual, expected, tolerance=None):
    """Raise AssertionError unless an outcome under tensorweb matches one under PyTorch."""
    if "raised" in expected:
        assert "raised" in actual, f"no error, but PyTorch raises:\n{expected['text']}"
        assert expected["raised"][0] in actual["raised"], f"{actual['text']}not {expected['text']}"
        return
    assert "raised" not in actual, actual["text"]
    for label in sorted(actual.keys() | expected.keys()):
        ours, theirs = actual.get(label), expected.get(label)
        if label.startswith("gradient") and (ours is None or theirs is None):
            assert not np.any(theirs if ours is None else ours), f"{label}: only one side has it"
            continue
        assert type(ours) is type(theirs), f"{label}: {ours!r} is not {theirs!r}"
        if isinstance(theirs, dict):
            assert ours["requires_grad"] == theirs["requires_grad"], f"{label}: requires_grad"
            assert ours["contiguous"] or not theirs["contiguous"], f"{label}: not contiguous"
            ours, theirs = ours["values"], theirs["values"]
            assert ours.dtype == theirs.dtype, f"{label}: {ours.dtype} is not {theirs.dtype}"
        if isinstance(theirs, str):
            assert ours == theirs, f"{label}: {ours} is not {theirs}"
        else:
            assert_close(np.asarray(ours), np.asarray(theirs), tolerance, label)


def assert_close(actual, expected, tolerance=None, label=""):
    """Equal shapes; integers exactly, and floats within a relative and absolute tolerance."""
    assert actual.shape == expected.shape, f"{label}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    tolerance = tolerance or {2: 4e-3, 4: 3e-5, 8: 1e-9}[expected.itemsize]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=label)
