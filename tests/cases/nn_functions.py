"""Activations, normalisation, losses, embeddings, resampling and attention as functions."""

from tests.cases.convolution import call, channels_last
from tests.table import SPECIAL, Case, booleans, exactly, floats, integers

HOST = ["cpu"]  # for what is only a composition of operations that have cases on every device


def activations(*names):
    return lambda torch, x: [getattr(torch.nn.functional, name)(x) for name in names]


def in_place(torch, x):
    functional = torch.nn.functional
    y = functional.relu6(x * 4, inplace=True)
    return y, (x + 0).relu_(), functional.elu_(x + 0), functional.silu(x + 0, inplace=True)


def batch_norm(training):
    def run(torch, x, weight, bias):
        mean, variance = torch.full((4,), 0.5), torch.full((4,), 2.0)
        y = torch.nn.functional.batch_norm(x, mean, variance, weight, bias, training, 0.3)
        return y, mean, variance

    return run


def affine(name, option):
    return lambda torch, x, *rest: getattr(torch.nn.functional, name)(x, option, *rest)


def weighted_cross_entropy(reduction):
    return lambda torch, x, target, weight: torch.nn.functional.cross_entropy(
        x, target, weight.detach(), ignore_index=1, reduction=reduction, label_smoothing=0.2
    )


def bags(mode):
    return call("embedding_bag", mode=mode, padding_idx=2)


def attention(**options):
    return call("scaled_dot_product_attention", **options)


def masked_attention(torch, q, k, v, mask):
    mask = mask.clone()
    mask[1] = False
    return attention()(torch, q, k, v, mask)


def renormed(torch, indices, weight):
    weight = weight.detach().clone()
    return torch.nn.functional.embedding(indices, weight, max_norm=1.0), weight


IMAGE, CHANNELS = floats(2, 4, 5, 6), floats(4)
SCORES, CLASSES = floats(6, 4), integers(6, low=0, high=4)
PROBABILITIES = floats(6, 4, low=0.01, high=0.99)
TOKENS, TABLE = integers(2, 5, low=0, high=6), floats(6, 3)
BAGS = integers(8, low=0, high=6), TABLE, exactly([0, 3, 3, 7], "int64")
HEADS = floats(2, 2, 3, 4), floats(2, 2, 5, 4), floats(2, 2, 5, 6)
GRID = floats(2, 3, 2, 2, low=-1.6, high=1.6)
FINITE = exactly([*SPECIAL[:8], 6.0, 3.0, -3.0])

