"""Runs of steps that `tw.compile` can replay, and what happens when their shapes keep changing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from operator import ne
from typing import Any

from tensorweb.backends.dispatch import watcher
from tensorweb.compiler.compiled import Compiled
from tensorweb.core.devices import CPU
from tensorweb.onnx.steps import Context, Part, Schedule, Step, run_schedule, scheduled
from tensorweb.tensor import Tensor

_FEWEST_COMPILED = 3  # launches in a stretch, under which a replay's guards cost more than it saves
_MOST_SPLITS = 4


def in_stretches(
    steps: Iterable[Step],
    eager: Collection[Step],
    outputs: Collection[str],
    fixed: Collection[str],
    may_split: bool = True,
) -> Schedule:
    """Stretches and the `eager` steps in turns. Each step runs at its first chance: few turns."""
    turns: list[tuple[list[Step], list[Step]]] = []
    ready: dict[str, int] = {}  # the first turn whose stretch may use a value
    for step in steps:
        turn, is_eager = max([ready.get(name, 0) for name in step.uses], default=0), step in eager
        if turn == len(turns):
            turns.append(([], []))
        turns[turn][is_eager].append(step)
        ready.update((name, turn + is_eager) for name in step.outputs if name)

    parts: list[Part] = []
    wanted = set(outputs)
    for together, alone in reversed(turns):
        parts += reversed(alone)
        wanted.update(name for step in alone for name in step.uses)
        if sum(not step.is_known for step in together) < _FEWEST_COMPILED:
            parts += reversed(together)
        else:
            parts.append(Stretch(together, wanted, fixed, may_split))
        wanted.update(name for step in together for name in step.uses)
    return scheduled(parts[::-1], outputs, fixed)


class Stretch:
    """Static steps that run as one."""

    def __init__(
        self, steps: list[Step], wanted: Collection[str], fixed: Collection[str], may_split: bool
    ) -> None:
        made = dict.fromkeys(name for step in steps for name in step.outputs if name)
        used = dict.fromkeys(name for step in steps for name in step.uses)
        self.uses = tuple(name for name in used if name not in made and name not in fixed)
        self.fixed_uses = [name for name in used if name in fixed]
        self.outputs = tuple(name for name in made if name in wanted)
        self.steps = steps
        self.schedule = scheduled(steps, self.outputs, fixed)
        self._call_type = _SplittingCall if may_split else _Call

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        return self._function_in(context)(*[values[name] for name in self.uses])

    def _function_in(self, context: Context) -> Callable[..., Sequence[Any]]:
        if context.compiled is None:
            return _Call(self, context)
        if self not in context.compiled:
            context.compiled[self] = Compiled(self._call_type(self, context.twin()), quiet=True)
        return context.compiled[self]


class _Call:
    """A stretch as a function from the values that it uses to its outputs."""

    def __init__(self, stretch: Stretch, context: Context) -> None:
        self.stretch, self.context = stretch, context

    def _guarded_state(self) -> list[Tensor]:
        """On other devices the runner has checked the weights, which then count as constants."""
        names = self.stretch.fixed_uses if self.context.device is CPU else ()
        return [x for name in names if isinstance(x := self.context.fixed[name], Tensor)]

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        return self.run(self.stretch.schedule, args, self.context)

    def run(self, schedule: Schedule, args: Sequence[Any], context: Context) -> tuple[Any, ...]:
        values = context.fixed | dict(zip(self.stretch.uses, args))
        run_schedule(schedule, values, context)
        return tuple([values[name] for name in self.stretch.outputs])


class _SplittingCall(_Call):
    """When only some arguments keep changing shape, it replays the steps that they do not affect.

    A decoder's cache grows with every token, so the compiler never meets a call twice and runs
    this function eagerly. Yet most of each layer works on the one new token. Two calls in a row
    show which steps see a change, and the others become stretches of their own. Those have their
    own guards, so a wrong guess costs only time.
    """

    def __init__(self, stretch: Stretch, context: Context) -> None:
        super().__init__(stretch, context)
        self._compiling = context.twin(compiles=True)
        self._splits: dict[tuple[bool, ...], Schedule] = {}  # by which arguments change
        self._arguments: list[Any] = []  # the forms of the last call's
        self._seen: list[_Observed] = []  # the last call's steps, if it was observed

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        before, self._arguments = self._arguments, list(map(_form_of, args))
        earlier, self._seen = self._seen, []
        changed = tuple(map(ne, before, self._arguments))
        if watcher().records or all(changed) or not any(changed):
            return super().__call__(*args)
        if changed in self._splits:
            return self.run(self._splits[changed], args, self._compiling)
        if len(self._splits) == _MOST_SPLITS:
            return super().__call__(*args)

        stretch = self.stretch
        seen = list(map(_Observed, stretch.steps))
        results = self.run(scheduled(seen, stretch.outputs, self.context.fixed), args, self.context)
        if earlier:
            eager = {now.step for now, then in zip(seen, earlier) if now.forms != then.forms}
            self._splits[changed] = in_stretches(
                stretch.steps, eager, stretch.outputs, self.context.fixed, may_split=False
            )
        else:
            self._seen = seen
        return results


class _Observed:
    """A step that notes the forms of what it is given."""

    def __init__(self, step: Step) -> None:
        self.step, self.uses, self.outputs = step, step.uses, step.outputs

    def run(self, values: dict[str, Any], context: Context) -> Sequence[Any]:
        self.forms = [_form_of(values[name]) for name in self.uses]
        return self.step.run(values, context)


def _form_of(value: Any) -> Any:
    """What of a value a recording depends on: a tensor's layout, and all of a Known one."""
    if isinstance(value, list):
        return [item._layout for item in value]
    return value._layout if isinstance(value, Tensor) else value
