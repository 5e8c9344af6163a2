"""Complex tensors, as far as Fourier transforms and rotations need them. Imported on first use.

One is a real tensor with a last axis for the two parts. Every operation is written in real ones,
which gives it PyTorch's gradients and every device.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from itertools import product as each_choice
from typing import Any

import numpy as np

from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType
from tensorweb.core.shapes import Size, integers
from tensorweb.ops import printing
from tensorweb.ops.axes import broadcast_tensors, listed_tensors
from tensorweb.ops.composite import Composite
from tensorweb.ops.conversion import parse_target
from tensorweb.ops.creation import inherited, tensor
from tensorweb.ops.joining import stack
from tensorweb.ops.registry import FUNCTIONS
from tensorweb.tensor import Tensor

Parts = tuple[Any, Any]


class ComplexTensor(Composite):
    _functions: dict[str, Callable[..., Any]] = {}  # type: ignore[misc]
    _title, _way_out = "complex", "work on .real and .imag, or on view_as_real()"

    def __init__(self, pairs: Tensor) -> None:
        self._carrier = pairs

    def _with(self, carrier: Tensor) -> ComplexTensor:
        return ComplexTensor(carrier)

    @property
    def shape(self) -> Size:
        return self._carrier.shape[:-1]

    @property
    def dtype(self) -> DType:
        return dtypes.COMPLEX_OF[self._carrier.dtype]

    @property
    def real(self) -> Tensor:
        return self._carrier.select(-1, 0)

    @property
    def imag(self) -> Tensor:
        return self._carrier.select(-1, 1)

    T = property(lambda self: self.permute(*reversed(range(self.ndim))))
    mT = property(lambda self: self.transpose(-2, -1))

    def contiguous(self) -> ComplexTensor:
        return ComplexTensor(self._carrier.contiguous())

    def is_contiguous(self) -> bool:
        return self._carrier.is_contiguous()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        return self._carrier.contiguous().numpy(force=force).view(self.dtype.numpy)[..., 0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def tolist(self) -> Any:
        return self.numpy(force=True).tolist()

    def item(self) -> builtins.complex:
        return builtins.complex(self.real.item(), self.imag.item())

    __complex__ = item

    def __repr__(self) -> str:
        return printing.text_of(self, [self.real, self.imag])

    def __setitem__(self, key: Any, value: Any) -> None:  # type: ignore[override]
        # A copy, because the value may be a view that the first assignment would change.
        self.real[key], self.imag[key] = _parts(
            value.clone() if isinstance(value, Tensor) else value
        )

    def copy_(self, src: Tensor) -> ComplexTensor:
        self[...] = src
        return self


offers = ComplexTensor.offers


def view_as_complex(input: Tensor) -> ComplexTensor:
    if input.shape[-1:] != (2,) or input.dtype not in dtypes.COMPLEX_OF:
        raise RuntimeError(
            "view_as_complex needs a float32 or float64 tensor with a last dimension of size 2"
        )
    return ComplexTensor(input.view_as(input))


def view_as_real(input: Tensor) -> Tensor:
    if not isinstance(input, ComplexTensor):
        raise RuntimeError("view_as_real is only supported for complex tensors")
    return input._carrier.view_as(input._carrier)


def _joined(real: Tensor, imag: Tensor) -> ComplexTensor:
    pairs = stack(broadcast_tensors(real, imag), -1)
    if pairs.dtype is dtypes.float16:
        raise NotImplementedError("there is no complex type for float16: convert with .float()")
    return ComplexTensor(pairs if pairs.dtype in dtypes.COMPLEX_OF else pairs.float())


def complex(real: Tensor, imag: Tensor) -> ComplexTensor:
    if real.dtype is not imag.dtype or real.dtype not in dtypes.COMPLEX_OF:
        raise RuntimeError(
            f"Expected both inputs to be float32 or float64, but got {real.dtype} and {imag.dtype}"
        )
    return _joined(real, imag)


def polar(abs: Tensor, angle: Tensor) -> ComplexTensor:
    return complex(abs * angle.cos(), abs * angle.sin())


def from_values(values: np.ndarray, **options: Any) -> ComplexTensor:
    return ComplexTensor(tensor(np.stack([values.real, values.imag], -1), **options))


def from_real_part(
    make: Callable[..., Tensor],
    *args: Any,
    dtype: DType,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    return to(make(*args, dtype=dtype.to_real(), **options), dtype).requires_grad_(requires_grad)


@offers()
def to(input: Tensor, *args: Any, device: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    device, dtype = parse_target(args, device, dtype)
    dtype = dtype or input.dtype
    if not dtype.is_complex:
        raise RuntimeError(f"{dtype} would lose the imaginary part: take .real or .abs() first")
    if isinstance(input, ComplexTensor):
        pairs = input._carrier.to(device, dtype.to_real(), **options)
        return input if pairs is input._carrier else ComplexTensor(pairs)
    return _joined(*_parts(input.to(device, dtype.to_real(), **options)))


def _parts(value: Any) -> Parts:
    """The real and imaginary part of any tensor or number."""
    if isinstance(value, Tensor) and not value.dtype.is_complex:
        return value, value.new_zeros(()).expand(value.shape)
    return value.real, value.imag


def _present_parts(value: Any) -> Sequence[Any]:
    is_complex = isinstance(value, (ComplexTensor, builtins.complex))
    return (value.real, value.imag) if is_complex else (value,)


def _offer_linear(name: str) -> None:
    """An operation that does the same to each part. What is a view of the parts stays a view."""

    def apply(input: Any, *args: Any, **options: Any) -> Any:
        def pair(real: Tensor, imag: Tensor) -> ComplexTensor:
            pairs = input._carrier
            if real._storage is not pairs._storage:
                return _joined(real, imag)
            strides = (*real._layout.strides, pairs.stride(-1))
            return ComplexTensor(pairs.as_strided((*real.shape, 2), strides, real._offset))

        if options.get("dtype") is not None:
            input = to(input, options.pop("dtype"))
        operation = getattr(Tensor, name)
        real, imag = (operation(part, *args, **options) for part in _parts(input))
        return tuple(map(pair, real, imag)) if isinstance(real, tuple) else pair(real, imag)

    offers(name)(apply)


for _name in (
    *("__getitem__", "unfold", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand"),
    *("permute", "transpose", "t", "movedim", "narrow", "select", "diagonal", "split", "chunk"),
    *("unbind", "flip", "roll", "repeat", "gather", "index_select", "diag", "diag_embed", "tril"),
    *("triu", "sum", "mean", "cumsum", "trace", "neg", "__neg__", "clone", "tile"),
):
    _offer_linear(_name)


@offers()
def view(input: ComplexTensor, *shape: Any, dtype: DType | None = None) -> Tensor:
    if dtype or isinstance(shape[0], DType):
        wanted = dtype or shape[0]
        return input if wanted is input.dtype else input._carrier.flatten(-2).view(wanted)
    return ComplexTensor(input._carrier.view(*integers(shape), 2))


def _offer_like(name: str) -> None:
    def like(input: ComplexTensor, **options: Any) -> Tensor:
        return FUNCTIONS[name](input.shape, **inherited(input, options))

    offers(f"{name}_like", method=False)(like)


for _name in ("empty", "zeros", "ones", "rand", "randn"):
    _offer_like(_name)


def _offer_joining(name: str) -> None:
    def join(tensors: Sequence[Tensor], dim: int = 0) -> ComplexTensor:
        return _joined(*[FUNCTIONS[name](parts, dim) for parts in zip(*map(_parts, tensors))])

    offers(name, method=False)(join)


_offer_joining("cat")
_offer_joining("stack")


@offers(method=False)
def where(condition: Tensor, input: Any, other: Any) -> ComplexTensor:
    return _joined(
        *[FUNCTIONS["where"](condition, *pair) for pair in zip(_parts(input), _parts(other))]
    )


def _multilinear(operation: Callable[..., Tensor], *operands: Any) -> ComplexTensor:
    """A product of any kind, as the sum of the products of the operands' parts."""
    sums: list[Any] = [0, 0]
    for choice in each_choice(*[enumerate(_present_parts(operand)) for operand in operands]):
        power = sum(number for number, _ in choice)  # of i
        term = operation(*[part for _, part in choice])
        sums[power % 2] = sums[power % 2] + (term if power % 4 < 2 else -term)
    return _joined(*sums)


