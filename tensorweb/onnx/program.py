"""A graph as stretches of steps that `tw.compile` can replay, and eager steps between them.

A step is eager if it reads a computed value on the host, as NonZero or a Loop does. Most models
have none, and are one stretch.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tensorweb.compiler.compiled import Compiled
from tensorweb.core.devices import CPU
from tensorweb.onnx.graph import Graph, Node
from tensorweb.onnx.steps import Context, Step, run_steps
from tensorweb.tensor import Tensor

_FEWEST_COMPILED = 3  # launches in a stretch, under which a replay's guards cost more than it saves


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
        super().__init__(node)
        self.programs = {}
        for key, graph in node.subgraphs.items():
            if node.op == "Loop":
                known.update(graph.inputs[1:2])  # the condition is true whenever the body runs
            self.programs[key] = Program(graph, known, fixed)

    def is_known(self, known: Collection[str]) -> bool:
        results = [name for program in self.programs.values() for name in program.outputs]
        return self.is_static(known) and all(name in known for name in results)

    def is_static(self, known: Collection[str]) -> bool:
        # A loop is not unrolled into a recording: its body is compiled, and serves any length.
        decided = self.node.op == "If" and self.inputs[0] in known
        return decided and all(program.is_static for program in self.programs.values())

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        subgraphs = {key: Subgraph(each, values, context) for key, each in self.programs.items()}
        args = [values[name] for name in self.inputs]
        return self.function(*args, device=context.device, **subgraphs)


class Stretch:
    """Static steps that run as one."""

    def __init__(
        self, steps: list[Step], wanted: Collection[str], fixed: Collection[str], launches: int
    ) -> None:
        made = dict.fromkeys(name for step in steps for name in step.outputs if name)
        used = dict.fromkeys(name for step in steps for name in step.uses)
        self.uses = tuple(name for name in used if name not in made and name not in fixed)
        self.outputs = tuple(name for name in made if name in wanted)
        self.drops: Sequence[str] = ()
        self.steps = steps
        self.launches = launches
        plan_drops(steps, self.outputs, fixed)

    def function_in(self, context: Context) -> Callable[..., Sequence[Any]]:
        if context.compiled is None or self.launches < _FEWEST_COMPILED:
            return _StretchCall(self, context)
        if self not in context.compiled:
            context.compiled[self] = Compiled(_StretchCall(self, context.eager()), quiet=True)
        return context.compiled[self]


class _StretchCall:
    """A stretch as a function from the values that it uses to its outputs."""

    def __init__(self, stretch: Stretch, context: Context) -> None:
        self.stretch, self.context = stretch, context

    def _guarded_state(self) -> list[Tensor]:
        """On other devices the runner has checked the weights, which then count as constants."""
        fixed = self.context.fixed.values() if self.context.device is CPU else ()
        return [value for value in fixed if isinstance(value, Tensor)]

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        values = self.context.fixed | dict(zip(self.stretch.uses, args))
        run_steps(self.stretch.steps, values, self.context)
        return tuple([values[name] for name in self.stretch.outputs])


def plan_drops(
    steps: Sequence[Step | Stretch], outputs: Collection[str], fixed: Collection[str] = ()
) -> None:
    """Have each value but the outputs and the fixed ones freed by the last step that touches it."""
    seen = {"", *outputs}
    for step in reversed(steps):
        touched = dict.fromkeys((*step.uses, *step.outputs))
        step.drops = [name for name in touched if name not in seen and name not in fixed]
        seen.update(touched)


class Program:
    def __init__(self, graph: Graph, known: set[str], fixed: Collection[str]) -> None:
        """`known` names the values that are sure to be Known, and gains those made here."""
        self.inputs, self.outputs, self.results = graph.inputs, graph.outputs, graph.results
        self.captured = tuple(name for name in graph.captured if name not in fixed)
        self.parts: list[Step | Stretch] = []
        wanted = set(graph.outputs)
        for static, eager in reversed(_stages(graph, known, fixed)):
            self.parts += reversed(eager)
            wanted.update(name for step in eager for name in step.uses)
            if static:
                launches = sum(not step.is_known(known) for step in static)
                self.parts.append(Stretch(static, wanted, fixed, launches))
                wanted.update(self.parts[-1].uses)
        self.parts.reverse()
        self.is_static = all(isinstance(part, Stretch) for part in self.parts)
        plan_drops(self.parts, graph.outputs, fixed)

    def run(self, given: dict[str, Any], context: Context) -> list[Any]:
        values = context.fixed | given
        for part in self.parts:
            if isinstance(part, Stretch):
                function = part.function_in(context)
                values.update(zip(part.outputs, function(*[values[n] for n in part.uses])))
                for name in part.drops:
                    del values[name]
            else:
                run_steps((part,), values, context)
        return [values[name] for name in self.outputs]


def _stages(
    graph: Graph, known: set[str], fixed: Collection[str]
) -> list[tuple[list[Step], list[Step]]]:
    """Static steps and then eager ones, in turns. Each runs at its first chance: few turns."""
    stages: list[tuple[list[Step], list[Step]]] = []
    ready: dict[str, int] = {}  # the first stage whose static steps may use a value
    for node in graph.nodes:
        step = ControlStep(node, known, fixed) if node.subgraphs else Step(node)
        stage = max([ready.get(name, 0) for name in node.uses], default=0)
        is_eager = not step.is_static(known)
        if step.is_known(known):
            known.update(step.outputs)
        if stage == len(stages):
            stages.append(([], []))
        stages[stage][is_eager].append(step)
        ready.update((name, stage + is_eager) for name in step.outputs if name)
    return stages
