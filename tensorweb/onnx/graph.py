"""Graphs of nodes, in which every value has a name that is unique across all subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tensorweb.core.errors import FileFormatError


class Port(NamedTuple):
    """An input or output, as onnxruntime describes one. What the file leaves open is None."""

    name: str
    type: str | None = None  # such as "tensor(float)" or "seq(tensor(int64))"
    shape: list[int | str | None] | None = None

    @property
    def element_type(self) -> str | None:
        return self.type and self.type.rpartition("(")[2].rstrip(")")


class Node(NamedTuple):
    """One operator applied. An omitted input or output has the empty name."""

    op: str  # with its domain in front, unless that is the default one
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    opset: int
    name: str

    def __str__(self) -> str:
        return f"{self.op} node '{self.name or next(iter(self.outputs), '')}'"

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {key: value for key, value in self.attributes.items() if isinstance(value, Graph)}

    @property
    def uses(self) -> tuple[str, ...]:
        """Its inputs, and the outer values that its subgraphs read."""
        if not self.attributes:
            return self.inputs
        return self.inputs + tuple(n for graph in self.subgraphs.values() for n in graph.captured)

    def with_subgraphs(self, change: Callable[[Graph], Graph]) -> Node:
        changed = {key: change(graph) for key, graph in self.subgraphs.items()}
        return self._replace(attributes=self.attributes | changed) if changed else self


class Graph:
    """The nodes that the outputs need, each after those that it reads. It is never changed."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[str],
        outputs: Sequence[str],
        results: Sequence[Port],
    ) -> None:
        self.nodes = _needed_in_order(nodes, outputs)
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.results = tuple(results)  # how the file describes the outputs

    def with_nodes(self, nodes: Sequence[Node]) -> Graph:
        return Graph(nodes, self.inputs, self.outputs, self.results)

    @cached_property
    def captured(self) -> tuple[str, ...]:
        """The values that it reads and does not make: constants, and those of outer graphs."""
        own = {"", *self.inputs, *(name for node in self.nodes for name in node.outputs)}
        read = [*(name for node in self.nodes for name in node.uses), *self.outputs]
        return tuple(dict.fromkeys(name for name in read if name not in own))

    @cached_property
    def size(self) -> int:
        """The number of nodes, with those of subgraphs."""
        return sum(1 + sum(inner.size for inner in node.subgraphs.values()) for node in self.nodes)

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its subgraphs."""
        for node in self.nodes:
            for subgraph in node.subgraphs.values():
                yield from subgraph.walk()
            yield node


def trimmed(names: tuple[str, ...]) -> tuple[str, ...]:
    """Inputs or outputs without the omitted ones at their end."""
    while names and not names[-1]:
        names = names[:-1]
    return names


def _needed_in_order(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    """Drop dead nodes and sort the others. The given order stays wherever it is valid."""
    makers = {name: number for number, node in enumerate(nodes) for name in node.outputs if name}
    sources: dict[int, list[int]] = {}
    waiting = [makers[name] for name in outputs if name in makers]
    while waiting:
        number = waiting.pop()
        if number not in sources:
            sources[number] = [makers[name] for name in nodes[number].uses if name in makers]
            waiting += sources[number]

    placed: dict[int, None] = {}
    entered: set[int] = set()
    waiting = sorted(sources, reverse=True)
    while waiting:
        number = waiting[-1]
        missing = [source for source in sources[number] if source not in placed]
        if not missing:
            placed[waiting.pop()] = None
        elif number in entered:
            raise FileFormatError(f"the {nodes[number]} depends on its own result")
        else:
            entered.add(number)
            waiting += missing
    return [nodes[number] for number in placed]
