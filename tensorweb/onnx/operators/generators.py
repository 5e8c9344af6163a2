"""Operators that make tensors from a shape alone, and random ones."""

from __future__ import annotations

from typing import Any

import tensorweb as tw
from tensorweb.core.devices import Device
from tensorweb.core.dtypes import DType
from tensorweb.onnx.operators.registry import Ints, operator, single
from tensorweb.tensor import Tensor


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    rows, columns = (tw.arange(size, device=x.device) for size in x.shape)
    return (rows[:, None] + k == columns).to(dtype or x.dtype)


# A seed arrives as a generator of the node's own, which starts from it when the model is loaded.
@operator("RandomUniform", "unfolded")
def uniform(
    *,
    shape: Ints,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: tw.Generator | None = None,
    device: Device,
) -> Tensor:
    empty = tw.empty(shape, dtype=dtype or tw.float32, device=device)
    return empty.uniform_(low, high, generator=seed)


@operator("RandomNormal", "unfolded")
def normal(
    *,
    shape: Ints,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: tw.Generator | None = None,
    device: Device,
) -> Tensor:
    empty = tw.empty(shape, dtype=dtype or tw.float32, device=device)
    return empty.normal_(mean, scale, generator=seed)


@operator("RandomUniformLike", "unfolded")
def uniform_like(
    x: Tensor,
    *,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: tw.Generator | None = None,
) -> Tensor:
    return tw.empty_like(x, dtype=dtype).uniform_(low, high, generator=seed)


@operator("RandomNormalLike", "unfolded")
def normal_like(
    x: Tensor,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: tw.Generator | None = None,
) -> Tensor:
    return tw.empty_like(x, dtype=dtype).normal_(mean, scale, generator=seed)


@operator("Bernoulli", "unfolded")
def bernoulli(x: Tensor, *, dtype: DType | None = None, seed: tw.Generator | None = None) -> Tensor:
    return tw.bernoulli(x, generator=seed).to(dtype or x.dtype)


@operator("Multinomial", "unfolded")
def multinomial(
    logits: Tensor,
    *,
    dtype: DType | None = None,
    sample_size: int = 1,
    seed: tw.Generator | None = None,
) -> Tensor:
    samples = tw.multinomial(logits.softmax(-1), sample_size, replacement=True, generator=seed)
    return samples.to(dtype or tw.int32)


@operator("Dropout", "unfolded", reads="ratio training_mode")
def dropout(
    x: Tensor, ratio: Any = None, training_mode: Any = None, *, seed: tw.Generator | None = None
) -> tuple[Tensor, Tensor]:
    ratio = 0.5 if ratio is None else single(ratio)
    if not (single(training_mode) and ratio):
        return x, x.new_ones((), dtype=tw.bool).expand(x.shape)
    kept = uniform_like(x, dtype=tw.float32, seed=seed) >= ratio
    return x * kept / (1 - ratio), kept
