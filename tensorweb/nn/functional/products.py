"""Linear maps, and measures of how alike two vectors are."""

from __future__ import annotations

from tensorweb.ops.matmul import product
from tensorweb.ops.norms import pdist as pdist
from tensorweb.tensor import Tensor


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    if input._layout.rank > 1 and weight._layout.rank == 2:
        return product(input, weight.t(), bias)
    if input._layout.rank == 1 and weight._layout.rank == 2:
        return product(input.unsqueeze(0), weight.t(), bias).squeeze(0)
    result = input @ weight.t()
    return result if bias is None else result + bias


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature k."""
    if input1.shape[:-1] != input2.shape[:-1] or input1.shape[-1:] != weight.shape[1:2]:
        raise RuntimeError(
            f"bilinear(): inputs of shapes {list(input1.shape)} and {list(input2.shape)} "
            f"do not fit a weight of shape {list(weight.shape)}"
        )
    halves = linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (halves * input1.unsqueeze(-2)).sum(-1, dtype=halves.dtype)
    return result if bias is None else result + bias


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors. Their lengths count as at least `eps`."""
    rank = max(x1.ndim, x2.ndim)
    x1, x2 = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (x1, x2))
    sizes = [-1] * rank
    if rank:
        sizes[x1._axis(dim)] = x2.size(dim) if x1.size(dim) == 1 else x1.size(dim)

    def unit(x: Tensor) -> Tensor:
        length = x.norm(2, dim, keepdim=True)
        return x / (length + (eps - length.detach()).clamp(min=0))  # the gradient ignores `eps`

    return (unit(x1.expand(sizes)) * unit(x2.expand(sizes))).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last axis."""
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)
