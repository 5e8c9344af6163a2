"""Differentiate a function twice."""

import torch
from torch.autograd import grad

x = torch.linspace(-4, 4, 200).requires_grad_()
y = torch.tanh(x)
(dy,) = grad(y.sum(), x, create_graph=True)
(ddy,) = grad(dy.sum(), x)

plot(tanh=y, first=dy, second=ddy)
