"""A small GPT: a decoder that predicts each next token."""

from __future__ import annotations

from math import inf

import tensorweb as tw
from tensorweb import nn
from tensorweb.autograd.mode import no_grad
from tensorweb.nn.modules.module import Module
from tensorweb.tensor import Tensor


class GPT(Module):
    """From tokens `[N, T]`, with T up to `block_size`, to logits `[N, T, vocab_size]`."""

    def __init__(
        self,
        vocab_size: int,
        block_size: int = 64,
        n_embd: int = 64,
        n_head: int = 4,
        n_layer: int = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.block_size = block_size
        self.embed = nn.Embedding(vocab_size, n_embd)
        self.pos_embed = nn.PositionalEmbedding(block_size, n_embd)
        self.blocks = nn.Sequential(
            *[nn.Block(n_embd, n_embd, n_head, block_size, dropout) for _ in range(n_layer)]
        )
        self.ln = nn.LayerNorm(n_embd)
        self.head = nn.Linear(n_embd, vocab_size)

    def forward_features(self, tokens: Tensor) -> Tensor:
        return self.ln(self.blocks(self.embed(tokens) + self.pos_embed(tokens)))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.forward_features(tokens))

    @no_grad()
    def generate(
        self,
        tokens: Tensor,
        max_new_tokens: int,
        temperature: float = 1.0,
        top_k: int | None = None,
    ) -> Tensor:
        """The tokens `[N, T]` with sampled ones after them. A temperature of 0 takes the likeliest.

        Call `eval()` first if the model has dropout.
        """
        if temperature < 0:
            raise ValueError(f"temperature must not be negative, but got {temperature}")
        for _ in range(max_new_tokens):
            logits = self.head(self.forward_features(tokens[:, -self.block_size :])[:, -1])
            if top_k is not None:
                least = logits.topk(min(top_k, logits.shape[1])).values[:, -1:]
                logits = logits.masked_fill(logits < least, -inf)
            # The greatest logit under Gumbel noise is a sample, and needs no trip to the host.
            noise = -tw.empty_like(logits).exponential_().log()
            chosen = logits.add(noise, alpha=temperature).argmax(1, keepdim=True)
            tokens = tw.cat([tokens, chosen], 1)
        return tokens
