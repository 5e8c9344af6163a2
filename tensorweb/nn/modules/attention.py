"""Multi-head attention."""

from __future__ import annotations

from typing import Any

import tensorweb as tw
from tensorweb.nn import init
from tensorweb.nn.functional.attention import additive_mask, scaled_dot_product_attention
from tensorweb.nn.functional.dropouts import dropout
from tensorweb.nn.functional.products import linear
from tensorweb.nn.modules.linear import Linear
from tensorweb.nn.modules.module import Module
from tensorweb.nn.parameter import new_parameter
from tensorweb.ops.attention import attention_weights
from tensorweb.ops.padding import pad
from tensorweb.tensor import Tensor

_SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class NonDynamicallyQuantizableLinear(Linear):
    """A Linear under the name that PyTorch prints for the output projection."""


class MultiheadAttention(Module):
    """Attention with learnt projections. True in a boolean mask means "do not attend"."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError("embed_dim and num_heads must be greater than 0")
        if embed_dim % num_heads:
            raise AssertionError("embed_dim must be divisible by num_heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        widths, place = (embed_dim, self.kdim, self.vdim), {"device": device, "dtype": dtype}
        joined = len(set(widths)) == 1
        for name, wanted, shape in (
            ("in_proj_weight", joined, (3 * embed_dim, embed_dim)),
            *[(name, not joined, (embed_dim, width)) for name, width in zip(_SEPARATE, widths)],
            ("in_proj_bias", bias, (3 * embed_dim,)),
            *[(name, add_bias_kv, (1, 1, embed_dim)) for name in ("bias_k", "bias_v")],
        ):
            self.register_parameter(name, new_parameter(*shape, **place) if wanted else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, **place)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                init.zeros_(parameter)
            elif name.startswith("bias"):
                init.xavier_normal_(parameter)
            elif name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and query is key is value:
            return linear(query, weight, bias).chunk(3, -1)
        weights = [getattr(self, name) for name in _SEPARATE] if weight is None else weight.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return map(linear, (query, key, value), weights, biases)

    def _heads(self, x: Tensor) -> Tensor:
        """From a sequence as it is passed in to `[N, heads, length, head_dim]`."""
        x = x.unsqueeze(0) if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)
        return x.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2)

    def _mask(self, q: Tensor, keys: int, by_pair: Tensor | None, by_key: Tensor | None) -> Any:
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

    def _extended(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Keys or values, and after them the learnt one and the zeros that are asked for."""
        if bias is not None:
            x = tw.cat([x, self._heads(bias).expand(len(x), -1, -1, -1)], 2)
        return pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The attended values, and the weights if they are needed.

        `is_causal` promises that `attn_mask` is the causal mask, which then need not be read.
        """
        if query.ndim not in (2, 3) or key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
            raise AssertionError(
                "query, key and value should all be 2-D or 3-D, with as many keys as values, "
                f"but got shapes {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
            )
        if query.shape[-1] != self.embed_dim:
            raise AssertionError(
                f"was expecting embedding dimension of {self.embed_dim}, but got {query.shape[-1]}"
            )
        if is_causal and attn_mask is None:
            raise RuntimeError("Need attn_mask if specifying the is_causal hint.")
        q, k, v = map(self._heads, self._project(query, key, value))
        if len(q) != len(k):
            raise RuntimeError(
                f"query and key have batches of {len(q)} and {len(k)}. Is batch_first set right?"
            )
        keys = k.shape[2]
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        added = k.shape[2] - keys
        causal = is_causal and not (need_weights or added) and key_padding_mask is None
        mask = self._mask(q, keys, None if causal else attn_mask, key_padding_mask)
        mask = pad(mask, (0, added)) if added and mask is not None else mask

        weights, p = None, self.dropout if self.training else 0.0
        if need_weights:
            weights = dropout(attention_weights(q, k, mask, self.head_dim**-0.5), p)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights.squeeze(0) if query.ndim == 2 else weights
        else:
            mixed = scaled_dot_product_attention(q, k, v, mask, p, causal)
        mixed = mixed.transpose(1, 2) if self.batch_first else mixed.permute(2, 0, 1, 3)
        return linear(mixed.reshape(query.shape), self.out_proj.weight, self.out_proj.bias), weights
