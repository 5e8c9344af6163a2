"""Getting factors ready to be read by whole texels. Tiles can read any strides, but slowly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from tensorweb.backends import dispatch
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.maps import computed
from tensorweb.backends.webgl.products.merging import Results
from tensorweb.backends.webgl.routine import Emitter, Routine, Scalars
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import dense_strides, round_up
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import operand

# Given a kernel with two factors, where its sums go, and the factors.
ProductEmitter = Callable[[Routine, Any, Results, View, View], None]


def fits(size: int, limits: Limits) -> bool:
    """Whether one texture holds so many floats."""
    return size <= 4 * limits.texture_size**2


def is_aligned(view: View | Layout, axis: int, offset: int = 0) -> bool:
    """Whether each texel holds four neighbours along an axis."""
    others = [step for a, step in enumerate(view.strides) if a != axis and view.shape[a] > 1]
    return view.strides[axis] == 1 and not any(step % 4 for step in (offset, *others))


def _aligned_form(view: View | Layout, axis: int) -> tuple[list[int], list[int]]:
    """The shape and order of an aligned copy, which has nothing twice and whole texels."""
    shape = [size if step else 1 for size, step in zip(view.shape, view.strides, strict=True)]
    shape[axis] = round_up(shape[axis], 4)
    return shape, [*[each for each in view.order if each != axis], axis]


def aligned(routine: Routine, view: View, *axes: int) -> View:
    """The view, or a copy of it, with texels along one of these axes."""
    axes = tuple(axis for axis in axes if view.shape[axis] > 2 and view.strides[axis])
    if not axes or any(is_aligned(view, axis, view.offset) for axis in axes):
        return view
    shape, order = _aligned_form(view, min(axes, key=lambda axis: abs(view.strides[axis])))
    if not fits(prod(shape), routine.limits):
        return view
    # What is copied from past the end of the axis never reaches a result.
    source = view.restrided(shape, view.strides)
    return computed(routine, operand(0, view.dtype), [source], order=order).spread(view.shape)


class Ready(NamedTuple):
    """A kernel whose second factor a recipe has already dealt with."""

    emit: ProductEmitter
    kernel: Any


def plan_ready(ready: Ready, *unused: Any) -> Emitter:
    def emit(
        routine: Routine, outputs: Sequence[View], inputs: Sequence[View], scalars: Scalars
    ) -> None:
        results = Results(ready.kernel.tail, [*outputs, *inputs[2:]], scalars)
        ready.emit(routine, ready.kernel, results, *inputs[:2])

    return emit


def with_weights(kernel: Any, inputs: Layouts, prepare: Callable[[Array], Array]) -> Recipe:
    """Run a kernel on what `prepare` makes of its second factor."""
    further = len(inputs) - 2

    def steps(output: Array, first: Array, weights: Array, *rest: Any) -> None:
        dispatch.run(kernel, [output], [first, prepare(weights), *rest[:further]], rest[further:])

    return Recipe(steps)


def aligner(layout: Layout, axis: int, limits: Limits) -> Callable[[Array], Array] | None:
    """What gives an aligned copy that lasts until the weights are written, if one can be made."""
    shape, order = _aligned_form(layout, axis)
    if not (layout.strides[axis] and fits(prod(shape), limits)):
        return None
    distinct = layout.restrided(tuple(map(min, shape, layout.shape)), layout.strides)
    target = layout.restrided(distinct.shape, dense_strides(shape, order))
    repeated = target.broadcast(layout.shape)

    def align(weights: Array) -> Array:
        source = view_of(weights._storage, distinct, weights._offset)
        copy = dispatch.derived(source, target, lambda: dispatch.copy_as(source, target))
        return view_of(copy._storage, repeated)

    return align
