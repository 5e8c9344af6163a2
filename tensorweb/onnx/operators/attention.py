"""Attention, and the layers that language models have around it."""

from __future__ import annotations

from math import copysign, inf
from typing import Any

import tensorweb as tw
from tensorweb.core.dtypes import DType
from tensorweb.nn import functional as F
from tensorweb.nn.functional.attention import additive_mask
from tensorweb.onnx.operators.elementwise import widened
from tensorweb.onnx.operators.normalization import softmax
from tensorweb.onnx.operators.registry import operator, single
from tensorweb.onnx.operators.shapes import padded
from tensorweb.tensor import Tensor

_SCALES = "factor divisor query_factor query_divisor key_factor key_divisor"


@operator("tensorweb.Attention", reads=_SCALES)
def recognised_attention(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    hidden: Tensor | None = None,
    factor: Any = None,
    divisor: Any = None,
    query_factor: Any = None,
    query_divisor: Any = None,
    key_factor: Any = None,
    key_divisor: Any = None,
    *,
    axis: int,
    guarded: bool,
    flattens: bool,
) -> Tensor:
    """`softmax(scale * query @ keys + mask) @ value`, as found in a graph. `keys` is transposed."""
    scale = 1.0
    for above, below in zip(
        (factor, query_factor, key_factor), (divisor, query_divisor, key_divisor)
    ):
        scale *= single(1 if above is None else above) / single(1 if below is None else below)
    if hidden is not None:
        mask = additive_mask(hidden, query.dtype, true_hides=True)
    # The graph had no shapes to show that this is attention as the kernel knows it.
    scores_shape = (*query.shape[:-1], keys.shape[-1])
    if (
        query.ndim >= 2
        and axis in (-1, query.ndim - 1)
        and query.ndim == keys.ndim == value.ndim
        and query.shape[:-2] == keys.shape[:-2] == value.shape[:-2]
        and (mask is None or tw.broadcast_shapes(mask.shape, scores_shape) == scores_shape)
    ):
        return F.scaled_dot_product_attention(query, keys.mT, value, mask, scale=scale)
    scores = query @ keys * scale
    weights = softmax(scores if mask is None else scores + mask, axis=axis, opset=13 - flattens)
    return (tw.where(weights.isnan(), 0, weights) if guarded else weights) @ value


def heads_first(x: Tensor, heads: int) -> Tensor:
    """[batch, heads, length, size] from [batch, length, heads * size]."""
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(1, 2) if x.ndim == 3 else x


