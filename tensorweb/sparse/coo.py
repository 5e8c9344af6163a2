"""The sparse tensor, and its conversions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Size, integers
from tensorweb.ops import printing
from tensorweb.ops.checks import require_all
from tensorweb.ops.composite import Composite
from tensorweb.ops.creation import as_tensor
from tensorweb.ops.pointwise import check_castable
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor, sparse_coo


class SparseTensor(Composite):
    """Values `[count, *dense sizes]` at the indices `[sparse dims, count]`, and zeros elsewhere.

    An index may occur more than once, and its values then add up. In a coalesced tensor the
    indices are distinct and in order.
    """

    _functions: dict[str, Callable[..., Any]] = {}  # type: ignore[misc]
    _title, _way_out = "sparse", "convert it with to_dense()"

    layout, is_sparse = sparse_coo, True

    def __init__(
        self, indices: Tensor, values: Tensor, shape: Sequence[int], is_coalesced: bool = False
    ) -> None:
        self._index, self._carrier, self._shape = indices, values, Size(shape)
        self._is_coalesced = is_coalesced or len(values) < 2

    def _with(self, carrier: Tensor) -> SparseTensor:
        indices = self._index.to(carrier.device)
        return SparseTensor(indices, carrier, self._shape, self._is_coalesced)

    @property
    def shape(self) -> Size:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._carrier.dtype

    def sparse_dim(self) -> int:
        return len(self._index)

    def dense_dim(self) -> int:
        return self._carrier.ndim - 1

    def is_coalesced(self) -> bool:
        return self._is_coalesced

    def _nnz(self) -> int:
        return len(self._carrier)

    def _indices(self) -> Tensor:
        return self._index

    def _values(self) -> Tensor:
        return self._carrier.detach()

    def _check_coalesced(self, what: str) -> None:
        if not self._is_coalesced:
            raise RuntimeError(
                f"Cannot get {what} on an uncoalesced tensor, please call .coalesce() first"
            )

    def indices(self) -> Tensor:
        self._check_coalesced("indices")
        return self._index

    def values(self) -> Tensor:
        self._check_coalesced("values")
        return self._carrier

    def coalesce(self) -> SparseTensor:
        if self._is_coalesced:
            return self
        distinct, groups = grouped(self._index)
        values = summed(self._carrier, groups, distinct.shape[1])
        return SparseTensor(distinct, values, self._shape, is_coalesced=True)

    def requires_grad_(self, requires_grad: bool = True) -> SparseTensor:
        if requires_grad and not self.requires_grad:
            # A leaf holds each place once, or its gradient would count that place twice.
            whole = self.coalesce().detach()
            self._index, self._carrier, self._is_coalesced = whole._index, whole._carrier, True
        return super().requires_grad_(requires_grad)

    def to(self, *args: Any, **options: Any) -> SparseTensor:
        values = self._carrier.to(*args, **options)
        if values is self._carrier:
            return self
        if values.dtype is self.dtype:
            return self._with(values)
        whole = self.coalesce()  # sums of converted values are not the converted sums
        return whole._with(whole._carrier.to(*args, **options))

    def copy_(self, src: Tensor) -> SparseTensor:
        """Take the places and values of another sparse tensor of this shape."""
        if not isinstance(src, SparseTensor) or src.shape != self.shape:
            raise RuntimeError(f"expected a sparse tensor of shape {list(self.shape)} to copy")
        if self.requires_grad:
            raise NotImplementedError("a sparse tensor that requires grad cannot be overwritten")
        vars(self).update(vars(src.to(self.device, self.dtype).clone()))
        return self

    def _assign(self, result: Tensor) -> SparseTensor:
        check_castable(result.dtype, self.dtype)
        return self.copy_(result)

    def to_dense(self) -> Tensor:
        dense = self._carrier.new_zeros(1, *self._shape)
        return dense.index_put_(self._key(), self._carrier, accumulate=True).squeeze(0)

    def _key(self) -> tuple[Tensor, ...]:
        """What picks the stored places from a dense tensor that has a new first axis."""
        return self._index.new_zeros(self._nnz()), *self._index

    def picked_from(self, dense: Tensor) -> Tensor:
        """The values of a dense tensor, which broadcasts to this one, at the stored places."""
        # Its axes of size 1 stay so: in full, they might have more elements than a tensor can.
        dense = dense[(None,) * (self.ndim + 1 - dense.ndim)]
        if dense.ndim > self.ndim + 1 or any(
            a not in (1, b) for a, b in zip(dense.shape[1:], self.shape)
        ):
            raise RuntimeError(f"{list(dense.shape[1:])} does not broadcast to {list(self.shape)}")
        key = self._key()
        return dense[tuple(key[0] if size == 1 else at for size, at in zip(dense.shape, key))]

    def __repr__(self) -> str:
        def field(name: str, tensor: Tensor) -> str:
            text = printing.values_text([tensor], len(f"tensor({name}=tensor("))
            return (
                f"{name}=tensor({text}{'' if tensor.numel() else f', size={tuple(tensor.shape)}'})"
            )

        text = f"tensor({field('indices', self._index)},\n       {field('values', self._carrier)}"
        remarks = [
            *printing.device_remarks(self),
            f"size={tuple(self.shape)}",
            f"nnz={self._nnz()}",
        ]
        remarks += [*printing.dtype_remarks(self), f"layout={self.layout}"]
        return printing.finished(text, len("tensor("), self, remarks, below=True)


offers = SparseTensor.offers
offers("clone")(SparseTensor.clone)


def grouped(indices: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct columns of indices in order, and which of them each column is."""
    return indices.unique(dim=1, return_inverse=True)


