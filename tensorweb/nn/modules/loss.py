"""Losses as modules."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.functional import alignment, classification, margins, regression
from tensorweb.nn.functional.reduction import chosen
from tensorweb.nn.modules.stateless import Stateless

_FLAGS = ("size_average", "reduce")
_UNWEIGHTED = "size_average reduce reduction"  # these functions take a weight, their modules none


class _Loss(Stateless, shown=""):
    _defaults = {"size_average": None, "reduce": None, "reduction": "mean"}

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        flags = tuple(vars(self).pop(name, None) for name in _FLAGS)
        if flags != (None, None):
            self.reduction: str = chosen(flags[0], flags[1], self.reduction)
        # From here on, `reduction` alone decides, and the flags' names are free for a subclass.
        self._defaults = {name: x for name, x in self._defaults.items() if name not in _FLAGS}

    def _keep(self, name: str, value: Any) -> None:
        if name.endswith("weight"):  # it moves with the module, and is saved with it
            self.register_buffer(name, value)
        else:
            super()._keep(name, value)


class _WeightedLoss(_Loss):
    """A base for users' own losses, like `_Loss`."""

    _defaults = {"weight": None} | _Loss._defaults


class L1Loss(_Loss, function=regression.l1_loss, inputs=2, options=_UNWEIGHTED): ...


class MSELoss(_Loss, function=regression.mse_loss, inputs=2, options=_UNWEIGHTED): ...


class SmoothL1Loss(_Loss, function=regression.smooth_l1_loss, inputs=2): ...


class HuberLoss(_Loss, function=regression.huber_loss, inputs=2, options="reduction delta"): ...


class GaussianNLLLoss(_Loss, function=regression.gaussian_nll_loss, inputs=3): ...


class PoissonNLLLoss(_Loss, function=regression.poisson_nll_loss, inputs=2): ...


class KLDivLoss(_Loss, function=regression.kl_div, inputs=2): ...


class NLLLoss(_Loss, function=classification.nll_loss, inputs=2): ...


class CrossEntropyLoss(_Loss, function=classification.cross_entropy, inputs=2): ...


class BCELoss(_Loss, function=classification.binary_cross_entropy, inputs=2): ...


class BCEWithLogitsLoss(
    _Loss, function=classification.binary_cross_entropy_with_logits, inputs=2
): ...


class MultiLabelSoftMarginLoss(
    _Loss, function=classification.multilabel_soft_margin_loss, inputs=2
): ...


class CTCLoss(_Loss, function=alignment.ctc_loss, inputs=4): ...


class MarginRankingLoss(_Loss, function=margins.margin_ranking_loss, inputs=3): ...


class HingeEmbeddingLoss(_Loss, function=margins.hinge_embedding_loss, inputs=2): ...


class SoftMarginLoss(_Loss, function=margins.soft_margin_loss, inputs=2): ...


class CosineEmbeddingLoss(_Loss, function=margins.cosine_embedding_loss, inputs=3): ...


class MultiMarginLoss(_Loss, function=margins.multi_margin_loss, inputs=2): ...


class TripletMarginLoss(_Loss, function=margins.triplet_margin_loss, inputs=3): ...


class TripletMarginWithDistanceLoss(
    _Loss, function=margins.triplet_margin_with_distance_loss, inputs=3
): ...
