"""Seeded random kernels, each run on one device and on `cpu`. This code runs in the page."""

import math
import random

import numpy as np

from tensorweb.backends import dispatch, kernels
from tensorweb.core import dtypes
from tensorweb.core.devices import CPU, Device
from tensorweb.core.layout import layout_of
from tensorweb.core.storage import view_of
from tensorweb.formula import expression
from tensorweb.formula.expression import apply, cast, constant, operand, scalar, where, widen

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 49, 64, 65, 130, 257, 1025, 4099, 70001)
SPECIAL = (math.nan, math.inf, -math.inf, -0.0, 0.0)


class Trial:
    """One random kernel. Its arrays are made twice: on the device, and on `cpu`."""

    def __init__(self, device, seed):
        self.device = Device(device)
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        missing = "float64" if device == "webgl" else None
        self.dtypes = [dtype for name, dtype in dtypes.BY_NAME.items() if name != missing]
        self.floats = [dtype for dtype in self.dtypes if dtype.is_floating_point]
        self.scalars = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def dtype(self):
        return self.pick(dtypes.float32, *self.random.sample(self.dtypes, 2))

    def shape(self, least_rank=0):
        budget = self.pick(20, 300, 300, 5000, 5000, 300_000)
        shape = []
        for _ in range(self.random.randint(least_rank, 4)):
            shape.append(self.pick(*[size for size in SIZES if size <= budget]))
            budget //= shape[-1]
        self.random.shuffle(shape)
        return tuple(shape)

    def values(self, dtype, count, style):
        """`wild` has extremes and special values; `small` and `signs` add and multiply exactly."""
        numbers = self.numbers
        if dtype is dtypes.bool_:
            return numbers.random(count) < self.pick(0.02, 0.5, 0.98)
        if style == "signs":
            return numbers.choice([-1, 1], count).astype(dtype.numpy)
        values = numbers.integers(-6, 7, count).astype(dtype.numpy)
        if style == "small":
            return values
        if dtype.is_floating_point:
            wild = (numbers.normal(size=count) * 4).astype(dtype.numpy)
            if style == "normal":
                return wild
            rare = numbers.random(count) < self.pick(0, 0.001, 0.1)
            wild[rare] = numbers.choice(SPECIAL, int(rare.sum()))
        else:
            wild = numbers.integers(*dtype.limits(), count, dtype.numpy, endpoint=True)
            wild[::7] = dtype.limits()[0]
        return np.where(numbers.random(count) < 0.3, values, wild)

    def strides(self, shape, written):
        """Permuted, with gaps, and for an input also repeated or backwards."""
        order = list(range(len(shape)))
        if self.random.random() < 0.4:
            self.random.shuffle(order)
        is_plain = self.random.random() < 0.5
        strides, step = [0] * len(shape), 1
        for axis in reversed(order):
            how = 1 if is_plain else self.pick(1, 1, 1, 2, *([] if written else [0, 0, -1]))
            strides[axis] = step * how
            step *= shape[axis] * abs(how) + (not is_plain and self.pick(0, 0, 1)) or 1
        return tuple(strides)

    def array(self, dtype, shape, style="wild", written=False, strides=None, fill=None):
        """A storage's values, and the shape, strides and offset of a view with room around it."""
        strides = self.strides(shape, written) if strides is None else strides
        low, high = layout_of(CPU, dtype, shape, strides).reach
        margin = self.pick(0, 0, 3)
        count = high - low + 2 * margin
        values = fill(count).astype(dtype.numpy) if fill else self.values(dtype, count, style)
        return values, shape, strides, margin - low

    def output(self, dtype, shape):
        return self.array(dtype, shape, "small", written=True)

    def formula(self, leaves, depth):
        """A formula whose value is defined to the last bit."""
        if not depth:
            return self.pick(*leaves)
        first = widen(self.formula(leaves, depth - 1))
        dtype = first.dtype
        if self.random.random() < 0.15:
            return self.converted(first, self.dtype())
        second = self.converted(self.formula(leaves, self.random.randrange(depth)), dtype)
        if self.random.random() < 0.3:
            self.scalars.append(self.values(dtype, 2, "wild")[1].item())
            second = self.pick(
                scalar(len(self.scalars) - 1, dtype), constant(self.scalars[-1], dtype)
            )
        ops = ["lt", "le", "eq", "ne", "add", "mul", "minimum", "maximum", "where"]
        if dtype is not dtypes.bool_:
            ops += ["sub", "neg", "abs"]
        if dtype.is_floating_point:
            ops += ["floor", "ceil", "trunc", "round"] + ["div", "sqrt"] * (
                self.device.type != "webgl"
            )
        else:
            ops += ["and", "or", "xor", "not"]
            ops += ["div", "rem", "shl", "shr", "bitcast"] * (dtype is not dtypes.bool_)
        op = self.pick(*ops)
        if op == "where":
            return where(cast(self.formula(leaves, depth - 1), dtypes.bool_), first, second)
        if op == "bitcast":
            other = dtype.name[1:] if dtype.name[0] == "u" else f"u{dtype.name}"
            return expression.bitcast(first, dtypes.BY_NAME[other])
        if op in ("shl", "shr"):
            bits = 8 * dtype.itemsize
            second = self.pick(second & bits - 1, self.random.randrange(bits))
        is_unary = op in ("neg", "abs", "not", "sqrt", "floor", "ceil", "trunc", "round")
        return apply(op, first) if is_unary else apply(op, first, second)

    def converted(self, value, dtype):
        """A cast, of floats only within the range that every integer type has."""
        if value.dtype.is_floating_point and dtype.category == dtypes.INTEGER:
            value = where((abs(widen(value)) < 127), value, 1)
            value = value if dtype.is_signed else abs(value)
        return cast(value, dtype)

    def tail(self, dtype, shape):
        """A tail on a main result of this dtype, and its further inputs."""
        result = operand(0, dtype)
        if dtype is dtypes.bool_ or self.random.random() < 0.5:
            return result, []
        self.scalars.append(2)
        tail = result * scalar(len(self.scalars) - 1, dtype) + operand(1, dtype)
        return expression.maximum(tail, 1), [self.array(dtype, shape, "small")]

    def run(self, kernel, outputs, inputs, device):
        """The whole storages of the outputs, or None if the device declines the kernel."""
        arrays = []
        for values, shape, strides, offset in outputs + inputs:
            layout = layout_of(device, dtypes.from_numpy(values.dtype), shape, strides)
            arrays.append(view_of(dispatch.upload(values, device), layout, offset))
        layouts = tuple(array._layout for array in arrays)
        plan = dispatch.plan_for(kernel, layouts[: len(outputs)], layouts[len(outputs) :])
        if plan is None:
            return None
        dispatch.launch(plan, *arrays, *self.scalars)
        return [
            dispatch.download(view_of(array._storage, array._layout.restrided(values.shape)))
            for array, (values, *_) in zip(arrays, outputs)
        ]

    def check(self, kernel, outputs, inputs, tolerance=0.0, reference=None):
        """Compare with `cpu`. `reference` is a kernel and inputs that give the same there."""
        actual = self.run(kernel, outputs, inputs, self.device)
        if actual is None:
            return False
        reference, given = reference or (kernel, inputs)
        expected = self.run(reference, outputs, given, CPU)
        for got, wanted in zip(actual, expected, strict=True):
            same = (got == wanted) | ((got != got) & (wanted != wanted))
            if tolerance and wanted.dtype.kind == "f":
                loose = max(tolerance, 2 * float(np.finfo(wanted.dtype).eps))
                same |= np.isclose(got, wanted, loose, loose)
            if not same.all():
                views = [(str(values.dtype), *view) for values, *view in outputs + inputs]
                at = np.flatnonzero(~same)
                raise AssertionError(
                    f"{kernel} on {views} with {self.scalars}: {at.size} differ, "
                    f"at {at[:4]} {got[at[:4]]} should be {wanted[at[:4]]}"
                )
        return True


