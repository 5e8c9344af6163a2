"""A kernel's last stage: from its sums, through the tail, to the output.

In general a block of sums waits in scratch, and `finish` takes it from there, with any edges and
strides. A short tail on whole vectors is *direct* instead: it is applied in the registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorweb.backends.interface import Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import Formulas, formula_cost, tail_operands
from tensorweb.backends.wasm.lanes import Lanes
from tensorweb.backends.wasm.launch import KernelBuilder
from tensorweb.backends.wasm.rows import (
    ADJACENT,
    STRIDED,
    Cursor,
    Four,
    RowFormulas,
    Stream,
    cursors_at,
    mode_of,
)
from tensorweb.backends.wasm.values import I32, Value, Variable
from tensorweb.core.dtypes import DType
from tensorweb.formula.expression import Expr

_MOST_DIRECT_COST = 0.3  # a longer formula has no registers to spare, and is repeated too often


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
    direct: bool = False
    per_column: tuple[int, ...] = ()  # if direct, the operands that are the same in every row

    @property
    def array_count(self) -> int:
        return len(self.dtypes) - 1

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

    def rows_on(self, k: KernelBuilder, places: Sequence[Value], rows: Value) -> list[Value]:
        """Where the arrays of a direct tail stand some rows further on."""
        steps = loops.steps_in(k, "tail_line_steps", len(self.dtypes))[1:]
        fixed = [False, *[number in self.per_column for number in tail_operands(self.formula)]]
        return [at if stays else at + rows * step for at, step, stays in zip(places, steps, fixed)]

    def advance(self, places: Sequence[Variable], columns: int) -> None:
        """Move the arrays of a direct tail along their rows."""
        for place, dtype, mode in zip(places, self.dtypes[1:], self.modes[1:]):
            if mode == ADJACENT:
                place += columns * dtype.itemsize

    def store_tile(
        self,
        k: KernelBuilder,
        tile: Sequence[Sequence[Value]],
        places: Sequence[Value],
        last: Value | None = None,
    ) -> None:
        """Finish rows of vectors directly. Any after row `last` must be copies of it."""
        streams, numbers = [*map(Stream, self.dtypes, self.modes)][1:], tail_operands(self.formula)
        steps = loops.steps_in(k, "tail_line_steps", len(self.dtypes))[1:]
        cursors = [Cursor(k, *pair) for pair in zip(streams, places)]
        (output, *further), compute, loaded = cursors, Formulas(k, self.formula), {}
        for row, vectors in enumerate(tile):
            for number, cursor, step in zip([0, *numbers], cursors, steps):
                if row and number not in self.per_column:
                    cursor.address += step if last is None else k.select(last >= row, step, 0)
            for column, vector in enumerate(vectors):
                four = Four(4 * column)
                operands: dict[int, Lanes] = {0: (vector,)}
                for number, cursor in zip(numbers, further):
                    if not row or number not in self.per_column:
                        loaded[number, column] = cursor.load(four)
                    operands[number] = loaded[number, column]
                output.store(four, *compute(operands))


def plan_tail(
    kernel: Any,
    layouts: Layouts,
    block: DType,
    pitch: int,
    rows: loops.Axis,
    columns: loops.Axis,
    whole_vectors: bool = False,
) -> tuple[Tail, dict[str, Any]]:
    """A tail's code and arguments, for a block whose rows are `pitch` bytes apart.

    The axes say how each of the `tail_layouts` steps along the block's rows and columns. The tail
    may be direct if the kernel's registers hold `whole_vectors` of final sums.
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
    is_simple = block.itemsize == 4 and formula_cost(kernel.tail) < _MOST_DIRECT_COST
    if whole_vectors and is_simple and not crossed and STRIDED not in modes:
        moves = zip(tail_operands(kernel.tail), rows.steps[1:])
        tail = tail._replace(direct=True, per_column=tuple([n for n, step in moves if not step]))
    return tail, {"tail_line_steps": line_steps, "tail_steps": steps}
