"""Descriptions of the work that a back end can be asked for.

Every back end runs the five families: Map, Reduce, Matmul, Gather and Scatter. The rest are tuned
kernels. A back end may decline one for any layouts, and the operation then uses its plain
definition on the five families.

A kernel is planned for the layouts of its outputs and inputs, which may have any strides: inputs
repeat by stride 0 and may step backwards. It is then launched with
`(*outputs, *inputs, *scalars)`. No operand is empty, and no output overlaps itself or an input,
except where a description says so.

A kernel with a `tail` takes `arity` main inputs, and then any number shaped like its output. The
tail is a Map formula, in the output's dtype, whose operand 0 is the main result and whose other
operands are those further inputs. It does not read the position. Main inputs of a narrow dtype
are widened on loading, and the main result has the wide dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Shape
from tensorweb.formula.expression import (
    Expr,
    apply,
    bitcast,
    cast,
    constant,
    eq,
    ne,
    operand,
    where,
)


class Map(NamedTuple):
    """One formula for each output. All operands have one shape.

    An output may be the very same view as an input: each position is read before it is written.
    """

    formulas: tuple[Expr, ...]


class Reduce(NamedTuple):
    """Combine the formula `before` over `axes`, which keep size 1 in the output.

    `combine` is sum, prod, min, max, argmin or argmax. The main inputs have one shape, and `before`
    has a compute dtype. NaN wins in min and max. An arg-reduction gives, as int64, the row-major
    index among `axes` of the first winner. Float sums stay accurate over millions of terms.
    """

    combine: str
    axes: Shape
    arity: int
    before: Expr
    tail: Expr


class Matmul(NamedTuple):
    """`[*batch, M, K] @ [*batch, K, N]`, with equal batch shapes, in any dtype but bool."""

    tail: Expr
    arity: int = 2


class Gather(NamedTuple):
    """`output[p] = source[index_0[p], ..., index_n[p], p]` for each position p of the output.

    The inputs are the source, then `indexed` int32 or int64 arrays shaped like the output. The
    source has `indexed` leading axes, then one for each axis of the output; those along which it
    does not move have size 1 and stride 0. A negative index counts from the end if `wraps`. An
    index out of range touches no memory, and raises IndexError at the latest when a result is read.
    """

    indexed: int
    wraps: bool


class Scatter(NamedTuple):
    """`target[index_0[p], ..., index_n[p], p] = combine(itself, values[p])`: Gather's mirror.

    The output is the target, which keeps its other elements and is laid out like Gather's source.
    The inputs are the values, then the indices. `combine` is set, sum, prod, min or max; where
    `set` hits one place twice, the last position wins.
    """

    indexed: int
    wraps: bool
    combine: str


class Window(NamedTuple):
    """How a window slides over the spatial axes of `[N, C, *spatial]`.

    `padding` comes before each axis. The output's shape implies how much comes after.
    """

    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @property
    def spans(self) -> Shape:
        """How far one window reaches along each axis."""
        return tuple([gap * (size - 1) + 1 for size, gap in zip(self.size, self.dilation)])

    def extent(self, counts: Sequence[int]) -> Shape:
        """How far so many windows reach along each axis, counted from the start of the padding."""
        axes = zip(counts, self.stride, self.spans)
        return tuple([(count - 1) * step + span for count, step, span in axes])


class Convolution(NamedTuple):
    """Inputs `[N, C, *spatial]` and weights `[O, C / groups, *window.size]`, padded with zeros."""

    window: Window
    groups: int
    tail: Expr
    arity: int = 2


class ConvolutionInputGradient(NamedTuple):
    """From the gradient of a convolution's output and its weights; also transposed convolution."""

    window: Window
    groups: int
    tail: Expr
    arity: int = 2


class ConvolutionWeightGradient(NamedTuple):
    """From the gradient of a convolution's output and its input."""

    window: Window
    groups: int
    tail: Expr
    arity: int = 2


