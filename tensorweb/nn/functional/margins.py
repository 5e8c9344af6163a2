"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tensorweb.formula.expression import ne, where
from tensorweb.nn.functional.activations import softened
from tensorweb.nn.functional.products import pairwise_distance
from tensorweb.nn.functional.reduction import Flag, Loss, chosen, reduced
from tensorweb.ops.rectifier import rectified
from tensorweb.tensor import Tensor

_hinge = Loss(
    "HingeEmbeddingLoss",
    lambda x, y, margin: where(ne(y, 1), rectified(margin - x), 0) + where(ne(y, -1), x, 0),
)
_soft = Loss("SoftMarginLoss", lambda x, y: softened(-y * x))


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Where the target is 1, the first input should be the greater, and where -1, the second."""
    losses = (-target * (input1 - input2) + float(margin)).clamp(min=0)
    return reduced(losses, chosen(size_average, reduce, reduction))


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Distances should be 0 where the target is 1, and at least `margin` where it is -1."""
    return _hinge(chosen(size_average, reduce, reduction), input, target, margin)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss for targets of 1 and -1."""
    return _soft(chosen(size_average, reduce, reduction), input, target)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Vectors should be parallel where the target is 1, and apart where it is -1."""
    if not input1.ndim == input2.ndim == target.ndim + 1 <= 2:
        raise RuntimeError("cosine_embedding_loss expects 1D or 2D inputs, and one target a vector")
    first, second = ((x * x).sum(-1) + 1e-12 for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    losses = (1 - cosine) * (target == 1) + (cosine - margin).clamp(min=0) * (target == -1)
    return reduced(losses, chosen(size_average, reduce, reduction))


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The target class should score `margin` more than each of the others."""
    if p not in (1, 2):
        raise ValueError("only p == 1 and p == 2 supported")
    scores = input if input.ndim == 2 else input.view(1, -1)
    classes = target.reshape(len(scores), 1)
    shortfalls = (scores - scores.gather(1, classes) + margin).relu().scatter(1, classes, 0) ** p
    losses = (shortfalls if weight is None else shortfalls * weight[classes]).mean(1)
    return reduced(losses.view(target.shape), chosen(size_average, reduce, reduction))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """The anchor should be `margin` nearer to the positive than to the negative."""
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")
    distance = distance_function or pairwise_distance
    far = distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    losses = (margin + distance(anchor, positive) - far).clamp(min=0)
    return reduced(losses, chosen(None, None, reduction))


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=chosen(size_average, reduce, reduction),
    )
