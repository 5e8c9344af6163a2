"""Formulas as GLSL functions, which compute four elements at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tensorweb.backends.webgl.textures import format_of
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.formula.expression import Expr, leaves, walk
from tensorweb.formula.function import expand

_ARITHMETIC = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "abs": "abs({0})",
    "lt": "lessThan({0}, {1})",
    "le": "lessThanEqual({0}, {1})",
    "eq": "equal({0}, {1})",
    "ne": "not(equal({0}, {1}))",
    "where": "choose({0}, {1}, {2})",
}
_FLOAT = _ARITHMETIC | {
    "lt": "opaque(lessThan({0}, {1}))",
    "le": "opaque(lessThanEqual({0}, {1}))",
    "muladd": "{0} * {1} + {2}",
    "div": "divide({0}, {1})",
    "minimum": "least({0}, {1})",
    "maximum": "greatest({0}, {1})",
    "sqrt": "square_root({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "trunc": "trunc({0})",
    "round": "roundEven({0})",
    "quick_exp": "quick_exp({0})",
}
_UNDOES = {"add": "sub", "sub": "add", "mul": "div", "div": "mul"}
_INTEGER = _ARITHMETIC | {
    "div": "quotient({0}, {1})",
    "rem": "remainder({0}, {1})",
    "minimum": "min({0}, {1})",
    "maximum": "max({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
}
_BOOLEAN = {
    "eq": "equal({0}, {1})",
    "ne": "notEqual({0}, {1})",
    "and": "bvec4(ivec4({0}) & ivec4({1}))",
    "or": "bvec4(ivec4({0}) | ivec4({1}))",
    "xor": "notEqual({0}, {1})",
    "not": "not({0})",
    "where": "bvec4(choose({0}, ivec4({1}), ivec4({2})))",
}


def _long_primitives(sign: str) -> dict[str, str]:
    signless = ("add", "sub", "mul", "and", "or", "xor", "shl", "eq")
    less, divide = f"long_lt{sign}", f"long_div{sign}({{0}}, {{1}})"
    return {
        **{op: f"long_{op}({{0}}, {{1}})" for op in signless},
        "neg": "long_neg({0})",
        "not": "long_not({0})",
        "abs": "long_abs_signed({0})" if sign else "{0}",
        "shr": f"long_shr{sign}({{0}}, {{1}})",
        "div": divide,
        "rem": f"long_rest({{0}}, {{1}}, {divide})",
        "lt": less + "({0}, {1})",
        "le": f"not({less}({{1}}, {{0}}))",
        "ne": "not(long_eq({0}, {1}))",
        "minimum": f"long_where({less}({{0}}, {{1}}), {{0}}, {{1}})",
        "maximum": f"long_where({less}({{0}}, {{1}}), {{1}}, {{0}})",
        "where": "long_where({0}, {1}, {2})",
    }


_PRIMITIVES = {
    dtypes.float32: _FLOAT,
    dtypes.int32: _INTEGER,
    dtypes.uint32: _INTEGER | {"abs": "{0}", "neg": "0u - {0}"},
    dtypes.bool_: _BOOLEAN,
    dtypes.int64: _long_primitives("_signed"),
    dtypes.uint64: _long_primitives(""),
}
_TYPES = {dtypes.float32: "vec4", dtypes.int32: "ivec4", dtypes.uint32: "uvec4"}


def type_of(dtype: DType) -> str:
    """The GLSL type of four elements. Narrow ones are held, exactly, in their compute type."""
    format_of(dtype)  # refuses float64
    return "bvec4" if dtype is dtypes.bool_ else _TYPES.get(dtype.compute, "Long")


def float_bits(value: Number) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.uint32))


def from_words(words: Sequence[str], dtype: DType) -> str:
    """Four copies of the value whose bits are in one integer, or two for a 64-bit value."""
    if dtype.itemsize == 8:
        return "Long(uvec4({}), uvec4({}))".format(*words)
    if dtype.is_floating_point:
        return f"vec4(intBitsToFloat(int({words[0]})))"
    return f"{type_of(dtype)}({words[0]})"


def literal(value: Number, dtype: DType) -> str:
    if not dtype.is_floating_point:
        return from_words([f"{int(value) >> at & 0xFFFFFFFF:#x}u" for at in (0, 32)], dtype)
    bits = float_bits(value)
    if bits == 0:
        return "opaque_zero"
    is_ordinary = 0 < (bits >> 23 & 255) < 255
    return f"vec4({float(value)!r})" if is_ordinary else from_words([f"{bits:#x}u"], dtype)


def _cast(value: str, source: DType, target: DType) -> str:
    kind, wanted = type_of(source), type_of(target)
    if target is dtypes.bool_:
        if kind == "Long":
            return f"bvec4({value}.low | {value}.high)"
        return f"bvec4(magnitude_bits({value}))" if kind == "vec4" else f"bvec4({value})"
    if kind == wanted:
        pass
    elif wanted == "Long":
        widen = {"vec4": "long_from_float({})", "ivec4": "long_from_int({})"}
        value = widen.get(kind, "Long(uvec4({}), uvec4(0))").format(value)
    elif kind == "Long" and wanted == "vec4":
        value = f"long_to_float{'_signed' * source.is_signed}({value})"
    elif kind == "vec4" and wanted == "uvec4":
        value = f"float_to_unsigned({value})"
    elif kind == "uvec4" and wanted == "vec4":
        value = f"unsigned_to_float({value})"
    else:
        value = f"{wanted}({value}{'.low' * (kind == 'Long')})"
    return _narrowed(value, target)


def _narrowed(value: str, dtype: DType) -> str:
    """A value of the compute type, rounded or wrapped to what `dtype` can hold."""
    if dtype.itemsize >= 4:
        return value
    if dtype.is_floating_point:
        return f"round_to_half({value})"
    mask = (1 << 8 * dtype.itemsize) - 1
    half = mask // 2 + 1
    return f"(({value} + {half}) & {mask}) - {half}" if dtype.is_signed else f"{value} & {mask}"


def _bitcast(value: str, source: DType, target: DType) -> str:
    if source is dtypes.float16:
        return _narrowed(f"half_to_bits({value})", target)
    if target is dtypes.float16:
        return f"half_from_bits({value})"
    if source is dtypes.float32:
        return f"{type_of(target)}(floatBitsToInt({value}))"
    if target is dtypes.float32:
        return f"intBitsToFloat(ivec4({value}))"
    return _cast(value, source, target)


def _source(expr: Expr, args: list[str]) -> str:
    if expr.op == "constant":
        return literal(expr.value, expr.dtype)
    given = expr.args[-1].dtype
    if expr.op in ("cast", "bitcast"):
        return (_cast if expr.op == "cast" else _bitcast)(args[0], given, expr.dtype)
    if given is dtypes.float32 and expr.op in ("eq", "ne") and args[0] == args[1]:
        return f"is_nan({args[0]})" if expr.op == "ne" else f"not(is_nan({args[0]}))"
    if given is dtypes.float32 and expr.op in _UNDOES:
        # Compilers make `a` of `(a - b) + b` and `a * b / b`, even if `b` is infinite or zero.
        args = [
            f"({name} - opaque_zero)" if arg.op == _UNDOES[expr.op] and other in arg.args else name
            for name, arg, other in zip(args, expr.args, reversed(expr.args), strict=True)
        ]
    return _PRIMITIVES[given][expr.op].format(*args)


class Definition(NamedTuple):
    """A GLSL function. It returns the first formula, and gives the others in `out` parameters."""

    returns: str
    rest: str  # what follows its name
    parameters: tuple[Expr, ...]  # operands, then scalars


@lru_cache(maxsize=1024)
def define(*formulas: Expr) -> Definition:
    roots = [expand(formula, native=_FLOAT) for formula in formulas]
    parameters = (*leaves("operand", *roots), *leaves("scalar", *roots))
    names = {leaf: f"x{number}" for number, leaf in enumerate(parameters)}
    declared = [f"{type_of(leaf.dtype)} {name}" for leaf, name in names.items()]
    lines = []
    for expr in walk(*roots):
        if expr not in names:
            kind, name = type_of(expr.dtype), f"v{len(names)}"
            lines.append(f"{kind} {name} = {_source(expr, [names[arg] for arg in expr.args])};")
            names[expr] = name
    for number, root in enumerate(roots[1:]):
        declared.append(f"out {type_of(root.dtype)} y{number}")
        lines.append(f"y{number} = {names[root]};")
    body = "\n".join([*lines, f"return {names[roots[0]]};"])
    return Definition(
        type_of(roots[0].dtype), f"({', '.join(declared)}) {{\n{body}\n}}", parameters
    )