def _offer_product(name: str) -> None:
    offers(name)(lambda input, other: _multilinear(FUNCTIONS[name], input, other))


for _name in ("mul", "matmul", "mm", "bmm", "mv", "outer", "kron"):
    _offer_product(_name)
mul = ComplexTensor.function("mul")


@offers(method=False)
def einsum(equation: str, *operands: Any) -> ComplexTensor:
    return _multilinear(
        lambda *parts: FUNCTIONS["einsum"](equation, *parts), *listed_tensors(operands)
    )


@offers()
def add(input: Any, other: Any, *, alpha: float = 1) -> ComplexTensor:
    return _joined(*[a + alpha * b for a, b in zip(_parts(input), _parts(other))])


@offers()
def sub(input: Any, other: Any, *, alpha: float = 1) -> ComplexTensor:
    return add(input, other, alpha=-alpha)


@offers("conj", "conj_physical")
def conj(input: ComplexTensor) -> ComplexTensor:
    return _joined(input.real, -input.imag)


@offers("abs", "__abs__")
def absolute(input: ComplexTensor) -> Tensor:
    is_zero = (input._carrier == 0).all(-1)  # where the gradient is 0, and not NaN
    return input.real.masked_fill(is_zero, 1).hypot(input.imag).masked_fill(is_zero, 0)


