"""Sorts calls by what their arguments look like, and keeps the recordings of each sort."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any
from weakref import ref

from tensorweb.compiler.recording import Recording
from tensorweb.tensor import Tensor

_MOST_SIGNATURES = 32
_FEW_SIGNATURES = 3  # past these, shapes keep changing, and one is recorded only when it returns
_MOST_RECORDINGS = 4  # for one signature: train and eval, with and without gradients to add to


class Signature:
    """What is known about the calls whose arguments look alike."""

    def __init__(self, objects: list[Callable[[], Any]]) -> None:
        self.objects = objects  # references to the arguments that count by identity
        self.recordings: list[Recording] = []  # the latest used comes first
        self.last_call = 0
        self.was_recorded = False
        self._only_reads = False  # whether no recording writes or returns an argument

    def stand_ins(self, arguments: list[Tensor]) -> list[Tensor]:
        """The arguments, or a new list in which copies replace those that are slices.

        Slices of a data set start somewhere else in each call, but their copies look alike.
        """
        if self._only_reads:
            for tensor in arguments:
                if _is_slice(tensor):
                    return [each.clone() if _is_slice(each) else each for each in arguments]
        return arguments

    def match(self, arguments: list[Tensor]) -> tuple[Recording, list[Any]] | None:
        """The recording that applies to a call, and its inputs."""
        for place, recording in enumerate(self.recordings):
            inputs = recording.inputs_for(arguments)
            if inputs is not None:
                if place:
                    self.recordings.insert(0, self.recordings.pop(place))
                return recording, inputs
        return None

    def add(self, recording: Recording) -> None:
        """Take note of a recording, and keep it unless it met an obstacle."""
        only_reads = recording.obstacle is None and recording.only_reads_arguments
        if self._only_reads and not only_reads:
            self.recordings.clear()  # they may have been made for stand-ins
        if recording.obstacle is None:
            self.recordings = [recording, *self.recordings[: _MOST_RECORDINGS - 1]]
        self._only_reads = only_reads and all(each.only_reads_arguments for each in self.recordings)


def _is_slice(tensor: Tensor) -> bool:
    return tensor._storage.size != tensor._layout.reach[1] and not tensor.requires_grad


class Signatures(dict[Hashable, Signature]):
    """The latest signatures by key. One goes when an object among its arguments does."""

    calls = created = 0

    def find(self, key: Hashable, objects: list[Any], is_hurried: bool) -> Signature | None:
        """The signature of a call, or None if the call is not worth recording yet."""
        self.calls += 1
        key = (key, *map(id, objects)) if objects else key
        signature = self.get(key)
        # An interrupt can stop `_forget`, and a later object may have the same id.
        if signature is None or (objects and any(each() is None for each in signature.objects)):
            signature = self._create(key, objects)
            if self.created > _FEW_SIGNATURES and not is_hurried:
                return None
        signature.last_call = self.calls
        return signature

    def _create(self, key: Hashable, objects: list[Any]) -> Signature:
        if len(self) >= _MOST_SIGNATURES:
            self.pop(min(self.copy().items(), key=lambda item: item[1].last_call)[0], None)
        forget = partial(_forget, ref(self), key)
        signature = self[key] = Signature([_reference(value, forget) for value in objects])
        signature.last_call = self.calls
        self.created += 1
        return signature


def _reference(value: Any, on_death: Callable[..., None]) -> Callable[[], Any]:
    try:
        return ref(value, on_death)
    except TypeError:  # its class allows no weak references
        return lambda: value


def _forget(table: ref[Signatures], key: Hashable, dead: object) -> None:
    if signatures := table():
        signatures.pop(key, None)
