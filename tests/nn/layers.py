"""Layers to compare with PyTorch's, each as the source text that builds and calls it.

The text sees `torch`, `nn`, `chain` for `nn.Sequential`, the layer as `m`, and `x(*shape)`, which
makes a random input.
"""

import numpy as np

SEQUENCES = "x(5, 2, 4)"
CAUSAL = "nn.Transformer.generate_square_subsequent_mask(5)"
PADDING = "torch.tensor([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]]).bool()"
PAIRS = "x(4, 3, 5) > 0.8"
LABELS = "torch.tensor([[1, 1, 2], [3, 3, 3], [2, 1, 1]])"
PACKED = "nn.utils.rnn.pack_padded_sequence(x(5, 3, 4), [2, 5, 3], enforce_sorted=False)"

# These also run on each device in the browser.
CORE = [
    (
        "chain(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2))",
        "m(x(3, 2, 6, 6)), m.eval()(x(1, 2, 4, 4))",
    ),
    ("nn.LSTM(4, 3, 2, bidirectional=True)", f"m({SEQUENCES})"),
    ("nn.GRU(4, 3, batch_first=True)", f"m({SEQUENCES}, x(1, 5, 3))"),
    (
        "nn.TransformerEncoderLayer(4, 2, 8, 0.0, 'gelu')",
        f"m({SEQUENCES}, {CAUSAL}, is_causal=True)",
    ),
]

OTHERS = [
    ("nn.Linear(4, 3)", "m(x(4)), m(x(2, 5, 4))"),
    ("nn.Bilinear(4, 3, 2)", "m(x(5, 4), x(5, 3))"),
    ("nn.Conv1d(2, 4, 4, padding='same', padding_mode='circular', groups=2)", "m(x(3, 2, 6))"),
    ("nn.Conv2d(2, 3, 3, 2, (1, 2), bias=False, padding_mode='reflect')", "m(x(1, 2, 6, 5))"),
    ("nn.ConvTranspose2d(2, 3, 3, 2, 1)", "m(x(1, 2, 3, 3), output_size=(6, 5))"),
    ("nn.BatchNorm1d(4, momentum=None)", "m(x(5, 4)), m(x(3, 4, 2))"),
    ("nn.BatchNorm1d(4, affine=False, track_running_stats=False)", "m.eval()(x(5, 4))"),
    ("nn.InstanceNorm1d(4, affine=True, track_running_stats=True)", "m(x(2, 4, 5)), m(x(4, 5))"),
    (
        "chain(nn.LayerNorm(4), nn.RMSNorm(4), nn.GroupNorm(1, 2), nn.LocalResponseNorm(2))",
        f"m({SEQUENCES})",
    ),
    ("chain(nn.PReLU(), nn.LeakyReLU(0.2, True), nn.GELU(), nn.ELU(), nn.Softplus())", "m(x(9))"),
    ("chain(nn.ReLU6(), nn.Hardtanh(), nn.Softshrink(), nn.GLU(), nn.LogSoftmax(1))", "m(x(3, 4))"),
    (
        "chain(nn.Dropout(), nn.Dropout2d(0.1), nn.RReLU(), nn.Identity(3)).eval()",
        "m(x(1, 2, 2, 2))",
    ),
    (
        "chain(nn.AvgPool2d(2, 1), nn.AdaptiveMaxPool2d(3), nn.LPPool2d(2, 2), nn.Flatten())",
        "m(x(1, 2, 6, 6))",
    ),
    ("chain(nn.Upsample(scale_factor=2), nn.PixelUnshuffle(2), nn.Unfold(2))", "m(x(1, 1, 3, 3))"),
    (
        "chain(nn.ZeroPad2d(1), nn.ReflectionPad2d((1, 0, 2, 1)), nn.ConstantPad1d(1, 2.0))",
        "m(x(1, 2, 3, 3))",
    ),
    ("nn.Embedding(6, 3, padding_idx=0)", "m(torch.tensor([[0, 2, 2], [5, 0, 1]]))"),
    ("nn.EmbeddingBag(6, 3, mode='sum')", "m(torch.tensor([[0, 2], [5, 1]]), None, x(2, 2))"),
    (
        "nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3]), reduction='sum')",
        "m(x(2, 3), torch.tensor([2, 0]))",
    ),
    ("nn.BCEWithLogitsLoss(pos_weight=torch.ones(3))", "m(x(2, 3), target=torch.eye(2, 3))"),
    ("nn.MSELoss(reduce=False)", "m(x(3), x(3))"),
    ("nn.TripletMarginLoss(swap=True)", "m(x(4, 3), x(4, 3), x(4, 3))"),
    (
        "nn.CTCLoss(zero_infinity=True)",
        f"m(x(5, 3, 4).log_softmax(2), {LABELS}, [5, 3, 4], [3, 3, 0])",
    ),
    ("nn.DataParallel(nn.Linear(2, 3))", "m(x(4, 2))"),
    ("nn.CosineSimilarity(0)", "m(x(4, 3), x(4, 1))"),
    ("nn.RNN(4, 3, 2, 'relu', bias=False)", "m(x(5, 4))"),
    ("nn.LSTM(4, 3, 2, proj_size=2)", f"m({SEQUENCES}, (x(2, 2, 2), x(2, 2, 3)))"),
    (
        "nn.GRU(4, 3, bidirectional=True)",
        f"(y := m({PACKED}, x(2, 3, 3))), nn.utils.rnn.pad_packed_sequence(y[0], True, 7.0, 6)",
    ),
    ("nn.RNN(4, 3)", f"m(nn.utils.rnn.PackedSequence(*{PACKED}[:3]))[1], m.all_weights"),
    ("nn.RNNCell(4, 3, nonlinearity='relu')", "m(x(2, 4), x(2, 3))"),
    ("nn.LSTMCell(4, 3)", "m(x(4)), m(x(2, 4), (x(2, 3), x(2, 3)))"),
    ("nn.GRUCell(4, 3, False)", "m(x(2, 4))"),
    (
        "nn.MultiheadAttention(4, 2)",
        f"m(y := {SEQUENCES}, y, y, {PADDING}), m(x(3, 4), y := x(2, 4), y)",
    ),
    (
        "nn.MultiheadAttention(4, 2, 0, True, True, True, 3, 2, True)",
        f"m(x(2, 3, 4), x(2, 5, 3), x(2, 5, 2), {PADDING}, True, {PAIRS}, False)",
    ),
    (
        "nn.Transformer(4, 2, 2, 1, 8, 0.0, batch_first=True, norm_first=True)",
        f"m(x(2, 5, 4), x(2, 5, 4), None, {CAUSAL}, None, {PADDING})",
    ),
    (
        "chain(nn.LazyConv2d(3, 2), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))",
        "m(x(2, 2, 3, 3))",
    ),
    (
        "nn.utils.weight_norm(nn.Conv1d(2, 3, 2))",
        "m(x(1, 2, 4)), nn.utils.remove_weight_norm(m)(x(1, 2, 4))",
    ),
    ("nn.utils.spectral_norm(nn.ConvTranspose1d(2, 3, 2))", "m(x(1, 2, 4)), m(x(1, 2, 4))"),
    (
        "nn.utils.parametrizations.weight_norm(nn.Linear(2, 3), dim=None)",
        "m(x(2)), nn.utils.parametrize.remove_parametrizations(m, 'weight').weight",
    ),
    ("nn.utils.parametrizations.spectral_norm(nn.Linear(2, 3))", "m(x(2)), m(x(2))"),
    (
        "nn.ModuleList([nn.Linear(1, 1), nn.Linear(1, 1), nn.ModuleDict({'a': nn.Tanh()})])",
        "m[1:][-1]['a'](x(2))",
    ),
    ("nn.ParameterDict({'b': torch.ones(2, 3), 'a': torch.ones(1)})", "m['a'] * m.b"),
    ("nn.ParameterList([torch.ones(2), torch.ones(2)])", "m[0] * m[-1]"),
]


