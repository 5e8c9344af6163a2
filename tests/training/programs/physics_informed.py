"""A network that learns a damped oscillator from its equation, by second derivatives."""

import torch
from torch import nn


def batch(random):
    return (random.rand(12, 1).astype("float32"),)


def derivative(y, x):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


def setup(device):
    layers = nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 1)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    start = torch.zeros(1, 1, device=device)

    def step(t):
        t.requires_grad_(True)
        x = model(t)
        speed = derivative(x, t)
        residual = derivative(speed, t) + 0.5 * speed + 4 * x - torch.sin(torch.pi * t)
        loss = torch.mean(residual**2) + (model(start).squeeze() - 1) ** 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return model, step
