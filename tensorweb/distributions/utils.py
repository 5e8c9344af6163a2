"""Preparing parameters, under the names that subclasses written for PyTorch import."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

import tensorweb as tw
from tensorweb.autograd.mode import enable_grad
from tensorweb.tensor import Tensor


def lazy_property(compute: Callable[[Any], Any]) -> Any:
    """A property that is computed once, and with its graph even if first read under `no_grad`."""
    return cached_property(enable_grad()(compute))


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and the device of the first tensor."""
    if not all(isinstance(value, (Tensor, Real)) for value in values):
        raise ValueError("Input arguments must all be instances of Number or torch.Tensor")
    first = next((value for value in values if isinstance(value, Tensor)), None)
    like = {"dtype": tw.get_default_dtype()}
    if first is not None:
        like = {"dtype": first.dtype, "device": first.device}  # type: ignore[dict-item]
    tensors = [x if isinstance(x, Tensor) else tw.full((), x, **like) for x in values]
    return tuple(tw.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    margin = tw.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def sum_last(values: Tensor, count: int) -> Tensor:
    """The sum over the last `count` axes, which may be none."""
    return values.sum(tuple(range(-count, 0))) if count else values
