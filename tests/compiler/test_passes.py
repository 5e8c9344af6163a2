"""The passes merge what they should, and random programs give eager's results after them."""

import random
import warnings

import numpy as np
import pytest

import tensorweb as tw


def kernels_of(function, *args):
    """The names of the kernels in a replay, with how often each runs."""
    compiled = tw.compile(function)
    with tw.no_grad():
        expected = compiled(*args)
        compiled(*args)
        with tw.profile() as profile:
            actual = compiled(*args)
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-3, 1e-4)
    assert actual.stride() == expected.stride()
    counts = {}
    for row in profile.rows:
        counts[row.name] = counts.get(row.name, 0) + row.calls
    return counts


def fusions(device):
    nn = tw.nn
    with tw.device(device):
        x, w = tw.randn(5, 8), tw.randn(8, 8)
        chain = kernels_of(lambda x: (x * x.sigmoid() + 1).tanh_().mul(0.3), x)
        assert chain == {"Map": 1}
        assert kernels_of(lambda x: ((x - 1).square() * w[0]).sum(1).sqrt(), x) == {"Reduce": 1}
        assert kernels_of(lambda x: nn.functional.gelu(x @ (w * 2) + w[1]) + x, x) == {"Matmul": 1}
        assert kernels_of(lambda x: [x.exp(), x + 1][1], x) == {"Map": 1}

        layers = [nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True)]
        block = nn.Sequential(*layers, nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)).eval()
        residual = kernels_of(lambda x: (block(x) + x).relu().sum((2, 3)), tw.randn(1, 8, 6, 6))
        assert residual == {"Convolution": 2, "Reduce": 1}


@pytest.mark.parametrize("device", ["wasm", "webgl"])
def test_fusions(in_browser, device):
    in_browser(fusions, device)


def random_view(draw, x):
    axis = draw.randrange(x.ndim)
    start = draw.randrange(x.shape[axis])
    return draw.choice(
        [
            lambda: x.transpose(axis, draw.randrange(x.ndim)),
            lambda: x[(slice(None),) * axis + (slice(start, None, draw.choice([1, 2])),)],
            lambda: x.flatten(axis),
            lambda: x.reshape(2, -1) if x.numel() % 2 == 0 else x.unsqueeze(axis),
        ]
    )()


def partner(draw, values, x):
    """One of the values that broadcasts to the shape of x."""
    fitting = [
        y
        for y in values
        if y.ndim <= x.ndim and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1]))
    ]
    return draw.choice(fitting)


def random_step(draw, values, weight):
    functional = tw.nn.functional
    x = draw.choice(values[-3:] if draw.random() < 0.7 else values)
    y, axis = partner(draw, values, x), draw.randrange(x.ndim)
    is_image = x.ndim == 4 and x.shape[1] == 4
    return draw.choice(
        [
            lambda: random_view(draw, x),
            lambda: random_view(draw, x),
            lambda: x * y.tanh(),
            lambda: (x - y * 0.75).relu(),
            lambda: x.mul_(0.5).add_(y.clone()),
            lambda: random_view(draw, x).fill_(draw.random()),
            lambda: x.copy_(y.sin()),
            lambda: x.contiguous(),
            lambda: x.flip(axis),
            lambda: x.mean(axis, keepdim=True),
            lambda: x.softmax(axis),
            lambda: tw.cat([x, x + 1], axis) if x.numel() < 500 else x.amax(axis, keepdim=True),
            lambda: x + tw.arange(x.numel()).view(x.shape) / x.numel(),
            lambda: x.index_select(axis, tw.tensor([0, x.shape[axis] - 1, 0])),
            lambda: (x @ x.mT / x.shape[-1]).tanh() if x.ndim > 1 and x.shape[-2] < 9 else -x,
            lambda: functional.conv2d(x, weight * 0.2, padding=1) if is_image else x.clone(),
            lambda: functional.conv2d(x, weight[:, :, :1, :1]) if is_image else x.abs(),
            lambda: functional.max_pool2d(x, 3, 1, 1) if is_image else x / 3,
        ]
    )()


def random_programs(device, seeds):
    for seed in seeds:
        tw.manual_seed(seed)
        weight, bias = tw.randn(4, 4, 3, 3, device=device), tw.randn(4, 1, 1, device=device)

        def program(a, b, seed=seed, weight=weight, bias=bias):
            draw = random.Random(seed)
            values = [bias * 2, a, b]
            for _ in range(draw.randrange(3, 16)):
                values.append(random_step(draw, values, weight))
            return values[-1], draw.choice(values)

        compiled = tw.compile(program)
        for _ in range(3):
            with tw.device(device), warnings.catch_warnings(action="error"):
                inputs = [tw.randn(2, 4, 3, 6), tw.randn(2, 4, 3, 6)]
                copies = [x.clone() for x in inputs]
                pairs = zip([*compiled(*inputs), *inputs], [*program(*copies), *copies])
            for actual, expected in pairs:
                assert actual.stride() == expected.stride(), seed
                np.testing.assert_allclose(
                    actual.numpy(), expected.numpy(), 1e-3, 1e-4, err_msg=seed
                )


def test_random_programs_on_desktop(full):
    random_programs("cpu", range(3000 if full else 200))


@pytest.mark.parametrize(("device", "count"), [("wasm", 80), ("webgl", 15)])
def test_random_programs(in_browser, device, count, full):
    in_browser(random_programs, device, range(count * (10 if full else 1)))
