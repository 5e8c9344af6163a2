"""The layers that ONNX Runtime's optimisers fuse, taken apart again into standard operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorweb as tw
from tensorweb.nn import functional as F
from tensorweb.onnx.operators import registry
from tensorweb.onnx.operators.convolution import convolution, sliding_operator
from tensorweb.onnx.operators.elementwise import swish
from tensorweb.onnx.operators.normalization import layer_norm, rms_norm
from tensorweb.onnx.operators.products import general_product
from tensorweb.onnx.operators.registry import operator
from tensorweb.tensor import Tensor

# The activations that may follow a product, with the names of their numbers.
_ACTIVATIONS = {
    **dict.fromkeys(("Identity", "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "HardSwish": (),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


@sliding_operator("com.microsoft.FusedConv", activation=_ACTIVATIONS)
def activated_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "Identity",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **sliding: Any,
) -> Tensor:
    y = convolution(x, w, bias, group=group, **sliding)
    numbers = dict(zip(_ACTIVATIONS[activation], activation_params))
    return registry.get(activation).function(y if residual is None else y + residual, **numbers)


@operator(
    "com.microsoft.FusedGemm",
    others=("alpha", "beta", "transA", "transB")
    + tuple(f"activation_{name}" for name in ("alpha", "beta", "gamma")),
    activation=_ACTIVATIONS,
)
def activated_product(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, activation: str, **options: Any
) -> Tensor:
    keys = [key for key in options if key.startswith("activation_")]
    numbers = {key.removeprefix("activation_"): options.pop(key) for key in keys}
    return registry.get(activation).function(general_product(a, b, c, **options), **numbers)


@operator("com.microsoft.FusedMatMul")
def scaled_product(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def turned(x: Tensor, rows_come_first: int, is_transposed: int) -> Tensor:
        x = x.movedim(0, -2) if rows_come_first else x
        return x.mT if is_transposed and x.ndim > 1 else x

    y = turned(a, transBatchA, transA) @ turned(b, transBatchB, transB)
    return y if alpha == 1 else y * alpha


@operator("com.microsoft.Gelu com.microsoft.BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.gelu(x if bias is None else x + bias)


@operator("com.microsoft.FastGelu")
def tanh_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.gelu(x if bias is None else x + bias, approximate="tanh")


@operator("com.microsoft.QuickGelu")
def sigmoid_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


# ONNX Runtime puts this one into the default domain. Only its own training reads the statistics.
@operator("SimplifiedLayerNormalization", omits=(1,))
def simplified_layer_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return rms_norm(x, scale, axis=axis, epsilon=epsilon)


@operator("com.microsoft.SkipLayerNormalization", omits=(1, 2))
def residual_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    total = (x if bias is None else x + bias) + skip
    return layer_norm(total, scale, shift, epsilon=epsilon, outputs=1), None, None, total


@operator("com.microsoft.SkipSimplifiedLayerNormalization", omits=(1, 2))
def residual_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor | None, ...]:
    total = (x if bias is None else x + bias) + skip
    return rms_norm(total, scale, epsilon=epsilon), None, None, total


@operator("com.microsoft.EmbedLayerNormalization", mask_index_type=(0, 1))
def embed_and_normalize(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # 0 says that nothing reads the lengths
) -> tuple[Tensor, ...]:
    total = words[ids] + positions[slice(ids.shape[1]) if position_ids is None else position_ids]
    if segments is not None:
        total = total + segments[segment_ids]
    lengths = ids.new_zeros(len(ids)) if mask is None else (mask == 1).sum(1, dtype=tw.int32)
    return layer_norm(total, scale, shift, epsilon=epsilon, outputs=1), lengths, total
