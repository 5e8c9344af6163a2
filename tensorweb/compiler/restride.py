"""Following a view from one arrangement of some values to another.

Fusion and the choice of layouts both come down to this. Two views of one shape correspond, element
by element. Given a third view into the first, which view into the second shows the same elements?
"""

from __future__ import annotations

from functools import lru_cache

from tensorweb.compiler.graph import View
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import merge_axes


def follow(view: View, old: View, new: View) -> View | None:
    """The counterpart in `new` of a view into the dense `old`, or None if strides cannot say it."""
    found = _follow(view.layout, view.offset - old.offset, old.layout, new.layout)
    return None if found is None else View(new.memory, found[0], new.offset + found[1])


@lru_cache(maxsize=4096)
def _follow(view: Layout, start: int, old: Layout, new: Layout) -> tuple[Layout, int] | None:
    order = old.order
    sizes, (old_steps, new_steps) = merge_axes(
        old.permuted(order).shape, old.permuted(order).strides, new.permuted(order).strides
    )
    if not 0 <= start < old.size:
        return None

    # A place in `old` is a number with one digit for each axis. The view's strides carry over as
    # long as walking along them never carries from one digit into the next.
    def digits(distance: int) -> list[int]:
        return [distance // step % size for step, size in zip(old_steps, sizes, strict=True)]

    def in_new(distance: int) -> int:
        return sum(digit * step for digit, step in zip(digits(distance), new_steps, strict=True))

    lowest, highest = digits(start), digits(start)
    strides = []
    for length, stride in zip(view.shape, view.strides, strict=True):
        if length == 1:
            strides.append(0)
            continue
        if abs(stride) >= old.size:
            return None
        sign, bound = (-1, lowest) if stride < 0 else (1, highest)
        for axis, digit in enumerate(digits(abs(stride))):
            bound[axis] += sign * digit * (length - 1)
        strides.append(sign * in_new(abs(stride)))
    if any(low < 0 or high >= size for low, high, size in zip(lowest, highest, sizes, strict=True)):
        return None
    # An axis of size 1 may have any stride, but 0 can mean that it repeats. The others get the one
    # that they would have in a dense view.
    for axis in reversed(range(view.rank)):
        if view.shape[axis] == 1 and view.strides[axis]:
            inner = zip(strides[axis + 1 :], view.shape[axis + 1 :], strict=True)
            strides[axis] = max((abs(step) * size for step, size in inner), default=1) or 1
    return new.restrided(view.shape, strides), in_new(start)
