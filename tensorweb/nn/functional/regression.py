"""Losses between predicted and true values."""

from __future__ import annotations

from math import log as natural_log
from math import pi
from warnings import warn

from tensorweb.formula.exponential import exp, log
from tensorweb.formula.expression import Expr, eq, maximum, where
from tensorweb.formula.function import function
from tensorweb.nn.functional.reduction import Flag, Loss, chosen, reduced
from tensorweb.ops.checks import require_all
from tensorweb.tensor import Tensor


def _rounded_distance(x: Expr, y: Expr, width: Expr) -> Expr:
    """Huber's loss: half the square of the distance up to `width`, and a straight line beyond."""
    distance = abs(x - y)
    return where(distance < width, (x - y) * (x - y) * 0.5, (distance - width * 0.5) * width)


@function(lambda grad, result, variance, least: grad, None)
def _floored(variance: Expr, least: Expr) -> Expr:
    """A floor that the gradient passes, so that a variance below it can recover."""
    return maximum(variance, least)


def _gaussian(x: Expr, y: Expr, variance: Expr, least: Expr, constant: Expr) -> Expr:
    variance = _floored(variance, least)
    return (log(variance) + (x - y) * (x - y) / variance) * 0.5 + constant


_absolute = Loss("L1Loss", lambda x, y: abs(x - y))
_squared = Loss("MseLoss", lambda x, y: (x - y) * (x - y))
_huber = Loss("HuberLoss", _rounded_distance)
_smooth = Loss("SmoothL1Loss", lambda x, y, beta: _rounded_distance(x, y, beta) / beta)
_normal = Loss("GaussianNllLoss", _gaussian)
_poisson = Loss("PoissonNllLoss", lambda x, y, eps: x - y * log(x + eps))
_log_poisson = Loss("PoissonNllLoss", lambda x, y: exp(x) - y * x)
_stirling = Loss("Stirling", lambda y: where(y <= 1, 0, y * log(y) - y + log(y * (2 * pi)) * 0.5))
_divergence = Loss("KlDiv", lambda x, y: where(eq(y, 0), 0, y * log(y)) - y * x)
_log_divergence = Loss("KlDiv", lambda x, y: exp(y) * (y - x))


def _warn_if_broadcast(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        warn(
            f"Using a target size ({target.shape}) that is different to the input size "
            f"({input.shape}). They broadcast, which is likely to give a wrong loss.",
            stacklevel=3,
        )


def _weighted_mean(
    loss: Loss, how: str, input: Tensor, target: Tensor, weight: Tensor | None
) -> Tensor:
    if weight is None or how != "mean":
        return loss(how, input, target, weight=weight)
    return loss("sum", input, target, weight=weight) / weight.expand(input.shape).sum()


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    _warn_if_broadcast(input, target)
    return _weighted_mean(_absolute, chosen(size_average, reduce, reduction), input, target, weight)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    _warn_if_broadcast(input, target)
    return _weighted_mean(_squared, chosen(size_average, reduce, reduction), input, target, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    if beta < 0:
        raise RuntimeError("smooth_l1_loss does not support negative values for beta.")
    _warn_if_broadcast(input, target)
    how = chosen(size_average, reduce, reduction)
    return _smooth(how, input, target, beta) if beta else _absolute(how, input, target)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    if delta <= 0:
        raise RuntimeError("huber_loss does not support non-positive values for delta.")
    _warn_if_broadcast(input, target)
    return _huber(chosen(None, None, reduction), input, target, delta, weight=weight)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The loss of normal distributions. A variance counts as at least `eps`."""
    is_valid = ~(var < 0) if isinstance(var, Tensor) else not var < 0
    require_all(is_valid, "var has negative entry/entries", ValueError)
    if isinstance(var, Tensor) and var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    constant = natural_log(2 * pi) / 2 if full else 0.0
    return _normal(chosen(None, None, reduction), input, target, var, eps, constant)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Flag = None,
    eps: float = 1e-8,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    losses = _log_poisson.each(input, target) if log_input else _poisson.each(input, target, eps)
    return reduced(
        losses + _stirling.each(target) if full else losses, chosen(size_average, reduce, reduction)
    )


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """How far the log-probabilities `input` are from the probabilities `target`."""
    loss = _log_divergence if log_target else _divergence
    if reduction == "batchmean" and size_average is None and reduce is None:
        return loss("sum", input, target) / (len(input) if input.ndim else 1)
    return loss(chosen(size_average, reduce, reduction), input, target)
