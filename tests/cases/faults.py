"""Values that other browser runtimes, or this one, once got wrong."""

from tests.table import SPECIAL, Case, booleans, exactly, floats, integers

EMPTY = floats(0, 4)


def winners(torch, x):
    """The maximum stands at each of the positions in turn."""
    scores = x + 100 * torch.eye(len(x))
    return scores.argmax(1), scores.argmax(0), scores.max(1), scores.topk(1), (-scores).min(0)


def long_slices(torch, x):
    target = torch.zeros_like(x)
    target[5:32780] = x[1:32776]
    return x[3:32775] * 2, x[1::2].clone(), x[32768:].sum(), target


def tall_and_thin(torch, x, w):
    return x + x.t()[:, :3], x.t() @ x, x @ w, x.softmax(0), x.cumsum(0)[-1] / 60


def special_values_through_kernels(torch, x):
    grid = torch.stack([x, x.flip(0), torch.ones_like(x)], 1)
    functional, image = torch.nn.functional, grid[None, None]
    return (
        *(grid.sum(1), grid.prod(1), grid.amax(1), grid.amin(1), grid.argmax(1), grid.cumsum(1)),
        *(grid.softmax(1), grid.logsumexp(1), grid @ torch.ones(3, 2), grid.clamp(-1, 1)),
        *(functional.max_pool2d(image, (1, 2)), functional.avg_pool2d(image, (1, 2))),
        functional.conv2d(image, torch.ones(1, 1, 1, 2)),
        *(grid[torch.tensor([11, 1, 9])], (1 / grid.clone()).sign(), grid.half().float()),
    )


def empty_through_layers(torch, x):
    functional, weight = torch.nn.functional, torch.ones(3, 4)
    image = x.view(0, 1, 2, 2)
    return (
        *(functional.linear(x, weight), x.t() @ x, functional.layer_norm(x, [4])),
        *(functional.conv2d(image, torch.ones(2, 1, 1, 1)), functional.max_pool2d(image, 2)),
        functional.interpolate(image, scale_factor=2.0),
        functional.embedding(x.long(), weight),
        functional.cross_entropy(x, x[:, 0].long(), reduction="sum"),
    )


def empty_through_shapes(torch, x):
    return (
        *(torch.cat([x, torch.ones(2, 4), x]), torch.cat([x, x], 1), torch.stack([x, x])),
        *(torch.nn.functional.pad(x, (1, 1, 2, 0), value=3.0), x.repeat(2, 2), x.flip(0)),
        *(x.sort(1), x.topk(2), x.roll(1, 0), x.tril(), x.where(x > 0, 1.0), x.split(2, 1)),
    )


def write_through_a_view_from_no_grad(base_needs_grad, value_needs_grad):
    def write(torch, x):
        base, value = (x * 1 if base_needs_grad else torch.ones(3)), x[:2] * 1
        with torch.no_grad():
            view = base[:2]
        view.mul_(value if value_needs_grad else value.detach())
        return base

    return write


def bits_follow_writes(torch, x):
    x = x.clone()
    bits, again = x[1:].view(torch.int32), x.view(torch.uint8).view(torch.float32)
    x.neg_()
    x[2] = 7
    bits[0] ^= 1 << 22
    again[-1] = 3
    return x, bits, again, x[::2].view(torch.int32)


def bits_follow_numpy(torch, x):
    bits = x.view(torch.int16)
    x.numpy()[0] = 5
    bits.numpy()[-1] = 0
    return x, bits


def bits_of_a_saved_tensor(torch, x):
    y = x.exp()
    y.view(torch.int32).add_(1)
    return y


CASES = [
    Case("bits and numpy", bits_follow_numpy, floats(3, 2), order=0, devices=["cpu"]),
    Case("bits of a saved tensor", bits_of_a_saved_tensor, floats(3)),
    Case("bits of columns", lambda torch, x: x.t().view(torch.int16), floats(3, 2)),
    Case(
        "steps that undo each other",
        lambda torch, a, b: ((a - b) + b, (a + b) - b, a * b / b, b * (a / b)),
        exactly([1, 1, 2]),
        exactly([float("inf"), 1e30, 0]),
        order=0,
    ),
    Case("2**24 + 1", lambda torch, x: (x + 1, x.int() + 1), exactly([2**24], "int64")),
    Case("long slices", long_slices, floats(70000), tolerance=1e-3),
    *[
        Case(f"outer product of {size}", lambda torch, a, b: a.outer(b), floats(size), floats(size))
        for size in (159, 160)
    ],
    Case("the maximum at each of 88 positions", winners, floats(88, 88)),
    Case(
        "an embedding of 71194 rows",
        lambda torch, table, rows: torch.nn.functional.embedding(rows * 71193 // 9, table),
        floats(71194, 32),
        integers(40, low=0, high=10),
    ),
    Case("3672 by 1", tall_and_thin, floats(3672, 1), floats(1, 3), tolerance=1e-3),
    Case(
        "special values through kernels", special_values_through_kernels, exactly(SPECIAL), order=0
    ),
    Case(
        "softmax under a mask of -1e9",
        lambda torch, x, mask: x.masked_fill(mask | (torch.arange(4) == 0)[:, None], -1e9).softmax(
            1
        ),
        floats(4, 5),
        booleans(4, 5),
    ),
    Case("empty through layers", empty_through_layers, EMPTY),
    Case("empty through shapes", empty_through_shapes, EMPTY),
    Case("max over a middle axis", lambda torch, x: (x.max(1), x.amax(1)), floats(3, 4, 5)),
    Case(
        "batched gather",
        lambda torch, x, index: x.gather(1, index),
        floats(3, 4, 5),
        integers(3, 7, 5, low=0, high=4),
    ),
    *[
        Case(f"a view from no_grad, {needs}", write_through_a_view_from_no_grad(*needs), floats(3))
        for needs in [(True, False), (False, True), (False, False)]
    ],
    Case("bits follow writes", bits_follow_writes, floats(4), order=0),
]
