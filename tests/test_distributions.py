"""Samples have PyTorch's moments, and gradients flow through them as they should."""

import numpy as np
import pytest
import torch

import tensorweb as tw

COUNT = 4000
SAMPLED = [
    "Normal(t([1, -2]), 3)",
    "LogNormal(t(0), 0.4)",
    "HalfNormal(t(2))",
    "Uniform(t(-1), 4)",
    "Laplace(t(1), 2)",
    "Gumbel(t(1), 2)",
    "Exponential(t(3))",
    "Gamma(t([0.3, 1, 7, 5000]), 2)",
    "Beta(t([0.01, 2]), t([0.01, 5]))",
    "Dirichlet(t([0.5, 2, 6]))",
    "StudentT(t(12), 1, 2)",
    "Bernoulli(t([0, 0.3, 1]))",
    "Binomial(t([0, 1, 6, 1000, 9, 9]), t([0.5, 0.3, 0.7, 0.1, 0, 1]))",
    "Geometric(t([0.2, 1]))",
    "OneHotCategorical(t([[1, 0, 3], [2, 2, 1]]))",
    "Multinomial(7, t([[1, 0, 3], [2, 2, 1]]))",
    "MultivariateNormal(t([1, 2]), t([[2, 1], [1, 3]]))",
    "MixtureSameFamily(Categorical(t([1, 3])), Normal(t([[-2, 1], [0, 9]]), 1))",
]


def built(library, text, device="cpu"):
    names = {name: getattr(library.distributions, name) for name in tw.distributions.__all__}
    return eval(text, names | {"t": lambda x: library.tensor(x, device=device).float()})


def samples(device, texts):
    tw.manual_seed(0)
    return [built(tw, text, device).sample((COUNT,)).cpu().numpy() for text in texts]


def test_moments(in_browser, device):
    for text, drawn in zip(SAMPLED, in_browser(samples, device, SAMPLED)):
        expected = built(torch, text)
        error = np.abs(drawn.mean(0, "float64") - expected.mean.numpy())
        assert (error <= 4.5 * expected.stddev.numpy() / COUNT**0.5).all(), text
        assert drawn.std(0) == pytest.approx(expected.stddev.numpy(), rel=0.12), text


def test_gradient_of_gamma_samples():
    tw.manual_seed(0)
    concentration = tw.tensor([0.2, 1, 2.5, 9, 300]).repeat(200).requires_grad_()
    drawn = tw.distributions.Gamma(concentration, 1).rsample()
    drawn.sum().backward()
    given = [torch.tensor(x.detach().numpy()).double() for x in (concentration, drawn)]
    expected = torch._standard_gamma_grad(*given).numpy()
    assert concentration.grad.numpy() == pytest.approx(expected, rel=2e-3)


def test_a_replay_draws_anew_and_still_validates():
    draw = tw.compile(lambda scale: tw.distributions.Normal(0, scale).sample(), fullgraph=True)
    assert len({draw(tw.ones(())).item() for _ in range(4)}) == 4
    with pytest.raises((IndexError, ValueError)):
        draw(-tw.ones(()))
