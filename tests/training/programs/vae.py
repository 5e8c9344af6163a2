"""A variational autoencoder. Its noise comes with the batch, so that runs can be compared."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence


def batch(random):
    return (random.rand(8, 36) > 0.7).astype("float32"), random.randn(8, 4).astype("float32")


def setup(device):
    encoder = nn.Sequential(nn.Linear(36, 24), nn.ELU(), nn.Linear(24, 8))
    decoder = nn.Sequential(nn.Linear(4, 24), nn.SiLU(), nn.Linear(24, 36), nn.Sigmoid())
    model = nn.ModuleDict({"encoder": encoder, "decoder": decoder}).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def step(x, noise):
        mean, log_variance = encoder(x).chunk(2, dim=1)
        deviation = torch.exp(0.5 * log_variance)
        loss = F.binary_cross_entropy(decoder(mean + deviation * noise), x, reduction="sum")
        prior = Normal(torch.zeros_like(mean), torch.ones_like(mean))
        loss += kl_divergence(Normal(mean, deviation), prior).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss / len(x)

    return model, step
