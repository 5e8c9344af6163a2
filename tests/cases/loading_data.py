"""Data sets, samplers and the loader."""

from collections import OrderedDict, namedtuple

import numpy as np

from tests.table import Case, floats, integers

Pair = namedtuple("Pair", "image label")


def batches(**options):
    def run(torch, x, y):
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), **options)
        return len(loader), list(loader)

    return Case(f"batches {options}", run, floats(7, 3), integers(7), order=0)


def shuffled_parts(torch, x):
    data = torch.utils.data
    parts = data.random_split(
        data.TensorDataset(x), [0.5, 0.3, 0.2], torch.Generator().manual_seed(1)
    )
    seen = [batch for part in parts for (batch,) in data.DataLoader(part, 4, shuffle=True)]
    return [len(part) for part in parts], torch.cat(seen).sort().values


def own_samples(torch):
    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, n):
            return {"pair": Pair(np.full(2, n, "float32"), n), "name": str(n), "weight": n / 2}

    loader = torch.utils.data.DataLoader(Samples() + Samples(), 4)
    return [(b["pair"].image, b["pair"].label, b["name"], b["weight"].float()) for b in loader]


def streamed(torch):
    class Counting(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ((n, [n, -n]) for n in range(5))

    return list(torch.utils.data.DataLoader(Counting(), 2, collate_fn=None, drop_last=True))


def kinds_of_sample(torch):
    [batch] = torch.utils.data.DataLoader([OrderedDict(size=1)])
    [texts] = torch.utils.data.DataLoader([np.array(["a"])], None)
    return type(batch), texts.tolist()


def weighted(torch):
    sampler = torch.utils.data.WeightedRandomSampler([0, 1, 0, 3], 2, replacement=False)
    return sorted(sampler), list(torch.utils.data.BatchSampler(range(5), 2, False))


CASES = [
    batches(batch_size=3),
    batches(batch_size=3, drop_last=True),
    batches(batch_size=None),
    batches(batch_sampler=[[6, -1], [0]]),
    batches(sampler=[1], shuffle=True),
    batches(sampler=[[0, 1], [4, 2]]),
    batches(batch_size=0),
    Case("shuffled parts", shuffled_parts, floats(11), order=0),
    Case("own samples", own_samples),
    Case("streamed", streamed),
    Case("kinds of sample", kinds_of_sample),
    Case("weighted", weighted),
]
