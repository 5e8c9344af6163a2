"""Softmax, its logarithm and `logsumexp`, which subtract the greatest element to stay in range."""

from __future__ import annotations

from tensorweb.autograd.tape import record
from tensorweb.backends.kernels import Softmax, plain_tail
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Shape, wrap_axes
from tensorweb.formula.exponential import log, quick_exp
from tensorweb.formula.expression import Expr, where
from tensorweb.formula.floats import isinf
from tensorweb.ops.elementwise import only_floating
from tensorweb.ops.launch import compute_tuned
from tensorweb.ops.pointwise import Pointwise, floating
from tensorweb.ops.reducer import Dims, Reducer, kept_shape
from tensorweb.ops.reductions import sum_of_products
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor


def _shifted_exp(x: Expr, shift: Expr) -> Expr:
    return quick_exp(x - shift)


_greatest = Reducer("max")
_finite_greatest = Reducer("max", after=lambda greatest: where(isinf(greatest), 0, greatest))
_inverse_total = Reducer("sum", _shifted_exp, lambda total: 1 / total)
_log_total = Reducer("sum", _shifted_exp, log)
_log_total_shifted_back = Reducer("sum", _shifted_exp, lambda total, shift: log(total) + shift)

_scaled_exp = Pointwise("Softmax", lambda x, shift, factor: _shifted_exp(x, shift) * factor)
_shifted_twice = Pointwise("LogSoftmax", lambda x, shift, log_total: x - shift - log_total)
_softmax_slope = Pointwise("SoftmaxBackward", lambda grad, y, inner: y * (grad - inner))
_log_softmax_slope = Pointwise(
    "LogSoftmaxBackward", lambda grad, y, total: grad - quick_exp(y) * total
)


def _normalise(input: Tensor, axes: Shape, logarithm: bool) -> Tensor:
    layout = input._layout
    dtype = only_floating(layout.dtype)
    if axes:
        kernel = Softmax(axes[0], logarithm, plain_tail(dtype))
        result = compute_tuned(kernel, layout.restrided(layout.shape), (input,))
        if result is not None:
            return result
    total, finish = (_log_total, _shifted_twice) if logarithm else (_inverse_total, _scaled_exp)
    source = input.detach()
    shift = _greatest((source,), axes, True, dtype)
    result = finish(source, shift, total((source, shift), axes, True, dtype.compute))
    return result.to(dtype).contiguous()


def _softmax_gradient(grad: Tensor, result: Tensor, axes: Shape) -> Tensor:
    return _softmax_slope(grad, result, sum_of_products(grad, result, axes))


def _log_softmax_gradient(grad: Tensor, result: Tensor, axes: Shape) -> Tensor:
    return _log_softmax_slope(grad, result, grad.sum(axes, True))


@publish()
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    input = input if dtype is None else input.to(dtype)
    axes = wrap_axes((dim,), input.ndim)
    result = _normalise(input, axes, logarithm=False)
    return record("SoftmaxBackward0", result, (input, _softmax_gradient, result, axes))


@publish()
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    input = input if dtype is None else input.to(dtype)
    axes = wrap_axes((dim,), input.ndim)
    result = _normalise(input, axes, logarithm=True)
    return record("LogSoftmaxBackward0", result, (input, _log_softmax_gradient, result, axes))


def _logsumexp_gradient(grad: Tensor, input: Tensor, result: Tensor, axes: Shape) -> Tensor:
    kept = kept_shape(input.shape, axes)
    return _scaled_exp(input, result.reshape(kept), grad.reshape(kept))


@publish()
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    axes, dtype = wrap_axes(dim, input.ndim), floating(input.dtype)
    shift = _finite_greatest((input,), axes, True, dtype)
    result = _log_total_shifted_back((input, shift), axes, keepdim, dtype, shift)
    return record("LogsumexpBackward0", result, (input, _logsumexp_gradient, input, result, axes))
