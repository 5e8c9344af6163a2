"""The Map family: formulas over strided views."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from tensorweb.backends.webgl.addressing import locate
from tensorweb.backends.webgl.routine import Routine, Scalars
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import per_texel
from tensorweb.backends.webgl.views import View, counter
from tensorweb.backends.webgl.writes import insert, whole
from tensorweb.core import dtypes
from tensorweb.core.shapes import Shape
from tensorweb.formula.expression import Expr, leaves, operand, position, substitute, walk


def emit_map(
    routine: Routine,
    formulas: Sequence[Expr],
    outputs: Sequence[View],
    inputs: Sequence[View],
    scalars: Scalars = (),
) -> None:
    if len(outputs) == 1 and formulas[0].op == "operand" and not outputs[0].is_whole:
        insert(routine, outputs[0], inputs[formulas[0].value])
        return
    formulas, inputs = with_position(formulas, inputs, outputs[0].shape)
    groups = _groups(routine, formulas, outputs)
    # A later draw must not see what an earlier one wrote over an input.
    with whole(routine, outputs, defer=len(groups) > 1) as drawn:
        for group in groups:
            chosen = [formulas[number] for number in group]
            _draw(routine, chosen, [drawn[number] for number in group], inputs, scalars)


def computed(
    routine: Routine,
    formula: Expr,
    inputs: Sequence[View],
    scalars: Scalars = (),
    order: Sequence[int] | None = None,
) -> View:
    """A formula's values in a new temporary."""
    result = routine.scratch(formula.dtype, inputs[0].shape, order)
    emit_map(routine, [formula], [result], inputs, scalars)
    return result


def copied(routine: Routine, view: View) -> View:
    """A contiguous copy in a new temporary."""
    return computed(routine, operand(0, view.dtype), [view])


@lru_cache(maxsize=1024)
def operands_of(*formulas: Expr) -> tuple[int, ...]:
    """The numbers of the operands that formulas read."""
    return tuple(dict.fromkeys(leaf.value for leaf in leaves("operand", *formulas)))


def with_position(
    formulas: Sequence[Expr], inputs: Sequence[View], shape: Shape
) -> tuple[list[Expr], list[View]]:
    """The same, where the position is one more operand."""
    rewritten = [_position_as_operand(formula, len(inputs)) for formula in formulas]
    return rewritten, [*inputs, counter(shape)]


@lru_cache(maxsize=1024)
def _position_as_operand(formula: Expr, number: int) -> Expr:
    return substitute(formula, {position(): operand(number, dtypes.int32)})


def _groups(routine: Routine, formulas: Sequence[Expr], outputs: Sequence[View]) -> list[list[int]]:
    """The numbers of the outputs, in groups that one draw can fill."""
    limits = routine.limits
    groups: list[list[int]] = []
    for number, output in enumerate(outputs):
        for group in groups:
            other = outputs[group[0]]
            if (
                len(group) < limits.draw_buffers
                and per_texel(output.dtype) == per_texel(other.dtype)
                and _walk_of(output) == _walk_of(other)
                and len(operands_of(*[formulas[n] for n in (*group, number)])) <= limits.samplers
            ):
                group.append(number)
                break
        else:
            groups.append([number])
    return groups


def _walk_of(view: View) -> list[int]:
    return [axis for axis in view.order if view.shape[axis] > 1]


def _draw(
    routine: Routine,
    formulas: list[Expr],
    outputs: Sequence[View],
    inputs: Sequence[View],
    scalars: Scalars,
) -> None:
    order, samplers = outputs[0].order, routine.limits.samplers
    while len(numbers := operands_of(*formulas)) > samplers:
        (formula,) = formulas
        part = _largest_part(formula, samplers)
        formulas = [substitute(formula, {part: operand(len(inputs), part.dtype)})]
        inputs = [*inputs, computed(routine, part, inputs, scalars, order)]
    shader = Shader(routine, [output.memory for output in outputs], scalars)
    readers = locate(shader, [inputs[number].along(order) for number in numbers])
    operands = {number: reader.load() for number, reader in zip(numbers, readers, strict=True)}
    for target, value in enumerate(shader.evaluate(formulas, operands)):
        shader.store(target, value)
    shader.draw(fetches=4 * len(numbers))


def _largest_part(formula: Expr, samplers: int) -> Expr:
    """The part of a formula that reads the most operands, of those that one draw can compute."""
    reads: dict[Expr, frozenset[int]] = {}
    for expr in walk(formula):
        own = frozenset([expr.value] if expr.op == "operand" else [])
        reads[expr] = own.union(*[reads[arg] for arg in expr.args])
    fitting = [expr for expr in reversed(reads) if len(reads[expr]) <= samplers]
    return max(fitting, key=lambda expr: len(reads[expr]))
