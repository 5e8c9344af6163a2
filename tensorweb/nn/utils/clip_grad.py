"""Limiting gradients in place, on their device and without reading them back."""

from __future__ import annotations

from collections.abc import Iterable

import tensorweb as tw
from tensorweb.formula.expression import minimum
from tensorweb.ops.norms import vector_norm
from tensorweb.ops.pointwise import Pointwise
from tensorweb.tensor import Tensor

Tensors = Tensor | Iterable[Tensor]

_shrinkage = Pointwise("Clip", lambda norm, limit: minimum(limit / (norm + 1e-6), 1))


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [each.grad.detach() for each in _listed(parameters) if each.grad is not None]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    norms = [vector_norm(tensor.detach(), float(norm_type)) for tensor in _listed(tensors)]
    if not norms:
        return tw.zeros(())
    total = vector_norm(tw.stack([norm.to(norms[0].device) for norm in norms]), float(norm_type))
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"The total norm of order {norm_type} is non-finite, so it cannot be clipped. "
            "To scale by it anyway, set error_if_nonfinite=False."
        )
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    factor = _shrinkage(total_norm.detach(), max_norm)
    for grad in _gradients(parameters):
        grad.mul_(factor)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their norm is at most `max_norm`, and give the norm before."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)
