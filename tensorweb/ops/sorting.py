"""Putting elements in order, and picking them by their rank."""

from __future__ import annotations

from operator import index as as_integer
from typing import Any

from tensorweb.autograd.tape import Partial, record
from tensorweb.backends import dispatch
from tensorweb.backends.interface import Plan
from tensorweb.backends.kernels import Sort
from tensorweb.core import dtypes
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import wrap_axes, wrap_axis
from tensorweb.formula.expression import Expr, cast, eq, ne
from tensorweb.ops.checks import require_all
from tensorweb.ops.extremes import share_among_winners
from tensorweb.ops.gathering import gather
from tensorweb.ops.masking import where
from tensorweb.ops.pointwise import Pointwise
from tensorweb.ops.ranges import places_along
from tensorweb.ops.registry import publish
from tensorweb.ops.results import named
from tensorweb.tensor import Tensor, new

# Where a device has no Sort kernel, this many of the best are still found without the host.
_MOST_ROUNDS = 16


def _plan(layout: Layout, axis: int, descending: bool) -> Plan | None:
    values = layout.restrided(layout.shape)
    outputs = (values, values.packed(dtypes.int64))
    return dispatch.plan_for(Sort(axis, bool(descending)), outputs, (layout,))


def _sorted(input: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    """The sorted values, outside the graph, and where each came from."""
    if input.numel() < 2:
        return input.detach().clone(), input.new_zeros(input.shape, dtype=dtypes.int64)
    plan = _plan(input._layout, axis, descending)
    if plan is None:
        dispatch.watcher().host_trip("sort")
        values, indices = _sorted(input.detach().cpu(), axis, descending)
        return values.to(input.device), indices.to(input.device)
    values, indices = map(new, plan.outputs)
    dispatch.launch(plan, values, indices, input)
    return values, indices


def _picked(name: str, input: Tensor, axis: int, values: Tensor, indices: Tensor) -> Any:
    """Name the values that `indices` picks along an axis, and give them their gradient."""

    def gradient(grad: Tensor, indices: Tensor) -> Partial:
        if grad.ndim < rank:
            grad, indices = grad.unsqueeze(axis), indices.unsqueeze(axis)
        return Partial(lambda total, part: total.scatter_add_(axis, indices, part), grad)

    rank = input.ndim
    values = record(f"{name.title()}Backward0", values.detach(), (input, gradient, indices))
    return named(name, values=values, indices=indices)


@publish()
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Any:
    """The values in order, and their indices. The sort is always stable, and NaN is greatest."""
    axis = wrap_axis(dim, input.ndim)
    return _picked("sort", input, axis, *_sorted(input, axis, descending))


@publish()
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return _sorted(input, wrap_axis(dim, input.ndim), descending)[1]


@publish()
def msort(input: Tensor) -> Tensor:
    return sort(input, 0).values


def _score(is_free: Expr, x: Expr, best: Expr) -> Expr:
    """2 for a free element that is the best, 1 for any other free one, and 0 for the rest."""
    is_best = eq(x, best) | (ne(x, x) & ne(best, best))
    return cast(is_free, dtypes.int32) + cast(is_free & is_best, dtypes.int32)


_scores = Pointwise("Score", _score, uncast=1)


def _best_in_rounds(input: Tensor, k: int, axis: int, largest: bool) -> Tensor:
    """The indices of the k best, one pair of reductions for each."""
    least, greatest = input.dtype.limits()
    positions = places_along(input, axis)
    indices = input.new_empty(
        (*input.shape[:axis], k, *input.shape[axis + 1 :]), dtype=dtypes.int64
    )
    is_free = input.new_ones((), dtype=dtypes.bool_)
    for column in indices.split(1, axis):
        if largest:
            best = where(is_free, input, least).amax(axis, keepdim=True)
        else:
            best = where(is_free & (input == input), input, greatest).amin(axis, keepdim=True)
        column.copy_(_scores(is_free, input, best).argmax(axis, keepdim=True))
        is_free = is_free & (positions != column)
    return indices


@publish()
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The k greatest or least values, always in order, and their indices."""
    axis, k = wrap_axis(dim, input.ndim), as_integer(k)
    if not 0 <= k <= (input.shape[axis] if input.ndim else 1):
        raise RuntimeError("selected index k out of range")
    source = input.detach()
    if input.numel() == 1 and k:
        return _picked("topk", input, axis, *_sorted(source, axis, largest))
    if k == 1 and largest:
        indices = source.argmax(axis, keepdim=True)
    elif 0 < k <= _MOST_ROUNDS and _plan(input._layout, axis, largest) is None:
        indices = _best_in_rounds(source, k, axis, largest)
    else:
        indices = _sorted(source, axis, largest)[1]
        indices = indices.narrow(axis, 0, k).contiguous() if input.ndim else indices
    return _picked("topk", input, axis, gather(source, axis, indices), indices)


def _at_rank(name: str, input: Tensor, dim: int, keepdim: bool, choose: Any) -> Any:
    """The element of each row whose rank `choose` gives from the sorted rows."""
    axis = wrap_axis(dim, input.ndim)
    rows = input.detach() if input.ndim else input.detach().view(1)
    if not rows.shape[axis]:
        raise IndexError(f"{name}(): Expected reduction dim {axis} to have non-zero size.")
    values, indices = _sorted(rows, axis, False)
    ranks = choose(values, axis)
    if isinstance(ranks, int):
        results = [each.narrow(axis, ranks, 1).contiguous() for each in (values, indices)]
    else:
        results = [gather(each, axis, ranks) for each in (values, indices)]
    if not (keepdim and input.ndim):
        results = [each.squeeze(axis) for each in results]
    return _picked(name, input, axis, *results)


@publish()
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    def rank(values: Tensor, axis: int) -> int:
        if not 1 <= k <= values.shape[axis]:
            raise RuntimeError(f"kthvalue(): selected number k out of range for dimension {axis}")
        return as_integer(k) - 1

    return _at_rank("kthvalue", input, dim, keepdim, rank)


def _median(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Any:
    def middle(values: Tensor, axis: int) -> Tensor:
        numbers = (values == values).sum(axis, keepdim=True)
        lower = (numbers - 1).clamp(min=0) // 2
        # The first NaN comes right after the numbers.
        return lower if name == "nanmedian" else where(numbers < values.shape[axis], numbers, lower)

    if dim is not None:
        return _at_rank(name, input, dim, keepdim, middle)
    if not input.numel():
        return input.new_full((), float("nan"))

    value = _at_rank(name, input.detach().reshape(-1), 0, False, middle).values
    rule = input, share_among_winners, input, value, wrap_axes(None, input.ndim)
    return record(f"{name.title()}Backward0", value, rule)


@publish()
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the middle values, or NaN if there is one."""
    return _median("median", input, dim, keepdim)


@publish()
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median("nanmedian", input, dim, keepdim)


@publish()
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the most frequent values, and its last index."""

    def end_of_longest_run(values: Tensor, axis: int) -> Tensor:
        run = (values != values.roll(1, axis)).cumsum(axis)
        run = run - run.narrow(axis, 0, 1)
        lengths = run.new_zeros(run.shape).scatter_add_(axis, run, run.new_ones(run.shape))
        return (run <= lengths.argmax(axis, keepdim=True)).sum(axis, keepdim=True) - 1

    return _at_rank("mode", input, dim, keepdim, end_of_longest_run)


def _quantile(
    input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    if not input.dtype.is_floating_point or not input.numel():
        raise RuntimeError("quantile() input tensor must be non-empty and of a floating dtype")
    require_all((q >= 0) & (q <= 1), "quantile() q must be in the range [0, 1]")
    q = q if isinstance(q, Tensor) else input.new_full((), q)
    if q.ndim > 1 or q.dtype is not input.dtype:
        raise RuntimeError("quantile() q must be a scalar or 1D tensor of the input's dtype")
    is_flat = dim is None or not input.ndim
    rows = sort(input.reshape(-1) if is_flat else input.movedim(dim, -1)).values
    numbers, length = (rows == rows).sum(-1, keepdim=True), rows.shape[-1]
    ranks = q.reshape(-1) * ((numbers - 1).clamp(min=0) if skips_nan else length - 1)
    if not skips_nan:
        ranks = where(numbers < length, length - 1, ranks)
    roundings = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}
    if interpolation in roundings:
        result = gather(rows, -1, roundings[interpolation]().long())
    elif interpolation in ("linear", "midpoint"):
        below, above = (gather(rows, -1, rank.long()) for rank in (ranks.floor(), ranks.ceil()))
        result = below.lerp(above, ranks - ranks.floor() if interpolation == "linear" else 0.5)
    else:
        raise RuntimeError(f"quantile() does not know the interpolation {interpolation}")
    result = result.movedim(-1, 0).contiguous()
    if keepdim and is_flat:
        result = result.view(-1, *[1] * input.ndim)
    elif keepdim:
        result = result.unsqueeze(input._axis(dim or 0) + 1)
    return result if q.ndim else result[0]


@publish()
def quantile(
    input: Tensor,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=False)


@publish()
def nanquantile(
    input: Tensor,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=True)
