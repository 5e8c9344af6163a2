"""Cross-entropy in its forms: for one class out of many, and for yes-or-no targets."""

from __future__ import annotations

from tensorweb.core import dtypes
from tensorweb.formula.exponential import log, log1p
from tensorweb.formula.expression import Expr, cast, eq, maximum, ne, where
from tensorweb.formula.function import function
from tensorweb.nn.functional.activations import softened
from tensorweb.nn.functional.reduction import Flag, Loss, chosen, reduced
from tensorweb.ops.checks import require_all
from tensorweb.ops.launch import together
from tensorweb.ops.pointwise import Pointwise
from tensorweb.tensor import Tensor


@function(
    lambda grad, result, p, y: grad * (p - y) / maximum((1 - p) * p, 1e-12),
    lambda grad, result, p, y: grad * (log1p(-p) - log(p)),
)
def _surprise(p: Expr, y: Expr) -> Expr:
    """Binary cross-entropy, with PyTorch's limits that keep it finite at 0 and 1."""
    return (y - 1) * maximum(log1p(-p), -100) - y * maximum(log(p), -100)


_binary = Loss("BinaryCrossEntropy", _surprise)
_are_chances = Pointwise("Check", lambda p, y: (p >= 0) & (p <= 1) & (y >= 0) & (y <= 1))
_binary_logits = Loss("BinaryCrossEntropyWithLogits", lambda x, y: (1 - y) * x + softened(-x))
_binary_logits_weighted = Loss(
    "BinaryCrossEntropyWithLogits",
    lambda x, y, weight: (1 - y) * x + (1 + (weight - 1) * y) * softened(-x),
)
# What is ignored has weight 0, and must not count even if it is infinite.
_weighted = Loss("NllLoss", lambda picked, weight: where(eq(weight, 0), 0, -picked * weight))
_counted = Pointwise("Ne", lambda target, ignored: cast(ne(target, ignored), dtypes.float32))
_usable = Pointwise("Where", lambda target, ignored: where(eq(target, ignored), 0, target))


def _class_axis(input: Tensor, weight: Tensor | None) -> int:
    if not input.ndim:
        raise ValueError("Expected 1 or more dimensions in the input of a classification loss")
    axis = min(input.ndim - 1, 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        raise RuntimeError(
            f"weight tensor should be defined for all {input.shape[axis]} classes, "
            f"but has shape {list(weight.shape)}"
        )
    return axis


def _by_class(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else values * weight.view(-1, *[1] * (values.ndim - 2))


def _of_indices(
    logs: Tensor, target: Tensor, weight: Tensor | None, ignored: int, how: str, smoothing: float
) -> Tensor:
    """The loss of log-probabilities against class indices. Nothing is read back to the host."""
    axis, shape = _class_axis(logs, weight), logs._layout.shape
    if not axis and target.shape == (1,):
        target = target.squeeze(0)
    if target.shape != shape[:axis] + shape[axis + 1 :]:
        kind = ValueError if target.shape[:1] != shape[:axis] else RuntimeError
        raise kind(
            f"Expected a target of shape {list(shape[:axis] + shape[axis + 1 :])} to match the "
            f"input's batch_size and shape {list(shape)}, but got {list(target.shape)}"
        )
    if target.dtype not in (*dtypes.INDICES, dtypes.uint8):
        raise RuntimeError(f"expected a target of scalar type Long but found {target.dtype}")
    logs, target, weight = together(logs, target.to(dtypes.int64).unsqueeze(axis), weight)
    counted, target = _counted(target, ignored).to(logs.dtype), _usable(target, ignored)
    shares = counted if weight is None else weight[target] * counted
    each = "none" if how == "none" else "sum"
    loss = _weighted(each, logs.gather(axis, target), shares)
    if smoothing:
        spread = _weighted(each, _by_class(logs, weight).mean(axis, keepdim=True), counted)
        loss = loss.lerp(spread, smoothing)
    return loss.squeeze(axis) if how == "none" else loss if how == "sum" else loss / shares.sum()


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The negated log-probability of each target class."""
    return _of_indices(
        input, target, weight, ignore_index, chosen(size_average, reduce, reduction), 0
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits `[N, C, ...]` against class indices `[N, ...]` or probabilities."""
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    how, axis = chosen(size_average, reduce, reduction), _class_axis(input, weight)
    logs = input.log_softmax(axis)
    if target.shape != input.shape:
        return _of_indices(logs, target, weight, ignore_index, how, label_smoothing)
    if not target.dtype.is_floating_point or ignore_index >= 0:
        raise RuntimeError(
            "A target with the input's shape holds class probabilities: it must be floating "
            "point, and ignore_index is not supported for it"
        )
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    return -reduced(_by_class(logs * target, weight).sum(axis), how)


def _check_same_shape(input: Tensor, target: Tensor) -> None:
    if input.shape != target.shape:
        raise ValueError(
            f"Target size ({target.shape}) must be the same as input size ({input.shape})"
        )


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of probabilities. Checking that they are from 0 to 1 never waits for the GPU."""
    _check_same_shape(input, target)
    loss = _binary(chosen(size_average, reduce, reduction), input, target, weight=weight)
    message = "all elements of input and target should be between 0 and 1"
    require_all(_are_chances(input, target), message, waits=False)
    return loss


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _check_same_shape(input, target)
    how = chosen(size_average, reduce, reduction)
    if pos_weight is None:
        return _binary_logits(how, input, target, weight=weight)
    return _binary_logits_weighted(how, input, target, pos_weight, weight=weight)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """Binary cross-entropy with logits, averaged over the last axis."""
    losses = _binary_logits("none", input, target, weight=weight).mean(-1)
    return reduced(losses, chosen(size_average, reduce, reduction))
