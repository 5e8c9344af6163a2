"""Seeded random programs of views, in-place writes and backward. They also run in the page."""

from random import Random

from tests.table import Case, floats, outcome


def random_key(random, x):
    def item(size):
        start = random.randrange(size)
        return random.choice([start, slice(start, None, random.randint(1, 2)), slice(None)])

    return tuple(item(size) for size in x.shape[: random.randint(0, x.ndim)])


def random_view(random, x):
    axis = random.randrange(x.ndim or 1)
    views = [lambda: x[random_key(random, x)], lambda: x.unsqueeze(axis), lambda: x.squeeze()]
    if x.ndim:
        views += [lambda: x.movedim(axis, -1), lambda: x.unfold(axis, 1, 2)]
    if x.ndim > 1:
        views += [lambda: x.diagonal(0, 0, -1), lambda: x.transpose(0, -1)]
    if x.is_contiguous():
        views += [lambda: x.view(-1), lambda: x.view(-1, 1 + (x.numel() % 2 == 0))]
    return random.choice(views)()


def shaped_like(random, x, pool):
    """A fresh tensor of x's shape, computed from one in the pool."""
    source = random.choice(pool).reshape(-1)
    return source.repeat(-(-x.numel() // len(source)))[: x.numel()].view(x.shape)


def random_write(random, torch, x, other):
    _ = x.grad_fn  # or PyTorch may take a view for a leaf, if its base had no history at first
    key = random_key(random, x)
    writes = [
        lambda: x.add_(other, alpha=0.5),
        lambda: x.mul_(other.tanh()),
        lambda: x.copy_(other),
        lambda: x.sin_(),
        lambda: x.masked_fill_(torch.arange(x.numel()).view(x.shape) % 3 == 0, 0.5),
        lambda: x.__setitem__(key, other[key]),
        lambda: x.__setitem__(key, 0.25),
    ]
    if x.ndim:
        rows = torch.tensor([random.randrange(len(x)) for _ in range(len(x))])
        writes += [lambda: x.index_add_(0, rows, other), lambda: x.__setitem__([-1], other[:1])]
    random.choice(writes)()


def program(seed):
    def run(torch, a, b):
        random = Random(seed)
        pool = [a * 1, torch.ones(2, 3, 2), b.t() * 1]
        for _ in range(random.randint(5, 16)):
            x, kind = random.choice(pool), random.random()
            if kind < 0.45:
                pool.append(random_view(random, x))
            elif kind < 0.85:
                random_write(random, torch, x, shaped_like(random, x, [a, b, *pool]))
            elif kind < 0.95:
                pool.append(x.clone() * shaped_like(random, x, pool))
            elif x.requires_grad:
                x.sum().backward(retain_graph=True)
        grads = [torch.zeros_like(x) if x.grad is None else x.grad for x in (a, b)]
        return pool, grads, a * a, b * b  # so that each input has a second derivative

    return Case(f"program {seed}", run, floats(3, 4), floats(4, 2), order=2, tolerance=2e-4)


def outcomes(torch, device, count):
    return [outcome(program(seed), torch, device) for seed in range(count)]
