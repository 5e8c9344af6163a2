"""Dropout of elements or of whole channels. Masks are drawn on the input's device."""

from __future__ import annotations

from collections.abc import Callable

from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.formula.expression import Expr, where
from tensorweb.formula.random import Stream
from tensorweb.nn.functional.activations import SELU_ALPHA, SELU_SCALE
from tensorweb.nn.functional.spatial import named
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.random import draw
from tensorweb.tensor import Tensor


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def _kept(stream: Stream, dtype: DType, p: Expr, scale: Expr) -> Expr:
    return where(stream.uniform(dtype.compute) >= p, scale, 0)


def _mask_layout(input: Tensor, varying: int | None) -> Layout:
    """A mask that varies along the first `varying` axes, or along all."""
    layout = input._layout
    only_floating(layout.dtype)
    if varying is None:
        return layout.packed()
    if layout.rank < varying:
        raise RuntimeError(f"Dropout of channels needs at least {varying} dimensions in the input")
    return layout.restrided(layout.shape[:varying] + (1,) * (layout.rank - varying))


def _drop(input: Tensor, p: float, training: bool, inplace: bool, varying: int | None) -> Tensor:
    check_probability(p)
    if not training or not p:
        return input
    mask = draw(_kept, _mask_layout(input, varying), None, p, 1 / (1 - p) if p < 1 else 0.0)
    return input.mul_(mask) if inplace else input * mask


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the others to keep the mean."""
    return _drop(input, p, training, inplace, None)


def _channel_dropout(rank: int) -> Callable[..., Tensor]:
    @named(rank)
    def dropout(
        input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        """Zero each channel with probability `p`, and scale the others to keep the mean."""
        # PyTorch's dropout2d takes any input for a batch, also one of three dimensions.
        batched = rank == 2 or input.ndim == rank + 2
        return _drop(input, p, training, inplace, 2 if batched else 1)

    return dropout


dropout1d, dropout2d, dropout3d = map(_channel_dropout, (1, 2, 3))


def _saturate(
    input: Tensor, p: float, training: bool, inplace: bool, varying: int | None
) -> Tensor:
    check_probability(p)
    if not training or p in (0, 1):
        return _drop(input, p, training, inplace, varying)
    floor = SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * floor**2)) ** -0.5
    mask = draw(_kept, _mask_layout(input, varying), None, p, scale)
    result = (input + floor) * mask - (1 - p) * floor * scale
    return input.copy_(result) if inplace else result


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return _saturate(input, p, training, inplace, None)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Alpha dropout of whole channels."""
    return _saturate(input, p, training, inplace, 2)