class Pool(NamedTuple):
    """The `max` or `sum` of each window, in which padding takes no part."""

    window: Window
    combine: str
    tail: Expr
    arity: int = 1


class MaxPoolGradient(NamedTuple):
    """From the gradient of a max-pool's output and its input. A window's first maximum gets it."""

    window: Window
    tail: Expr
    arity: int = 2


class Softmax(NamedTuple):
    """Softmax, or its logarithm, along one axis."""

    axis: int
    log: bool
    tail: Expr
    arity: int = 1


class Normalize(NamedTuple):
    """`(x - mean) / sqrt(variance + epsilon)` over `axes`. Unless `centred`, the mean is 0."""

    axes: Shape
    epsilon: float
    centred: bool
    tail: Expr
    arity: int = 1


class Attention(NamedTuple):
    """`softmax(scale * q @ k.mT + mask) @ v`, where a row that is masked whole gives zeros.

    The inputs are q `[*batch, L, E]`, k `[*batch, S, E]`, v `[*batch, S, V]` and, if there is a
    fourth, a float mask `[*batch, L, S]`. If `causal`, query i sees keys 0 to i.
    """

    scale: float
    causal: bool


class IntegerMatmul(NamedTuple):
    """`(a - a_zero) @ (b - b_zero)` on int8 or uint8, exactly, in int32.

    The inputs are a `[*batch, M, K]`, b `[*batch, K, N]`, then their zero points in the same
    dtypes, `[*batch, M, 1]` and `[*batch, 1, N]`.
    """

    tail: Expr
    arity: int = 4


class Scan(NamedTuple):
    """The running `sum` or `prod` along one axis."""

    combine: str
    axis: int


class Sort(NamedTuple):
    """A stable sort along one axis, with NaN greatest. The outputs are values and int64 indices."""

    axis: int
    descending: bool


FAMILIES = (Map, Reduce, Matmul, Gather, Scatter)

Kernel = (
    Map
    | Reduce
    | Matmul
    | Gather
    | Scatter
    | Convolution
    | ConvolutionInputGradient
    | ConvolutionWeightGradient
    | Pool
    | MaxPoolGradient
    | Softmax
    | Normalize
    | Attention
    | IntegerMatmul
    | Scan
    | Sort
)


def plain_tail(dtype: DType) -> Expr:
    """The tail that stores the main result as it is."""
    return cast(operand(0, dtype.compute), dtype)


@cache
def copy_kernel(source: DType, target: DType) -> Map:
    return Map((cast(operand(0, source), target),))


def identity_of(combine: str, dtype: DType) -> Expr:
    """The value that a reduction starts from."""
    least, greatest = dtype.limits()
    start = {"sum": 0, "prod": 1, "min": greatest, "max": least}[combine.removeprefix("arg")]
    return constant(start, dtype)


def combined(combine: str, dtype: DType) -> Expr:
    """The formula by which a `sum`, `prod`, `min` or `max` combines operands 0 and 1."""
    primitive = {"sum": "add", "prod": "mul", "min": "minimum", "max": "maximum"}[combine]
    return apply(primitive, operand(0, dtype), operand(1, dtype))


def sort_key(dtype: DType, descending: bool) -> Expr:
    """An int32 or int64 that rises as Sort orders operand 0. The two zeros have the same key."""
    signed = dtypes.int64 if dtype.itemsize == 8 else dtypes.int32
    value = cast(operand(0, dtype), signed if dtype is dtypes.bool_ else dtype.compute)
    key, (least, greatest) = bitcast(value, signed), signed.limits()
    if dtype.is_floating_point:
        size = key & greatest
        key = where(ne(value, value), greatest, where(eq(key, size), size, -size))
    elif not value.dtype.is_signed:
        key ^= least
    return ~key if descending else key


def reduced_dtype(kernel: Reduce) -> DType:
    """The dtype of a reduction's main result."""
    return dtypes.int64 if kernel.combine.startswith("arg") else kernel.before.dtype
