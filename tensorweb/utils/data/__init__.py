"""Data sets, the orders to read them in, and the loader that makes batches of them."""

from tensorweb.core.names import nothing_more
from tensorweb.utils.data.dataloader import DataLoader, default_collate, get_worker_info
from tensorweb.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from tensorweb.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__getattr__ = nothing_more(__name__)
