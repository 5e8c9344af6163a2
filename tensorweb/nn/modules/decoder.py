"""Ready-made parts of a GPT-style decoder, with the names and arguments of js-pytorch's."""

from __future__ import annotations

from tensorweb.nn import init
from tensorweb.nn.functional.attention import scaled_dot_product_attention
from tensorweb.nn.modules.dropout import Dropout
from tensorweb.nn.modules.linear import Linear
from tensorweb.nn.modules.module import Module
from tensorweb.nn.modules.normalization import LayerNorm
from tensorweb.nn.parameter import new_parameter
from tensorweb.tensor import Tensor


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        raise ValueError(f"The sequence has {length} steps, but this layer takes at most {limit}")


class MultiHeadSelfAttention(Module):
    """Causal self-attention on `[N, T, in_size]`: a step sees itself and those before it."""

    def __init__(
        self, in_size: int, out_size: int, n_heads: int, n_timesteps: int, dropout_prob: float = 0.0
    ) -> None:
        super().__init__()
        if in_size % n_heads:
            raise ValueError(f"in_size ({in_size}) must be divisible by n_heads ({n_heads})")
        self.n_heads, self.n_timesteps = n_heads, n_timesteps
        self.Wq, self.Wk, self.Wv = (Linear(in_size, in_size) for _ in range(3))
        self.residual_proj = Linear(in_size, out_size)
        self.residual_dropout = Dropout(dropout_prob)

    def forward(self, x: Tensor) -> Tensor:
        _check_length(x.shape[-2], self.n_timesteps)
        q, k, v = (
            layer(x).unflatten(-1, (self.n_heads, -1)).transpose(-3, -2)
            for layer in (self.Wq, self.Wk, self.Wv)
        )
        p = self.residual_dropout.p if self.training else 0.0
        mixed = scaled_dot_product_attention(q, k, v, dropout_p=p, is_causal=True)
        return self.residual_dropout(self.residual_proj(mixed.transpose(-3, -2).flatten(-2)))


class FullyConnected(Module):
    """Two linear layers around a ReLU that is twice as wide as the input, then dropout."""

    def __init__(
        self, in_size: int, out_size: int, dropout_prob: float = 0.0, bias: bool = True
    ) -> None:
        super().__init__()
        self.l1, self.l2 = Linear(in_size, 2 * in_size, bias), Linear(2 * in_size, out_size, bias)
        self.dropout = Dropout(dropout_prob)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.l2(self.l1(x).relu()))


class Block(Module):
    """Self-attention and a feed-forward part, each after a layer norm and added to its input."""

    def __init__(
        self, in_size: int, out_size: int, n_heads: int, n_timesteps: int, dropout_prob: float = 0.0
    ) -> None:
        super().__init__()
        if in_size != out_size:
            raise ValueError("A Block adds its result to its input, so out_size must equal in_size")
        self.ln1 = LayerNorm(in_size)
        self.att = MultiHeadSelfAttention(in_size, in_size, n_heads, n_timesteps, dropout_prob)
        self.ln2 = LayerNorm(in_size)
        self.fcc = FullyConnected(in_size, out_size, dropout_prob)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.att(self.ln1(x))
        return x + self.fcc(self.ln2(x))


class PositionalEmbedding(Module):
    """Learnt vectors for `input_size` positions. Tokens `[N, T]` give `[T, embed_size]`."""

    def __init__(self, input_size: int, embed_size: int) -> None:
        super().__init__()
        self.weight = init.normal_(new_parameter(input_size, embed_size))

    def forward(self, idx: Tensor) -> Tensor:
        _check_length(idx.shape[-1], len(self.weight))
        return self.weight[: idx.shape[-1]]

    def extra_repr(self) -> str:
        return ", ".join(map(str, self.weight.shape))
