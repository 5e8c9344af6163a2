"""A list of draws that the bridge runs in one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from tensorweb.backends.webgl.context import STATUS_HANDLE, Context
from tensorweb.backends.webgl.textures import Extent, extent_of
from tensorweb.backends.webgl.views import Argument, Block, View
from tensorweb.core import dtypes
from tensorweb.core.dtypes import DType, Number
from tensorweb.core.shapes import Shape, dense_strides

Scalars = Sequence[Number | Argument]

# Adds a kernel's draws to a routine, given its outputs, inputs and scalars.
Emitter = Callable[["Routine", Sequence[View], Sequence[View], Scalars], None]

# Takes the handles of the external blocks, and the arguments.
Run = Callable[[Sequence[int], Sequence[Number]], None]


def word_of(value: Number, dtype: DType, word: int) -> Number:
    """One 32-bit part of a scalar. Only 64-bit integers have two."""
    if dtype is dtypes.float32:
        return float(value)
    value = dtype.convert(value)
    return value if dtype.is_floating_point else int(value) >> 32 * word & 0xFFFFFFFF


class Routine:
    """Its first blocks are storages that come with each run. Each of the others is temporary, and
    holds a texture only from the first command that touches it to the last.
    """

    def __init__(self, context: Context, external: Sequence[tuple[Any, ...]]) -> None:
        """`external` has the arguments of `block` for each storage."""
        self.limits = context.limits
        self._context = context
        self._blocks: list[Block] = []
        self._commands: list[dict[str, Any]] = []
        self._last_uses: dict[int, int] = {}
        self._arguments: dict[tuple[int, DType, int], int] = {}
        self.external = [self.block(*storage) for storage in external]
        self.status = self.scratch(dtypes.int32, ())  # the lowest value written here is a fault
        self._first_temporary = len(self._blocks)

    def block(self, dtype: DType, size: int, extent: Extent | None = None) -> Block:
        """A new temporary block."""
        extent = extent or extent_of(dtype, size, self.limits)
        self._blocks.append(Block(len(self._blocks), dtype, size, extent))
        return self._blocks[-1]

    def scratch(self, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> View:
        """A whole new temporary block. `order` lists the axes from outermost to innermost."""
        return View(self.block(dtype, prod(shape)), shape, dense_strides(shape, order))

    def argument(self, argument: Argument, dtype: DType, word: int) -> int:
        """Where the bridge finds a word of a scalar among the numbers of a run."""
        key = (argument.number, dtype, word)
        return self._first_temporary + self._arguments.setdefault(key, len(self._arguments))

    def add(self, command: dict[str, Any], *touched: Block) -> None:
        for block in touched:
            self._last_uses[block.number] = len(self._commands)
        self._commands.append(command)

    def move(self, source: Block, target: Block) -> None:
        """Hand a temporary's texture to a block of the same extent."""
        self.add({"name": "move", "from": source.number, "to": target.number}, source, target)

    def copy_rows(self, source: Block, target: Block, row: int) -> None:
        """Put a block's rows into another of the same width, from `row` on."""
        command = {"name": "copy", "from": source.number, "to": target.number, "row": row}
        self.add(command | {"rows": source.extent.rows}, source, target)

    def finish(self) -> Run:
        """Hand the routine to the bridge, which starts to compile all of its shaders."""
        groups = [[command] for command in self._commands]
        for number, last_use in self._last_uses.items():
            if number >= self._first_temporary:
                groups[last_use].append({"name": "release", "block": number})
        run = self._context.routine(
            self._first_temporary,
            [block.extent.described() for block in self._blocks[self._first_temporary :]],
            [command for group in groups for command in group],
        )
        call, wanted = self._context.call, tuple(self._arguments)

        def run_with(handles: Sequence[int], arguments: Sequence[Number]) -> None:
            words = [word_of(arguments[number], dtype, word) for number, dtype, word in wanted]
            call(run, *handles, STATUS_HANDLE, *words)

        return run_with
