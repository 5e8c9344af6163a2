"""3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications.

A 6×6 patch of the image gives 4×4 outputs. Patch and filter are taken as polynomials and evaluated
at 36 points, which leaves one matrix product over the channels at each point.

The points are 0, ±√½, ±√2 and infinity. They keep the transforms' factors closer to 1 than the
usual 0, ±1, ±2 do, and so the rounding smaller.

The transforms would spread an infinity or a NaN over all of a patch's outputs, so a patch that has
one is computed again by plain sums.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Launch, Layouts, Recipe
from tensorweb.backends.kernels import Window
from tensorweb.backends.wasm import loops
from tensorweb.backends.wasm.lanes import any_lane
from tensorweb.backends.wasm.launch import KernelBuilder, generator, planned, planner
from tensorweb.backends.wasm.loops import Axis, even_parts
from tensorweb.backends.wasm.machine import machine
from tensorweb.backends.wasm.products import images, staging
from tensorweb.backends.wasm.products.staging import Staged
from tensorweb.backends.wasm.products.tails import Tail, plan_tail, tail_layouts
from tensorweb.backends.wasm.products.tiles import PANEL_BYTES, SHORT, Tiles, close_row_list
from tensorweb.backends.wasm.values import F32X4, I32, U32, Operand, Value
from tensorweb.core.dtypes import float32
from tensorweb.core.layout import Layout
from tensorweb.core.shapes import divide_up, round_up
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import Expr

_NEAR, _FAR = sqrt(0.5), sqrt(2)
_PATCH, _MADE = 6, 4  # the sides of a patch and of its outputs
_POINTS = _PATCH * _PATCH

_LEAST_CHANNELS, _LEAST_COLUMNS = 16, 8  # with fewer, the transforms cost more than they save
_MOST_CHANNELS = 1024
_MOST_FILTERS = 1 << 19  # each is kept at four times its size
_LEAST_PATCHES = 4
_MOST_PATCHES = 30  # in a block
_COLUMNS = 32  # output channels that are transformed together
_SUMS_STEP = 4 * _COLUMNS  # bytes from one point's sums to the next
_PITCH = _POINTS * _SUMS_STEP + 64  # and from one patch's to the next, in other sets of the cache
_ROW_LIST_BYTES = 256


class Winograd(NamedTuple):
    """The inputs are an image with adjacent channels, filters `[O / 8, points, C, 8]`, and the
    float32 weights `[1, O, C, 3, 3]` that those came from.
    """

    padding: tuple[int, ...]
    tail: Expr
    arity: int = 3


def _evaluate(k: KernelBuilder, values: Sequence[Value]) -> list[Value]:
    """A line of a patch at the points."""
    d0, d1, d2, d3, d4, d5 = values
    results = [k.muladd(d2, -2.5, d0 + d4)]
    for point, other in (_NEAR, _FAR), (_FAR, _NEAR):
        even, odd = k.muladd(d2, -(other**2), d4), k.muladd(d1, -(other**2), d3) * point
        results += [even + odd, even - odd]
    return [*results, k.muladd(d3, -2.5, d1 + d5)]


def _interpolate(k: KernelBuilder, values: Sequence[Value]) -> list[Value]:
    """A line of outputs from the products at the points."""
    zero, near, minus_near, far, minus_far, infinity = values
    near_even, near_odd = near + minus_near, (near - minus_near) * _NEAR
    far_even, far_odd = far + minus_far, (far - minus_far) * _FAR
    return [
        zero + near_even + far_even,
        near_odd + far_odd,
        k.muladd(near_even, 0.5, far_even + far_even),
        k.muladd(near_odd, 0.5, k.muladd(far_odd, 2.0, infinity)),
    ]


def _filter_matrix() -> np.ndarray:
    """`[points, 9]`: a filter at the points, with the divisors of the interpolation folded in."""
    finite = (0.0, _NEAR, -_NEAR, _FAR, -_FAR)
    rows = [[p**n / prod(p - q for q in finite if q != p) for n in range(3)] for p in finite]
    line = np.array([*rows, [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


def _define_transform(k: KernelBuilder, transform: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function that transforms a line, maybe in place, for so many bytes of channels."""

    @k.function(*[I32] * (3 + _PATCH))
    def line(size: Value, target: Value, step: Value, *sources: Value) -> None:
        for channel in k.range(0, size, 16):
            place = k.variable(target + channel)
            for result in transform(k, [k.load(F32X4, source + channel) for source in sources]):
                k.store(place, result)
                place += step

    return line


