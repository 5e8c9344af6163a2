"""Activation functions. Each is one formula, so it is one launch forward and one backward."""

from __future__ import annotations

from math import pi, sqrt
from typing import Any
from warnings import warn

from tensorweb.core.dtypes import DType
from tensorweb.formula import exponential
from tensorweb.formula.exponential import expm1, log1p, quick_exp
from tensorweb.formula.expression import Expr, maximum, where
from tensorweb.formula.floats import clamp
from tensorweb.formula.function import function
from tensorweb.formula.special import erf
from tensorweb.ops import rectifier
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.pointwise import Pointwise
from tensorweb.tensor import Tensor

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@function(
    lambda grad, result, x, low, high: where((result <= low) | (result >= high), 0, grad),
    None,
    None,
)
def limited(x: Expr, low: Expr, high: Expr) -> Expr:
    """A clamp whose gradient is 0 at the bounds themselves."""
    return clamp(x, low, high)


@function(lambda grad, result, x: grad * exponential.sigmoid(x))
def softened(x: Expr) -> Expr:
    """`log(1 + exp(x))`, without overflow."""
    return maximum(x, 0) + log1p(quick_exp(-abs(x)))


@function(lambda grad, result, x: grad * quick_exp(x * x * -0.5) * (1 / sqrt(2 * pi)))
def _normal_cdf(x: Expr) -> Expr:
    return erf(x * sqrt(0.5)) * 0.5 + 0.5


def _gelu_by_tanh(x: Expr) -> Expr:
    # (1 + tanh(y)) / 2 is sigmoid(2 y), which is the shorter formula.
    return x * exponential.sigmoid(x * (2 * sqrt(2 / pi)) * (1 + x * x * 0.044715))


def _exponential_unit(x: Expr, alpha: Expr, scale: Expr, rate: Expr) -> Expr:
    # The branch that is not taken must stay finite, or its gradient would be 0 * inf.
    return where(x > 0, x, expm1(where(x > 0, 0, x) * rate) * alpha) * scale


def _ramp(x: Expr) -> Expr:
    return limited(x + 3, 0, 6) * (1 / 6)


def _shrunk(x: Expr, lambd: Expr) -> Expr:
    return where(x > lambd, x - lambd, where(x < -lambd, x + lambd, x * 0))


_relu6 = Pointwise("Hardtanh", lambda x: limited(x, 0, 6), reuses_result=True)
_hardtanh = Pointwise("Hardtanh", limited, reuses_result=True)
_threshold = Pointwise("Threshold", lambda x, limit, value: where(x <= limit, value, x))
_leaky_relu = Pointwise("LeakyRelu", lambda x, slope: where(x > 0, x, x * slope), only_floating)
_elu = Pointwise("Elu", _exponential_unit, only_floating)
_gelu = {
    "none": Pointwise("Gelu", lambda x: x * _normal_cdf(x), only_floating),
    "tanh": Pointwise("Gelu", _gelu_by_tanh, only_floating),
}
_silu = Pointwise("Silu", lambda x: x * exponential.sigmoid(x), only_floating)
_mish = Pointwise("Mish", lambda x: x * exponential.tanh(softened(x)), only_floating)
_glu = Pointwise("Glu", lambda x, gate: x * exponential.sigmoid(gate), only_floating)
_logsigmoid = Pointwise("LogSigmoid", lambda x: -softened(-x), only_floating)
_hardsigmoid = Pointwise("Hardsigmoid", _ramp, only_floating)
_hardswish = Pointwise("Hardswish", lambda x: x * _ramp(x), only_floating)
_hardshrink = Pointwise("Hardshrink", lambda x, lambd: where(abs(x) <= lambd, 0, x), only_floating)
_softshrink = Pointwise("Softshrink", _shrunk, only_floating)
_softplus = Pointwise(
    "Softplus",
    lambda x, beta, limit: where(x * beta > limit, x, softened(x * beta) / beta),
    only_floating,
)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return rectifier.relu(input, into=input if inplace else None)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return _relu6(input, into=input if inplace else None)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if min_val > max_val:
        raise ValueError("min_val cannot be greater than max_val")
    bounds = map(input.dtype.convert, (min_val, max_val))
    return _hardtanh(input, *bounds, into=input if inplace else None)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    numbers = map(input.dtype.convert, (threshold, value))
    return _threshold(input, *numbers, into=input if inplace else None)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _leaky_relu(input, negative_slope, into=input if inplace else None)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU with one slope, or one for each channel."""
    if weight.ndim > 1 or weight.numel() not in (1, *input.shape[1:2]):
        raise RuntimeError(
            f"prelu() got {list(weight.shape)} slopes for an input of shape {list(input.shape)}"
        )
    shape = () if weight.numel() == 1 else (-1,) + (1,) * (input.ndim - 2)
    return _leaky_relu(input, weight.view(shape))


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """A leaky ReLU with random slopes in training, and their mean otherwise."""
    slope = input.new_empty(input.shape).uniform_(lower, upper) if training else (lower + upper) / 2
    return _leaky_relu(input, slope, into=input if inplace else None)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _elu(input, alpha, 1, 1, into=input if inplace else None)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    if not alpha:
        raise RuntimeError("alpha cannot be 0 for CELU")
    return _elu(input, alpha, 1, 1 / alpha, into=input if inplace else None)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return _elu(input, SELU_ALPHA, SELU_SCALE, 1, into=input if inplace else None)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in _gelu:
        raise RuntimeError("approximate argument must be either none or tanh.")
    return _gelu[approximate](input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _silu(input, into=input if inplace else None)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return _mish(input, into=input if inplace else None)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    if not input.ndim or input.size(dim) % 2:
        raise RuntimeError(f"glu() cannot halve dimension {dim} of shape {list(input.shape)}")
    half = input.size(dim) // 2
    return _glu(input.narrow(dim, 0, half), input.narrow(dim, half, half))


def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def logsigmoid(input: Tensor) -> Tensor:
    return _logsigmoid(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return _hardsigmoid(input, into=input if inplace else None)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _hardswish(input, into=input if inplace else None)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return _hardshrink(input, lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    if lambd < 0:
        raise RuntimeError(f"lambda must be greater or equal to 0, but found to be {lambd}.")
    return _softshrink(input, lambd)


def tanhshrink(input: Tensor) -> Tensor:
    return input - input.tanh()


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return _softplus(input, beta, threshold)


def softsign(input: Tensor) -> Tensor:
    return input / (input.abs() + 1)


def _softmax_axis(input: Tensor, dim: int | None) -> int:
    """Without `dim`, PyTorch takes the axis that it guesses to be the channels."""
    return int(input.ndim not in (0, 1, 3)) if dim is None else dim


def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.softmax(_softmax_axis(input, dim), dtype=dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return input.log_softmax(_softmax_axis(input, dim), dtype=dtype)


def softmin(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return softmax(-input, dim, dtype=dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable sample of a category. If `hard`, it is one-hot with the soft gradient."""
    if eps != 1e-10:
        warn("`eps` has no effect, here or in PyTorch", stacklevel=2)
    noise = logits.new_empty(logits.shape).exponential_().log()
    soft = ((logits - noise) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen + (soft - soft.detach())


def _in_place(activation: Any) -> Any:
    return lambda *args, **options: activation(*args, **options, inplace=True)


relu_, elu_, hardtanh_ = map(_in_place, (relu, elu, hardtanh))
leaky_relu_, threshold_ = map(_in_place, (leaky_relu, threshold))
celu_, selu_, rrelu_ = map(_in_place, (celu, selu, rrelu))
