"""Attention with several heads, between learnt projections."""

from __future__ import annotations

from typing import Any

from tensorweb.nn.functional.attention import additive_mask, scaled_dot_product_attention
from tensorweb.nn.functional.dropouts import dropout
from tensorweb.nn.functional.products import linear
from tensorweb.ops.attention import attention_weights
from tensorweb.ops.joining import cat
from tensorweb.ops.padding import pad
from tensorweb.tensor import Tensor


def _check_sequences(query: Tensor, key: Tensor, value: Tensor, width: int) -> None:
    if query.ndim not in (2, 3) or key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(
            "query, key and value should all be 2-D or 3-D, with as many keys as values, "
            f"but got shapes {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )
    if query.shape[-1] != width:
        raise AssertionError(
            f"was expecting embedding dimension of {width}, but got {query.shape[-1]}"
        )


def _project(sequences: tuple[Tensor, ...], weight: Any, bias: Tensor | None) -> Any:
    """`weight` is a tuple with one for each sequence, or all three in one tensor."""
    if isinstance(weight, Tensor):
        if sequences[0] is sequences[1] is sequences[2]:
            return linear(sequences[0], weight, bias).chunk(3, -1)
        weight = weight.chunk(3)
    return map(linear, sequences, weight, [None] * 3 if bias is None else bias.chunk(3))


def _merged_mask(q: Tensor, keys: int, by_pair: Tensor | None, by_key: Tensor | None) -> Any:
    """The sum of both masks, which broadcasts to `[N, heads, queries, keys]`."""
    mask, (batch, heads, queries, _) = None, q.shape
    if by_pair is not None:
        shapes = (queries, keys), (batch * heads, queries, keys)
        if by_pair.shape not in shapes:
            raise RuntimeError(
                f"The shape of attn_mask is {tuple(by_pair.shape)}, "
                f"but should be {shapes[0]} or {shapes[1]}."
            )
        mask = additive_mask(by_pair, q.dtype, true_hides=True)
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if by_key is not None:
        if by_key.shape[-1] != keys or by_key.numel() != batch * keys:
            raise AssertionError(
                f"key_padding_mask has shape {tuple(by_key.shape)}, not {(batch, keys)}"
            )
        padding = additive_mask(by_key, q.dtype, true_hides=True).reshape(batch, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes. True in a boolean mask means "do not attend".

    `is_causal` promises that `attn_mask` is the causal mask, which then need not be read.
    """
    _check_sequences(query, key, value, embed_dim_to_check)
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint.")

    def heads(x: Tensor) -> Tensor:
        """From a sequence as it is passed in to `[N, heads, length, width]`."""
        x = x.unsqueeze(0) if x.ndim == 2 else x if batch_first else x.transpose(0, 1)
        return x.unflatten(2, (num_heads, x.shape[2] // num_heads)).transpose(1, 2)

    def extended(x: Tensor, static: Tensor | None, bias: Tensor | None) -> Tensor:
        """Keys or values, and after them the learnt one and the zeros that are asked for."""
        x = x if static is None else static.unflatten(0, (-1, num_heads))
        x = (
            x
            if bias is None
            else cat([x, heads(bias.view(1, 1, -1)).expand(len(x), -1, -1, -1)], 2)
        )
        return pad(x, (0, 0, 0, 1)) if add_zero_attn else x

    weight = (
        (q_proj_weight, k_proj_weight, v_proj_weight)
        if use_separate_proj_weight
        else in_proj_weight
    )
    q, k, v = map(heads, _project((query, key, value), weight, in_proj_bias))
    k, v = extended(k, static_k, bias_k), extended(v, static_v, bias_v)
    if len(q) != len(k):
        raise RuntimeError(
            f"query and key have batches of {len(q)} and {len(k)}. Is batch_first set right?"
        )
    added = (bias_k is not None) + bool(add_zero_attn)
    causal = is_causal and not (need_weights or added) and key_padding_mask is None
    mask = _merged_mask(q, k.shape[2] - added, None if causal else attn_mask, key_padding_mask)
    mask = pad(mask, (0, added)) if added and mask is not None else mask

    weights, p = None, dropout_p if training else 0.0
    if need_weights:
        weights = dropout(attention_weights(q, k, mask, q.shape[3] ** -0.5), p)
        mixed = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights.squeeze(0) if query.ndim == 2 else weights
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, p, causal)
    mixed = mixed.transpose(1, 2) if batch_first else mixed.permute(2, 0, 1, 3)
    return linear(mixed.reshape(query.shape), out_proj_weight, out_proj_bias), weights
