"""Decides which of a file's constants are parameters, which are buffers, and which stay Known."""

from __future__ import annotations

from collections import Counter
from typing import Literal

from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.operators import registry
from tensorweb.onnx.reader import Document
from tensorweb.onnx.steps import read_inputs
from tensorweb.onnx.values import SMALL

Role = Literal["parameter", "buffer", "known"]

_FLOATS = ("float", "float16", "double", "bfloat16")
# What these take after their first input is a weight, however small, and however it is stored.
_LAYERS = frozenset(
    {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "RNN", "GRU", "LSTM"}
    | {f"{kind}Normalization" for kind in ("Batch", "Instance", "Group", "Layer", "RMS")}
)
_LONGEST_UNSHARED = 4096


def unshared(document: Document) -> Document:
    """Undo an exporter's merging of vectors that merely happened to be equal, as fresh biases are.

    Training would move them together, and a batch norm would write its statistics into them.
    """
    constants, initializers = dict(document.constants), set(document.initializers)
    uses = Counter(name for node in document.graph.walk() for name in node.inputs)

    private = initializers - {port.name for port in document.overridable}

    def split_off(name: str, copy: str) -> bool:
        stored = constants.get(name)
        if not stored or len(stored.shape) != 1 or stored.size > _LONGEST_UNSHARED:
            return False
        constants[copy] = stored
        initializers.add(copy)
        return True

    nodes = []
    for node in document.graph.nodes:
        if node.op == "Identity" and node.inputs[0] in private:
            if split_off(node.inputs[0], node.outputs[0]):
                uses[node.inputs[0]] -= 1
                continue
        elif node.op == "BatchNormalization":
            inputs = list(node.inputs)
            for at, word in ((3, "running_mean"), (4, "running_var")):
                copy = f"{node.outputs[0]}.{word}"
                if uses[inputs[at]] > 1 and copy not in uses and split_off(inputs[at], copy):
                    uses[inputs[at]] -= 1
                    inputs[at] = copy
            node = node._replace(inputs=tuple(inputs))
        nodes.append(node)
    graph = document.graph.with_nodes(nodes)
    needed = set(graph.captured)
    constants = {name: stored for name, stored in constants.items() if name in needed}
    return document._replace(graph=graph, constants=constants, initializers=initializers)


def roles_of(document: Document) -> dict[str, Role]:
    nodes = list(document.graph.walk())
    on_host = _read_on_host(nodes, set(document.constants))
    products = {node.outputs[0] for node in nodes if node.op == "MatMul"}
    weights: set[str] = set()
    statistics: set[str] = set()
    scales: set[str] = set()
    for node in nodes:
        if node.op in _LAYERS:
            weights.update(node.inputs[1:])
        elif node.op == "Add":
            weights.update(name for name in node.inputs if _is_bias(name, node, document, products))
        else:
            scales.update(_quantisation_inputs(node))
        if node.op == "BatchNormalization":
            statistics.update(node.inputs[3:])

    roles: dict[str, Role] = {}
    for name, stored in document.constants.items():
        # Exporters also store plain numbers, such as an epsilon, as initialisers.
        is_weight = name in weights or (name in document.initializers and stored.size > 1)
        if name in on_host:
            roles[name] = "known"
        elif name in statistics:
            roles[name] = "buffer"
        elif is_weight and stored.type in _FLOATS and name not in scales:
            roles[name] = "parameter"
        else:
            roles[name] = "buffer" if stored.size > SMALL else "known"
    return roles


def _quantisation_inputs(node: Node) -> list[str]:
    """A node's scales and zero points. Only quantised operators have the latter."""
    keys = registry.get(node.op).inputs
    if not any("zero" in key for key in keys):
        return []
    return [name for key, name in zip(keys, node.inputs) if "scale" in key or "zero" in key]


def _is_bias(name: str, addition: Node, document: Document, products: set[str]) -> bool:
    stored = document.constants.get(name)
    return bool(stored and len(stored.shape) == 1 and products.intersection(addition.inputs))


def _read_on_host(nodes: list[Node], constants: set[str]) -> set[str]:
    """The values that shapes, axes and conditions follow from, where no input's elements do."""
    settled = {"", *constants}
    for node in nodes:
        kind = registry.get(node.op).kind
        if kind == "measure" or (kind in ("pure", "dynamic") and settled.issuperset(node.inputs)):
            settled.update(node.outputs)
    wanted: set[str] = set()
    for node in reversed(nodes):
        wanted.update(settled.intersection(read_inputs(node)))
        if registry.get(node.op).kind != "measure" and not wanted.isdisjoint(node.outputs):
            wanted.update(filter(None, node.inputs))
    return wanted


def in_training(graph: Graph, buffers: set[str]) -> Graph:
    """The graph of `train()`: batch norms use and track the batch's statistics, dropouts drop."""

    def switched(node: Node) -> Node:
        if node.op == "BatchNormalization" and buffers.issuperset(node.inputs[3:]):
            return node._replace(op="tensorweb.TrackingBatchNorm")
        if node.op == "Dropout":
            attributes = node.attributes | {"training_mode": True}
            return node._replace(inputs=node.inputs[:2], attributes=attributes)
        return node.with_subgraphs(lambda inner: in_training(inner, buffers))

    return graph.with_nodes([switched(node) for node in graph.nodes])