def summed(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, groups, values)


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A sparse tensor from its indices and values, or an empty one. Indices are always checked."""
    if values is None:
        size = integers([indices if size is None else size])
        indices, values = as_tensor([]).view(len(size), 0), []
    values = as_tensor(values, dtype, device)
    values = values if values.ndim else values.view(1)
    indices = as_tensor(indices, dtypes.int64, values.device)
    if indices.ndim != 2 or indices.shape[1] != len(values):
        raise RuntimeError(
            f"indices must be sparse_dim x nnz and have as many columns as there are values, "
            f"but the shapes are {list(indices.shape)} and {list(values.shape)}"
        )
    if size is None:
        extents = (indices.amax(1) + 1).tolist() if len(values) else [0] * len(indices)
        size = (*extents, *values.shape[1:])
    shape, rank = integers([size]), len(indices)
    if len(shape) < rank or shape[rank:] != values.shape[1:] or min(shape, default=0) < 0:
        raise RuntimeError(
            f"size {list(shape)} does not fit {rank} sparse dims and values {list(values.shape)}"
        )
    is_inside = (indices >= 0) & (indices < indices.new_tensor(shape[:rank]).unsqueeze(1))
    require_all(is_inside, "an index lies outside the size", details=lambda: f" {list(shape)}")
    result = SparseTensor(indices, values, shape, bool(is_coalesced))
    return result.requires_grad_() if requires_grad else result


def _typed_constructor(dtype: DType) -> Callable[..., SparseTensor]:
    return lambda *parts, **options: sparse_coo_tensor(*parts, dtype=dtype, **options)


FloatTensor, DoubleTensor, LongTensor = map(
    _typed_constructor, (dtypes.float32, dtypes.float64, dtypes.int64)
)


@publish("to_sparse_coo", function=False)
def to_sparse(input: Tensor, sparse_dim: int | None = None, *, layout: Any = None) -> Tensor:
    """The slices of a tensor that are not all zero, after its first `sparse_dim` axes."""
    if layout not in (None, sparse_coo):
        raise NotImplementedError(f"the one sparse layout is sparse_coo, not {layout}")
    if isinstance(input, SparseTensor) and sparse_dim in (None, input.sparse_dim()):
        return input
    rank = input.ndim if sparse_dim is None else sparse_dim
    if not min(1, input.ndim) <= rank <= input.ndim:
        raise RuntimeError(f"sparse_dim must be from 1 to {input.ndim}, but is {sparse_dim}")
    is_stored = (input != 0).unsqueeze(-1).flatten(rank).any(-1)
    key = is_stored.unsqueeze(0).nonzero().t()
    return SparseTensor(key[1:], input.unsqueeze(0)[tuple(key)], input.shape, is_coalesced=True)
