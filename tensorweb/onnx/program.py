"""A graph made ready to run, with its subgraphs.

A step is eager if it reads a computed value on the host, as NonZero or a Loop does. The steps
between those form stretches, which are compiled. Most models are one stretch.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.steps import Context, Step, run_schedule
from tensorweb.onnx.stretches import in_stretches


class Program:
    def __init__(self, graph: Graph, known: set[str], fixed: Collection[str]) -> None:
        """`known` names the values that are sure to be Known, and gains those made here."""
        self.inputs, self.outputs, self.results = graph.inputs, graph.outputs, graph.results
        self.captured = tuple(name for name in graph.captured if name not in fixed)
        self.steps = [
            ControlStep(node, known, fixed) if node.subgraphs else Step(node, known)
            for node in graph.nodes
        ]
        eager = {step for step in self.steps if not step.is_static}
        self.is_static = not eager
        self.schedule = in_stretches(self.steps, eager, graph.outputs, fixed)

    def run(self, given: dict[str, Any], context: Context) -> list[Any]:
        values = context.fixed | given
        run_schedule(self.schedule, values, context)
        return [values[name] for name in self.outputs]


class Subgraph:
    """A subgraph as a control-flow operator gets it: a function from values to values."""

    def __init__(self, program: Program, values: dict[str, Any], context: Context) -> None:
        self.results = program.results
        self._program, self._context = program, context
        self._outer = {name: values[name] for name in program.captured}

    def __call__(self, *args: Any) -> list[Any]:
        values = self._outer | dict(zip(self._program.inputs, args, strict=True))
        return self._program.run(values, self._context)


class ControlStep(Step):
    def __init__(self, node: Node, known: set[str], fixed: Collection[str]) -> None:
        super().__init__(node, known)
        self.programs = {}
        for key, graph in node.subgraphs.items():
            if node.op == "Loop":
                known.update(graph.inputs[1:2])  # the condition is true whenever the body runs
            self.programs[key] = Program(graph, known, fixed)
        # A loop is not unrolled into a recording: its body is compiled, and serves any length.
        is_decided = node.op == "If" and self.inputs[0] in known
        self.is_static = is_decided and all(each.is_static for each in self.programs.values())
        results = [name for each in self.programs.values() for name in each.outputs]
        self.is_known = self.is_static and known.issuperset(results)
        if self.is_known:
            known.update(self.outputs)

    def _compute(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        subgraphs = {key: Subgraph(each, values, context) for key, each in self.programs.items()}
        args = [values[name] for name in self.inputs]
        return self.function(*args, device=context.device, **subgraphs)
