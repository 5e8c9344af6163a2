"""Damaged models: each loads or raises one of our errors, and allocates little on the way."""

import tracemalloc
from functools import cache

import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tensorweb as tw
from tests.onnx import test_graphs, test_operators
from tests.onnx.helpers import model_of
from tests.onnx.test_training import SMALL, WEIGHTS

OUR_ERRORS = (tw.FileFormatError, tw.onnx.UnsupportedModelError, FileNotFoundError)
MOST_BYTES = 8 << 20

INTEGERS = st.sampled_from([0, 1, -1, 2, 5, 7, 10, 16, 22, 64, 2**20, 2**31 - 1, -(2**31)])
WORDS = st.sampled_from(
    ["", "x", "y", "w", "a.b", "..", "training", "axes", "body", "value", "to", "seed", "location"]
    + ["offset", "../secret", "data", "9" * 30, "Identity", "Constant", "Loop", "Dropout", "own"]
    + ["ConstantOfShape", "Expand", "BatchNormalization", "Shape", "Cast", "Softmax", "Leak"]
)


@cache
def seeds():
    models = [model for family in test_operators.FAMILIES for _, model, _ in list(family())[::4]]
    models += [
        model for _, model, _ in (*test_operators.control_flow(), *test_operators.quantised())
    ]
    for body, _ in test_graphs.SPELT_OUT:
        models.append(model_of(f"g (float[] x) => (float[] y) {{ {body} }}", **test_graphs.WEIGHTS))
    external = onnx.load_from_string(model_of(SMALL, **WEIGHTS))
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "data", 0)
    return [*models, *[model_of(SMALL, **WEIGHTS), external.SerializeToString()] * 5]


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from messages_in(inner)


@st.composite
def with_changed_fields(draw):
    model = onnx.load_from_string(draw(st.sampled_from(seeds())))
    for _ in range(draw(st.integers(1, 3))):
        message = draw(st.sampled_from(list(messages_in(model))))
        present = [field for field, _ in message.ListFields()]
        field = draw(st.sampled_from(present * 4 + list(message.DESCRIPTOR.fields)))
        values = {field.TYPE_STRING: WORDS, field.TYPE_INT64: INTEGERS, field.TYPE_INT32: INTEGERS}
        values |= {field.TYPE_BYTES: st.binary(max_size=9), field.TYPE_FLOAT: st.floats(width=32)}
        if field.enum_type:
            values[field.TYPE_ENUM] = st.sampled_from(list(field.enum_type.values_by_number))
        if field.type not in values or draw(st.integers(0, 4)) == 0:
            message.ClearField(field.name)
        elif field.is_repeated:
            items = getattr(message, field.name)
            at = draw(st.integers(0, len(items)))
            items[:] = [
                *items[:at],
                *draw(st.lists(values[field.type], max_size=2)),
                *items[at + 1 :],
            ]
        else:
            setattr(message, field.name, draw(values[field.type]))
    return model.SerializeToString()


@st.composite
def with_changed_bytes(draw):
    content = bytearray(draw(st.sampled_from(seeds())))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, min(len(content), 600)))
        content[at : at + draw(st.sampled_from([0, 1, 1, 1]))] = draw(
            st.binary(min_size=1, max_size=1)
        )
    return bytes(content)


@pytest.mark.parametrize("damaged", [with_changed_fields, with_changed_bytes])
def test_a_damaged_model_loads_or_is_refused(tmp_path, full, damaged):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "data").write_bytes(bytes(4096))
    (tmp_path / "secret").write_bytes(b"\1" * 4096)
    for content in seeds():  # the imports are not the loads' memory
        (folder / "model.onnx").write_bytes(content)
        tw.onnx.load(folder / "model.onnx")

    @settings(
        max_examples=10_000 if full else 400,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(damaged())
    def check(content):
        (folder / "model.onnx").write_bytes(content)
        tracemalloc.start()
        try:
            weights = tw.onnx.load(folder / "model.onnx").state_dict().values()
        except OUR_ERRORS:
            weights = []
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < MOST_BYTES
        assert not any(b"\1" * 16 in weight.numpy().tobytes() for weight in weights)

    check()
