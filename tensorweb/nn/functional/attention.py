"""Scaled dot-product attention."""

from __future__ import annotations

from functools import partial
from math import inf

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.nn.functional.dropouts import dropout
from tensorweb.ops.attention import attend
from tensorweb.tensor import Tensor


def additive_mask(mask: Tensor, dtype: DType, true_hides: bool) -> Tensor:
    """A boolean or float mask as the numbers to add to the scores."""
    if mask.dtype is dtypes.bool_:
        hidden = mask if true_hides else ~mask
        return mask.new_zeros((), dtype=dtype).masked_fill(hidden, -inf)
    if not mask.dtype.is_floating_point:
        raise RuntimeError(f"Expected a mask of bool or floating-point dtype, but got {mask.dtype}")
    return mask.to(dtype)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.mT + mask) @ value`. True in a boolean mask means "attend"."""
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise RuntimeError("Expected query, key, and value to all be at least 2 dimensional")
    if enable_gqa:
        heads = query.size(-3)
        if heads % key.size(-3) or heads % value.size(-3):
            raise RuntimeError("The number of heads in key and value must divide that of query")
        key, value = (
            x.unsqueeze(-3).expand(*x.shape[:-2], heads // x.size(-3), -1, -1).flatten(-4, -3)
            for x in (key, value)
        )
    mask = None if attn_mask is None else additive_mask(attn_mask, query.dtype, true_hides=False)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    drop = partial(dropout, p=dropout_p) if dropout_p else None
    return attend(query, key, value, mask, scale, bool(is_causal), drop)
