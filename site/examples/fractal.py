"""The Mandelbrot set, in fused kernels."""

import torch

a = torch.linspace(-2.2, 0.8, 480)[None]
b = torch.linspace(-1.2, 1.2, 384)[:, None]


@torch.compile
def step(x, y, count):
    x, y = x * x - y * y + a, 2 * x * y + b
    count = count + (x * x + y * y < 4)
    return x.clamp(-9, 9), y.clamp(-9, 9), count


x, y, count = torch.zeros(3, 384, 480)
for _ in range(60):
    x, y, count = step(x, y, count)

glow = count % 60 / 60
show(torch.stack([glow, glow**0.7, glow**0.4]))