def seen(array):
    """What a `Trial.array` shows, as a numpy array."""
    values, shape, strides, offset = array
    steps = [stride * values.itemsize for stride in strides]
    return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)


def fuzz_map(trial):
    shape = trial.shape()
    kinds = [trial.dtype() for _ in range(trial.pick(1, 2, 3))]
    leaves = [operand(number, dtype) for number, dtype in enumerate(kinds)]
    leaves += [expression.position()] * trial.pick(0, 0, 1)
    formulas = [trial.formula(leaves, trial.pick(0, 1, 2, 3)) for _ in range(trial.pick(1, 1, 2))]
    outputs = [trial.output(formula.dtype, shape) for formula in formulas]
    return trial.check(
        kernels.Map(tuple(formulas)), outputs, [trial.array(k, shape) for k in kinds]
    )


def fuzz_reduce(trial):
    shape, dtype = trial.shape(), trial.dtype()
    combine = trial.pick("sum", "sum", "prod", "min", "max", "argmin", "argmax")
    axes = tuple(axis for axis in range(len(shape)) if trial.random.random() < 0.6)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    style = {"sum": "small", "prod": "signs"}.get(combine, "wild")
    inputs, before = [trial.array(dtype, shape, style)], widen(operand(0, dtype))
    if trial.random.random() < 0.3:
        inputs.append(trial.array(dtype, shape, "signs"))
        before *= operand(1, dtype)
    if trial.random.random() < 0.1:
        before = where(expression.position() & 3 < 3, before, 1)
    tail, extras = trial.tail(dtypes.int64 if "arg" in combine else before.dtype, kept)
    kernel = kernels.Reduce(combine, axes, len(inputs), before, tail)
    return trial.check(kernel, [trial.output(tail.dtype, kept)], inputs + extras)


