"""Ways to fill parameters in place. None of them is recorded for autograd."""

from __future__ import annotations

from math import erf, sqrt
from typing import Any

import tensorweb as tw
from tensorweb.core.names import nothing_more
from tensorweb.tensor import Tensor

__getattr__ = nothing_more(__name__)

_GAINS = {"tanh": 5 / 3, "relu": sqrt(2), "selu": 0.75} | dict.fromkeys(
    ["linear", "sigmoid", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))], 1
)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that makes up for what a nonlinearity takes away."""
    if nonlinearity == "leaky_relu":
        return sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    return _GAINS[nonlinearity]


def _values(tensor: Tensor) -> Tensor:
    """The tensor's memory outside the graph. Asking for its shape refuses a lazy parameter."""
    _ = tensor.shape
    return tensor.detach()


def constant_(tensor: Tensor, val: float) -> Tensor:
    _values(tensor).fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    _values(tensor).uniform_(a, b, generator=generator)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    _values(tensor).normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Normal values within [a, b], from the inverse of the distribution function."""
    scale, inside = std * sqrt(2), 1 - 2.0**-24  # erfinv is infinite at the ends
    low, high = (max(-inside, min(erf((bound - mean) / scale), inside)) for bound in (a, b))
    values = tw.empty_like(tensor, dtype=tensor.dtype.compute).uniform_(
        low, high, generator=generator
    )
    _values(tensor).copy_((values.erfinv() * scale + mean).clamp(a, b))
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    shape = tensor.shape
    if len(shape) < 2:
        raise ValueError(
            "Fan in and fan out can not be computed for tensor with fewer than 2 dimensions"
        )
    return shape[1] * shape[2:].numel(), shape[0] * shape[2:].numel()


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_deviation(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported, please use one of fan_in and fan_out")
    fan = _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]
    return calculate_gain(nonlinearity, a) / sqrt(max(fan, 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    bound = sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    return normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    bound = sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    _values(tensor).zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution pass its input channels through."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError("dirac_ needs 3 to 5 dimensions, the first of them divisible by groups")
    centres = _values(tensor).zero_()[(..., *[size // 2 for size in tensor.shape[2:]])]
    centres.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer. Axes after the first count as one."""
    if tensor.ndim < 2:
        raise ValueError("Only tensors with 2 or more dimensions are supported")
    rows, columns = tensor.shape[0], tensor.shape[1:].numel()
    noise = tensor.new_empty(max(rows, columns), min(rows, columns), dtype=tensor.dtype.compute)
    q, r = tw.linalg.qr(noise.normal_(generator=generator))
    q = q * r.diagonal().sign() * gain  # these signs make every rotation equally likely
    _values(tensor).copy_((q if rows >= columns else q.t()).reshape(tensor.shape))
    return tensor
