"""The callable that `tw.compile` gives: it chooses between running, recording and replaying."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial, update_wrapper
from operator import is_
from types import FunctionType, MethodType
from typing import Any
from warnings import warn_explicit

from tensorweb.backends.dispatch import watch
from tensorweb.compiler.deferring import can_defer, replay_deferring
from tensorweb.compiler.exploring import explore
from tensorweb.compiler.recorder import Obstacle
from tensorweb.compiler.recording import Recording, settings
from tensorweb.compiler.signatures import Signature, Signatures
from tensorweb.compiler.trees import Structure, flatten, unflatten
from tensorweb.core.errors import DeviceError
from tensorweb.tensor import Tensor

_FREE_TRIES = 3  # recordings in a row that may come to nothing, as while state is being set up
_LONGEST_PAUSE = 1024


class Compiled:
    """A function that replays its launches whenever a call is like an earlier one.

    A call that cannot be replayed runs eagerly, with one warning unless `quiet`, or raises if
    `is_strict`.
    """

    def __init__(
        self, function: Callable[..., Any], quiet: bool = False, is_strict: bool = False
    ) -> None:
        if isinstance(function, (FunctionType, MethodType)):
            update_wrapper(self, function, updated=())
        self._function = function
        self._quiet = quiet
        self.is_strict = is_strict
        self._signatures = Signatures()
        self._wasted = 0  # recordings since the last replay
        self._pause = 0  # calls to let pass before recording again
        self._is_differentiated = False  # whether backward has followed a replay

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records for itself: recordings hold the addresses of this one's memory."""
        return Compiled, (self._function, self._quiet, self.is_strict)

    def _guarded_roots(self) -> list[Any]:
        return [self._function]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if watch.current is not None and watch.current.records:
            return self._function(*args, **kwargs)  # the outer recording takes in this one
        arguments: list[Tensor] = []
        objects: list[Any] = []
        structure = flatten((*args, *kwargs.values()) if kwargs else args, arguments, objects)
        looks = [(tensor._layout, tensor._tracked and tensor.requires_grad) for tensor in arguments]
        key = (structure, (*kwargs,), settings(), *looks)
        signature = self._signatures.find(key, objects, self.is_strict)
        if signature is None:
            return self._function(*args, **kwargs)

        given = signature.stand_ins(arguments)
        found = signature.match(given)
        if found is None:
            if self._pause:
                self._pause -= 1
                return self._function(*args, **kwargs)
            if given is not arguments:
                args, kwargs = _rebuilt(structure, kwargs, objects, given)
            result = self._record(signature, args, kwargs)
            for tensor, copy in zip(arguments, given, strict=True):
                if copy is not tensor and copy._storage.writes:
                    tensor.copy_(copy)
            return result

        recording, inputs = found
        self._wasted = self._pause = 0
        # A copy would not show what the call writes to its original.
        if given is arguments or not recording.assumptions.writes_to(inputs, arguments):
            try:
                if not recording.differentiable:
                    return recording.result_from(recording.replay(inputs))
                if not self._is_differentiated and can_defer(recording, given):
                    again = partial(self._run_for_backward, structure, (*kwargs,), objects)
                    return recording.result_from(replay_deferring(recording, inputs, again))
            except DeviceError:
                self._signatures.clear()  # a lost device takes the recordings' constants with it
                if recording.has_effects:
                    raise
        return self._function(*args, **kwargs)

    def _record(self, signature: Signature, args: Any, kwargs: Any) -> Any:
        tensors: list[Tensor] = []
        objects: list[Any] = []
        structure = flatten((args, kwargs), tensors, objects)
        state = explore(self._function, objects, tensors)
        self._wasted += signature.was_recorded
        signature.was_recorded = True
        self._pause = min(2 ** max(self._wasted - _FREE_TRIES, 0) - 1, _LONGEST_PAUSE)
        if state.obstacle:
            self._warn(Obstacle(state.obstacle))
            return self._function(*args, **kwargs)

        recording = Recording(state)
        result = recording.record(partial(self._function, *args, **kwargs), tensors)
        tensors_after: list[Tensor] = []
        objects_after: list[Any] = []
        is_alike = flatten((args, kwargs), tensors_after, objects_after) == structure
        if not (is_alike and all(map(is_, tensors + objects, tensors_after + objects_after))):
            recording.obstacle = Obstacle("it changes a list or dict that it is given")
        signature.add(recording)
        if recording.obstacle is not None:
            self._warn(recording.obstacle)
        return result

    def _warn(self, obstacle: Obstacle) -> None:
        if self._quiet or (obstacle.may_pass and self._wasted < _FREE_TRIES - 1):
            return
        name = getattr(self._function, "__name__", type(self._function).__name__)
        message = (
            f"tw.compile can only run {name} eagerly, because {obstacle.reason} ({obstacle.file}, "
            f"line {obstacle.line}). Move that out of the compiled function to get its speed back."
        )
        if self.is_strict:
            self._wasted = self._pause = 0
            raise RuntimeError(message)
        self._quiet = True
        warn_explicit(message, UserWarning, obstacle.file, obstacle.line)

    def _run_for_backward(self, *call: Any) -> Any:
        """The bet on no gradients is lost, so calls that need them run eagerly from now on."""
        self._is_differentiated = True
        args, kwargs = _rebuilt(*call)
        return self._function(*args, **kwargs)


def _rebuilt(
    structure: Structure, names: Collection[str], objects: list[Any], tensors: Sequence[Tensor]
) -> tuple[Any, dict[str, Any]]:
    """The arguments of a call, by place and by name, with other tensors in them."""
    values = unflatten(structure, iter(tensors), iter(objects))
    count = len(values) - len(names)
    return values[:count], dict(zip(names, values[count:], strict=True))
