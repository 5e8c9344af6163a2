"""Operations that combine the elements along some axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tensorweb.autograd.tape import record
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Reduce, plain_tail
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import Shape, integers, wrap_axes
from tensorweb.formula.expression import cast, operand, widen
from tensorweb.ops.registry import attach, publish
from tensorweb.tensor import Tensor, new

Dims = int | Sequence[int] | None


@lru_cache(maxsize=4096)
def _plan_sum(source: Layout, axes: Shape, keepdim: bool, dtype: DType) -> tuple[Plan, Layout]:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    shape = kept if keepdim else tuple(n for axis, n in enumerate(kept) if axis not in axes)
    before = widen(cast(operand(0, source.dtype), dtype))
    kernel = Reduce("sum", axes, 1, before, plain_tail(dtype))
    plan = dispatch.plan_for(kernel, (layout_of(source.device, dtype, kept),), (source,))
    assert plan is not None
    return plan, layout_of(source.device, dtype, shape)


@publish()
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    source = input._layout
    dtype = dtype or (source.dtype if source.dtype.is_floating_point else dtypes.int64)
    plan, layout = _plan_sum(source, wrap_axes(dim, source.rank), keepdim, dtype)
    result = new(layout)
    dispatch.launch(plan, result, input)
    kept = plan.outputs[0].shape
    return record(
        "SumBackward0", result, (input, lambda grad: grad.reshape(kept).expand(source.shape))
    )


@attach
def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """Undo the broadcasting of a tensor of shape `size`."""
    shape, own = integers(size), self._layout.shape
    padded = (1,) * (len(own) - len(shape)) + shape
    if len(padded) != len(own) or any(a not in (1, b) for a, b in zip(padded, own, strict=True)):
        raise RuntimeError(f"size {list(shape)} is not expandable to size {list(own)}.")
    axes = [axis for axis, length in enumerate(own) if padded[axis] != length]
    return (sum(self, axes, dtype=self.dtype) if axes else self).reshape(shape)
