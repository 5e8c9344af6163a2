"""Fit a small network to a curve."""

import torch
from torch import nn

x = torch.linspace(-3, 3, 200)[:, None]
y = torch.sin(2 * x) + x / 3

model = nn.Sequential(
    nn.Linear(1, 64),
    nn.Tanh(),
    nn.Linear(64, 1),
)
opt = torch.optim.Adam(model.parameters(), 0.03)

for step in range(301):
    loss = nn.functional.mse_loss(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss:.4f}")

plot(target=y, model=model(x))
