"""Convolution, transposed convolution and pooling."""

from tests.table import Case, exactly, floats


def call(name, *options, **named):
    return lambda torch, *inputs: getattr(torch.nn.functional, name)(*inputs, *options, **named)


def channels_last(name, *options):
    def run(torch, x, *weights):
        x = x.contiguous(memory_format=torch.channels_last)
        y = getattr(torch.nn.functional, name)(x, *weights, *options)
        return y, y.stride()

    return run


def unpool(torch, x):
    functional = torch.nn.functional
    return functional.max_unpool2d(*functional.max_pool2d(x, 2, return_indices=True), 2)


IMAGE = floats(2, 4, 7, 6)
TIES = exactly([[[[1, 1, 0], [1, 0, 1], [float("-inf")] * 3, [float("-inf")] * 3]]])

CASES = [
    Case("conv1d", call("conv1d", 2, 2, 2), floats(2, 3, 9), floats(4, 3, 3), floats(4), order=2),
    Case("conv1d, unbatched", call("conv1d"), floats(3, 5), floats(2, 3, 2)),
    Case("conv2d", call("conv2d", 1, 1), IMAGE, floats(5, 4, 3, 3), floats(5), order=2),
    Case("conv2d, 1x1", call("conv2d"), IMAGE, floats(3, 4, 1, 1)),
    Case(
        "conv2d, groups", call("conv2d", None, [2, 1], (0, 2), (1, 2), 2), IMAGE, floats(6, 2, 2, 3)
    ),
    Case("conv2d, depthwise", call("conv2d", 2, 1, 1, 4), IMAGE, floats(4, 1, 3, 3), floats(4)),
    Case("conv2d, same", call("conv2d", padding="same"), IMAGE, floats(2, 4, 4, 3)),
    Case("conv2d, channels last", channels_last("conv2d"), IMAGE, floats(3, 4, 3, 3)),
    Case("conv2d, no samples", call("conv2d"), floats(0, 4, 5, 5), floats(3, 4, 3, 3), floats(3)),
    Case("conv2d, wrong channels", call("conv2d"), IMAGE, floats(3, 5, 3, 3)),
    Case("conv2d, kernel too large", call("conv2d"), IMAGE, floats(3, 4, 9, 3)),
    Case(
        "conv3d", call("conv3d", None, (1, 2, 1), 1), floats(1, 2, 3, 4, 3), floats(2, 2, 2, 3, 2)
    ),
    Case(
        "conv_transpose1d",
        call("conv_transpose1d", None, 3, 0, 2),
        floats(2, 3, 4),
        floats(3, 2, 2),
    ),
    Case(
        "conv_transpose2d",
        call("conv_transpose2d", 2, 1, (1, 0), 2, (1, 2)),
        floats(2, 4, 3, 4),
        floats(4, 3, 3, 2),
        floats(6),
        order=2,
    ),
    Case("max_pool1d", call("max_pool1d", 3, 2, 1, 2), floats(2, 3, 11)),
    Case("max_pool2d", call("max_pool2d", 2), IMAGE),
    Case("max_pool2d, ceil", call("max_pool2d", 3, 2, 1, 1, True, True), IMAGE),
    Case("max_pool2d, ties", call("max_pool2d", 2, 1, 1, return_indices=True), TIES),
    Case("max_pool2d, channels last", channels_last("max_pool2d", 3, 2, 1), IMAGE),
    Case(
        "max_pool2d, twice",
        lambda torch, x: call("max_pool2d", 2, 1)(torch, x) ** 2,
        IMAGE,
        order=2,
    ),
    Case("max_pool2d, too much padding", call("max_pool2d", 2, 1, 2), IMAGE),
    Case("max_unpool2d", unpool, floats(1, 2, 4, 6)),
    Case("avg_pool2d", call("avg_pool2d", 2), IMAGE),
    Case("avg_pool2d, ceil", call("avg_pool2d", 3, 2, 1, True), IMAGE),
    Case("avg_pool2d, without padding", call("avg_pool2d", 3, 1, 1, False, False), floats(2, 4, 5)),
    Case("avg_pool3d", call("avg_pool3d", 2, 1, divisor_override=3), floats(1, 2, 3, 3, 4)),
    Case("lp_pool1d", call("lp_pool1d", 2, 3), floats(2, 2, 7)),
    Case("adaptive_avg_pool2d, global", call("adaptive_avg_pool2d", 1), IMAGE),
    Case("adaptive_avg_pool2d, even", call("adaptive_avg_pool2d", (None, 3)), IMAGE),
    Case("adaptive_avg_pool2d, uneven", call("adaptive_avg_pool2d", (3, 8)), IMAGE),
    Case("adaptive_max_pool2d, uneven", call("adaptive_max_pool2d", (3, 4), True), IMAGE),
]
