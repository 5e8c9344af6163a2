"""Every family of operations on `wasm`, beside numpy in the same page.

    ./build_pyodide.sh bench --sweep [--only WORD ...] [--forms NAME ...] [--backward]

Each cell is our time in microseconds, and how many times as fast as numpy that is. Gradients are
compared with the `cpu` device, which computes them in numpy calls. Every result is checked.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

import tensorweb as tw

LARGE = 65_536  # from here on, nothing may be slower than numpy
CLIFF = 3  # times the cost for each element of the neighbouring size

# The shape of both operands, and the view of them that is used.
FORMS: dict[str, tuple[tuple[int, int], Callable[[Any], Any]]] = {
    "16": ((4, 4), lambda x: x),
    "4K": ((64, 64), lambda x: x),
    "64K": ((256, 256), lambda x: x),
    "64K-odd": ((255, 259), lambda x: x),
    "1M": ((1024, 1024), lambda x: x),
    "tall": ((21846, 3), lambda x: x),
    "wide": ((3, 21846), lambda x: x),
    "turned": ((256, 256), lambda x: x.T),
    "gaps": ((256, 512), lambda x: x[:, ::2]),
}


class Operands:
    """What a case may use, for numpy or on one device."""

    def __init__(self, form: str, convert: Callable[[np.ndarray], Any]) -> None:
        shape, view = FORMS[form]
        random = np.random.default_rng(0)

        def operand(values: np.ndarray) -> Any:
            return view(convert(values))

        self.x, self.y = (operand(random.normal(size=shape).astype("float32")) for _ in range(2))
        rows, columns = self.x.shape
        self.positive = operand(random.uniform(0.5, 2, shape).astype("float32"))
        self.double = operand(random.normal(size=shape))
        self.half = operand(random.normal(size=shape).astype("float16"))
        self.long = operand(random.integers(1, 1000, shape, "int64"))
        self.byte = operand(random.integers(0, 256, shape, "uint8"))
        self.mask, self.other_mask = (operand(random.random(shape) < 0.5) for _ in range(2))
        self.row = convert(random.normal(size=columns).astype("float32"))
        self.column = convert(random.normal(size=(rows, 1)).astype("float32"))
        self.weights = convert(random.normal(size=(columns, 16)).astype("float32"))
        self.rows = convert(random.integers(0, rows, rows, "int64"))
        self.columns = convert(random.integers(0, columns, columns, "int64"))
        self.places = operand(random.integers(0, columns, shape, "int64"))


def numpy_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def numpy_layer_norm(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5)


def numpy_add_at(x: np.ndarray, index: Any, values: np.ndarray) -> np.ndarray:
    result = x.copy()
    np.add.at(result, index, values)
    return result


def both(case: Callable[[Operands], Any]) -> tuple[Callable[..., Any], ...]:
    return case, case


def named(name: str, operand: str = "x") -> tuple[Callable[..., Any], ...]:
    ours, theirs = getattr(tw, name), getattr(np, name)
    return lambda v: ours(getattr(v, operand)), lambda v: theirs(getattr(v, operand))


F = tw.nn.functional
GENERATOR = np.random.default_rng(0)

# Ours, then numpy's.
CASES: dict[str, tuple[Callable[[Operands], Any], ...]] = {
    "add": both(lambda v: v.x + v.y),
    "scale": both(lambda v: v.x * 0.5),
    "divide": both(lambda v: v.x / v.positive),
    "add a row": both(lambda v: v.x + v.row),
    "add a column": both(lambda v: v.x + v.column),
    "add float64": both(lambda v: v.double + v.double),
    "add float16": both(lambda v: v.half + v.half),
    "add int64": both(lambda v: v.long + v.long),
    "add uint8": both(lambda v: v.byte + v.byte),
    "multiply int64": both(lambda v: v.long * v.long),
    "divide int64": both(lambda v: v.long // 7),
    "remainder": both(lambda v: v.x % v.positive),
    "power": both(lambda v: v.positive**v.y),
    "compare": both(lambda v: v.x > v.y),
    "compare int64": both(lambda v: v.long > 500),
    "and": both(lambda v: v.mask & v.other_mask),
    "not": both(lambda v: ~v.mask),
    "where": (lambda v: tw.where(v.mask, v.x, v.y), lambda v: np.where(v.mask, v.x, v.y)),
    "relu": (lambda v: v.x.relu(), lambda v: np.maximum(v.x, 0)),
    "sigmoid": (lambda v: v.x.sigmoid(), lambda v: 1 / (1 + np.exp(-v.x))),
    **{name: named(name) for name in ("exp", "tanh", "sin", "atan", "floor")},
    **{name: named(name, "positive") for name in ("log", "sqrt")},
    **{f"{name} float64": named(name, "double") for name in ("exp", "sin")},
    "copy": (lambda v: v.x.clone(), lambda v: v.x.copy("K")),
    "copy uint8": (lambda v: v.byte.clone(), lambda v: v.byte.copy("K")),
    "transpose": (
        lambda v: v.x.T.clone(memory_format=tw.contiguous_format),
        lambda v: v.x.T.copy(),
    ),
    "fill": (lambda v: tw.ones_like(v.x), lambda v: np.ones_like(v.x)),
    "fill bool": (lambda v: tw.ones_like(v.mask), lambda v: np.ones_like(v.mask)),
    "uint8 to float": (lambda v: v.byte.float(), lambda v: v.byte.astype("float32")),
    "float to int64": (lambda v: v.x.long(), lambda v: v.x.astype("int64")),
    "int64 to float": (lambda v: v.long.float(), lambda v: v.long.astype("float32")),
    "cat": (lambda v: tw.cat([v.x, v.y], 1), lambda v: np.concatenate([v.x, v.y], 1)),
    "flip": (lambda v: v.x.flip(1), lambda v: v.x[:, ::-1].copy("K")),
    "pad": (lambda v: F.pad(v.x, (1, 1, 1, 1)), lambda v: np.pad(v.x, 1)),
    "random": (lambda v: tw.rand_like(v.x), lambda v: GENERATOR.random(v.x.shape, "float32")),
    "random normal": (
        lambda v: tw.randn_like(v.x),
        lambda v: GENERATOR.standard_normal(v.x.shape, "float32"),
    ),
    "sum": both(lambda v: v.x.sum()),
    "sum rows": both(lambda v: v.x.sum(1)),
    "sum columns": both(lambda v: v.x.sum(0)),
    "sum int64": both(lambda v: v.long.sum()),
    "count": both(lambda v: v.mask.sum()),
    "any": both(lambda v: v.mask.any(1)),
    "max": both(lambda v: v.x.max()),
    "max columns": (lambda v: v.x.amax(0), lambda v: v.x.max(0)),
    "argmax": both(lambda v: v.x.argmax()),
    "argmax rows": both(lambda v: v.x.argmax(1)),
    "argmax columns": both(lambda v: v.x.argmax(0)),
    "variance": (lambda v: v.x.var(1), lambda v: v.x.var(1, ddof=1)),
    "softmax rows": (lambda v: v.x.softmax(1), lambda v: numpy_softmax(v.x, 1)),
    "softmax columns": (lambda v: v.x.softmax(0), lambda v: numpy_softmax(v.x, 0)),
    "layer norm": (lambda v: F.layer_norm(v.x, v.x.shape[1:]), lambda v: numpy_layer_norm(v.x)),
    "cumsum rows": both(lambda v: v.positive.cumsum(1)),
    "cumsum columns": both(lambda v: v.positive.cumsum(0)),
    "sort": (lambda v: v.x.sort(1).values, lambda v: np.sort(v.x, 1)),
    "argsort": (lambda v: v.x.argsort(dim=0, stable=True), lambda v: v.x.argsort(0, stable=True)),
    "index rows": both(lambda v: v.x[v.rows]),
    "index columns": both(lambda v: v.x[:, v.columns]),
    "index by mask": both(lambda v: v.x[v.mask]),
    "gather": (lambda v: v.x.gather(1, v.places), lambda v: np.take_along_axis(v.x, v.places, 1)),
    "index_add": (
        lambda v: v.x.index_add(0, v.rows, v.y),
        lambda v: numpy_add_at(v.x, v.rows, v.y),
    ),
    "matmul": both(lambda v: v.x @ v.weights),
    "matrix-vector": both(lambda v: v.x @ v.row),
}


def microseconds(*calls: Callable[[], Any]) -> list[float]:
    """The median time of each call, taken in turns. A round outlasts the clock's coarse ticks."""
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, times in zip(calls, rounds):
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < 0.002:
                for _ in range(count + 1):
                    call()
                count += count + 1
            times.append(elapsed / count * 1e6)
    return [median(times) for times in rounds]


