"""A model with float16 weights computes in float32, as it does on ONNX Runtime's processors.

No device has float16 arithmetic, so rounding after each node would only cost time and accuracy.
"""

from __future__ import annotations

from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.operators.registry import NEWEST_OPSET
from tensorweb.onnx.reader import Document
from tensorweb.onnx.support import DTYPE_ATTRIBUTES
from tensorweb.onnx.values import SMALL

_FLOAT, _HALF = 1, 10


def halves_of(document: Document) -> list[str]:
    """The float16 inputs and constants of a model that is to be widened, and else nothing."""
    constants = {name: t.size for name, t in document.constants.items() if t.type == "float16"}
    ports = [
        port for port in (*document.inputs, *document.graph.results) if "float16" in str(port.type)
    ]
    if max(constants.values(), default=0) <= SMALL:
        return []
    if any(port.type != "tensor(float16)" for port in ports):
        return []
    if any(node.op == "BitCast" for node in document.graph.walk()):
        return []
    return [*constants, *(port.name for port in document.inputs if port in ports)]


def in_single_precision(graph: Graph, halves: list[str]) -> Graph:
    """The graph with `halves` widened where they enter, and its float16 outputs narrowed."""
    if not halves:
        return graph
    wide = {name: f"{name}\0wide" for name in halves}
    graph = _widened(graph, wide)
    nodes = [_cast(name, new, _FLOAT) for name, new in wide.items()] + graph.nodes
    outputs = list(graph.outputs)
    for at, port in enumerate(graph.results):
        if port.type == "tensor(float16)":
            outputs[at] = f"{outputs[at]}\0narrow{at}"
            nodes.append(_cast(graph.outputs[at], outputs[at], _HALF))
    return Graph(nodes, graph.inputs, outputs, graph.results)


def _cast(source: str, target: str, code: int) -> Node:
    return Node("Cast", (source,), (target,), {"to": code}, NEWEST_OPSET, source)


def _widened(graph: Graph, wide: dict[str, str]) -> Graph:
    nodes = []
    for node in graph.nodes:
        node = node.with_subgraphs(lambda inner: _widened(inner, wide))
        if node.op != "tensorweb.TrackingBatchNorm":
            node = node._replace(inputs=tuple(wide.get(name, name) for name in node.inputs))
        else:  # it must write to the statistics themselves
            widened = [wide.get(name, name) for name in node.inputs[:3]]
            node = node._replace(inputs=(*widened, *node.inputs[3:]))
        keys = [key for key in DTYPE_ATTRIBUTES if node.attributes.get(key) == _HALF]
        nodes.append(node._replace(attributes=node.attributes | dict.fromkeys(keys, _FLOAT)))
    return Graph(
        nodes, graph.inputs, [wide.get(name, name) for name in graph.outputs], graph.results
    )
