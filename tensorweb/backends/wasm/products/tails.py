"""A kernel's last stage: from a block of results in scratch, through the tail, to the output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorweb.backends.interface import Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import tail_operands
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.rows import RowFormulas, Stream, cursors_at, mode_of
from tensorweb.backends.wasm.values import I32, Value
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr


def tail_layouts(kernel: Any, outputs: Layouts, inputs: Layouts) -> Layouts:
    """The arrays that a tail touches: the output, then the further inputs that it reads."""
    return outputs + tuple([inputs[kernel.arity - 1 + n] for n in tail_operands(kernel.tail)])


class Tail(NamedTuple):
    """What decides a tail's code. Its cursors are the block, then those of `tail_layouts`."""

    formula: Expr
    arity: int
    dtypes: tuple[DType, ...]
    modes: tuple[str, ...]
    crossed: bool  # vectors run down the block's columns, mostly because the output does

    def arrays(self, k: KernelBuilder) -> list[Value]:
        return [k.array(0), *(k.array(self.arity + n) for n in tail_operands(self.formula))]

    def define(self, k: KernelBuilder) -> Callable[..., Any]:
        """Define `finish(rows, columns, block, *places)`, with a place for each of the arrays."""

        @k.function(I32, I32, *[I32] * len(self.dtypes))
        def finish(rows: Value, columns: Value, *starts: Value) -> None:
            lines, length = (columns, rows) if self.crossed else (rows, columns)
            steps = loops.steps_in(k, "tail_steps", len(starts))
            for places in loops.stepping(k, lines, starts, "tail_line_steps"):
                cursors = cursors_at(k, map(Stream, self.dtypes, self.modes), places, steps)
                block, output, *further = cursors
                inputs = [(0, block), *zip(tail_operands(self.formula), further)]
                RowFormulas(k, [self.formula], inputs).store_row(length, [output])

        return finish


def plan_tail(
    kernel: Any,
    layouts: Layouts,
    block: DType,
    pitch: int,
    rows: loops.Axis,
    columns: loops.Axis,
) -> tuple[Tail, dict[str, Any]]:
    """A tail's code and arguments, for a block whose rows are `pitch` bytes apart.

    The axes say how each of the `tail_layouts` steps along the block's rows and columns.
    """
    if min(rows.size, columns.size) < 4:  # a side that cannot fill a vector
        crossed = rows.size > columns.size
    else:
        crossed = abs(rows.steps[0]) < abs(columns.steps[0])
    down, across = (pitch, *rows.steps), (block.itemsize, *columns.steps)
    line_steps, steps = (across, down) if crossed else (down, across)
    dtypes = (block, *[layout.dtype for layout in layouts])
    modes = tuple(map(mode_of, steps, dtypes))
    tail = Tail(kernel.tail, kernel.arity, dtypes, modes, crossed)
    return tail, {"tail_line_steps": line_steps, "tail_steps": steps}