def gradient_call(case: Callable[[Operands], Any], operands: Operands) -> Callable[[], Any] | None:
    """A call that differentiates a case again and again, or None if it has no gradient."""
    leaves = [operands.x.requires_grad_(), operands.positive.requires_grad_()]
    result = case(operands)
    if not result.requires_grad:
        return None
    upstream = tw.linspace(0, 1, result.numel(), device=result.device).reshape(result.shape)

    def call() -> Any:
        found = tw.autograd.grad(result, leaves, upstream, retain_graph=True, allow_unused=True)
        return next(gradient for gradient in found if gradient is not None)

    return call


def measure(name: str, ours: Operands, theirs: Operands, backward: bool) -> list[float] | None:
    case, reference = CASES[name]
    calls = [lambda: case(ours), lambda: reference(theirs)]
    if backward:
        calls = [call for v in (ours, theirs) if (call := gradient_call(case, v))]
    if not calls:
        return None
    result, expected = (np.asarray(call(), "float64") for call in calls)
    if not name.startswith("random"):
        tolerance = 1e-3 * max(1, np.abs(expected).max())
        assert np.abs(result - expected).max() <= tolerance, f"{name} gives wrong values"
    return microseconds(*calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of cases")
    parser.add_argument("--forms", nargs="+", default=list(FORMS), choices=list(FORMS))
    parser.add_argument("--backward", action="store_true", help="time the gradients")
    options = parser.parse_args()

    def on(device: str) -> Callable[[np.ndarray], Any]:
        return lambda values: tw.tensor(values, device=device)

    peer = on("cpu") if options.backward else lambda values: values
    pairs = {form: (Operands(form, on("wasm")), Operands(form, peer)) for form in options.forms}
    warm_until = time.perf_counter() + 2  # Python itself is compiled in the background at first
    while time.perf_counter() < warm_until:
        for pair in pairs.values():
            measure("add", *pair, options.backward)
    print(f"{'':16}" + "".join(f"{form:>14}" for form in pairs))
    faults, large = [], 0
    for name in (name for name in CASES if any(word in name for word in options.only)):
        times = {form: measure(name, *pair, options.backward) for form, pair in pairs.items()}
        rows = {form: pair for form, pair in times.items() if pair}
        if rows:
            print(f"{name:16}" + "".join(f"{a:8.1f} {b / a:4.1f}x" for a, b in rows.values()))
        for form, (ours, theirs) in rows.items():
            is_large = pairs[form][0].x.numel() >= LARGE
            large += is_large
            if is_large and ours > theirs:
                faults.append(f"{name} on {form} takes {ours / theirs:.1f} times numpy's time")
        if {"64K", "64K-odd"} <= rows.keys():
            least, most = sorted([rows["64K"][0], rows["64K-odd"][0]])
            if most > CLIFF * least:
                faults.append(f"{name} has a cliff between 64K and 64K-odd")
    print(*faults, f"{len(faults)} misses in {large} large cells.", sep="\n")


if __name__ == "__main__":
    main()
