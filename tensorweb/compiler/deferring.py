"""Replaying a call whose results need gradients, on the bet that none will be asked for.

That is inference without `no_grad`. If backward does come, it first runs the call again, eagerly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from tensorweb.autograd.engine import grad
from tensorweb.autograd.mode import enable_grad, is_grad_enabled
from tensorweb.autograd.tape import is_collecting_saved, record_joint
from tensorweb.compiler.recording import Recording
from tensorweb.compiler.trees import flatten
from tensorweb.tensor import Tensor


def can_defer(recording: Recording, arguments: list[Tensor]) -> bool:
    if recording.has_effects or recording.leaves is None:
        return False
    # A checkpoint needs its two runs to save the same values.
    return not is_collecting_saved() and not any(tensor.requires_grad for tensor in arguments)


def replay_deferring(
    recording: Recording, inputs: list[Any], run_again: Callable[[Sequence[Tensor]], Any]
) -> list[Any]:
    """The outputs of a replay, with a history. `run_again` makes the call from its tensors."""
    outputs = recording.replay(inputs)
    leaves = [inputs[number] for number in recording.leaves or ()]
    state, count = recording.state, recording.arguments
    state_tensors = inputs[count:]

    def backward(grads: list[Any], needed: list[bool], *saved: Tensor) -> Sequence[Any]:
        again: list[Tensor] = []
        with state.restored(state_tensors), enable_grad():
            flatten(run_again(saved[:count]), again, [], state.seen)
        pairs = zip(compress(again, recording.differentiable), grads, strict=True)
        results, upstream = zip(*[pair for pair in pairs if pair[1] is not None], strict=True)
        return grad(results, leaves, upstream, create_graph=is_grad_enabled(), allow_unused=True)

    results = list(compress(outputs, recording.differentiable))
    read = inputs[: count + len(state.tensor_slots)]
    record_joint("CompiledFunctionBackward", results, leaves, backward, read)
    return outputs
