"""Random numbers: their distributions, their independence, and what seeds promise."""

import copy
import math

import numpy as np
import pytest
import torch

import tensorweb as tw

COUNT = 40_000


def draws(library, device="cpu", count=COUNT):
    """Samples of each distribution, by name."""

    def blank(dtype=None):
        return library.empty(count, dtype=dtype, device=device)

    weights = library.tensor([1, 0, 4, 2.5, 0.5, 0], device=device)
    return {
        "rand": library.rand(count, device=device),
        "rand, float16": library.rand(count, dtype=library.float16, device=device),
        "randn": library.randn(count, device=device),
        "randint": library.randint(-3, 7, (count,), device=device),
        "randint, wide": library.randint(-(2**40), 2**50, (count,), device=device),
        "random_": blank(library.uint8).random_(),
        "uniform_": blank().uniform_(-2, 5),
        "normal": library.normal(blank().fill_(3), 2),
        "exponential_": blank().exponential_(3),
        "log_normal_": blank().log_normal_(0.5, 0.3),
        "cauchy_": blank().cauchy_(1, 2),
        "geometric_": blank().geometric_(0.2),
        "bernoulli": library.bernoulli(blank().fill_(0.3)),
        "multinomial": library.multinomial(weights.expand(count, 6), 1)[:, 0],
        "multinomial, replacing": library.multinomial(weights, count, replacement=True),
        "multinomial, third": library.multinomial(weights.expand(count, 6), 3)[:, 2],
        **{f"poisson {n}": library.poisson(blank().fill_(n)) for n in (0, 0.5, 9, 11, 1e6)},
    }


def distance(first, second):
    """Kolmogorov and Smirnov's statistic for two samples of one size."""
    points = np.concatenate([first, second])
    ranks = [np.searchsorted(np.sort(sample), points, "right") for sample in (first, second)]
    return np.abs(ranks[0] - ranks[1]).max() / len(first)


def test_distributions_are_pytorchs():
    tw.manual_seed(0)
    torch.manual_seed(0)
    expected = draws(torch)
    for name, sample in draws(tw).items():
        ours, theirs = sample.numpy(), expected[name].numpy()
        assert ours.dtype == theirs.dtype, name
        assert distance(ours, theirs) < 3 / math.sqrt(COUNT), name


def seeded_draws(device):
    tw.manual_seed(5)
    return {"randperm": tw.randperm(30, device=device), **draws(tw, device, 30)}


def test_a_seed_gives_the_same_numbers_everywhere(in_browser, device):
    expected = seeded_draws("cpu")
    for name, sample in in_browser(seeded_draws, device).items():
        np.testing.assert_allclose(sample, expected[name].numpy(), 1e-5, 1e-5, err_msg=name)


def test_neighbours_draws_and_seeds_are_unrelated():
    rows = [tw.rand(COUNT + 1, generator=tw.Generator().manual_seed(seed)) for seed in range(4)]
    tw.manual_seed(9)
    rows += [tw.rand(COUNT + 1) for _ in range(4)]
    rows = [row.numpy()[:-1] for row in rows] + [rows[0].numpy()[1:]]
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 4 / math.sqrt(COUNT)
    cells, *_ = np.histogram2d(rows[0], rows[-1], 32, [(0, 1), (0, 1)])
    assert abs(cells.var() / cells.mean() - 1) < 0.2


def test_permutations_are_equally_likely():
    tw.manual_seed(1)
    orders, counts = np.unique(
        [tw.randperm(3).tolist() for _ in range(1200)], False, False, True, 0
    )
    assert (np.sort(orders) == [0, 1, 2]).all()
    assert len(counts) == 6 and abs(counts - 200).max() < 55


def test_state_and_generators():
    tw.manual_seed(3)
    state, twin = tw.get_rng_state(), copy.deepcopy(tw.default_generator)
    with tw.random.fork_rng():
        first = tw.randn(4)
    assert tw.equal(tw.randn(4, generator=twin), first)
    assert tw.equal(tw.randn(4), first)
    assert not tw.equal(tw.randn(4), first)
    tw.set_rng_state(state)
    assert tw.equal(tw.randn(4), first)
    assert tw.initial_seed() == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.randint(3, 3, (2,)),
        lambda t: t.randint(0, 300, (2,), dtype=t.uint8),
        lambda t: t.rand(2, dtype=t.int64),
        lambda t: t.normal(t.ones(2), -t.ones(2)),
        lambda t: t.bernoulli(t.tensor([1.5])),
        lambda t: t.multinomial(t.tensor([1.0, -1.0]), 1),
        lambda t: t.multinomial(t.tensor([1.0, math.nan]), 1),
        lambda t: t.multinomial(t.zeros(2), 1),
        lambda t: t.multinomial(t.ones(2), 3),
        lambda t: t.ones(2).uniform_(1, 0),
    ],
)
@pytest.mark.parametrize("library", [torch, tw], ids=["torch", "tensorweb"])
def test_bad_parameters(call, library):
    with pytest.raises(RuntimeError):
        call(library)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reseeds", [False, True])
def test_a_compiled_program_draws_what_eager_code_does(reseeds):
    def program(weights):
        if reseeds:
            tw.manual_seed(4)
        return tw.multinomial(weights, 1) + tw.bernoulli(weights) + tw.randn(5, 3)

    weights, compiled, runs = tw.full((5, 3), 0.4), tw.compile(program), []
    for function in (program, compiled):
        tw.manual_seed(2)
        runs.append(tw.stack([function(weights) for _ in range(4)]))
    assert tw.equal(*runs)
    with pytest.raises(RuntimeError):
        compiled(-weights)
