"""The callable that `tw.compile` gives: it chooses between running, recording and replaying."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import update_wrapper
from operator import is_
from types import FunctionType, MethodType
from typing import Any
from warnings import warn_explicit

from tensorweb.autograd.engine import grad
from tensorweb.autograd.mode import enable_grad, is_grad_enabled
from tensorweb.autograd.tape import is_collecting_saved, record_joint
from tensorweb.backends import dispatch
from tensorweb.compiler.recorder import Obstacle, Recorder
from tensorweb.compiler.recording import Recording, settings
from tensorweb.compiler.state import State
from tensorweb.compiler.trees import Structure, flatten, unflatten
from tensorweb.core.errors import DeviceError
from tensorweb.tensor import Tensor

_MOST_SIGNATURES = 32
_FEW_SIGNATURES = 3  # past these, shapes keep changing, and one is recorded only when it returns
_MOST_RECORDINGS = 4  # for one signature: train and eval, with and without gradients to add to
_FREE_TRIES = 3  # recordings in a row that may come to nothing, as while state is being set up
_LONGEST_PAUSE = 1024


class _Signature:
    """What is known about the calls whose arguments look alike."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []  # the latest used comes first
        self.tries = 0
        self.only_reads = False  # whether no recording writes or returns an argument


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
        self._signatures: dict[Any, _Signature] = {}  # the latest used comes last
        self._wasted = 0  # recordings since the last replay
        self._pause = 0  # calls to let pass before recording again
        self._is_differentiated = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records for itself: recordings hold the addresses of this one's memory."""
        return Compiled, (self._function, self._quiet, self.is_strict)

    def _guarded_roots(self) -> list[Any]:
        return [self._function]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dispatch.watch.current, Recorder):
            return self._function(*args, **kwargs)  # the outer recording takes in this one
        arguments: list[Tensor] = []
        objects: list[Any] = []
        structure = flatten((args, kwargs), arguments, objects)
        key = (structure, *[(t._layout, t.requires_grad) for t in arguments], *settings())
        is_new = key not in self._signatures
        signature = self._signatures.pop(key, None)
        self._signatures[key] = signature = signature or _Signature()
        if len(self._signatures) > _MOST_SIGNATURES:
            del self._signatures[next(iter(self._signatures))]
        if is_new and len(self._signatures) > _FEW_SIGNATURES and not self.is_strict:
            return self._function(*args, **kwargs)

        # Slices of a data set start somewhere else in each call, but their copies look alike.
        slices = (
            [tensor for tensor in arguments if _is_slice(tensor)] if signature.only_reads else ()
        )
        tensors = (
            [tensor.clone() if _is_slice(tensor) else tensor for tensor in arguments]
            if slices
            else arguments
        )
        for place, recording in enumerate(signature.recordings):
            inputs = recording.inputs_for(tensors)
            if inputs is None:
                continue
            signature.recordings.insert(0, signature.recordings.pop(place))
            self._wasted = self._pause = 0
            if slices and recording.writes_to(inputs, slices):
                break
            try:
                if not recording.differentiable:
                    return recording.result_from(recording.replay(inputs))
                if self._can_defer(recording, tensors):
                    return self._replay_deferring(recording, inputs, structure)
            except DeviceError:
                self._signatures.clear()  # a lost device takes the recordings' constants with it
                if recording.has_effects:
                    raise
            break
        else:
            if not self._pause:
                given = unflatten(structure, iter(tensors)) if slices else (args, kwargs)
                result = self._record(signature, *given)
                for tensor, copy in zip(arguments, tensors, strict=True):
                    if copy is not tensor and copy._storage.writes:
                        tensor.copy_(copy)
                return result
            self._pause -= 1
        return self._function(*args, **kwargs)

    def _record(self, signature: _Signature, args: Any, kwargs: Any) -> Any:
        tensors: list[Tensor] = []
        roots = [self._function]
        structure = flatten((args, kwargs), tensors, roots)
        recording = Recording(State(roots, tensors))
        self._wasted += signature.tries > 0
        signature.tries += 1
        self._pause = min(2 ** max(self._wasted - _FREE_TRIES, 0) - 1, _LONGEST_PAUSE)
        if recording.state.obstacle:
            self._warn(Obstacle(recording.state.obstacle))
            return self._function(*args, **kwargs)

        result = recording.record(lambda: self._function(*args, **kwargs), tensors)
        after: list[Tensor] = []
        if flatten((args, kwargs), after, []) != structure or not all(map(is_, after, tensors)):
            recording.obstacle = Obstacle("it changes a list or dict that it is given")
        only_reads = recording.obstacle is None and recording.only_reads_arguments
        if signature.only_reads and not only_reads:
            signature.recordings.clear()
        signature.only_reads = only_reads and all(
            r.only_reads_arguments for r in signature.recordings
        )
        if recording.obstacle is None:
            signature.recordings[:] = [recording, *signature.recordings[: _MOST_RECORDINGS - 1]]
        else:
            self._warn(recording.obstacle)
        return result

    def _warn(self, obstacle: Obstacle) -> None:
        if self._quiet or (obstacle.may_pass and self._wasted < _FREE_TRIES - 1):
            return
        name = getattr(self._function, "__name__", type(self._function).__name__)
        message = (
            f"tw.compile can only run {name} eagerly, because {obstacle} ({obstacle.file}, line "
            f"{obstacle.line}). Move that out of the compiled function to get its speed back."
        )
        if self.is_strict:
            self._wasted = self._pause = 0
            raise RuntimeError(message)
        self._quiet = True
        warn_explicit(message, UserWarning, obstacle.file, obstacle.line)

    def _can_defer(self, recording: Recording, arguments: list[Tensor]) -> bool:
        """Whether to replay a call whose results need gradients, betting that none is asked for.

        That is inference without `no_grad`. Once the bet is lost, such calls run eagerly.
        """
        if self._is_differentiated or recording.has_effects or recording.leaves is None:
            return False
        # A checkpoint needs its two runs to save the same values.
        return not is_collecting_saved() and not any(tensor.requires_grad for tensor in arguments)

    def _replay_deferring(
        self, recording: Recording, inputs: list[Any], structure: Structure
    ) -> Any:
        outputs = recording.replay(inputs)
        leaves = [inputs[number] for number in recording.leaves or ()]
        flags, count = recording.differentiable, recording.arguments

        def backward(grads: list[Any], needed: list[bool], *saved: Tensor) -> Sequence[Any]:
            self._is_differentiated = True
            args, kwargs = unflatten(structure, iter(saved[:count]))
            again: list[Tensor] = []
            with recording.state.restored(state_tensors), enable_grad():
                flatten(self._function(*args, **kwargs), again, [], recording.state.seen)
            again = [tensor for tensor, flag in zip(again, flags, strict=True) if flag]
            pairs = [pair for pair in zip(again, grads, strict=True) if pair[1] is not None]
            results, upstream = zip(*pairs, strict=True)
            return grad(
                results, leaves, upstream, create_graph=is_grad_enabled(), allow_unused=True
            )

        state_tensors = inputs[count:]
        read = inputs[: count + len(recording.state.tensor_slots())]
        results = [tensor for tensor, flag in zip(outputs, flags, strict=True) if flag]
        record_joint("CompiledFunctionBackward", results, leaves, backward, read)
        return recording.result_from(outputs)


def _is_slice(tensor: Tensor) -> bool:
    return tensor._storage.size != tensor._layout.reach[1] and not tensor.requires_grad
