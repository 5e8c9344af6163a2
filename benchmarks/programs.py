"""The benchmarks' work in Python. This file runs in the page, and under PyTorch for references.

Each maker takes the library first, and gives a function that takes its input from the host and
gives its result on the host.
"""

from collections.abc import Callable
from importlib import import_module
from time import perf_counter
from typing import Any

import numpy as np

Work = Callable[[], Any]
Arrays = dict[str, np.ndarray]

ADDS_IN_A_CALL = 1000

OPERATIONS: dict[str, Callable[..., Any]] = {
    "matmul": lambda torch, a, b: a @ b,
    "convolution": lambda torch, x, w, **options: torch.nn.functional.conv2d(x, w, **options),
    "depthwise": lambda torch, x, w, **options: torch.nn.functional.conv2d(
        x, w, groups=len(w), **options
    ),
    "softmax": lambda torch, x: x.softmax(-1),
    "gate": lambda torch, x, y: x.tanh() * y.sigmoid() + x,
    "affine": lambda torch, x, y: (x * y + 1).relu() * 0.5 - y,
}


def operation(
    torch: Any, inputs: Arrays, name: str, compiled: bool = False, **options: Any
) -> Work:
    """One of OPERATIONS. Weights, named `w`, stay on the device."""
    weights = [torch.tensor(inputs["w"])] if "w" in inputs else []
    varying = [array for key, array in inputs.items() if key != "w"]

    def function(*tensors: Any) -> Any:
        return OPERATIONS[name](torch, *tensors, *weights, **options)

    run = torch.compile(function) if compiled else function
    return lambda: run(*map(torch.tensor, varying)).numpy()


def resident_matmul(torch: Any, inputs: Arrays) -> Work:
    """A product of tensors that are already on the device, of which one row is read."""
    a, b = map(torch.tensor, inputs.values())
    return lambda: (a @ b)[0].numpy()


def multiply_adds(torch: Any, inputs: Arrays, operations: int) -> Work:
    """As many multiplications and additions as a product has, on values held in registers."""
    from tensorweb.backends.wasm.launch import generator
    from tensorweb.backends.wasm.values import F32X4, I32

    sums, steps = 12, 2048

    @generator
    def code(k: Any) -> None:
        @k.function(I32)
        def burst(address: Any) -> None:
            totals = [k.variable(k.load(F32X4, address, 16 * at)) for at in range(sums)]
            a, b = (k.load(F32X4, address, 16 * (sums + at)) for at in range(2))
            for _ in k.range(0, steps // 2):
                for total in totals * 2:
                    total.set(k.muladd(a, b, total))
            for at, total in enumerate(totals):
                k.store(address, total, 16 * at)

        for _ in k.range(k.begin, k.end):
            burst(k.array(0))

    values = torch.zeros(4 * (sums + 2))
    units = operations // (sums * steps * 8)
    launch = code().bind((values._layout,), units=units, cost=10_000, parallel=False)
    return lambda: (launch(values), values.numpy())[1]


def onnx_model(torch: Any, inputs: Arrays, path: str) -> Work:
    session = torch.onnx.InferenceSession(path)
    return lambda: session.run(None, inputs)[0]


def network(torch: Any, inputs: Arrays, name: str, weights: str, compiled: bool) -> Work:
    """The PyTorch source of one of the exported classifiers, run as it is."""
    torch.install_as_torch()
    model = getattr(import_module("tests.onnx.networks"), name)().eval()
    model.load_state_dict(torch.load(weights))
    run = torch.no_grad()(torch.compile(model) if compiled else model)
    return lambda: run(torch.tensor(inputs["image"])).numpy()


def trainable(torch: Any, name: str) -> Any:
    nn = torch.nn
    if name == "mlp":
        return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def training(torch: Any, inputs: Arrays, name: str, compiled: bool = False) -> Work:
    """An Adam step on one batch, which gives its loss. The other inputs are the first weights."""
    model = trainable(torch, name)
    model.load_state_dict({key: torch.tensor(inputs[key]) for key in model.state_dict()})
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step(batch: Any, labels: Any) -> Any:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimiser.step()
        return loss

    run = torch.compile(step) if compiled else step
    return lambda: run(torch.tensor(inputs["x"]), torch.tensor(inputs["labels"])).item()


def small_adds(torch: Any, inputs: Arrays) -> Work:
    a, b = map(torch.tensor, inputs.values())

    def work() -> Any:
        for _ in range(ADDS_IN_A_CALL):
            total = a + b
        return total.numpy()

    return work


_works: dict[str, Work] = {}


def prepare(name: str, module: str, maker: str, inputs: Arrays, options: dict[str, Any]) -> float:
    """Start a library on some work, and give the milliseconds that took."""
    start = perf_counter()
    _works[name] = globals()[maker](import_module(module), inputs, **options)
    return (perf_counter() - start) * 1000


def forget(name: str) -> None:
    del _works[name]


def time_calls(name: str, count: int, places: list[int]) -> list[tuple[float, list[float]]]:
    """For each of some calls: its milliseconds, and its result's values at some places."""
    calls = []
    for _ in range(count):
        start = perf_counter()
        result = _works[name]()
        calls.append(((perf_counter() - start) * 1000, np.ravel(result)[places].tolist()))
    return calls
