"""Sums of products in Einstein's notation, as a series of matrix products. Imported on first use.

Each axis has a label. The operands are joined two at a time, and the next pair is always the one
whose product is smallest, so that no temporary is larger than the equation needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from math import prod
from typing import Any

from tensorweb.core.shapes import Shape
from tensorweb.ops.axes import listed_tensors
from tensorweb.ops.matmul import product
from tensorweb.ops.registry import publish
from tensorweb.tensor import Tensor

Labels = str  # one character for each axis
Term = tuple[Tensor, Labels]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_UNNAMED = "".join(map(chr, range(0x100, 0x120)))  # for the axes under an ellipsis


def _spelled_out(subscripts: str, spare: int) -> Labels:
    """Subscripts with a label for each of the `spare` axes that an ellipsis covers."""
    labels = subscripts.replace("...", _UNNAMED[len(_UNNAMED) - spare :], 1)
    if not set(subscripts.replace("...", "", 1)) <= set(_LETTERS):
        raise RuntimeError(f"einsum(): '{subscripts}' may hold only letters and one ellipsis")
    return labels


def _parse(equation: str, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(shapes):
        raise RuntimeError(f"einsum(): '{equation}' does not fit {len(shapes)} operands")
    inputs = []
    for subscripts, shape in zip(left.split(","), shapes):
        inputs.append(_spelled_out(subscripts, max(len(shape) - len(subscripts) + 3, 0)))
        if len(inputs[-1]) != len(shape):
            raise RuntimeError(
                f"einsum(): the subscripts '{subscripts}' do not match the number of dimensions "
                f"of an operand of shape {list(shape)}"
            )
    counts = Counter("".join(inputs))
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    output = _spelled_out(right, sum(label in _UNNAMED for label in counts))
    if len(set(output)) != len(output) or not set(output) <= set(counts):
        raise RuntimeError(f"einsum(): each of '{right}' must appear once there, and in an input")
    return inputs, output


def _sizes(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes):
        for label, size in zip(labels, shape):
            known = sizes.get(label, 1)
            if size != shape[labels.index(label)] or (1 != size != known != 1):
                raise RuntimeError(
                    f"einsum(): the sizes of one subscript do not broadcast in the shapes "
                    f"{[list(shape) for shape in shapes]}"
                )
            sizes[label] = known if size == 1 else size
    return sizes


class _Plan:
    """The labels of an equation, and the order in which to join its operands.

    Axes of size 1 are left out until the end, which is all that broadcasting takes.
    """

    def __init__(self, equation: str, *shapes: Shape) -> None:
        inputs, output = _parse(equation, shapes)
        self.sizes = _sizes(inputs, shapes)
        self.shape = [self.sizes[label] for label in output]
        self.output = "".join(label for label in output if self.sizes[label] != 1)
        self.inputs = [
            "".join(label for label, size in zip(labels, shape) if size != 1)
            for labels, shape in zip(inputs, shapes)
        ]
        # For each join: the numbers of two terms, and the labels of the term that they become.
        self.joins: list[tuple[int, int, Labels]] = []
        waiting = dict(enumerate(self.inputs))
        while len(waiting) > 1:
            choices = [(a, b, self._kept(waiting, a, b)) for a, b in combinations(waiting, 2)]
            first, second, kept = min(choices, key=lambda choice: self.count(choice[2]))
            del waiting[first], waiting[second]
            waiting[len(inputs) + len(self.joins)] = kept
            self.joins.append((first, second, kept))

    def _kept(self, waiting: dict[int, Labels], *pair: int) -> Labels:
        """The labels of a pair that the output or another term still needs."""
        needed = self.output + "".join(waiting[other] for other in waiting if other not in pair)
        own = waiting[pair[0]] + waiting[pair[1]]
        return "".join(label for label in dict.fromkeys(needed) if label in own)

    def count(self, labels: Labels) -> int:
        return prod(self.sizes[label] for label in labels)


_plan = lru_cache(maxsize=256)(_Plan)


def _on_diagonals(tensor: Tensor, labels: Labels) -> Term:
    """An operand with one axis for each of its labels."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            tensor = tensor.diagonal(0, first, labels.index(label, first + 1))
            labels = labels.replace(label, "", 2) + label
    return tensor, labels


def _arranged(term: Term, wanted: Labels) -> Tensor:
    """A term with the wanted axes in order: others are summed, and missing ones have size 1."""
    tensor, labels = term
    summed = [axis for axis, label in enumerate(labels) if label not in wanted]
    if summed:
        tensor = tensor.sum(summed)
        labels = "".join(label for label in labels if label in wanted)
    if labels == wanted:
        return tensor
    tensor = tensor.permute([labels.index(label) for label in wanted if label in labels])
    if len(labels) == len(wanted):
        return tensor
    return tensor[tuple(slice(None) if label in labels else None for label in wanted)]


def _join(plan: _Plan, left: Term, right: Term, kept: Labels) -> Term:
    inner = "".join(label for label in left[1] if label in right[1] and label not in kept)
    if not inner:
        return _arranged(left, kept) * _arranged(right, kept), kept
    batch = "".join(label for label in kept if label in left[1] and label in right[1])
    rows = "".join(label for label in kept if label not in right[1])
    columns = "".join(label for label in kept if label not in left[1])
    if rows and columns and kept.index(columns[-1]) < kept.index(rows[0]):
        left, right, rows, columns = right, left, columns, rows  # gives a contiguous result
    outer, depth = [plan.sizes[label] for label in batch], plan.count(inner)
    a = _arranged(left, batch + rows + inner).reshape(*outer, plan.count(rows), depth)
    b = _arranged(right, batch + inner + columns).reshape(*outer, depth, plan.count(columns))
    labels = batch + rows + columns
    return product(a, b).view([plan.sizes[label] for label in labels]), labels


def _equation_of(arguments: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    """The equation and operands of a call such as `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def spelled(numbers: Sequence[Any]) -> str:
        if not all(number is ... or 0 <= number < len(_LETTERS) for number in numbers):
            raise ValueError(f"einsum(): subscripts must be in the range [0, {len(_LETTERS)})")
        return "".join("..." if number is ... else _LETTERS[number] for number in numbers)

    output = f"->{spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelled, arguments[1::2])) + output, arguments[:-1:2]


@publish(method=False)
def einsum(*arguments: Any) -> Tensor:
    """`einsum("bij,bjk->bik", a, b)`, with PyTorch's ellipses, broadcasting and list form."""
    if len(arguments) < 2:
        raise ValueError("einsum(): must specify the equation string and at least one operand")
    if isinstance(arguments[0], str):
        equation, operands = arguments[0], listed_tensors(arguments[1:])
    else:
        equation, operands = _equation_of(arguments)
    plan = _plan(equation, *[operand.shape for operand in operands])
    terms = {
        number: _on_diagonals(operand.squeeze(), labels)
        for number, (operand, labels) in enumerate(zip(operands, plan.inputs))
    }
    for number, (first, second, kept) in enumerate(plan.joins, len(operands)):
        terms[number] = _join(plan, terms.pop(first), terms.pop(second), kept)
    (last,) = terms.values()
    return _arranged(last, plan.output).view(plan.shape)