def _line_at(start: Value, step: Operand) -> list[Value]:
    return [start + step * number for number in range(_PATCH)]


def _is_spoilt(k: KernelBuilder, sums: Value, size: Value) -> Value:
    """Whether a patch's products are not all finite. Each value reaches one of the four corners."""
    total, corners = k.variable(0, F32X4), (0, _PATCH - 1, _POINTS - _PATCH, _POINTS - 1)
    for column in k.range(0, size, 16):
        a, b, c, d = (k.load(F32X4, sums + column, corner * _SUMS_STEP) for corner in corners)
        total += (a + b) + (c + d)
    return any_lane([(total * 0).ne(0)])


def _define_plain_row(k: KernelBuilder) -> Callable[..., Any]:
    """Define a function that sums one row of a patch's outputs tap by tap, for some columns."""

    @k.function(*[I32] * 5)
    def plain_row(patch: Value, row: Value, columns: Value, weights: Value, sums: Value) -> None:
        top, left, corner = _locate_patch(k, patch)
        height, width, row_step, step = loops.steps_in(k, "plane", 4)
        by_column, by_channel, by_row, by_tap = loops.steps_in(k, "weight_steps", 4)
        for column in k.range(0, columns, 4):
            filters = [weights + k.min(column + n, columns - 1) * by_column for n in range(4)]
            totals = [k.variable(0, F32X4) for _ in range(_MADE)]
            for tap in k.range(0, 9):
                y, xs = top + row + tap // 3, [left + tap % 3 + n for n in range(_MADE)]
                limit, line = k.select(y.view(U32) < height, width, 0), corner + y * row_step
                pixels = [k.select(x.view(U32) < limit, line + x * step, _zeros(k)) for x in xs]
                at = k.variable(tap // 3 * by_row + tap % 3 * by_tap)
                for channel in k.range(0, k.argument("channel_bytes"), 4):
                    shares = k.value(F32X4, 0)
                    for lane, start in enumerate(filters):
                        shares = k.load_lane(shares, lane, 32, start + at)
                    for total, pixel in zip(totals, pixels):
                        total += k.load(F32X4, pixel + channel, 0, "load32_splat") * shares
                    at += by_channel
            for number, total in enumerate(totals):
                k.store(sums + column * 4, total, number * _SUMS_STEP)

    return plain_row


def _locate_patch(k: KernelBuilder, patch: Value) -> Sequence[Value]:
    """A patch's first row and pixel, which may lie in the padding, and its image's address."""
    return loops.locate(k, "patches", patch, [k.argument("top"), k.argument("left"), k.array(1)])


def _zeros(k: KernelBuilder) -> Value:
    """The address of the channels of a pixel in the padding."""
    return k.scratch + _ROW_LIST_BYTES


@generator
def _winograd(k: KernelBuilder, tail: Tail) -> None:
    evaluate, interpolate = _define_transform(k, _evaluate), _define_transform(k, _interpolate)
    multiply, finish = Tiles(float32, adjacent=True, packed=True).define(k), tail.define(k)
    plain_row = _define_plain_row(k)

    @k.function(I32, I32)
    def take_patch(patch: Value, target: Value) -> None:
        (top, left, corner), zeros = _locate_patch(k, patch), _zeros(k)
        height, width, row_step, step = loops.steps_in(k, "plane", 4)
        size, point_step = k.argument("channel_bytes"), k.argument("point_step")
        for number in k.range(0, _PATCH):
            x = left + number
            limit, column = k.select(x.view(U32) < width, height, 0), corner + x * step
            ys = _line_at(top.view(U32), 1)
            sources = [k.select(y < limit, column + y * row_step, zeros) for y in ys]
            evaluate(size, target + number * point_step, point_step * _PATCH, *sources)
        for _ in k.range(0, _PATCH):
            evaluate(size, target, point_step, *_line_at(target, point_step))
            target += point_step * _PATCH

    @k.function(*[I32] * (4 + tail.array_count))
    def give_outputs(
        patch: Value, columns: Value, sums: Value, weights: Value, *starts: Value
    ) -> None:
        counters = loops.steps_in(k, "made", 2)
        rows, pixels, *places = loops.locate(k, "outputs", patch, [*counters, *starts])
        size, row_step = columns * 4, _PATCH * _SUMS_STEP
        is_spoilt, number = _is_spoilt(k, sums, size), k.variable(0)
        for at in k.range(0, row_step, _SUMS_STEP):
            interpolate(size, sums + at, row_step, *_line_at(sums + at, row_step))
        for row in loops.stepping(k, k.min(rows, _MADE), places, "made_row_steps"):
            interpolate(size, sums, _SUMS_STEP, *_line_at(sums, _SUMS_STEP))
            with k.when(is_spoilt):
                plain_row(patch, number, columns, weights, sums)
            finish(k.min(pixels, _MADE), columns, sums, *row)
            sums += row_step
            number += 1

    zeros = _zeros(k)
    point_step, filter_bytes = k.argument("point_step"), k.argument("channel_bytes") * 8
    sums, evaluated = zeros + point_step, k.scratch + k.argument("evaluated")
    k.fill(zeros, 0, point_step)
    arrays: list[Operand] = [0, k.array(2), k.array(3), *tail.arrays(k)]
    for patches, columns, first, filters, *places in loops.tiles(k, arrays):
        for number in k.range(0, patches):
            target = evaluated + number * point_step * _POINTS
            k.store(k.scratch + number * 4, target)
            take_patch(first + number, target)
        close_row_list(k, patches)

        chunks = (columns + (_COLUMNS - 1)) // _COLUMNS
        for starts in loops.stepping(k, chunks, places, "chunk_steps"):
            count = k.min(columns, _COLUMNS)
            for point in k.range(0, _POINTS):
                segment = k.table("segments") + point * 8
                panel = k.variable(filters + point * filter_bytes)
                for place in k.range(0, count * 4, PANEL_BYTES):
                    total = sums + place + point * _SUMS_STEP
                    multiply(patches, segment, segment + 8, panel, total, 0)
                    panel += filter_bytes * _POINTS
            filters += filter_bytes * (_POINTS * _COLUMNS // 8)
            for number in k.range(0, patches):
                give_outputs(first + number, count, sums + number * _PITCH, *starts)
            columns -= _COLUMNS


@planner(Winograd)
def _plan_patches(kernel: Winograd, outputs: Layouts, inputs: Layouts) -> Launch:
    image, (batch, columns, height, width) = inputs[0], outputs[0].shape
    channels, image_steps = image.shape[1], loops.byte_strides(image)
    tails = tail_layouts(kernel, outputs, inputs)
    by_image, by_column, by_row, by_pixel = zip(*map(loops.byte_strides, tails))
    # Each nest counts the same patches: where they lie in the image, and what outputs are left.
    patches = [Axis(height, (1, 0, 0)).blocks(_MADE), Axis(width, (0, 1, 0)).blocks(_MADE)]
    patches.insert(0, Axis(batch, (0, 0, image_steps[0])))
    made = [
        Axis(height, (-1, 0, *by_row)).blocks(_MADE),
        Axis(width, (0, -1, *by_pixel)).blocks(_MADE),
    ]
    made.insert(0, Axis(batch, (0, 0, *by_image)))

    count = loops.turns(patches)
    block_patches = even_parts(count, _MOST_PATCHES, 2)
    blocks = divide_up(count, block_patches)
    # Blocks that share patches each transform them, so the columns are cut only to feed threads.
    threads = max(machine().threads, 2)
    cuts = 1 if blocks % threads == 0 or blocks >= 4 * threads else threads
    block_columns = even_parts(columns, divide_up(columns, cuts), 8)

    point_step = round_up(4 * channels, 64) + 64
    evaluated = _ROW_LIST_BYTES + point_step + (block_patches + SHORT) * _PITCH
    weight_steps = loops.byte_strides(inputs[2])[1:]
    column_steps = weight_steps[0], *by_column
    down = Axis(count, (1, 0, *[0] * len(column_steps)))
    across = Axis(columns, (0, _POINTS * channels * 4, *column_steps))
    block_axes = Axis(width, by_pixel), Axis(columns, by_column)
    tail, tail_arguments = plan_tail(kernel, tails, float32, _SUMS_STEP, *block_axes)
    return _winograd(tail).bind(
        outputs + inputs,
        cost=block_patches * _POINTS * block_columns * (0.04 * channels + 0.3),
        scratch=evaluated + block_patches * _POINTS * point_step,
        patches=loops.axes_table(patches),
        outputs=loops.axes_table(made),
        made=(height, width),
        plane=(*image.shape[2:], *image_steps[2:]),
        top=-kernel.padding[0],
        left=-kernel.padding[1],
        channel_bytes=4 * channels,
        point_step=point_step,
        evaluated=evaluated,
        pitch=_PITCH,
        segments=[number for point in range(_POINTS) for number in (point * point_step, channels)],
        chunk_steps=[step * _COLUMNS for step in column_steps],
        weight_steps=weight_steps,
        made_row_steps=by_row,
        **loops.tiling([], down, across, block_patches, block_columns),
        **tail_arguments,
    )


def _evaluated_filters(weights: Layout) -> Staged:
    """Weights `[1, O, C, 3, 3]` at the points, as a panel for each point and eight outputs."""
    panels = staging.packed(weights.permuted([0, 3, 4, 2, 1]), batch_rank=0)
    count, length = panels.layout.shape[0], weights.shape[2] * 8
    right = panels.layout.restrided((count, 9, length))
    left = right.restrided((count, _POINTS, 9), (0, 9, 1))
    result = right.restrided((count, _POINTS, length))
    plan = planned(kernels.Matmul(kernels.plain_tail(float32)), (result,), (left, right))

    def make(array: Array) -> Array:
        filters = dispatch.allocate(result)
        matrix = view_of(dispatch.upload(_filter_matrix(), result.device), left)
        dispatch.launch(plan, filters, matrix, panels.make(array))
        return filters

    return Staged(result, make).kept(("winograd", weights))


def plan_winograd(
    window: Window, tail: Expr, results: Layouts, image: Layout, weights: Layout
) -> Recipe | None:
    output, *further = results
    groups, columns, channels = weights.shape[:3]
    if (
        (window.size, window.stride, window.dilation) != ((3, 3), (1, 1), (1, 1))
        or groups > 1
        or image.dtype.compute is not float32
        or not _LEAST_CHANNELS <= channels <= _MOST_CHANNELS
        or not _LEAST_COLUMNS <= columns <= _MOST_FILTERS // channels
    ):
        return None
    batch, _, height, width = output.shape
    patches = batch * divide_up(height, _MADE) * divide_up(width, _MADE)
    if patches < _LEAST_PATCHES or patches * _POINTS > 0.5 * 9 * batch * height * width:
        return None
    plain = staging.as_given(weights)
    if weights.dtype is not float32:
        plain = staging.copied(weights).kept(("widened", weights))
    main = [images.with_adjacent_channels(image), _evaluated_filters(weights), plain]
    steps = staging.recipe(Winograd(window.padding, tail), output, main, further).steps
    return Recipe(
        lambda output, image, weights, *rest: steps(output, image, weights, weights, *rest)
    )
