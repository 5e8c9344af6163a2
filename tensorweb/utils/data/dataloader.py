"""Batches of samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from copy import copy
from typing import Any, Generic, TypeVar

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.defaults import defaults
from tensorweb.core.devices import CPU, WEBGL
from tensorweb.ops.creation import as_tensor, tensor
from tensorweb.ops.generator import Generator
from tensorweb.ops.joining import stack
from tensorweb.tensor import Tensor
from tensorweb.utils.data.dataset import IterableDataset, Subset, TensorDataset
from tensorweb.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

Sample = TypeVar("Sample")


def get_worker_info() -> None:
    """Always None: a page has no worker processes."""


def _from_values(values: np.ndarray) -> Tensor:
    # webgl has no float64, and such a batch is about to be cast anyway.
    stays = values.dtype == np.float64 and defaults.device is WEBGL
    return as_tensor(values, device=CPU if stays else None)


def _like(sample: Any, parts: Any) -> Any:
    """A dict or list of parts, in the sample's own kind of mapping or named tuple."""
    if isinstance(sample, MutableMapping):
        sample = copy(sample)
        sample.update(parts)
        return sample
    return type(sample)(*parts) if hasattr(sample, "_fields") else parts


def default_collate(batch: Sequence[Any]) -> Any:
    """Samples of one structure, as that structure of tensors with a new first axis."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic)):
        if len({np.shape(sample) for sample in batch}) > 1:
            raise RuntimeError("each array in a batch should be of equal size")
        return _from_values(np.stack(batch))
    if isinstance(first, float):
        return _from_values(np.array(batch, dtypes.float64.numpy))
    if isinstance(first, int):
        return tensor(batch)
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([each[key] for each in batch]) for key in first})
    if not isinstance(first, Sequence):
        raise TypeError(
            "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
            f"found {type(first)}"
        )
    if len(set(map(len, batch))) > 1:
        raise RuntimeError("each element in list of batch should be of equal size")
    return _like(first, [default_collate(part) for part in zip(*batch)])


def _unbatched(sample: Any) -> Any:
    """A sample with its numpy values made tensors."""
    if isinstance(sample, (np.ndarray, np.generic)) and sample.dtype.kind not in "OSU":
        return _from_values(np.asarray(sample))
    if isinstance(sample, Mapping):
        return _like(sample, {key: _unbatched(value) for key, value in sample.items()})
    if isinstance(sample, (list, tuple)):
        return _like(sample, list(map(_unbatched, sample)))
    return sample


def _rows_at_once(dataset: Any, indices: list[Any]) -> list[Tensor] | None:
    """A batch of a TensorDataset by one lookup in each tensor, or None for any other data set."""
    while getattr(type(dataset), "__getitem__", None) is Subset.__getitem__:
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if type(dataset).__getitem__ is not TensorDataset.__getitem__:
        return None
    rows = np.array([int(index) for index in indices], np.int64)
    return [each[as_tensor(rows, device=each.device)].contiguous() for each in dataset.tensors]


class DataLoader(Generic[Sample]):
    """Gives a data set's batches. They are made in this process, whatever `num_workers` is."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._streams = isinstance(dataset, IterableDataset)
        is_ordered = [bool(shuffle), sampler is not None, batch_sampler is not None]
        if sum(is_ordered) + self._streams > 1:
            raise ValueError(
                "shuffle, sampler, batch_sampler and an IterableDataset are mutually exclusive"
            )
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler is mutually exclusive with batch_size and drop_last")
        if sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        self.dataset = dataset
        self.sampler: Any = dataset if self._streams else sampler
        self.batch_size = batch_size if batch_sampler is None else None
        self.batch_sampler: Any = batch_sampler
        if self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, drop_last)
        self.collate_fn = collate_fn or (
            _unbatched if self.batch_sampler is None else default_collate
        )
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.drop_last, self.generator = drop_last, generator

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is not None:
            return map(self.collate_fn if self._streams else self._batch, self.batch_sampler)
        samples = self.sampler if self._streams else map(self.dataset.__getitem__, self.sampler)
        return map(self.collate_fn, samples)

    def _batch(self, indices: list[Any]) -> Any:
        is_plain = self.collate_fn is default_collate and hasattr(indices[0], "__index__")
        if is_plain and (rows := _rows_at_once(self.dataset, indices)):
            return rows
        if hasattr(self.dataset, "__getitems__"):
            return self.collate_fn(self.dataset.__getitems__(indices))
        return self.collate_fn([self.dataset[index] for index in indices])
