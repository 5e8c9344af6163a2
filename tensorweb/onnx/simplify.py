"""Removes needless work: identities, repeated nodes and constants, and arithmetic on constants."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import MutableMapping
from typing import Any

from tensorweb.core.devices import CPU
from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.operators import registry
from tensorweb.onnx.steps import Context, Step, signature
from tensorweb.onnx.values import Known

# Small inputs give these small results. A few numbers can tell others to fill gigabytes, so they
# wait for the first run, where all else that follows from constants is computed once.
_FOLDED_AT_LOAD = frozenset(
    {"Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Reciprocal", "Pow", "Equal", "Where", "Cast"}
    | {"CastLike", "Shape", "Gather", "Slice", "Concat", "Reshape", "Squeeze", "Unsqueeze"}
)


def simplify(graph: Graph, constants: dict[str, Known]) -> Graph:
    """A graph that computes the same. The constants that it makes are added to `constants`."""
    return _Simplifier(constants).graph(graph, {})


class _Simplifier:
    def __init__(self, constants: dict[str, Known]) -> None:
        self.constants = constants
        self.context = Context(CPU)
        self.aliases: dict[str, str] = {}
        self.first_names: dict[Known, str] = {}
        for name, value in list(constants.items()):
            self.add_constant(name, value)

    def add_constant(self, name: str, value: Known) -> None:
        self.constants[name] = value
        self.aliases[name] = self.first_names.setdefault(value, name)

    def renamed(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([self.aliases.get(name, name) for name in names])

    def graph(self, graph: Graph, earlier: MutableMapping[Any, Node]) -> Graph:
        nodes = []
        for node in graph.nodes:
            node = node._replace(inputs=self.renamed(node.inputs))
            node = node.with_subgraphs(lambda inner: self.graph(inner, ChainMap({}, earlier)))
            if _is_identity(node):
                self.aliases[node.outputs[0]] = node.inputs[0]
                continue
            if node.op in _FOLDED_AT_LOAD and self.fold(node):
                continue
            node = self.with_constants_as_attributes(node)
            if registry.get(node.op).kind in ("pure", "measure"):
                first = earlier.setdefault((signature(node), node.inputs), node)
                if first is not node:
                    self.aliases.update(zip(node.outputs, first.outputs))
                    continue
            nodes.append(node)
        return Graph(nodes, graph.inputs, self.renamed(graph.outputs), graph.results)

    def fold(self, node: Node) -> bool:
        values: dict[str, Any] = {name: self.constants.get(name) for name in node.inputs}
        if not all(value and value.is_small for value in values.values()):
            return False
        try:
            results = Step(node, set()).run(values, self.context)
        except (RuntimeError, IndexError):
            return False  # it may lie in a branch that is never taken; if not, the run reports it
        for name, value in zip(node.outputs, results):
            if name:
                self.add_constant(name, value)
        return True

    def with_constants_as_attributes(self, node: Node) -> Node:
        """Axes and the like, as the last inputs, get the one form that they had in old opsets."""
        operator = registry.get(node.op)
        while 0 < len(node.inputs) <= len(operator.inputs):
            key, value = operator.inputs[len(node.inputs) - 1], self.constants.get(node.inputs[-1])
            if key not in operator.reads or value is None or not value.is_small:
                break
            numbers = tuple(value.numbers) if value.shape else value.numbers
            attributes = node.attributes | {key: numbers}
            node = node._replace(inputs=node.inputs[:-1], attributes=attributes)
        return node


def _is_identity(node: Node) -> bool:
    if node.op == "Dropout":
        drops = len(node.inputs) > 2 or node.attributes.get("training_mode")
        return not drops and not any(node.outputs[1:])
    return node.op == "Identity" and len(node.outputs) == 1 and bool(node.outputs[0])
