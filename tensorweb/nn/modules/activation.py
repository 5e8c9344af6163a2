"""Activation functions as modules."""

from __future__ import annotations

from typing import Any

from tensorweb.nn import init
from tensorweb.nn.functional import activations as F
from tensorweb.nn.modules.module import Module
from tensorweb.nn.modules.stateless import Stateless
from tensorweb.nn.parameter import new_parameter
from tensorweb.tensor import Tensor


class ReLU(Stateless, function=F.relu): ...


class ReLU6(Stateless, function=F.relu6): ...


class LeakyReLU(Stateless, function=F.leaky_relu): ...


class ELU(Stateless, function=F.elu): ...


class CELU(Stateless, function=F.celu): ...


class SELU(Stateless, function=F.selu): ...


class GELU(Stateless, function=F.gelu): ...


class SiLU(Stateless, function=F.silu): ...


class Mish(Stateless, function=F.mish): ...


class GLU(Stateless, function=F.glu): ...


class Sigmoid(Stateless, function=F.sigmoid): ...


class Tanh(Stateless, function=F.tanh): ...


class LogSigmoid(Stateless, function=F.logsigmoid): ...


class Hardtanh(Stateless, function=F.hardtanh): ...


class Hardsigmoid(Stateless, function=F.hardsigmoid): ...


class Hardswish(Stateless, function=F.hardswish): ...


class Hardshrink(Stateless, function=F.hardshrink, shown="{lambd}"): ...


class Softshrink(Stateless, function=F.softshrink, shown="{lambd}"): ...


class Tanhshrink(Stateless, function=F.tanhshrink): ...


class Softplus(Stateless, function=F.softplus): ...


class Softsign(Stateless, function=F.softsign): ...


class Threshold(Stateless, function=F.threshold): ...


class Softmax(Stateless, function=F.softmax, options="dim"): ...


class Softmin(Stateless, function=F.softmin, options="dim"): ...


class LogSoftmax(Stateless, function=F.log_softmax, options="dim"): ...


class RReLU(Stateless, function=F.rrelu, options="lower upper inplace"):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input, training=self.training)


class Softmax2d(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input.softmax(-3)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"
