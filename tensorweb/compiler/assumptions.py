"""What a recording takes for granted about its input tensors, and a quick check that it holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.core.devices import CPU


def with_gradients(tensors: list[Any]) -> list[Any]:
    """The inputs of a call that can reach these tensors."""
    return tensors + [tensor._grad for tensor in tensors if tensor._grad is not None]


def _describe(inputs: list[Any]) -> list[Any]:
    return [
        (
            tensor._layout,
            tensor._offset,
            tensor._storage.size,
            tensor._requires_grad,
            tensor._tracked,
            tensor._grad is None,
            tensor._hooks,
            tensor._accumulate_hooks,
        )
        for tensor in inputs
    ]


def _sharing(inputs: list[Any]) -> list[int] | None:
    """Which inputs have one storage, and which are one tensor, and so get one gradient."""
    if len({tensor._storage for tensor in inputs}) == len(inputs):
        return None
    storages = [tensor._storage for tensor in inputs]
    last = dict(zip(storages + inputs, range(2 * len(inputs))))
    return list(map(last.__getitem__, storages + inputs))


class Assumptions:
    def __init__(self, inputs: list[Any]) -> None:
        self._described, self._sharing = _describe(inputs), _sharing(inputs)
        self._on_cpu = [at for at, tensor in enumerate(inputs) if tensor._layout.device is CPU]
        self.written: list[int] = []  # the numbers of the inputs that the call writes to

    def inputs_among(self, tensors: list[Any]) -> list[Any] | None:
        """The inputs of a call that can reach these tensors, or None if they are not as assumed."""
        try:
            inputs = with_gradients(tensors)
            if _describe(inputs) != self._described or _sharing(inputs) != self._sharing:
                return None
        except AttributeError:  # a slot no longer holds a tensor
            return None
        if not self.written:
            return inputs
        for number in self.written:
            if inputs[number]._storage.mirrors:
                return None
        return None if self.writes_shared_memory(inputs) else inputs

    def writes_to(self, inputs: list[Any], tensors: list[Any]) -> bool:
        """Whether the call, on these inputs, writes to the memory of one of the tensors."""
        written = self._written_storages(inputs)
        return any(tensor._storage in written for tensor in tensors)

    def writes_shared_memory(self, inputs: list[Any]) -> bool:
        """Whether the call writes to a storage that numpy has laid over another input's memory."""
        storages = {inputs[number]._storage for number in self._on_cpu}
        borrowed = [storage for storage in storages if storage.data.base is not None]
        if not borrowed:
            return False
        written = self._written_storages(inputs)
        return any(
            one is not other
            and (one in written or other in written)
            and np.may_share_memory(one.data, other.data)
            for one in borrowed
            for other in storages
        )

    def _written_storages(self, inputs: list[Any]) -> set[Any]:
        return {inputs[number]._storage for number in self.written}