CASES = [
    Case("relu, special values", activations("relu", "relu6"), exactly(SPECIAL)),
    Case("smooth activations", activations("gelu", "silu", "elu", "softplus"), SCORES, order=2),
    Case("activations, far out", activations("gelu", "silu", "mish", "selu", "logsigmoid"), FINITE),
    Case(
        "activations, at corners",
        activations("leaky_relu", "hardswish", "hardsigmoid", "hardtanh"),
        FINITE,
    ),
    Case("activations, in place", in_place, SCORES, devices=HOST),
    Case("gelu, tanh", call("gelu", approximate="tanh"), FINITE),
    Case("prelu", call("prelu"), IMAGE, CHANNELS),
    Case("batch_norm, training", batch_norm(True), IMAGE, CHANNELS, CHANNELS),
    Case(
        "batch_norm, twice",
        batch_norm(True),
        SCORES,
        CHANNELS,
        CHANNELS,
        order=2,
        tolerance=2e-4,
        devices=HOST,
    ),
    Case("batch_norm, evaluation", batch_norm(False), IMAGE, CHANNELS, CHANNELS),
    Case("batch_norm, inference", batch_norm(False), IMAGE, CHANNELS, CHANNELS, order=0),
    Case("batch_norm, one sample", batch_norm(True), floats(1, 4), CHANNELS, CHANNELS),
    Case("layer_norm", affine("layer_norm", (4,)), SCORES, CHANNELS, CHANNELS),
    Case(
        "layer_norm, twice",
        affine("layer_norm", (4,)),
        SCORES,
        CHANNELS,
        order=2,
        tolerance=2e-4,
        devices=HOST,
    ),
    Case("layer_norm, inference", affine("layer_norm", (4,)), SCORES, CHANNELS, CHANNELS, order=0),
    Case(
        "layer_norm, far from 0",
        affine("layer_norm", (64,)),
        floats(2, 64, low=999, high=1001),
        tolerance=1e-3,
    ),
    Case("layer_norm, wrong shape", affine("layer_norm", (3,)), SCORES),
    Case("group_norm", affine("group_norm", 2), IMAGE, CHANNELS, CHANNELS),
    Case("group_norm, inference", affine("group_norm", 2), IMAGE, CHANNELS, CHANNELS, order=0),
    Case("rms_norm", affine("rms_norm", (4,)), SCORES, CHANNELS),
    Case("rms_norm, inference", affine("rms_norm", (4,)), SCORES, CHANNELS, order=0),
    Case("cross_entropy", call("cross_entropy"), SCORES, CLASSES, order=2),
    Case(
        "cross_entropy, options",
        weighted_cross_entropy("mean"),
        SCORES,
        CLASSES,
        floats(4, low=1, high=2),
    ),
    Case(
        "cross_entropy, pixels",
        weighted_cross_entropy("none"),
        IMAGE,
        integers(2, 5, 6, low=0, high=4),
        CHANNELS,
        devices=HOST,
    ),
    Case(
        "cross_entropy, probabilities",
        call("cross_entropy", label_smoothing=0.1),
        SCORES,
        PROBABILITIES,
        devices=HOST,
    ),
    Case(
        "cross_entropy, all ignored",
        call("cross_entropy"),
        floats(2, 4),
        exactly([-100, -100], "int64"),
    ),
    Case(
        "cross_entropy, no such class",
        call("cross_entropy"),
        floats(2, 4),
        exactly([0, 4], "int64"),
        devices=HOST,
    ),
    Case("cross_entropy, wrong batch", call("cross_entropy"), floats(2, 4), CLASSES),
    Case("cross_entropy, float classes", call("cross_entropy"), SCORES, floats(6)),
    Case("mse_loss", call("mse_loss"), SCORES, SCORES, order=2),
    Case("smooth_l1_loss", call("smooth_l1_loss", beta=0.7), SCORES, SCORES),
    *[
        Case(f"{name}, refused", call(name), *[exactly([0.5, x]) for x in values], order=0)
        for name, values in [("binary_cross_entropy", (1.5, 1)), ("gaussian_nll_loss", (0, 0, -1))]
    ],
    Case("binary_cross_entropy", call("binary_cross_entropy"), PROBABILITIES, PROBABILITIES),
    Case(
        "binary_cross_entropy, certain",
        call("binary_cross_entropy"),
        exactly([0, 1, 0, 1]),
        exactly([0, 1, 1, 0]),
        order=0,
    ),
    Case(
        "binary_cross_entropy_with_logits",
        call("binary_cross_entropy_with_logits"),
        FINITE,
        floats(11, low=0, high=1),
    ),
    Case("kl_div", call("kl_div", reduction="batchmean"), SCORES, PROBABILITIES, devices=HOST),
    Case("embedding", call("embedding", padding_idx=-1, scale_grad_by_freq=True), TOKENS, TABLE),
    Case("embedding, max_norm", renormed, TOKENS, TABLE, devices=HOST),
    Case(
        "embedding, negative index", call("embedding"), exactly([-1], "int64"), TABLE, devices=HOST
    ),
    Case("embedding_bag, mean", bags("mean"), *BAGS),
    Case("embedding_bag, max", bags("max"), *BAGS, devices=HOST),
    Case("one_hot", call("one_hot", 7), TOKENS),
    Case("unfold", call("unfold", 2, 2, 1, (1, 2)), IMAGE),
    Case("fold", call("fold", (4, 5), 2, 1, 0, 1), floats(2, 8, 12)),
    Case("interpolate, doubled", call("interpolate", scale_factor=2), IMAGE),
    Case("interpolate, nearest", call("interpolate", (7, 4)), IMAGE),
    Case("interpolate, bilinear", call("interpolate", (3, 11), mode="bilinear"), IMAGE),
    Case("interpolate, bicubic", call("interpolate", (8, 4), None, "bicubic", True), IMAGE),
    Case(
        "interpolate, antialias",
        call("interpolate", (7, 5), mode="bilinear", antialias=True),
        floats(1, 2, 31, 23),
    ),
    Case(
        "interpolate, bytes",
        call("interpolate", (7, 30), mode="bicubic", antialias=True),
        integers(1, 3, 31, 23, low=0, high=256, dtype="uint8"),
        devices=["cpu", "wasm"],
    ),
    Case(
        "interpolate, channels last",
        channels_last("interpolate", (4, 9), None, "bilinear"),
        IMAGE,
        devices=HOST,
    ),
    Case("grid_sample", call("grid_sample", align_corners=False), IMAGE, GRID),
    Case(
        "grid_sample, bicubic",
        call("grid_sample", "bicubic", "reflection", True),
        IMAGE,
        GRID,
        devices=HOST,
    ),
    Case("attention, causal", attention(is_causal=True), *HEADS),
    Case("attention, causal inference", attention(is_causal=True, scale=0.3), *HEADS, order=0),
    Case(
        "cosine of short vectors",
        lambda torch, x, y: torch.cosine_similarity(x, y, eps=1.5),
        floats(6, 3),
        floats(6, 3),
        devices=HOST,
    ),
    Case("attention, a row masked whole", masked_attention, *HEADS, booleans(3, 5)),
    Case("attention, masked inference", masked_attention, *HEADS, booleans(3, 5), order=0),
    Case(
        "attention, shared heads",
        attention(enable_gqa=True),
        floats(2, 4, 3, 4),
        *HEADS[1:],
        devices=HOST,
    ),
]