def tensors_in(value):
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [] if value is None else [value]


def observe(torch, device, build, call):
    """A layer's printed form, and its results, gradients and state from seeded weights."""
    random, inputs = np.random.RandomState(0), []

    def values(shape, low=-1.0):
        return torch.tensor(random.uniform(low, 1, tuple(shape)).astype(np.float32))

    def x(*shape):
        inputs.append(values(shape).requires_grad_())
        return inputs[-1]

    with torch.device(device):
        scope = {"torch": torch, "nn": torch.nn, "x": x, "chain": torch.nn.Sequential}
        layer = scope["m"] = eval(build, scope)
        text = repr(layer)
        if "Lazy" in build:
            eval(call, scope)
        state = {
            name: values(own.shape, 0.5 if "var" in name else -1)
            if own.is_floating_point()
            else own
            for name, own in layer.state_dict().items()
        }
        layer.load_state_dict(state)
        results = tensors_in(eval(call, scope))
        sum((y * values(y.shape)).sum() for y in results if y.requires_grad).backward()
    seen = {f"result {number}": y for number, y in enumerate(results)} | layer.state_dict()
    leaves = [*layer.named_parameters(), *enumerate(inputs)]
    seen |= {f"gradient {name}": leaf.grad for name, leaf in leaves if leaf.grad is not None}
    return text + repr(layer), {name: y.detach().cpu().numpy() for name, y in seen.items()}
