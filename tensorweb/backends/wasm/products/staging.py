"""The copies that come before a product: packed, padded, widened or turned.

Each function plans its copy once, and gives a `Staged` that a recipe calls with the source.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Recipe
from tensorweb.backends.wasm.launch import planned
from tensorweb.backends.wasm.products.tiles import panel_width
from tensorweb.core.layout import Layout, layout_of
from tensorweb.core.shapes import dense_strides
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import Expr, cast, operand


class Staged(NamedTuple):
    """The layout in which a kernel gets an operand, and what makes it from the given one."""

    layout: Layout
    make: Callable[..., Array]

    def seen_as(self, layout: Layout) -> Staged:
        return Staged(layout, self.make)

    def kept(self, key: Hashable) -> Staged:
        """The same, but made again only when the source has been written."""
        make = self.make
        return Staged(self.layout, lambda array: dispatch.derived(array, key, lambda: make(array)))


def as_given(layout: Layout, shift: int = 0) -> Staged:
    if not shift:
        return Staged(layout, lambda array: array)
    return Staged(layout, lambda array: view_of(array._storage, layout, array._offset + shift))


def recipe(
    kernel: object, output: Layout, main: Sequence[Staged], further: Sequence[Layout]
) -> Recipe:
    """Stage a kernel's main inputs, and then launch it."""
    plan = planned(kernel, (output,), (*[each.layout for each in main], *further))

    def steps(output: Array, *operands: Any) -> None:
        staged = [each.make(array) for each, array in zip(main, operands)]
        dispatch.launch(plan, output, *staged, *operands[len(main) :])

    return Recipe(steps)


def summed_product(
    axes: Iterable[int],
    tail: Expr,
    output: Layout,
    main: Sequence[Staged],
    further: Sequence[Layout],
) -> Recipe:
    """A product of two factors of one shape as a Reduce, for shapes that would not fill a tile."""
    first, second = (operand(number, each.layout.dtype) for number, each in enumerate(main))
    return recipe(
        kernels.Reduce("sum", tuple(axes), 2, first * second, tail), output, main, further
    )


def widened(layout: Layout, shape: Sequence[int], order: Sequence[int] | None = None) -> Layout:
    """A dense layout in the dtype that another computes in."""
    strides = dense_strides(shape, order)
    return layout_of(layout.device, layout.dtype.compute, tuple(shape), strides)


class Part(NamedTuple):
    """Some of a copy: a view of the target, and of the source unless the view gets zeros."""

    target: Layout
    target_shift: int = 0
    source: Layout | None = None
    source_shift: int = 0


def assembled(layout: Layout, *parts: Part, addend: int = 0) -> Staged:
    """A new array, written part by part. The `addend` is added to whatever is copied."""
    steps = []
    for part in parts:
        sources = (part.source,) if part.source else ()
        value = operand(0, part.source.dtype) if part.source else 0
        kernel = kernels.Map((cast(value + addend if addend and sources else value, layout.dtype),))
        if part.target.size:
            steps.append((planned(kernel, (part.target,), sources), *part))

    def make(array: Array) -> Array:
        result = dispatch.allocate(layout)
        for plan, target, target_shift, source, source_shift in steps:
            views = [view_of(result._storage, target, target_shift)]
            if source:
                views.append(view_of(array._storage, source, array._offset + source_shift))
            dispatch.launch(plan, *views)
        return result

    return Staged(layout, make)


def transposed(layout: Layout) -> Layout:
    return layout.permuted([*range(layout.rank - 2), -1, -2])


def distinct(layout: Layout, batch_rank: int) -> Layout:
    """A factor without the repeats along its batch axes."""
    batch = [size if step else 1 for size, step in zip(layout.shape, layout.strides[:batch_rank])]
    return layout.restrided((*batch, *layout.shape[batch_rank:]), layout.strides)


def copied(layout: Layout, order: Sequence[int] | None = None, batch_rank: int = 0) -> Staged:
    """A widened, dense copy with its axes in some order. Repeats along a batch stay repeats."""
    source = distinct(layout, batch_rank)
    target = widened(layout, source.shape, order)
    return assembled(target, Part(target, 0, source)).seen_as(target.broadcast(layout.shape))


def packed(layout: Layout, batch_rank: int, width: int = 0, keep: bool = False) -> Staged:
    """`[*batch, *depth, N]` as the panels `[*batch, panels, K, width]`, by default for tiles."""
    source, width = distinct(layout, batch_rank), width or panel_width(layout.dtype)
    batch, (*depth, columns) = source.shape[:batch_rank], source.shape[batch_rank:]
    whole, rest = divmod(columns, width)
    target = widened(layout, (*batch, whole + (rest > 0), *depth, width))
    panel_strides = list(source.strides)
    panel_strides.insert(batch_rank, width * source.strides[-1])

    def part(first: int, count: int, used: int) -> Part:
        shape = (*batch, count, *depth, used)
        return Part(
            target.restrided(shape, target.strides),
            first * target.strides[batch_rank],
            source.restrided(shape, panel_strides),
            first * panel_strides[batch_rank],
        )

    parts = [part(0, whole, width)]
    if rest:
        # The spare columns are never stored, but leftover subnormals in them would be slow.
        parts += [part(whole, 1, width)._replace(source=None), part(whole, 1, rest)]
    panels = target.shape[batch_rank], target.strides[batch_rank] // width, width
    flat = target.restrided((*batch, *panels)).broadcast((*layout.shape[:batch_rank], *panels))
    staged = assembled(target, *parts).seen_as(flat)
    return staged.kept((layout, target)) if keep else staged
