"""Saving memory in training, by computing a part of a model again when backward reaches it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tensorweb.autograd.mode import in_grad_mode, is_grad_enabled
from tensorweb.autograd.tape import Saved, collect_saved
from tensorweb.core.defaults import defaults
from tensorweb.ops.generator import Generator, default_generator
from tensorweb.random import fork_rng
from tensorweb.tensor import Tensor


class CheckpointError(RuntimeError):
    """A checkpointed function cannot give again what it gave the first time."""


class _Segment:
    """One call. Its graph stays, but the values that the graph saved are made again on demand."""

    def __init__(self, call: partial[Any], repeats_draws: bool) -> None:
        self.call, self.device = call, defaults.device
        self.first_draw = Generator().follow(default_generator) if repeats_draws else None
        self.versions = self._argument_versions()
        self.remade: dict[int, Saved] = {}

    def _argument_versions(self) -> list[int]:
        arguments = *self.call.args, *self.call.keywords.values()
        return [value._version for value in arguments if type(value) is Tensor]

    def run(self) -> Any:
        result, saved = collect_saved(self.call)
        self.shapes = [item.values.shape for item in saved]
        for number, item in enumerate(saved):
            item.values = partial(self._take, number)
        return result

    def _take(self, number: int) -> Saved:
        if number not in self.remade:
            self.remade = dict(enumerate(self._run_again()))
        return self.remade.pop(number)

    def _run_again(self) -> list[Saved]:
        if self._argument_versions() != self.versions:
            raise CheckpointError(
                "An argument of checkpoint() has been modified by an inplace operation, so the "
                "function cannot be run again. Use the out-of-place form of that operation."
            )
        with self.device, fork_rng(enabled=self.first_draw is not None):
            if self.first_draw is not None:
                default_generator.follow(self.first_draw)
            _, saved = in_grad_mode(True, collect_saved, self.call)
        if [item.values.shape for item in saved] != self.shapes:
            raise CheckpointError(
                "The function given to checkpoint() did other operations in backward than it did "
                "the first time. Whatever it reads must stay as it is until then."
            )
        return saved


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps no activations and runs again in backward.

    It works as PyTorch's does with `use_reentrant=False`, which can do all that the other can.
    """
    if not is_grad_enabled():
        return function(*args, **kwargs)
    return _Segment(partial(function, *args, **kwargs), preserve_rng_state).run()


def _in_turn(functions: list[Callable[..., Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[..., Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Run functions one after another, in segments of which all but the last are checkpointed."""
    functions = list(functions)
    length = len(functions) // segments
    for _ in range(segments - 1):
        segment, functions = functions[:length], functions[length:]
        input = checkpoint(_in_turn, segment, input, preserve_rng_state=preserve_rng_state)
    return _in_turn(functions, input)