def heads_last(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def _repeated(x: Tensor, heads: int) -> Tensor:
    """With each head, on axis 1, repeated next to itself until there are `heads`."""
    if heads == x.shape[1]:
        return x
    return x.unsqueeze(2).expand(-1, -1, heads // x.shape[1], *x.shape[2:]).flatten(1, 2)


def _bias(
    query: Tensor, count: int, mask: Any, past: int, valid: Any, left: int, right: int
) -> Tensor | None:
    """What to add to the scores of `count` keys, of which a query sees `left` and `right`."""
    length = query.shape[2]
    allowed = []
    if mask is not None:
        is_boolean = mask.dtype is tw.bool
        mask = padded(mask, [(0, count - mask.shape[-1])], False if is_boolean else -inf)
        if is_boolean:
            allowed, mask = [mask], None
    if valid is not None or max(left, right) >= 0:
        columns = tw.arange(count, device=query.device)
        rows = tw.arange(past, past + length, device=query.device)[:, None]
        if valid is not None:
            valid = valid.reshape(-1, 1, 1, 1)
            rows = rows + (valid - length)
            allowed.append(columns < valid)
        allowed += [columns >= rows - left] if left >= 0 else []
        allowed += [columns <= rows + right] if right >= 0 else []
    bias = None if mask is None else mask.to(query.dtype)
    for condition in allowed:
        bias = tw.where(condition, query.new_zeros(()) if bias is None else bias, -inf)
    return bias


@operator("Attention", qk_matmul_output_mode=(0, 1, 2, 3))
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    outputs: int,
) -> tuple[Tensor, ...]:
    query = heads_first(q, q_num_heads)
    k, v = heads_first(k, kv_num_heads), heads_first(v, kv_num_heads)
    past = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = tw.cat([past_key, k], 2), tw.cat([past_value, v], 2)
    key, value, heads = k.to(query.dtype), v.to(query.dtype), query.shape[1]
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    reach = left_window_size, 0 if is_causal else right_window_size
    bias = _bias(query, key.shape[2], attn_mask, past, nonpad_kv_seqlen, *reach)

    stages = []
    if softcap or outputs > 3 or q.dtype is tw.float16:
        # Step by step, rounding where the standard does.
        root = q.dtype.convert(abs(scale) ** 0.5)
        scores = (query * copysign(root, scale)) @ (_repeated(key, heads) * root).mT
        capped = tw.tanh(scores / softcap) * softcap if softcap else scores
        biased = capped if bias is None else capped + bias
        wide = (
            biased.float()
            if softmax_precision and softmax_precision.itemsize > q.itemsize
            else biased
        )
        weights = tw.where(biased.amax(-1, True) == -inf, 0, softmax(wide, opset=13)).to(q.dtype)
        stages = [(scores, capped, biased, weights)[qk_matmul_output_mode]]
        y = weights @ _repeated(value, heads)
    elif query.shape[2] == 1 and (bias is None or bias.shape[-3:-2] in ((), (1,))):
        # For one token, the heads that share a cache are rows of one product, with no copy of it.
        rows = query.squeeze(2).unflatten(1, (key.shape[1], -1))
        y = F.scaled_dot_product_attention(rows, key, value, bias, scale=scale)
        y = y.flatten(1, 2).unsqueeze(2)
    else:
        key, value = _repeated(key, heads), _repeated(value, heads)
        y = F.scaled_dot_product_attention(query, key, value, bias, scale=scale)
    return heads_last(y) if q.ndim == 3 else y, k, v, *stages


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = heads_first(x, num_heads)
    size = rotary_embedding_dim or heads.shape[-1]
    if position_ids is not None:
        cos, sin = cos[position_ids], sin[position_ids]
    cos, sin = cos[:, None, :, : size // 2], sin[:, None, :, : size // 2]
    pairs, axis = ((-1, 2), -1) if interleaved else ((2, -1), -2)
    first, second = heads[..., :size].unflatten(-1, pairs).unbind(axis)
    y = tw.stack([cos * first - sin * second, sin * first + cos * second], axis).flatten(-2)
    if size < heads.shape[-1]:
        y = tw.cat([y, heads[..., size:]], -1)
    return heads_last(y) if x.ndim == 3 else y


@operator("CausalConvWithState", activation=("none", "silu", "swish"))
def causal_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    history, length = (weight.shape[2] - 1) * dilation, x.shape[2]
    whole = padded(x, [(history, 0)], 0) if state is None else tw.cat([state, x], 2)
    if not length:
        return x, whole
    y = F.conv1d(*map(widened, (whole, weight, bias)), dilation=dilation, groups=x.shape[1])
    return (y if activation == "none" else F.silu(y)).to(x.dtype), whole[:, :, length:]


@operator("LinearAttention", update_rule=("linear", "gated", "delta", "gated_delta"))
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,  # a hint, on which no result depends
    outputs: int,
) -> tuple[Tensor, ...]:
    if ("gated" in update_rule, "delta" in update_rule) != (decay is not None, beta is not None):
        raise ValueError(f"decay and beta do not suit the update rule '{update_rule}'")
    heads, (batch, length, _) = v_num_heads or kv_num_heads, query.shape
    q = _repeated(heads_first(query.float(), q_num_heads), max(heads, q_num_heads))
    q = q.unflatten(1, (heads, q.shape[1] // heads)) * (scale or q.shape[-1] ** -0.5)
    k = _repeated(heads_first(key.float(), kv_num_heads), heads)
    v = heads_first(value.float(), heads)
    gates = None if decay is None else heads_first(decay.float(), heads).exp()
    rates = None if beta is None else heads_first(beta.float(), beta.shape[2])

    shape = (batch, heads, k.shape[3], v.shape[3])
    state = k.new_zeros(shape) if past_state is None else past_state.float()
    results = [q.new_zeros(*q.shape[:3], 0, v.shape[3])]
    states = [k.new_zeros(batch, 0, *shape[1:])]
    for time in range(length):
        row, update = k[:, :, time, None], v[:, :, time, None]
        if gates is not None:
            state = state * gates[:, :, time, :, None]
        if rates is not None:
            update = rates[:, :, time, None] * (update - row @ state)
        state = state + row.mT * update
        results.append((q[:, :, :, time] @ state).unsqueeze(3))
        states += [state[:, None]] * (outputs > 2)
    y = tw.cat(results, 3).movedim(3, 1).flatten(2).to(query.dtype)
    kept = (query if past_state is None else past_state).dtype
    return y, state.to(kept), tw.cat(states, 1).to(kept)
