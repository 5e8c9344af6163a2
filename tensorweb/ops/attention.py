"""Attention on queries `[*batch, L, E]`, keys `[*batch, S, E]` and values `[*batch, S, V]`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import inf

from tensorweb.autograd.tape import needs_grad
from tensorweb.backends.kernels import Attention
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import broadcast_shapes
from tensorweb.formula.expression import muladd, where
from tensorweb.ops.launch import Producer, together, tuned_producer_for
from tensorweb.ops.matmul import product
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.ranges import places_along
from tensorweb.tensor import Tensor

_masked = Pointwise("Add", muladd)
_causal = Pointwise(
    "MaskedFill", lambda row, column, x, scale: where(column <= row, x * scale, -inf), uncast=2
)
_zero_where = Pointwise("MaskedFill", lambda chosen, x: where(chosen, 0, x), uncast=1)


def _hide_future(scores: Tensor, scale: float) -> Tensor:
    """Scaled scores `[..., L, S]`, with -inf where a key comes after its query."""
    return _causal(places_along(scores, -2), places_along(scores, -1), scores, scale)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """`softmax(scale * query @ key.mT + mask)`."""
    scores = product(query, key.mT)
    return (scores * scale if mask is None else _masked(scores, scale, mask)).softmax(-1)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    causal: bool,
    drop: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """What the Attention kernel describes. `drop` changes the weights before they are used."""
    query, key, value, mask = together(query, key, value, mask)
    operands = [query, key, value] if mask is None else [query, key, value, mask]
    produce = _plan(Attention(scale, causal), *[tensor._layout for tensor in operands])
    # The gradient needs the weights, which a tuned kernel does not keep.
    if produce is not None and drop is None and not needs_grad(*operands):
        return produce(*operands)

    if query.dtype is dtypes.float16:  # whose scores would be too coarse, or overflow
        return attend(query.float(), key.float(), value.float(), mask, scale, causal, drop).half()

    blind = None
    if mask is not None and key.shape[-2]:
        if causal:
            mask = _hide_future(mask.expand(*mask.shape[:-2], query.shape[-2], key.shape[-2]), 1)
        # A query that sees no key would get NaN, and spread it through the gradients.
        blind = mask.detach().amax(-1, keepdim=True) == -inf
        weights = attention_weights(query, key, _zero_where(blind, mask), scale)
    elif causal:
        weights = _hide_future(product(query, key.mT), scale).softmax(-1)
    else:
        weights = attention_weights(query, key, None, scale)
    result = product(weights if drop is None else drop(weights), value)
    return result if blind is None else _zero_where(blind, result)


@lru_cache(maxsize=1024)
def _plan(
    kernel: Attention, query: Layout, key: Layout, value: Layout, *mask: Layout
) -> Producer | None:
    factors = query, key, value
    if any(x.dtype is not query.dtype for x in factors) or not query.dtype.is_floating_point:
        raise RuntimeError(
            "Expected query, key, and value to have the same floating-point dtype, "
            f"but got {query.dtype}, {key.dtype} and {value.dtype}"
        )
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise RuntimeError(
            "attention needs a query [..., L, E], a key [..., S, E] and a value [..., S, V], "
            f"but got {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
        )
    batch = broadcast_shapes(*[layout.shape[:-2] for layout in factors])
    inputs = [layout.broadcast(batch + layout.shape[-2:]) for layout in factors]
    inputs += [layout.broadcast((*batch, query.shape[-2], key.shape[-2])) for layout in mask]
    output = query.restrided((*batch, query.shape[-2], value.shape[-1]))
    return tuned_producer_for(kernel, output, *inputs)