def fuzz_matmul(trial):
    dtype = trial.pick(dtypes.float32, trial.pick(*trial.dtypes[1:]))
    batch = trial.pick((), (), (3,), (2, 3))
    rows, depth, columns = (trial.pick(*SIZES[:17]) for _ in range(3))
    inputs = [
        trial.array(dtype, (*batch, *sides), "small") for sides in ((rows, depth), (depth, columns))
    ]
    tail, extras = trial.tail(dtype.compute, (*batch, rows, columns))
    output = trial.output(dtype, (*batch, rows, columns))
    return trial.check(kernels.Matmul(cast(tail, dtype)), [output], inputs + extras)


def indexed_arrays(trial, dtype, shape, wraps, style, written):
    """The indexed array of a Gather or Scatter, and its indices."""
    sizes = tuple(trial.pick(1, 3, 17) for _ in range(trial.pick(1, 1, 2)))
    own = [trial.pick(1, size) if math.prod(shape) <= 5000 else 1 for size in shape]
    strides = trial.strides((*sizes, *own), written)
    strides = tuple(step * (size > 1) for step, size in zip(strides, (*sizes, *own)))
    steps = [
        step * (size == 1 or trial.pick(0, 0, 1))
        for step, size in zip(trial.strides(shape, False), own)
    ]
    indices = [
        trial.array(
            trial.pick(dtypes.int64, dtypes.int32),
            shape,
            strides=tuple(steps),
            fill=lambda count, size=size: trial.numbers.integers(-size * wraps, size, count),
        )
        for size in sizes
    ]
    return trial.array(dtype, (*sizes, *shape), style, strides=strides), indices


def fuzz_gather(trial):
    shape, dtype, wraps = trial.shape(), trial.dtype(), trial.pick(False, True)
    source, indices = indexed_arrays(trial, dtype, shape, wraps, "wild", written=False)
    kernel = kernels.Gather(len(indices), wraps)
    return trial.check(kernel, [trial.output(dtype, shape)], [source, *indices])


