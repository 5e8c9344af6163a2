"""The onnx package's node cases: how they are gathered, sent to a device, and judged."""

import pickle
import warnings
from functools import cache
from importlib.metadata import version

import numpy as np

import tensorweb as tw
from tensorweb.host.cache import cached

PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
RANDOM_OPERATORS = {"Bernoulli", "RandomUniformLike"}


# Where the exact answer is 0, these expect 2e-7, the rounding of numpy's own transform in float32.
NOISY = {"dft_inverse", "dft_inverse_opset19"}


def operators_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from operators_of(attribute.g)


def _as_numpy(value):
    import onnx

    if isinstance(value, list):
        return [_as_numpy(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def _element_type(kind):
    while not kind.HasField("tensor_type"):
        kind = getattr(kind, kind.WhichOneof("value")).elem_type
    return kind.tensor_type.elem_type


def _gather(folder):
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        sources = load_model_tests(kind="node")
    cases = []
    for source in sources:
        graph = source.model.graph
        kinds = [value.type for value in (*graph.input, *graph.output)]
        if any(node.domain not in ("", "ai.onnx") for node in graph.node):
            continue
        if not {_element_type(kind) for kind in kinds} <= PLAIN_TYPES:
            continue
        operators = set(operators_of(graph))
        draws = "training_dropout" in source.name and "zero_ratio" not in source.name
        cases.append(
            {
                "name": source.name.removeprefix("test_"),
                "model": source.model.SerializeToString(),
                "data": [tuple(map(_as_numpy, map(list, pair))) for pair in source.data_sets],
                "tolerance": (source.rtol, source.atol),
                "operators": operators,
                "plain": all(kind.HasField("tensor_type") for kind in kinds),
                "random": draws or bool(operators & RANDOM_OPERATORS),
            }
        )
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))


@cache
def cases_file():
    """The cases on numeric tensors, and on sequences and optionals of them, as a pickle."""
    return cached(f"onnx-node-cases-{version('onnx')}", _gather) / "cases.pickle"


@cache
def all_cases():
    return pickle.loads(cases_file().read_bytes())


def check(got, expected, case):
    if expected is None or isinstance(expected, list):
        assert (got is None) == (expected is None)
        for pair in zip(got or (), expected or (), strict=True):
            check(*pair, case)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (got.dtype, got.shape)
    if case["random"]:
        return  # the standard fixes no generator, so only the form can be compared
    if expected.dtype.kind == "f":
        relative, absolute = case["tolerance"]
        np.testing.assert_allclose(
            got, expected, relative, 3e-7 if case["name"] in NOISY else absolute
        )
    else:
        np.testing.assert_array_equal(got, expected)


def judge(case, device, runs):
    """Whether a case "passed", "raised" or came out "wrong", and the detail."""
    try:
        session = tw.onnx.InferenceSession(case["model"], device=device)
        names = [port.name for port in session.get_inputs()]
        results = [
            (session.run(None, dict(zip(names, inputs))), outputs)
            for inputs, outputs in case["data"] * runs
        ]
    except Exception as error:
        return "raised", f"{type(error).__name__}: {error}"[:400]
    try:
        for got, expected in results:
            check(got, expected, case)
    except (AssertionError, ValueError) as error:
        return "wrong", " ".join(str(error).split())[:400]
    return "passed", ""


def judge_all(path, names, device, runs=1):
    """Runs on the desktop or in the page. A second run is a compiled one."""
    with open(path, "rb") as file:
        cases = {case["name"]: case for case in pickle.load(file)}
    return {name: judge(cases[name], device, runs) for name in names}
