"""Batches of sequences of different lengths: padded to one length, or packed without gaps."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tensorweb.core.dtypes import int64
from tensorweb.core.names import nothing_more
from tensorweb.ops.creation import tensor
from tensorweb.tensor import Tensor

__getattr__ = nothing_more(__name__)


class PackedSequence(NamedTuple):
    """The first element of every sequence, longest first, then every second one, and so on."""

    data: Tensor
    batch_sizes: Tensor  # on `cpu`: how many sequences reach each step
    sorted_indices: Any = None
    unsorted_indices: Any = None

    def to(self, *args: Any, **options: Any) -> PackedSequence:
        data = self.data.to(*args, **options)
        orders = [None if order is None else order.to(data.device) for order in self[2:]]
        return PackedSequence(data, self.batch_sizes, *orders)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences `[length, *]` as `[longest, N, *]`."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be left or right, but got {padding_side}")
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("received an empty list of sequences")
    first, longest = sequences[0], max(map(len, sequences))
    sizes = (len(sequences), longest) if batch_first else (longest, len(sequences))
    padded = first.new_full((*sizes, *first.shape[1:]), padding_value)
    for number, sequence in enumerate(sequences):
        start = longest - len(sequence) if padding_side == "left" else 0
        padded.select(0 if batch_first else 1, number).narrow(0, start, len(sequence)).copy_(
            sequence
        )
    return padded


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]


def _places(present: np.ndarray, order: np.ndarray, like: Tensor) -> Tensor:
    """Where the packed rows are among the `steps * N` padded ones."""
    steps, ranks = np.nonzero(present)
    return tensor(steps * len(order) + order[ranks], int64, device=like.device)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack the first `lengths[n]` elements of each sequence."""
    input = input.transpose(0, 1) if batch_first else input
    lengths = np.array(
        [int(n) for n in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]
    )
    if len(lengths) != input.size(1) or not 0 < lengths.min() <= lengths.max() <= len(input):
        raise RuntimeError(
            f"Expected {input.size(1)} lengths from 1 to {len(input)}, but got {lengths.tolist()}"
        )
    order = np.argsort(-lengths, kind="stable")
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise RuntimeError(
            "`lengths` must be sorted in decreasing order, unless enforce_sorted=False"
        )
    present = np.arange(lengths.max())[:, None] < lengths[order]
    data = input.flatten(0, 1).index_select(0, _places(present, order, input))
    orders = () if enforce_sorted else (order, np.argsort(order))
    return PackedSequence(
        data,
        tensor(present.sum(1), int64, device="cpu"),
        *[tensor(each, int64, device=input.device) for each in orders],
    )


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch in its first order, and the lengths."""
    data, counts = sequence.data, np.array(sequence.batch_sizes.tolist())
    steps, batch = len(counts) if total_length is None else total_length, int(counts[0])
    if steps < len(counts):
        raise ValueError(
            f"total_length is {steps}, but the longest sequence has {len(counts)} steps"
        )
    given = sequence.sorted_indices
    order = np.arange(batch) if given is None else np.array(given.tolist())
    present = np.arange(batch) < counts[:, None]
    rows = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    padded = rows.index_copy_(0, _places(present, order, data), data).unflatten(0, (steps, batch))
    lengths = tensor(present.sum(0)[np.argsort(order)], int64, device="cpu")
    return padded.transpose(0, 1).contiguous() if batch_first else padded, lengths


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