def fuzz_scatter(trial):
    shape, dtype, wraps = trial.shape(), trial.dtype(), trial.pick(False, True)
    combine = trial.pick("set", "sum", "sum", "prod", "min", "max")
    if dtype is dtypes.float16 and combine == "sum":
        dtype = dtypes.float32  # so that the order of the terms cannot matter
    style = {"sum": "small", "prod": "signs"}.get(combine, "wild")
    target, indices = indexed_arrays(trial, dtype, shape, wraps, style, written=True)
    values = trial.array(dtype, shape, style)
    kernel = kernels.Scatter(len(indices), wraps, combine)
    # Given contiguous copies, numpy too lets the last position win.
    packed = [(seen(a).flatten(), shape, None, 0) for a in (values, *indices)]
    return trial.check(kernel, [target], [values, *indices], reference=(kernel, packed))


def fuzz_scan(trial):
    shape, dtype, combine = trial.shape(1), trial.dtype(), trial.pick("sum", "prod")
    source = trial.array(dtype, shape, "small" if combine == "sum" else "signs")
    kernel = kernels.Scan(combine, trial.random.randrange(len(shape)))
    return trial.check(kernel, [trial.output(dtype, shape)], [source])


def fuzz_sort(trial):
    shape, dtype = trial.shape(1), trial.dtype()
    kernel = kernels.Sort(trial.random.randrange(len(shape)), trial.pick(False, True))
    outputs = [trial.output(dtype, shape), trial.output(dtypes.int64, shape)]
    return trial.check(kernel, outputs, [trial.array(dtype, shape)])


def check_against_numpy(trial, make_kernel, source, result):
    """For a tuned kernel that `cpu` lacks: there, a Map puts numpy's `result` through the tail."""
    dtype, shape = dtypes.from_numpy(source[0].dtype), source[1]
    tail, extras = trial.tail(dtype.compute, shape)
    tail = cast(tail, dtype)
    reference = (
        kernels.Map((tail,)),
        [(result.astype(dtype.compute.numpy).flatten(), shape, None, 0), *extras],
    )
    tolerance = 1e-11 if dtype is dtypes.float64 else 2e-5
    output = trial.output(dtype, shape)
    return trial.check(make_kernel(tail), [output], [source, *extras], tolerance, reference)


def fuzz_softmax(trial):
    shape, is_log = trial.shape(1), trial.pick(False, True)
    axis = trial.pick(len(shape) - 1, trial.random.randrange(len(shape)))
    source = trial.array(trial.pick(*trial.floats), shape, trial.pick("normal", "wild"))
    shifted = seen(source).astype(np.float64) - seen(source).max(axis, keepdims=True)
    result = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return check_against_numpy(
        trial,
        lambda tail: kernels.Softmax(axis, is_log, tail),
        source,
        result if is_log else np.exp(result),
    )


def fuzz_normalize(trial):
    shape, centred = trial.shape(1), trial.pick(False, True)
    axes = tuple(axis for axis in range(len(shape) - 1) if trial.pick(0, 1)) + (len(shape) - 1,)
    source = trial.array(trial.pick(*trial.floats), shape, "normal")
    values = seen(source).astype(np.float64)
    values = values - values.mean(axes, keepdims=True) * centred
    result = values / np.sqrt((values**2).mean(axes, keepdims=True) + 0.1)
    return check_against_numpy(
        trial, lambda tail: kernels.Normalize(axes, 0.1, centred, tail), source, result
    )


def run_trials(fuzz, device, seeds):
    """The failures among some trials, and how many the device did not decline."""
    failures, accepted = [], 0
    for seed in seeds:
        try:
            with np.errstate(all="ignore"):
                accepted += fuzz(Trial(device, seed))
        except Exception as error:
            failures.append(f"seed {seed}: {type(error).__name__}: {error}")
    return failures, accepted
