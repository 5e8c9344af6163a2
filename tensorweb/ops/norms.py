"""The lengths of vectors, and the distances between them."""

from __future__ import annotations

from importlib import import_module
from math import inf, prod

from tensorweb.autograd.tape import record
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Shape, broadcast_shapes, wrap_axes, wrap_axis
from tensorweb.formula import exponential
from tensorweb.formula.expression import Expr, cast, eq, ne, sqrt, where
from tensorweb.formula.floats import sign
from tensorweb.ops.joining import cat
from tensorweb.ops.matrices import triu_indices
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.reducer import Dims, Reducer, check_floating, kept_shape
from tensorweb.ops.registry import publish
from tensorweb.ops.statistics import root_or_flat
from tensorweb.ops.summed import Summed
from tensorweb.tensor import Tensor

_length = Reducer("sum", lambda x: x * x, sqrt)


def _over_length(grad: Expr, x: Expr, length: Expr) -> Expr:
    is_zero = eq(length, 0)
    return where(is_zero, 0, grad * (x / where(is_zero, 1, length)))


def _power_or_flat(x: Expr, exponent: Expr) -> Expr:
    """`abs(x) ** exponent`, whose gradient at 0 is taken to be 0."""
    is_zero = eq(x, 0)
    at_zero = exponential.pow(sign(x), exponent)
    return where(is_zero, at_zero, exponential.pow(where(is_zero, 1, abs(x)), exponent))


_length_slope = Pointwise("NormBackward", _over_length)
_power = Pointwise("Pow", _power_or_flat)
_is_nonzero = Pointwise("Ne", lambda x: cast(ne(x, 0), x.dtype))


def _length_gradient(grad: Tensor, input: Tensor, length: Tensor, axes: Shape) -> Tensor:
    kept = kept_shape(input.shape, axes)
    return _length_slope(grad.reshape(kept), input, length.reshape(kept))


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    x = x.abs() if x.dtype.is_complex else x
    dtype = check_floating("norm", dtype or x.dtype)
    axes = wrap_axes(dim, x.ndim)
    if ord == 2:
        length = _length((x,), axes, keepdim, dtype)
        return record("LinalgVectorNormBackward0", length, (x, _length_gradient, x, length, axes))
    x = x.to(dtype.compute)
    if abs(ord) == inf:
        result = (x.abs().amax if ord > 0 else x.abs().amin)(axes, keepdim)
    elif ord in (0, 1):
        result = (x.abs() if ord else _is_nonzero(x)).sum(axes, keepdim)
    else:
        result = _power(_power(x, ord).sum(axes, keepdim), 1 / ord)
    return result.to(dtype)


@publish()
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    if p == "nuc":
        linalg = import_module("tensorweb.linalg")
        return linalg.matrix_norm(input, p, dim or (-2, -1), keepdim, dtype=dtype)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm(): p is a number, 'fro' or 'nuc', not '{p}'")
    return vector_norm(
        input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype
    )


@publish()
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm(input - other, p)


@publish(in_place=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError("renorm expects two or more dimensions, p > 0 and maxnorm >= 0")
    others = [axis for axis in range(input.ndim) if axis != wrap_axis(dim, input.ndim)]
    norms = vector_norm(input, p, others, keepdim=True)
    return input * (maxnorm / (norms + 1e-7)).where(norms > maxnorm, 1)


# Whether Euclidean distances come from a matrix product, for this many points.
_USES_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": lambda count: count > 25,
    "use_mm_for_euclid_dist": lambda count: True,
    "donot_use_mm_for_euclid_dist": lambda count: False,
}
_MOST_GAPS = 2**22  # differences of coordinates held at once


_gaps = Summed("Cdist", lambda a, b: abs(a - b))
_squared_gaps = Summed("Cdist", lambda a, b: (a - b) * (a - b))
_powered_gaps = Summed("Cdist", lambda a, b, p: _power_or_flat(a - b, p))


def _distances(a: Tensor, b: Tensor, p: float) -> Tensor:
    """The norm of `a - b` along the last axis. A sum keeps no differences for its gradient."""
    if p in (0, inf) or a.dtype is not a.dtype.compute:
        return vector_norm(a - b, p, -1)
    last = (max(a.ndim, b.ndim) - 1,)
    if p == 1:
        return _gaps(last, [a, b]).squeeze(-1)
    if p == 2:
        return root_or_flat(_squared_gaps(last, [a, b]).squeeze(-1))
    return _power(_powered_gaps(last, [a, b, a.new_full((), p)]).squeeze(-1), 1 / p)


@publish(method=False)
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    if compute_mode not in _USES_PRODUCT:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode")
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise RuntimeError(
            "cdist expects matrices with equally many columns, and p >= 0, "
            f"but got {list(x1.shape)}, {list(x2.shape)} and {p}"
        )
    check_floating("cdist", x1.dtype)
    if p == 2 and _USES_PRODUCT[compute_mode](max(x1.shape[-2], x2.shape[-2])):
        squares = x1.square().sum(-1, True) + x2.square().sum(-1).unsqueeze(-2)
        return root_or_flat(squares.add(x1 @ x2.mT, alpha=-2).clamp(min=0))
    batch = broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    rows = max(_MOST_GAPS // max(prod(batch) * prod(x2.shape[-2:]), 1), 1)
    blocks = [_distances(block.unsqueeze(-2), x2.unsqueeze(-3), p) for block in x1.split(rows, -2)]
    return cat(blocks, -2)


@publish(method=False)
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The distance between each pair of rows, in the order of an upper triangle."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist only supports 2D tensors, got: {input.ndim}D")
    first, second = triu_indices(len(input), len(input), 1, device=input.device)
    return cdist(input, input, p, "donot_use_mm_for_euclid_dist")[first, second]
