"""MaxPoolGradient: find each window's maximum again, four channels at a time, and add to it."""

from __future__ import annotations

from math import inf, prod

from tensorweb.backends import kernels
from tensorweb.backends.interface import Launch, Layouts
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.casts import cast_lanes
from tensorweb.backends.wasm.formulas import formula_cost
from tensorweb.backends.wasm.lanes import gather_lanes, load_lanes
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planner
from tensorweb.backends.wasm.loops import Axis
from tensorweb.backends.wasm.products import images
from tensorweb.backends.wasm.products.tails import Tail, plan_tail, tail_layouts
from tensorweb.backends.wasm.values import F32, F32X4, I32, I32X4, U32, Value
from tensorweb.core.dtypes import DType, float32

_MOST_PIXELS = 1 << 18  # four planes of them lie in scratch
_NOWHERE = -4  # the winner of a window that lies in the padding: a spare place before the plane


@generator
def _unpool(k: KernelBuilder, dtype: DType, adjacent: tuple[bool, bool], tail: Tail) -> None:
    """`adjacent` says, for the gradient and the image, whether their channels are."""
    finish = tail.define(k)

    def load(number: int, address: Value, offsets: list[Value]) -> Value:
        if adjacent[number]:
            lanes = load_lanes(k, dtype, address)
        else:
            lanes = gather_lanes(k, dtype, [address, *[address + offset for offset in offsets]])
        return cast_lanes(k, lanes, dtype, float32)[0]

    @k.function(I32, I32, I32, I32, I32)
    def row(gradient: Value, image: Value, top: Value, channels: Value, sums: Value) -> None:
        height, width, image_channel_step, row_step, step = loops.steps_in(k, "image", 5)
        windows, gradient_channel_step, gradient_step = loops.steps_in(k, "gradient", 3)
        # A channel that is missing repeats the last.
        offsets = [
            [k.min(channels - 1, lane) * channel_step for lane in (1, 2, 3)]
            for channel_step in (gradient_channel_step, image_channel_step)
        ]
        left = k.variable(k.argument("left"))
        for _ in k.range(0, windows):
            best, winner = k.variable(-inf, F32X4), k.variable(_NOWHERE, I32X4)
            taps = k.table("taps")
            for tap in k.range(0, k.argument("tap_bytes"), 8):
                y, x = top + k.load(I32, taps + tap), left + k.load(I32, taps + tap, 4)
                with k.when((y.view(U32) < height) & (x.view(U32) < width)):
                    value = load(1, image + y * row_step + x * step, offsets[1])
                    wins = (value > best) | value.ne(value) | (winner < 0)
                    best.set(k.select(wins, value, best))
                    winner.set(k.select(wins, ((y * width + x) * 4).splat(I32X4), winner))
            amounts, pitch = load(0, gradient, offsets[0]), k.argument("pitch")
            for lane in range(4):
                place = sums + pitch * lane + winner.lane(lane)
                k.store(place, k.load(F32, place) + amounts.lane(lane))
            gradient += gradient_step
            left += k.argument("stride")

    sums, arrays = k.scratch + 16, [k.array(1), k.array(2), *tail.arrays(k)]
    for unit in k.range(k.begin, k.end):
        found = loops.locate(k, "units_at", unit, [k.argument("channels"), *arrays])
        channels, gradient, image, *places = found
        channels.set(k.min(channels, 4))
        k.fill(k.scratch, 0, k.argument("pitch") * 4 + 16)
        starts = [gradient, k.argument("top")]
        for place, top in loops.stepping(k, k.argument("rows"), starts, "row_steps"):
            row(place, image, top, channels, sums)
        finish(channels, k.argument("pixels"), sums, *places)


@planner(kernels.MaxPoolGradient)
def _plan_unpool(
    kernel: kernels.MaxPoolGradient, outputs: Layouts, inputs: Layouts
) -> Launch | None:
    dtype, pixels = inputs[0].dtype, prod(outputs[0].shape[2:])
    if len(kernel.window.size) > 2 or dtype.compute is not float32 or pixels > _MOST_PIXELS:
        return None
    (size, stride, padding, dilation), (gradient, image) = images.as_planes(
        kernel.window, *inputs[:2]
    )
    batch, channels = image.shape[:2]
    tails = tail_layouts(kernel, outputs, inputs)
    flat = [layout.reshaped((batch, channels, pixels)) for layout in tails]
    if None in flat:
        return None

    by_image, by_channel, by_pixel = zip(*map(loops.byte_strides, filter(None, flat)))
    gradient_steps, image_steps = map(loops.byte_strides, (gradient, image))
    units = [
        Axis(batch, (0, gradient_steps[0], image_steps[0], *by_image)),
        Axis(channels, (-1, gradient_steps[1], image_steps[1], *by_channel)).blocks(4),
    ]
    taps = [(y * dilation[0], x * dilation[1]) for y in range(size[0]) for x in range(size[1])]
    pitch = 4 * pixels + 16
    block_axes = Axis(channels, by_channel), Axis(pixels, by_pixel)
    tail, tail_arguments = plan_tail(kernel, tails, float32, pitch, *block_axes)
    adjacent = images.is_channels_last(gradient), images.is_channels_last(image)
    return _unpool(dtype, adjacent, tail).bind(
        outputs + inputs,
        units=loops.turns(units),
        cost=2 * prod(gradient.shape[2:]) * len(taps) + 4 * pixels * formula_cost(kernel.tail),
        scratch=4 * pitch + 16,
        units_at=loops.axes_table(units),
        channels=channels,
        pixels=pixels,
        pitch=pitch,
        image=(*image.shape[2:], *image_steps[1:]),
        gradient=(gradient.shape[3], gradient_steps[1], gradient_steps[3]),
        rows=gradient.shape[2],
        row_steps=(gradient_steps[2], stride[0]),
        taps=[number for tap in taps for number in tap],
        tap_bytes=8 * len(taps),
        top=-padding[0],
        left=-padding[1],
        stride=stride[1],
        **tail_arguments,
    )
