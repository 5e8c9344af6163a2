"""From a document's graph to what runs: work on the weights alone, and the program that uses it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tensorweb.onnx.fusions import fusions
from tensorweb.onnx.graph import Graph
from tensorweb.onnx.operators import registry
from tensorweb.onnx.program import Program
from tensorweb.onnx.simplify import simplify
from tensorweb.onnx.steps import Context, Step, run_schedule, scheduled
from tensorweb.onnx.stored import Stored
from tensorweb.onnx.values import Known
from tensorweb.tensor import Tensor

# These give no view of a weight where any of their inputs is computed.
_MAKE_NEW_MEMORY = frozenset({"Add", "Sub", "Mul", "Div", "Where", "MatMul", "Gather", "Concat"})
# The caches that these also give are new, or views of their first three inputs.
_GIVE_CACHES = frozenset(
    {"Attention", "com.microsoft.MultiHeadAttention", "com.microsoft.GroupQueryAttention"}
)


class Plan:
    def __init__(
        self, graph: Graph, constants: Mapping[str, Known], weights: Mapping[str, Stored]
    ) -> None:
        """Whatever the graph reads besides its constants and weights is fed to each run."""
        folded = dict(constants)
        graph = fusions.apply(simplify(graph, folded), folded, weights)
        self.constants = {name: folded[name] for name in graph.captured if name in folded}

        known = {"", *self.constants}
        fixed = {*known, *weights}
        ahead, rest = [], []
        for node in graph.nodes:
            repeatable = registry.get(node.op).kind in ("pure", "measure", "dynamic")
            if repeatable and fixed.issuperset(node.inputs):
                ahead.append(Step(node, known))
                fixed.update(node.outputs)
            else:
                rest.append(node)
        graph = graph.with_nodes(rest)
        self.preparation = scheduled(ahead, graph.captured)
        self.program = Program(graph, known, fixed)
        self.may_be_shared = _may_be_shared(graph, fixed)

    def prepare(self, weights: Iterable[tuple[str, Tensor]], context: Context) -> None:
        """Fold and convert the weights. Gradients flow back through this like any other work."""
        context.fixed.update([("", None), *self.constants.items(), *weights])
        run_schedule(self.preparation, context.fixed, context)


def _may_be_shared(graph: Graph, fixed: set[str]) -> list[bool]:
    """For each output, whether it might be a view of a weight, a constant or an earlier output.

    An operator's first result can only be a view of its first input.
    """
    fresh = {name for name in (*graph.inputs, *graph.captured) if name not in fixed}
    for node in graph.nodes:
        sources = node.inputs if node.op in _MAKE_NEW_MEMORY else node.inputs[:1]
        if registry.get(node.op).kind == "pure" and fresh.intersection(sources):
            fresh.add(node.outputs[0])
        if node.op in _GIVE_CACHES and fresh.issuperset(filter(None, node.inputs[:3])):
            fresh.update(node.outputs)
    shared = []
    for name in graph.outputs:
        shared.append(name not in fresh)
        fresh.discard(name)
    return shared
