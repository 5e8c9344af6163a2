"""How a function becomes an operator.

Its positional parameters are the operator's inputs, and its keyword parameters are the attributes.
What older opsets gave as an attribute and newer ones as an input is one positional parameter.
A function may also ask for `device`, `opset` and `outputs`, the number of results that are wanted.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any, Literal, NamedTuple, TypeVar

NEWEST_OPSET = 29

# Imported in this order until an operator is found, so a common model loads only the first few.
FAMILIES = (
    "elementwise",
    "shapes",
    "products",
    "convolution",
    "normalization",
    "indexing",
    "reductions",
    "attention",
    "quantized",
    "integer_products",
    "resizing",
    "sampling",
    "control",
    "recurrent",
    "selection",
    "generators",
    "losses",
    "signal",
    "packing",
    "microsoft_fused",
    "microsoft_attention",
    "microsoft_blocks",
    "microsoft_quantized",
)

Definition = TypeVar("Definition", bound=Callable[..., Any])
Ints = list[int] | tuple[int, ...]

# pure       its results follow from its inputs, and their shapes from the inputs' shapes
# measure    it takes its input's shape (a sequence's length), and gives a numpy array
# unfolded   it runs on the device every time: it is random, or makes a sequence
# dynamic    it reads its inputs on the host
# control    it runs subgraphs, and takes its inputs as they are, Known or not
Kind = Literal["pure", "measure", "unfolded", "dynamic", "control"]


class Operator(NamedTuple):
    function: Callable[..., Any]
    kind: Kind
    inputs: tuple[str, ...]
    required: tuple[str, ...]  # the parameters without a default
    variadic: bool
    keywords: tuple[str, ...]
    reads: tuple[str, ...]
    operands: tuple[str, ...]
    omits: tuple[int, ...]
    choices: dict[str, Collection[Any]]


_OPERATORS: dict[str, Operator] = {}
_VARIADIC_FLAG = 4  # inspect.CO_VARARGS, without that module's import time


def operator(
    names: str,
    kind: Kind = "pure",
    reads: str = "",
    operands: str = "",
    others: tuple[str, ...] = (),
    omits: tuple[int, ...] = (),
    **choices: Collection[Any],
) -> Callable[[Definition], Definition]:
    """Register a function under one or more names. Lists of names are separated by spaces.

    The inputs in `reads` arrive as Python numbers or lists. Those in `operands` arrive as a number
    where one is known, and else as a tensor. `others` are the attributes that a `**` parameter
    takes, and `choices` gives the values that attributes may have. `omits` numbers the results
    that the function does not compute, which a model therefore must not use.
    """

    def register(function: Definition) -> Definition:
        code = function.__code__
        inputs = code.co_varnames[: code.co_argcount]
        keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        required = inputs[: len(inputs) - len(function.__defaults__ or ())]
        # An input before a required one has no default, so its type says if it may be omitted.
        required = tuple(
            key for key in required if "| None" not in function.__annotations__.get(key, "")
        )
        required += tuple(key for key in keywords if key not in (function.__kwdefaults__ or ()))
        variadic = bool(code.co_flags & _VARIADIC_FLAG)
        signature = inputs, required, variadic, keywords + others
        roles = tuple(reads.split()), tuple(operands.split())
        entry = Operator(function, kind, *signature, *roles, omits, choices)
        _OPERATORS.update(dict.fromkeys(names.split(), entry))
        return function

    return register


def find(name: str) -> Operator | None:
    for family in FAMILIES:
        if name in _OPERATORS:
            break
        import_module(f"tensorweb.onnx.operators.{family}")
    return _OPERATORS.get(name)


def get(name: str) -> Operator:
    """An operator that is known to exist."""
    return _OPERATORS.get(name) or find(name) or _OPERATORS[name]


def listed(numbers: Any) -> Any:
    """An input that should be a list, and that exporters sometimes give as a scalar."""
    return [numbers] if isinstance(numbers, int) else numbers


def single(numbers: Any) -> Any:
    """The number in an input that should be a scalar, and that exporters often wrap in a list."""
    while isinstance(numbers, (list, tuple)):
        (numbers,) = numbers
    return numbers
