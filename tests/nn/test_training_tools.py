"""Initialisation, dropout, clipping, large convolutions and the small GPT."""

import numpy as np
import pytest
import torch

import tensorweb as tw
from tensorweb import nn

INITS = {
    "xavier_uniform_": {"gain": 2},
    "xavier_normal_": {},
    "kaiming_uniform_": {"a": 1},
    "kaiming_normal_": {"mode": "fan_out", "nonlinearity": "relu"},
    "trunc_normal_": {"mean": 0.5, "a": -1, "b": 1},
    "orthogonal_": {"gain": 3},
    "dirac_": {"groups": 2},
}


@pytest.mark.parametrize("name", INITS)
def test_initial_values_are_distributed_as_in_pytorch(name):
    def quantiles(library):
        library.manual_seed(0)
        weight = library.nn.Parameter(library.empty(200, 40, 5))
        getattr(library.nn.init, name)(weight, **INITS[name])
        return np.quantile(weight.detach().numpy(), [0.01, 0.2, 0.5, 0.8, 0.99, 0.998])

    expected = quantiles(torch)
    np.testing.assert_allclose(quantiles(tw), expected, atol=0.05 * expected.max())


def test_orthogonal_weights_have_the_precision_of_their_dtype():
    weight = nn.init.orthogonal_(tw.empty(4, 4, dtype=tw.float64))
    assert (weight @ weight.T - tw.eye(4)).abs().max() < 1e-12


def test_dropout_keeps_the_mean_and_passes_its_mask_back(in_browser, device):
    def dropped(device):
        tw.manual_seed(0)
        x = tw.ones(100, 50, 2, 2, device=device, requires_grad=True)
        y = tw.nn.Dropout(0.2)(x)
        y.sum().backward()
        noise = tw.nn.AlphaDropout(0.2)(tw.randn(20000, device=device))
        return y.detach(), x.grad, tw.nn.Dropout2d(0.5)(x).detach(), noise

    y, grad, channels, noise = in_browser(dropped, device)
    assert set(np.unique(y)) == {0, 1.25}
    np.testing.assert_array_equal(y, grad)
    assert (channels.min((2, 3)) == channels.max((2, 3))).all()
    moments = [y.mean(), channels.mean(), noise.mean(), noise.std()]
    np.testing.assert_allclose(moments, [1, 1, 0, 1], atol=0.05)


@pytest.mark.parametrize("norm_type", [2, 1, "inf"])
def test_clipping(norm_type):
    def clipped(library):
        weights = [library.tensor(x, requires_grad=True) for x in ([3.0, -4.0], [[12.0]], 1.0)]
        sum((weight**2).sum() for weight in weights[:2]).backward()
        total = library.nn.utils.clip_grad_norm_(iter(weights), 5, norm_type)
        library.nn.utils.clip_grad_value_(weights[0], 1.2)
        grads = library.nn.utils.parameters_to_vector(weight.grad for weight in weights[:2])
        return [total.item(), *grads.tolist()]

    np.testing.assert_allclose(clipped(tw), clipped(torch), rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 16, 130, 131), (9, 16, 50, 51)])
def test_a_convolution_that_is_computed_in_parts(shape):
    def gradients(library):
        random = np.random.default_rng(0)
        x, weight, bias = (
            library.tensor(random.standard_normal(size), requires_grad=True)
            for size in (shape, (4, 8, 3, 3), (4,))
        )
        y = library.conv2d(x, weight, bias, padding=1, groups=2)
        (y * y).sum().backward()
        return [each.detach().numpy() for each in (y, x.grad, weight.grad, bias.grad)]

    for actual, expected in zip(gradients(tw), gradients(torch), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8)


def test_a_block_is_a_causal_transformer_layer():
    block = nn.Block(8, 8, 2, 5)
    state = {name: torch.tensor(value.numpy()) for name, value in block.state_dict().items()}
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True, norm_first=True)
    renamed = {"self_attn.out_proj": "att.residual_proj", "linear1": "fcc.l1", "linear2": "fcc.l2"}
    renamed |= {"norm1": "ln1", "norm2": "ln2"}
    weights = {}
    for kind in ("weight", "bias"):
        weights |= {f"{theirs}.{kind}": state[f"{ours}.{kind}"] for theirs, ours in renamed.items()}
        weights[f"self_attn.in_proj_{kind}"] = torch.cat([state[f"att.W{x}.{kind}"] for x in "qkv"])
    layer.load_state_dict(weights)
    x = torch.randn(2, 5, 8)
    expected = layer(x, torch.nn.Transformer.generate_square_subsequent_mask(5)).detach()
    np.testing.assert_allclose(block(tw.tensor(x.numpy())).detach().numpy(), expected, atol=1e-5)
    with pytest.raises(ValueError, match="at most 5"):
        block(tw.zeros(1, 6, 8))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 8, padding_idx=0)
        self.recur = nn.LSTM(8, 8, 2, batch_first=True, dropout=0.1)
        self.attend = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, tokens):
        return self.attend(self.recur(self.embed(tokens))[0])[:, -1]


def resampling_network():
    layers = (
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4, momentum=None),
        nn.MaxPool2d(2),
        nn.Dropout2d(0.1),
    )
    resize = nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.AdaptiveAvgPool2d(3)
    head = nn.Flatten(), nn.utils.parametrizations.spectral_norm(nn.Linear(36, 8))
    return nn.Sequential(*layers, *resize, *head)


@pytest.mark.filterwarnings("error")  # the compiler warns when it cannot record a step
@pytest.mark.parametrize("build", [Tagger, resampling_network])
def test_a_training_step_compiles(build):
    def losses(wrap):
        tw.manual_seed(0)
        model, criterion = build(), nn.CrossEntropyLoss(ignore_index=1, label_smoothing=0.1)
        optimizer = tw.optim.SGD(model.parameters(), 0.1)
        average = tw.optim.swa_utils.AveragedModel(model)
        batch = tw.randint(9, (6, 5)) if build is Tagger else tw.randn(6, 1, 8, 8)

        @wrap
        def step(batch, classes):
            optimizer.zero_grad()
            loss = criterion(model(batch), classes)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            average.update_parameters(model)
            return loss.detach()

        history = [step(batch, tw.arange(6)).item() for _ in range(5)]
        return history + [state.sum().item() for state in average.state_dict().values()]

    np.testing.assert_allclose(losses(tw.compile), losses(lambda step: step), atol=1e-4)


def test_gpt_learns_to_count_without_a_trip_to_the_host(in_browser, device):
    def train(device):
        tw.manual_seed(0)
        model = tw.models.GPT(5, 4, 16, 2, 1, dropout=0.02).to(device)
        optimizer = tw.optim.Adam(model.parameters(), 0.03)
        text = (tw.arange(5, device=device) + tw.arange(5, device=device)[:, None]) % 5

        def step():
            optimizer.zero_grad()
            tw.nn.functional.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).backward()
            tw.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()

        for _ in range(15):
            step()
        with tw.profile() as profile:
            step()
        tokens = model.eval().generate(text[:1, :1], 8, temperature=0.1, top_k=2)
        return tokens, sorted({row.kind for row in profile.rows})

    tokens, kinds = in_browser(train, device)
    assert tokens.tolist() == [[0, 1, 2, 3, 4, 0, 1, 2, 3]]
    assert kinds == ["kernel"]
