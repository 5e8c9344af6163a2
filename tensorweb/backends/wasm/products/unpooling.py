"""MaxPoolGradient: find each window's maximum again, and add the window's gradient at its place."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.formulas import formula_cost
from tensorweb.backends.wasm.heap import aligned
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis, even_parts
from tensorweb.backends.wasm.products import images, staging
from tensorweb.backends.wasm.products.tails import Tail, plan_tail, tail_layouts
from tensorweb.backends.wasm.values import F32, F32X4, I32, I32X4, U32, Value
from tensorweb.core.dtypes import float32
from tensorweb.formula.expression import Expr

_MOST_PIXELS = 1 << 18  # some channels of a whole image lie in scratch
_SUMS = 1 << 16  # in a block, if that leaves it a vector of channels
_MOST_CHANNELS = 64


class Unpool(NamedTuple):
    """A MaxPoolGradient of float32 planes with adjacent channels, into `[N, C, pixels]`."""

    window: kernels.Window
    tail: Expr
    arity: int = 2


@generator
def _unpool(k: KernelBuilder, tail: Tail) -> None:
    finish = tail.define(k)

    @k.function(I32, I32, I32, I32)
    def list_taps(image: Value, top: Value, left: Value, sums: Value) -> Value:
        """List in scratch where a window's pixels lie, in the image and the sums. Give the end."""
        height, width, row_step, step = loops.steps_in(k, "plane", 4)
        taps, pitch, entry = k.table("taps"), k.argument("pitch"), k.variable(k.scratch)
        for tap in k.addresses(taps, taps + k.argument("tap_bytes"), 8):
            y, x = top + k.load(I32, tap), left + k.load(I32, tap, 4)
            k.store(entry, image + y * row_step + x * step)
            k.store(entry, sums + (y * width + x) * pitch, 4)
            entry += ((y.view(U32) < height) & (x.view(U32) < width)) * 8
        return entry

    @k.function(I32, I32, I32)
    def add_window(gradient: Value, end: Value, size: Value) -> None:
        listed = k.scratch

        def read(entry: Value, channel: Value) -> tuple[Value, Value]:
            value = k.load(F32X4, k.load(I32, entry) + channel)
            return value, k.load(I32X4, entry, 4, "load32_splat")

        for channel in k.range(0, size, 16):
            best, winner = map(k.variable, read(listed, channel))
            for entry in k.addresses(listed + 8, end, 8):
                value, place = read(entry, channel)
                wins = (value > best) | value.ne(value)
                best.set(k.select(wins, value, best))
                winner.set(k.select(wins, place, winner))
            amounts = gradient + channel
            for lane in range(4):
                place, at = winner.lane(lane) + channel, 4 * lane
                k.store(place, k.load(F32, place, at) + k.load(F32, amounts, at), at)

    sums = k.scratch + k.argument("list_bytes")
    arrays = [k.array(1), k.array(2), *tail.arrays(k)]
    for pixels, channels, gradient, image, *places in loops.tiles(k, arrays):
        k.fill(sums, 0, pixels * k.argument("pitch"))
        rows, columns, *corner = loops.steps_in(k, "windows", 4)
        for row, top in loops.stepping(k, rows, [gradient, corner[0]], "down"):
            for amounts, left in loops.stepping(k, columns, [row, corner[1]], "across"):
                end = list_taps(image, top, left, sums)
                with k.when(end.ne(k.scratch)):
                    add_window(amounts, end, channels * 4)
        finish(pixels, channels, sums, *places)


@planner(Unpool)
def _plan_unpool(kernel: Unpool, outputs: Layouts, inputs: Layouts) -> Launch:
    size, stride, padding, dilation = kernel.window
    (batch, channels, pixels), (gradient, image) = outputs[0].shape, inputs[:2]
    gradient_steps, image_steps = map(loops.byte_strides, (gradient, image))
    taps = [(y * dilation[0], x * dilation[1]) for y in range(size[0]) for x in range(size[1])]
    width = even_parts(channels, min(_SUMS // pixels, _MOST_CHANNELS), 4)

    tails = tail_layouts(kernel, outputs, inputs)
    by_image, by_channel, by_pixel = zip(*map(loops.byte_strides, tails))
    outer = Axis(batch, (gradient_steps[0], image_steps[0], *by_image))
    down, across = Axis(pixels, (0, 0, *by_pixel)), Axis(channels, (4, 4, *by_channel))
    block_axes = Axis(pixels, by_pixel), Axis(channels, by_channel)
    tail, tail_arguments = plan_tail(kernel, tails, float32, 4 * width, *block_axes)
    searches = prod(gradient.shape[2:]) * len(taps)
    return _unpool(tail).bind(
        outputs + inputs,
        cost=50 + width * (0.5 * searches + pixels * formula_cost(kernel.tail)),
        scratch=aligned(8 * len(taps)) + 4 * width * pixels,
        list_bytes=aligned(8 * len(taps)),
        pitch=4 * width,
        plane=(*image.shape[2:], *image_steps[2:]),
        windows=(*gradient.shape[2:], -padding[0], -padding[1]),
        down=(gradient_steps[2], stride[0]),
        across=(gradient_steps[3], stride[1]),
        taps=[number for tap in taps for number in tap],
        tap_bytes=8 * len(taps),
        **loops.tiling([outer], down, across, pixels, width),
        **tail_arguments,
    )


@planner(kernels.MaxPoolGradient)
def _plan_max_pool_gradient(
    kernel: kernels.MaxPoolGradient, outputs: Layouts, inputs: Layouts
) -> Recipe | None:
    batch, channels, *spatial = outputs[0].shape
    flat = [layout.reshaped((batch, channels, prod(spatial))) for layout in outputs + inputs[2:]]
    is_float32 = inputs[0].dtype.compute is float32
    if len(spatial) != 2 or prod(spatial) > _MOST_PIXELS or None in flat or not is_float32:
        return None
    output, *further = filter(None, flat)
    main = [images.with_adjacent_channels(layout) for layout in inputs[:2]]
    return staging.recipe(Unpool(kernel.window, kernel.tail), output, main, further)
