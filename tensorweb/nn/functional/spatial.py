"""What the functions that come in one, two and three dimensions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.backends.kernels import Window
from tensorweb.core.layout import Layout


def named(rank: int) -> Callable[[Any], Any]:
    """Give a function its public name for `rank` spatial axes, such as `conv2d` for `conv`."""

    def rename(function: Any) -> Any:
        function.__name__ = function.__qualname__ = f"{function.__name__}{rank}d"
        return function

    return rename


def covered(window: Window, positions: Sequence[int]) -> list[int]:
    """The size of the smallest image in which a window has so many positions."""
    return [reach - 2 * padding for reach, padding in zip(window.extent(positions), window.padding)]


def check_batched(name: str, input: Layout, rank: int) -> None:
    if input.rank != rank + 2:
        raise RuntimeError(
            f"Expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input to {name}, "
            f"but got input of size: {list(input.shape)}"
        )
