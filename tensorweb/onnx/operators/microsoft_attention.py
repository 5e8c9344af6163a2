"""ONNX Runtime's own attention operators, in terms of the standard's."""

from __future__ import annotations

from math import inf
from typing import Any

import tensorweb as tw
from tensorweb.onnx.operators.attention import attention, heads_first, heads_last, rotary_embedding
from tensorweb.onnx.operators.integer_products import integer_linear
from tensorweb.onnx.operators.products import linear
from tensorweb.onnx.operators.registry import Ints, operator, single
from tensorweb.tensor import Tensor


@operator("com.microsoft.RotaryEmbedding", scale=(1.0,), is_packed_batching=(0,))
def rotate(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    if position_ids.ndim < 2:  # the first position alone
        position_ids = position_ids + tw.arange(x.shape[-2], device=x.device)[None]
    return rotary_embedding(
        x,
        cos,
        sin,
        position_ids,
        interleaved=interleaved,
        num_heads=num_heads or x.shape[-1] // (2 * cos.shape[-1]),
        rotary_embedding_dim=rotary_embedding_dim,
    )


def _visible_keys(mask: Tensor, batch: int, count: int) -> Tensor:
    """From a mask of ones and zeros, or from each row's end and then perhaps each row's start."""
    if mask.ndim in (2, 3):
        return (mask > 0).reshape(batch, 1, -1, mask.shape[-1])
    if mask.shape not in ((batch,), (2 * batch,)):
        raise ValueError(f"a mask of {list(mask.shape)} does not suit {batch} rows of {count} keys")
    end, *start = mask.reshape(-1, batch, 1, 1, 1)
    places = tw.arange(count, device=mask.device)
    return (places < end) & (places >= start[0]) if start else places < end


@operator("com.microsoft.MultiHeadAttention", omits=(3,))
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    if bias is not None:
        width = query.shape[-1]
        query = query + bias[:width]
        if key.ndim == 3:  # those that come in heads are a cache, and have had theirs
            key, value = key + bias[width : 2 * width], value + bias[2 * width :]
    if mask is not None:
        count = key.shape[-2] + (0 if past_key is None else past_key.shape[2])
        visible = _visible_keys(mask, len(query), count)
        penalty = tw.where(visible, 0, query.new_full((), mask_filter_value))
        attention_bias = penalty if attention_bias is None else attention_bias + penalty
    return attention(
        *(query, key, value, attention_bias, past_key, past_value),
        q_num_heads=num_heads,
        kv_num_heads=num_heads,
        scale=scale or None,
        is_causal=unidirectional,
        outputs=3,
    )


def _attend_to_itself(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None = None,
    *,
    outputs: int,
    qkv_hidden_sizes: Ints = (),
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    """Queries, keys and values lie side by side, and the two caches are stacked."""
    query, key, value = projected.split(qkv_hidden_sizes or projected.shape[-1] // 3, -1)
    caches = (None, None) if past is None else past.unbind()
    y, *present = multi_head_attention(
        query, key, value, None, mask, attention_bias, *caches, **options
    )
    return (y, tw.stack(present)) if outputs > 1 else (y,)


_FIXED: dict[str, Any] = {"do_rotary": (0,), "past_present_share_buffer": (0,)}
_SHARED = ("num_heads", "scale", "mask_filter_value", "unidirectional", *_FIXED)


@operator("com.microsoft.Attention", others=(*_SHARED, "qkv_hidden_sizes"), **_FIXED)
def self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    outputs: int,
    **options: Any,
) -> tuple[Tensor, ...]:
    projected = x @ weight if bias is None else linear(x, weight, bias)
    return _attend_to_itself(projected, mask, past, attention_bias, outputs=outputs, **options)


@operator("com.microsoft.QAttention", others=_SHARED, **_FIXED)
def quantized_self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    outputs: int,
    **options: Any,
) -> tuple[Tensor, ...]:
    projected = integer_linear(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _attend_to_itself(projected, mask, past, outputs=outputs, **options)


def _extended(past: Tensor | None, new: Tensor, places: Tensor, total: int) -> Tensor:
    """A cache with room for `total` tokens, and the new ones at their places in each row."""
    if past is None:
        return new
    room = new[:, :, : max(total - past.shape[2], 0)]
    return tw.cat([past, room], 2).scatter_(2, places[:, None, :, None].expand(new.shape), new)


@operator(
    "com.microsoft.GroupQueryAttention",
    reads="total",
    omits=(3,),
    causal=(1,),
    smooth_softmax=(-1, 0),
    qk_output=(0,),
)
def grouped_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    total: Any,
    cos: Any = None,
    sin: Any = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    causal: int = 1,
    smooth_softmax: int = -1,
    qk_output: int = 0,
) -> tuple[Tensor, ...]:
    """Causal attention on a cache, in which each row has its own number of tokens."""
    if key is None or value is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = heads_first(query, sum(counts)).split(counts, 1)
    else:
        q = heads_first(query, num_heads)
        k, v = heads_first(key, kv_num_heads), heads_first(value, kv_num_heads)
    length, total = q.shape[2], single(total)
    places = tw.arange(length, device=q.device)[None]
    if length < total:  # a prompt starts at 0, and may have padding after it
        places = places + (last_places.reshape(-1, 1) + (1 - length))
    if do_rotary:
        turning = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * cos.shape[-1]}
        positions = places if position_ids is None else position_ids
        q, k = (rotary_embedding(x, cos, sin, positions, **turning) for x in (q, k))
    k, v = _extended(past_key, k, places, total), _extended(past_value, v, places, total)

    ages = places[:, None, :, None] - tw.arange(total, device=q.device)
    mask = (ages >= 0) & (ages < local_window_size) if local_window_size > 0 else ages >= 0
    if attention_bias is not None:
        mask = tw.where(mask, attention_bias[..., :total], -inf)
    used = k[:, :, :total], v[:, :, :total]
    y = attention(q, *used, mask, scale=scale or None, softcap=softcap, outputs=1)[0]
    return heads_last(y), k, v
