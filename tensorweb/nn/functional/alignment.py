"""Connectionist temporal classification (Graves et al., 2006)."""

from __future__ import annotations

from math import inf
from typing import Any

import tensorweb as tw
from tensorweb.nn.functional.reduction import chosen, reduced
from tensorweb.ops.padding import pad
from tensorweb.tensor import Tensor

_IMPOSSIBLE = -1e30  # stands for the logarithm of 0, whose gradients would be NaN


def _labels(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The targets as `[N, 2 S + 1]`, with a blank before, between and after their labels."""
    if targets.ndim == 1:  # they lie end to end
        places = tw.arange(int(lengths.max()), device=targets.device)
        starts = (lengths.cumsum(0) - lengths).unsqueeze(1)
        targets = targets[(starts + places).clamp(max=len(targets) - 1)]
    unused = tw.arange(targets.shape[1], device=targets.device) >= lengths.unsqueeze(1)
    labels = targets.new_full((len(targets), 2 * targets.shape[1] + 1), blank)
    labels[:, 1::2] = targets.masked_fill(unused, blank)
    return labels


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negated log-probability, over all alignments with `[T, N, C]`, of each target."""
    how, device = chosen(None, None, reduction), log_probs.device
    logs = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    steps, sizes = (
        tw.as_tensor(lengths, device=device).long().reshape(logs.shape[1])
        for lengths in (input_lengths, target_lengths)
    )
    labels = _labels(targets.to(device).long(), sizes, blank)
    emitted = logs.gather(2, labels.expand(len(logs), -1, -1)).clamp(min=_IMPOSSIBLE)
    active = tw.arange(len(logs), device=device).view(-1, 1, 1) < steps.unsqueeze(1)
    cannot_skip = labels == pad(labels, (2, 0), value=blank)[:, :-2]

    # For each label, the log-probability of all paths that end on it so far.
    paths = pad(logs.new_zeros(len(labels), 1), (0, labels.shape[1] - 1), value=_IMPOSSIBLE)
    for scores, running in zip(emitted, active):
        before = pad(paths, (2, 0), value=_IMPOSSIBLE)
        ways = [paths, before[:, 1:-1], before[:, :-2].masked_fill(cannot_skip, _IMPOSSIBLE)]
        paths = tw.where(running, tw.stack(ways).logsumexp(0) + scores, paths)
    ends = 2 * sizes.unsqueeze(1) + tw.arange(2, device=device)
    losses = -pad(paths, (1, 0), value=_IMPOSSIBLE).gather(1, ends).logsumexp(1)

    # PyTorch's gradient has this term, which a log-softmax before the loss cancels.
    total = (logs.exp() * active).sum((0, 2))
    losses = losses + (total - total.detach())
    losses = losses.masked_fill(losses > -_IMPOSSIBLE / 2, 0 if zero_infinity else inf)
    losses = losses / sizes.clamp(min=1) if how == "mean" else losses
    return reduced(losses if log_probs.ndim == 3 else losses.squeeze(0), how)
