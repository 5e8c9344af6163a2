"""Windows that slide over each channel alone: depthwise convolution and pooling.

Vectors run along the channels. A *strip* is a few neighbouring windows, which share their loads.
Its pixels are listed by address once for all channels, and padding is the address of a filler.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import extreme, formula_cost
from tensorweb.backends.wasm.lanes import constant_lanes, load_lanes, store_lanes
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, even_parts
from tensorweb.backends.wasm.products import images, staging
from tensorweb.backends.wasm.products.tails import Tail, plan_tail, tail_layouts
from tensorweb.backends.wasm.values import I32, I32X4, U32, U32X4, Value, Variable
from tensorweb.core.dtypes import DType
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import divide_up, round_up
from tensorweb.formula.expression import Expr

_STRIPS = (7, 4, 1)  # windows in a strip; the usual networks' widths are multiples of seven
_WIDEST_LINE = 7  # taps of a window's row that are unrolled
_MOST_TAPS = 4096
_MOST_CHANNELS = 384
_SUMS = 3072  # in a block
_FILLER_BYTES = 8 * _MOST_CHANNELS


class Slide(NamedTuple):
    """A pool of an image `[N, C, H, W]` with adjacent channels, in a compute dtype.

    With an arity of 2 it is a weighted sum, whose weights are packed as `[C / 4, taps, 4]`.
    """

    window: Window
    combine: str
    tail: Expr
    arity: int


class _Strip(NamedTuple):
    """What decides the code of a strip. A *line* is the part of a window's row that is unrolled."""

    dtype: DType
    combine: str
    weighted: bool
    windows: int
    taps: int
    stride: int
    dilation: int

    def meetings(self) -> dict[int, list[tuple[int, int]]]:
        """For each pixel that a line reads, counted from the first, the windows and their taps."""
        met: dict[int, list[tuple[int, int]]] = {}
        for window in range(self.windows):
            for tap in range(self.taps):
                met.setdefault(window * self.stride + tap * self.dilation, []).append((window, tap))
        return dict(sorted(met.items()))

    def line_bytes(self) -> int:
        """The size of a line's addresses, in whole vectors."""
        return round_up(4 * len(self.meetings()), 16)

    def start(self, k: KernelBuilder) -> tuple[Value, ...]:
        return constant_lanes(k, self.dtype, kernels.identity_of(self.combine, self.dtype).value)

    def define_listing(self, k: KernelBuilder) -> Callable[..., Any]:
        """Define the function that lists the addresses of a strip's pixels, line by line."""
        pixels = [*self.meetings(), 0, 0, 0]

        @k.function(I32, I32, I32, I32, I32)
        def list_pixels(
            plane: Value, top: Value, left: Value, filler: Value, listed: Value
        ) -> None:
            height, width, row_step, step = loops.steps_in(k, "plane", 4)
            for line in k.range(0, k.argument("line_count")):
                entry = k.table("lines") + line * 8
                y, x = top + k.load(I32, entry), left + k.load(I32, entry, 4)
                row = (plane + y * row_step).splat(I32X4)
                # Without signs, what lies before the image is past its end too.
                limit = k.select(y.view(U32) < height, width, 0).splat(U32X4)
                for at in range(0, self.line_bytes(), 16):
                    xs = x.splat(U32X4) + k.vector(U32X4, *pixels[at // 4 : at // 4 + 4])
                    inside = row + xs * step.splat(I32X4)
                    k.store(listed, k.select(xs < limit, inside, filler.splat(I32X4)), at)
                listed += self.line_bytes()

        return list_pixels

    def define(self, k: KernelBuilder, tail: Tail) -> Callable[..., Any]:
        """Define the function that combines a listed strip, over so many bytes of channels.

        Its results go to sums in scratch, or to the places of a direct tail.
        """
        dtype, vector_bytes = self.dtype, 4 * self.dtype.itemsize

        def combined(total: Value, value: Value) -> Value:
            return extreme("max", total, value) if self.combine == "max" else total + value

        @k.function(*[I32] * (4 + (tail.array_count if tail.direct else 1)))
        def combine(
            listed: Value, end: Value, weights: Value, size: Value, *places: Variable
        ) -> None:
            for channel in k.range(0, size, vector_bytes):
                totals = [[*map(k.variable, self.start(k))] for _ in range(self.windows)]
                for line in k.addresses(listed, end, self.line_bytes()):
                    if self.weighted:
                        offsets = range(0, self.taps * vector_bytes, vector_bytes)
                        taps = [load_lanes(k, dtype, weights, offset) for offset in offsets]
                        weights += self.taps * vector_bytes
                    for number, met in enumerate(self.meetings().values()):
                        pixel = load_lanes(k, dtype, k.load(I32, line, 4 * number) + channel)
                        for window, tap in met:
                            for half, (total, value) in enumerate(zip(totals[window], pixel)):
                                if self.weighted:
                                    total.set(k.muladd(value, taps[tap][half], total))
                                else:
                                    total.set(combined(total, value))
                if tail.direct:
                    tail.store_tile(k, totals, places)
                    tail.advance(places, 4)
                else:
                    place, pitch = k.variable(places[0] + channel), k.argument("pitch")
                    for lanes in totals:
                        store_lanes(k, dtype, place, tuple(lanes))
                        place += pitch

        return combine


@generator
def _slide(k: KernelBuilder, strip: _Strip, tail: Tail) -> None:
    list_pixels, combine = strip.define_listing(k), strip.define(k, tail)
    size = strip.dtype.itemsize
    filler, listed = k.scratch, k.scratch + _FILLER_BYTES
    sums = listed + k.argument("line_count") * strip.line_bytes()
    for at in k.range(0, k.argument("pitch"), 4 * size):
        store_lanes(k, strip.dtype, filler + at, strip.start(k))

    corner = [k.argument("top"), k.argument("left")]
    arrays = [k.array(1), k.array(1 + strip.weighted), *tail.arrays(k)]
    for pixels, channels, top, left, plane, weights, *places in loops.tiles(k, corner + arrays):
        for first in k.range(0, pixels, strip.windows):
            list_pixels(plane, top, left + first * k.argument("stride"), filler, listed)
            targets = (
                tail.rows_on(k, places, first)
                if tail.direct
                else [sums + first * k.argument("pitch")]
            )
            combine(listed, sums, weights, channels * size, *targets)
        if not tail.direct:
            tail.define(k)(pixels, channels, sums, *places)


@planner(Slide)
def _plan_slide(kernel: Slide, outputs: Layouts, inputs: Layouts) -> Launch:
    (rows, taps), stride, padding, dilation = kernel.window
    image, dtype, weighted = inputs[0], inputs[0].dtype, kernel.arity == 2
    batch, channels, height, width = outputs[0].shape
    windows = min(_STRIPS, key=lambda count: divide_up(width, count) * (count + 2))
    unrolled = taps if taps <= _WIDEST_LINE else 1
    strip = _Strip(dtype, kernel.combine, weighted, windows, unrolled, stride[1], dilation[1])
    lines = [
        (y * dilation[0], x * dilation[1]) for y in range(rows) for x in range(0, taps, unrolled)
    ]

    # A block is longest in the direction in which the output is written.
    most_channels = _MOST_CHANNELS if images.is_channels_last(outputs[0]) else 32
    block_channels = even_parts(channels, most_channels, 4)
    block_pixels = even_parts(width, _SUMS // block_channels, windows)
    pitch = block_channels * dtype.itemsize

    tails = tail_layouts(kernel, outputs, inputs)
    by_image, by_channel, by_row, by_pixel = zip(*map(loops.byte_strides, tails))
    image_steps = loops.byte_strides(image)
    # The window's top and left move along with the image, the weights and the tail's arrays.
    outer = [
        Axis(batch, (0, 0, image_steps[0], 0, *by_image)),
        Axis(height, (stride[0], 0, 0, 0, *by_row)),
    ]
    along_row = Axis(width, (0, stride[1], 0, 0, *by_pixel))
    across = Axis(channels, (0, 0, dtype.itemsize, rows * taps * dtype.itemsize, *by_channel))
    block_axes = Axis(width, by_pixel), Axis(channels, by_channel)
    is_whole = channels % 4 == 0 and width % windows == 0
    tail, tail_arguments = plan_tail(
        kernel, tails, dtype, pitch, *block_axes, whole_vectors=is_whole
    )
    return _slide(strip, tail).bind(
        outputs + inputs,
        cost=50 + block_pixels * block_channels * (0.06 * rows * taps + formula_cost(kernel.tail)),
        scratch=_FILLER_BYTES + len(lines) * strip.line_bytes() + block_pixels * pitch,
        plane=(*image.shape[2:], *image_steps[2:]),
        lines=[number for line in lines for number in line],
        line_count=len(lines),
        top=-padding[0],
        left=-padding[1],
        stride=stride[1],
        pitch=pitch,
        **loops.tiling(outer, along_row, across, block_pixels, block_channels),
        **tail_arguments,
    )


def _can_slide(window: Window) -> bool:
    return len(window.size) == 2 and prod(window.size) <= _MOST_TAPS


def plan_depthwise(
    window: Window, tail: Expr, results: Layouts, image: Layout, weights: Layout
) -> Recipe | None:
    if weights.shape[1:3] != (1, 1) or not _can_slide(window):
        return None
    output, *further = results
    taps = staging.packed(weights.permuted([1, 2, 3, 4, 0]), batch_rank=0, width=4, keep=True)
    main = [images.with_adjacent_channels(image), taps]
    return staging.recipe(Slide(window, "sum", tail, 2), output, main, further)


@planner(kernels.Pool)
def _plan_pool(kernel: kernels.Pool, outputs: Layouts, inputs: Layouts) -> Recipe | None:
    if not _can_slide(kernel.window):
        return None
    (output,), (image, *further) = outputs, inputs
    slide = Slide(kernel.window, kernel.combine, kernel.tail, 1)
    return staging.recipe(slide, output, [images.with_adjacent_channels(image)], further)
