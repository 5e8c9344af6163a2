"""Finds patterns of nodes in a graph, and replaces them as rules say.

A pattern describes a value:
    "x"                 any value, which must be the same wherever "x" stands
    0.5                 a constant with one element, about that number
    ("Add", a, b)       the result of a node with such inputs; "Add:name" also names the node
    [a, b]              either
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isclose
from typing import Any

from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.operators import registry
from tensorweb.onnx.operators.registry import NEWEST_OPSET, single
from tensorweb.onnx.stored import Stored
from tensorweb.onnx.values import Known

Pattern = Any
Found = dict[str, Any]
# From a matcher and what its pattern found, to the nodes that replace the root, or None.
Rule = Callable[..., list[Node] | None]

_COMMUTATIVE = ("Add", "Mul")


class Matcher:
    """One graph, as far as it has been rewritten."""

    def __init__(
        self, graph: Graph, constants: Mapping[str, Known], weights: Mapping[str, Stored]
    ) -> None:
        self.constants = constants
        self.weights = weights
        self.makers: dict[str, Node] = {}
        self.uses = Counter([*graph.outputs, *(n for node in graph.nodes for n in node.uses)])
        self._derived = {""}
        self.root: Node

    def number(self, name: str) -> float | None:
        """The value of a constant with one element."""
        value = self.constants.get(name)
        if value is None or value.shape not in ((), (1,)):
            return None
        return single(value.numbers)

    def add(self, node: Node) -> None:
        self.makers[node.outputs[0]] = node
        if self.is_fixed(*node.uses) and registry.get(node.op).kind == "pure":
            self._derived.update(node.outputs)

    def is_fixed(self, *names: str) -> bool:
        """Whether the values follow from weights and constants alone."""
        return all(n in self._derived or n in self.weights or n in self.constants for n in names)

    def is_private(self, *nodes: Node) -> bool:
        """Whether each result has one reader, so that fusing the node computes nothing twice."""
        return all(self.uses[node.outputs[0]] == 1 for node in nodes)

    def replaced_by(self, op: str, *inputs: str, **attributes: Any) -> list[Node]:
        return [Node(op, inputs, self.root.outputs[:1], attributes, NEWEST_OPSET, self.root.name)]

    def first(self, pattern: Pattern, name: str) -> Found | None:
        return next(self.matches(pattern, name, {}), None)

    def matches(self, pattern: Pattern, name: str, found: Found) -> Iterator[Found]:
        if isinstance(pattern, str):
            if found.get(pattern, name) == name:
                yield found | {pattern: name}
        elif isinstance(pattern, list):
            for choice in pattern:
                yield from self.matches(choice, name, found)
        elif isinstance(pattern, tuple):
            op, _, label = pattern[0].partition(":")
            node = self.makers.get(name)
            if node is None or node.op != op or len(node.inputs) != len(pattern) - 1:
                return
            if label:
                if found.get(label, node) is not node:
                    return
                found = found | {label: node}
            yield from self._all_match(pattern[1:], node.inputs, found)
            if op in _COMMUTATIVE:
                yield from self._all_match(pattern[1:], node.inputs[::-1], found)
        elif (value := self.number(name)) is not None and isclose(value, pattern, rel_tol=1e-4):
            yield found

    def _all_match(
        self, patterns: Sequence[Pattern], names: Sequence[str], found: Found
    ) -> Iterator[Found]:
        if not patterns:
            yield found
            return
        for more in self.matches(patterns[0], names[0], found):
            yield from self._all_match(patterns[1:], names[1:], more)


class Rules:
    """Rules by the operator at their pattern's root. Each sees what earlier nodes became."""

    def __init__(self) -> None:
        self._by_root: dict[str, list[tuple[Pattern, Rule]]] = {}

    def __call__(self, *patterns: Pattern) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for pattern in patterns:
                self._by_root.setdefault(pattern[0].partition(":")[0], []).append((pattern, rule))
            return rule

        return register

    def apply(
        self, graph: Graph, constants: Mapping[str, Known], weights: Mapping[str, Stored]
    ) -> Graph:
        matcher = Matcher(graph, constants, weights)
        nodes = []
        for node in graph.nodes:
            node = node.with_subgraphs(lambda inner: self.apply(inner, constants, weights))
            matcher.makers[node.outputs[0]] = matcher.root = node
            for new in self._replacement(matcher, node) or [node]:
                matcher.add(new)
                nodes.append(new)
        return graph.with_nodes(nodes)

    def _replacement(self, matcher: Matcher, node: Node) -> list[Node] | None:
        for pattern, rule in () if any(node.outputs[1:]) else self._by_root.get(node.op, ()):
            for found in matcher.matches(pattern, node.outputs[0], {}):
                if nodes := rule(matcher, **found):
                    return nodes
        return None
