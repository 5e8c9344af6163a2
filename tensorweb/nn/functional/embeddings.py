"""Looking up rows of a table by index, and one-hot vectors."""

from __future__ import annotations

from tensorweb.autograd.tape import needs_grad, record
from tensorweb.core import dtypes
from tensorweb.ops.places import Places, take_at
from tensorweb.ops.ranges import arange
from tensorweb.tensor import Tensor


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise AssertionError("Padding_idx must be within num_embeddings")
    return None if padding_idx is None else padding_idx % rows


def _rows(weight: Tensor, indices: Tensor) -> Tensor:
    places = Places(indices._layout.shape + weight._layout.shape[1:], (None, indices.ndim))
    return take_at("EmbeddingBackward0", weight, places, [indices.unsqueeze(-1)])


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`weight[input]`. The padding row gets no gradient, and `max_norm` shortens rows in place.

    The gradient is dense even if `sparse`, which gives the same updates in SGD and Adagrad.
    """
    if weight.ndim != 2:
        raise RuntimeError(f"'weight' must be 2-D, but has shape {list(weight.shape)}")
    count = len(weight)
    padding_idx = padding_row(padding_idx, count)
    if max_norm is not None:
        rows = _rows(weight.detach(), input)
        lengths = rows.norm(norm_type, -1, keepdim=True)
        weight.detach()[input] = rows.where(
            lengths <= max_norm, rows * (max_norm / (lengths + 1e-7))
        )
    result = _rows(weight, input)
    if not needs_grad(weight) or (padding_idx is None and not scale_grad_by_freq):
        return result

    def gradient(grad: Tensor, input: Tensor) -> Tensor:
        if scale_grad_by_freq:
            uses = grad.new_zeros(count, 1).index_put_((input,), grad.new_ones(()), accumulate=True)
            grad = grad / _rows(uses, input)
        if padding_idx is None:
            return grad
        return grad.masked_fill((input == padding_idx).unsqueeze(-1), 0)

    return record(
        "EmbeddingBackward0", result.detach(), (result, gradient, input.to(result.device))
    )


def _bag_numbers(input: Tensor, offsets: Tensor | None, has_end: bool) -> tuple[Tensor, int]:
    """The bag that each index is in, and the number of bags."""
    if input.ndim == 2 and offsets is None:
        numbers = arange(len(input), device=input.device).unsqueeze(1).expand(input.shape)
        return numbers.flatten(), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag takes a 2D input without offsets, or a 1D one with them")
    starts = input.new_zeros(len(input) + 1).index_add_(0, offsets, input.new_ones(len(offsets)))
    return starts[:-1].cumsum(0) - 1, len(offsets) - has_end


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or max of each bag of embeddings. An empty bag gives zeros."""
    if mode not in ("sum", "mean", "max"):
        raise ValueError("mode has to be one of sum, mean or max")
    bags, count = _bag_numbers(input, offsets, include_last_offset)
    input = input.flatten()
    rows = embedding(input, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError("per_sample_weights is only supported for mode='sum'")
        rows = rows * per_sample_weights.reshape(len(input), 1)
    if padding_idx is not None:  # padding goes into one more bag, which is dropped
        bags = bags.masked_fill(input == padding_row(padding_idx, len(weight)), count)
    zeros = rows.new_zeros(count + 1, rows.shape[1])
    if mode == "max":
        places = bags.unsqueeze(1).expand(rows.shape)
        return zeros.scatter_reduce(0, places, rows, "amax", include_self=False)[:count]
    totals = zeros.index_add_(0, bags, rows)
    if mode == "mean":
        sizes = rows.new_zeros(count + 1, 1).index_add_(0, bags, rows.new_ones(len(bags), 1))
        totals = totals / sizes.clamp(min=1)
    return totals[:count]


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Vectors with a 1 at each index. Without `num_classes`, the greatest index is read back."""
    if tensor.dtype not in dtypes.INDICES:
        raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor.")
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    zeros = tensor.new_zeros(*tensor.shape, count, dtype=dtypes.int64)
    return zeros.scatter_(-1, tensor.unsqueeze(-1), 1)
