"""Views of parts of a tensor: slices, pieces, diagonals and windows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import index as as_integer

from tensorweb.autograd.tape import Partial
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import divide_up, integers, wrap_axis
from tensorweb.ops.registry import attach, publish
from tensorweb.ops.views import make_view, select_part
from tensorweb.tensor import Tensor

Pieces = tuple[Tensor, ...]


@lru_cache(maxsize=4096)
def _without(layout: Layout, axis: int) -> Layout:
    return layout.permuted([other for other in range(layout.rank) if other != axis])


@lru_cache(maxsize=4096)
def _shortened(layout: Layout, axis: int, length: int) -> Layout:
    shape = (*layout.shape[:axis], length, *layout.shape[axis + 1 :])
    return layout.restrided(shape, layout.strides)


def wrap_index(place: int, axis: int, size: int) -> int:
    """An index counted from the front."""
    if not -size <= place < size:
        raise IndexError(f"index {place} is out of bounds for dimension {axis} with size {size}")
    return place % size


def at_index(layout: Layout, axis: int, place: int) -> tuple[Layout, int]:
    """The selection of one index along an axis."""
    shift = wrap_index(place, axis, layout.shape[axis]) * layout.strides[axis]
    return _without(layout, axis), shift


def in_range(layout: Layout, axis: int, start: int, length: int) -> tuple[Layout, int]:
    """The selection of neighbouring indices along an axis."""
    size = layout.shape[axis]
    if start < 0 or not 0 <= length <= size - start:
        raise RuntimeError(f"start ({start}) + length ({length}) exceeds dimension size ({size}).")
    return _shortened(layout, axis, length), start * layout.strides[axis]


@publish()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    return select_part("SelectBackward0", input, at_index, input._axis(dim), as_integer(index))


@publish()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    if not input.ndim:
        raise RuntimeError("narrow() cannot be applied to a 0-dim tensor.")
    axis, start = input._axis(dim), as_integer(start)
    size = input._layout.shape[axis]
    if not -size <= start <= size:
        raise IndexError(f"start out of range (expected [{-size}, {size}], but got {start})")
    start += size if start < 0 else 0
    return select_part("SliceBackward0", input, in_range, axis, start, as_integer(length))


@publish()
def unbind(input: Tensor, dim: int = 0) -> Pieces:
    axis = input._axis(dim)
    places = range(input._layout.shape[axis])
    return tuple([select_part("UnbindBackward0", input, at_index, axis, at) for at in places])


@attach
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if not self.ndim:
        raise TypeError("iteration over a 0-d tensor")
    return (select_part("UnbindBackward0", self, at_index, 0, at) for at in range(len(self)))


def _length(tensor: Tensor, dim: int) -> int:
    if not tensor.ndim:
        raise RuntimeError("a tensor needs at least 1 dimension to be split")
    return tensor.size(dim)


def _pieces(title: str, tensor: Tensor, dim: int, bounds: Sequence[int]) -> Pieces:
    axis = tensor._axis(dim)
    return tuple(
        [select_part(title, tensor, in_range, axis, a, b - a) for a, b in pairwise(bounds)]
    )


@publish()
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> Pieces:
    sizes, length = integers([split_sizes]), _length(input, dim)
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise RuntimeError(
            f"split_with_sizes expects split_sizes to sum exactly to {length} (input tensor's size "
            f"at dimension {dim}) and not to be negative, but got split_sizes={list(sizes)}"
        )
    return _pieces("SplitWithSizesBackward0", input, dim, [0, *accumulate(sizes)])


@publish(method=False)
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> Pieces:
    """Pieces of one size, of which the last may be shorter, or of the listed sizes."""
    if isinstance(split_size_or_sections, (tuple, list)):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    size, length = as_integer(split_size_or_sections), _length(tensor, dim)  # type: ignore[arg-type]
    if size < 0 or (length and not size):
        raise RuntimeError(f"a dimension of size {length} cannot be split into pieces of {size}")
    return _pieces("SplitBackward0", tensor, dim, [*range(0, length or 1, size or 1), length])


Tensor.split = lambda self, split_size, dim=0: split(self, split_size, dim)  # type: ignore[attr-defined]


@publish()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> Pieces:
    """At most `chunks` pieces of one size, of which the last may be shorter."""
    if chunks <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    length = _length(input, dim)
    return split(input, divide_up(length, chunks) if length else [0] * chunks, dim)


@publish()
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> Pieces:
    """A number of nearly equal pieces, or the pieces between the listed indices."""
    cuts = indices_or_sections
    cuts, length = cuts.tolist() if isinstance(cuts, Tensor) else cuts, _length(input, dim)
    if isinstance(cuts, (tuple, list)):
        before = (slice(None),) * input._axis(dim)
        return tuple(input[*before, start:end] for start, end in pairwise([0, *cuts, length]))
    count = as_integer(cuts)  # type: ignore[arg-type]
    if count <= 0:
        raise RuntimeError(f"number of sections must be larger than 0, got {count}")
    size, longer = divmod(length, count)
    bounds = [size * number + min(number, longer) for number in range(count + 1)]
    return _pieces("SliceBackward0", input, dim, bounds)


def _split_evenly(input: Tensor, cuts: int | Sequence[int], dim: int, rank: int) -> Pieces:
    if input.ndim < rank:
        raise RuntimeError(f"this split needs at least {rank} dimensions, but got {input.ndim}")
    if not isinstance(cuts, Sequence) and (not cuts or input.shape[dim] % cuts):
        raise RuntimeError(f"size {input.shape[dim]} of dimension {dim} is not divisible by {cuts}")
    return tensor_split(input, cuts, dim)


@publish()
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Pieces:
    return _split_evenly(input, indices_or_sections, int(input.ndim > 1), 1)


@publish()
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Pieces:
    return _split_evenly(input, indices_or_sections, 0, 2)


@publish()
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> Pieces:
    return _split_evenly(input, indices_or_sections, 2, 3)


@lru_cache(maxsize=1024)
def _on_diagonal(layout: Layout, offset: int, dim1: int, dim2: int) -> tuple[Layout, int]:
    rows, columns = wrap_axis(dim1, layout.rank), wrap_axis(dim2, layout.rank)
    if rows == columns:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    down, right = max(-offset, 0), max(offset, 0)
    length = max(min(layout.shape[rows] - down, layout.shape[columns] - right), 0)
    rest = layout.permuted([axis for axis in range(layout.rank) if axis not in (rows, columns)])
    steps = layout.strides[rows], layout.strides[columns]
    part = layout.restrided((*rest.shape, length), (*rest.strides, sum(steps)))
    return part, down * steps[0] + right * steps[1] if length else 0


@publish()
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return select_part("DiagonalBackward0", input, _on_diagonal, *integers((offset, dim1, dim2)))


@attach
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows that slide along a dimension. Each lies along a new last one."""
    layout, axis = self._layout, wrap_axis(dimension, self.ndim)
    size, step = as_integer(size), as_integer(step)
    length, stride = (layout.shape[axis], layout.strides[axis]) if layout.rank else (1, 1)
    if not 0 <= size <= length or step <= 0:
        raise RuntimeError(
            f"windows of size {size} and step {step} do not fit dimension {axis} of size {length}"
        )
    shape, strides = [*layout.shape, size], [*layout.strides, stride]
    if layout.rank:
        shape[axis], strides[axis] = (length - size) // step + 1, stride * min(step, length or 1)

    def add_to(total: Tensor, values: Tensor) -> None:
        # The windows overlap, but neither a single one does, nor `step` neighbouring columns.
        cut = (1, axis) if shape[axis] * step < size else (step, -1)
        for part, grad in zip(unfold(total, axis, size, step).split(*cut), values.split(*cut)):
            part.add_(grad)

    windows = layout.restrided(shape, strides)
    return make_view("UnfoldBackward0", self, windows, 0, lambda grad: Partial(add_to, grad))


def _replaced(input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    """A copy of `input` with `src` in the place of a part."""
    result = input.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise RuntimeError(f"expected src of size {list(part.shape)}, but got {list(src.shape)}")
    part.copy_(src)
    return result


@publish()
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    return _replaced(input, src, lambda copy: select(copy, dim, index))


@publish()
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    before = (slice(None),) * input._axis(dim)
    return _replaced(input, src, lambda copy: copy[*before, start:end:step])


@publish()
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    return _replaced(input, src, lambda copy: diagonal(copy, offset, dim1, dim2))
