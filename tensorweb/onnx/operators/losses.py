"""Classification losses."""

from __future__ import annotations

from tensorweb.nn import functional as F
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.normalization import log_softmax
from tensorweb.onnx.operators.registry import operator
from tensorweb.tensor import Tensor

_REDUCTIONS = ("none", "sum", "mean")
_NO_CLASS = -(2**31)


@operator("NegativeLogLikelihoodLoss", reduction=_REDUCTIONS)
def negative_log_likelihood(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: str = "mean",
) -> Tensor:
    options = {"ignore_index": ignore_index, "reduction": reduction}
    return F.nll_loss(widened(x), target.long(), widened(weight), **options).to(x.dtype)


@operator("SoftmaxCrossEntropyLoss", reduction=_REDUCTIONS)
def cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(widened(scores), axis=1, opset=13)
    loss = negative_log_likelihood(
        logs, labels, weights, ignore_index=ignore_index, reduction=reduction
    )
    return loss.to(scores.dtype), logs.to(scores.dtype)
