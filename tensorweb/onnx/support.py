"""Finds everything in a model that cannot run, so that one error can list it all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tensorweb.onnx.graph import Node
from tensorweb.onnx.operators import registry
from tensorweb.onnx.reader import Document
from tensorweb.onnx.stored import DTYPES, WIDENED, type_name

# What the interpreter gives to the operators that ask for it.
PROVIDED = ("device", "opset", "outputs")
# Attributes that hold an element type's number, where 0 stands for none.
DTYPE_ATTRIBUTES = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype", "output_type", "precision"}
    | {"softmax_precision"}
)
SUBGRAPH_ATTRIBUTES = frozenset({"body", "then_branch", "else_branch"})


class UnsupportedModelError(NotImplementedError):
    """A model is valid ONNX, but has operators, attributes or types that tensorweb lacks."""


def check_support(document: Document) -> None:
    problems = Counter(_problems(document))
    if problems:
        lines = [line + f" ({count} times)" * (count > 1) for line, count in problems.items()]
        way_out = "Export it without them, or cut it before them with outputs=[...]."
        if any(".nchwc." in line for line in lines):
            way_out = "ONNX Runtime has tuned it to one processor: load the original model."
        raise UnsupportedModelError(
            "tensorweb cannot run these parts of the model:\n  "
            + "\n  ".join(sorted(lines))
            + f"\n{way_out}"
        )


def _problems(document: Document) -> Iterator[str]:
    for port in (*document.inputs, *document.graph.results):
        if port.type and port.element_type not in DTYPES:
            yield f"the input or output '{port.name}' of type {port.type}"
    odd = {name: t.type for name, t in document.constants.items() if t.type not in DTYPES}
    yield from (f"a constant of type {kind}" for kind in odd.values() if kind not in WIDENED)
    for node in document.graph.walk():
        yield from _node_problems(node)
        # Only these two give the same result from a widened input.
        if odd and node.op not in ("Cast", "DequantizeLinear"):
            yield from (f"{node.op} on {odd[n]}" for n in node.inputs if odd.get(n) in WIDENED)


def _node_problems(node: Node) -> Iterator[str]:
    operator = registry.find(node.op)
    if operator is None:
        yield f"the operator {node.op}"
        return
    if node.opset > registry.NEWEST_OPSET:
        yield f"opset {node.opset}, where the newest known is {registry.NEWEST_OPSET}"
    if len(node.inputs) > len(operator.inputs) and not operator.variadic:
        yield f"{node.op} with {len(node.inputs)} inputs"
    if not node.outputs or (len(node.outputs) > 1 and node.op == "Identity"):
        yield f"{node.op} with {len(node.outputs)} outputs"
    for at in operator.omits:
        if any(node.outputs[at : at + 1]):
            yield f"output {at} of {node.op}"
    given = [key for key, name in zip(operator.inputs, node.inputs) if name]
    for key in operator.required:
        if key not in given and key not in node.attributes and key not in PROVIDED:
            yield f"{node.op} without {key}"
    allowed = (*operator.keywords, *operator.inputs[len(node.inputs) :])
    for key, value in node.attributes.items():
        is_graph = key in node.subgraphs
        is_reserved = key in PROVIDED and key not in operator.choices
        if key not in allowed or is_reserved or is_graph != (key in SUBGRAPH_ATTRIBUTES):
            yield f"the attribute {key} of {node.op}"
        elif key in DTYPE_ATTRIBUTES:
            kind = type_name(value) if isinstance(value, int) else value
            if kind not in DTYPES and (value != 0 or key == "to"):
                yield f"{node.op} with {key}={kind}"
        elif key in operator.choices:
            for item in value if isinstance(value, tuple) else (value,):
                if item not in operator.choices[key]:
                    yield f"{node.op} with {key}={item!r}"