@offers()
def angle(input: ComplexTensor) -> Tensor:
    return input.imag.atan2(input.real)


@offers()
def div(input: Any, other: Any) -> ComplexTensor:
    if isinstance(other, ComplexTensor):
        size = absolute(other)  # dividing by it twice keeps its square from overflowing
        return div(mul(input, conj(div(other, size))), size)
    if isinstance(other, builtins.complex):
        return mul(input, 1 / other)
    return _joined(*[part / other for part in _parts(input)])


@offers()
def exp(input: ComplexTensor) -> ComplexTensor:
    return polar(input.real.exp(), input.imag)


@offers()
def log(input: ComplexTensor) -> ComplexTensor:
    return _joined(absolute(input).log(), angle(input))


@offers()
def pow(input: Any, exponent: Any) -> ComplexTensor:
    if isinstance(exponent, int) and 2 <= exponent <= 4:
        return mul(input, input if exponent == 2 else pow(input, exponent - 1))
    if isinstance(exponent, (int, float)):
        return polar(absolute(input) ** exponent, angle(input) * exponent)
    if isinstance(input, Tensor):
        return exp(mul(log(_joined(*_parts(input))), exponent))
    return exp(mul(exponent, builtins.complex(np.log(builtins.complex(input)))))


offers("sqrt")(lambda input: pow(input, 0.5))
offers("square")(lambda input: mul(input, input))


@offers("eq", "__eq__")
def eq(input: Any, other: Any) -> Tensor:
    real, imag = (a == b for a, b in zip(_parts(input), _parts(other)))
    return real & imag


offers("ne", "__ne__")(lambda input, other: ~eq(input, other))


@offers()
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    is_near = absolute(sub(input, other)) <= atol + rtol * other.abs()
    return bool((is_near | eq(input, other)).all())


def _offer_arithmetic(operator: str, name: str) -> None:
    function = ComplexTensor.function(name)
    ComplexTensor.offer_operator(operator, function)
    offers(f"__i{operator}__", f"{name}_")(lambda z, other: z.copy_(function(z.clone(), other)))


for _name in ("add", "sub", "mul", "pow"):
    _offer_arithmetic(_name, _name)
_offer_arithmetic("truediv", "div")
ComplexTensor.offer_operator("matmul", ComplexTensor.function("matmul"))
