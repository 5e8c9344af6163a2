"""Convolutions with windows three high, in half the multiplications: Winograd's F(4, 3).

Four rows of the output come from six products of transformed rows, one for each interpolation
point. Only the height is transformed. Along the width, tiles already share their fetches between
taps, so transforming that too would take two more draws and twice the weights, and gain little.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.addressing import coordinates, distance
from tensorweb.backends.webgl.products.factors import Factor
from tensorweb.backends.webgl.products.merging import Results, TileReader, drawing
from tensorweb.backends.webgl.products.operands import Ready, aligned, fits, with_weights
from tensorweb.backends.webgl.products.tiles import multiply
from tensorweb.backends.webgl.products.windows import windows_of
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View, counter
from tensorweb.core import dtypes
from tensorweb.core.layout import layout_of
from tensorweb.core.shapes import dense_strides, divide_up, round_up
from tensorweb.core.storage import Array, view_of
from tensorweb.formula.expression import constant, operand, widen

_POINTS, _ROWS = 6, 4
_LEAST_CHANNELS = 48  # on each side, for the products to outweigh the transforms
_LEAST_HEIGHT = 6

# For each point, the share of each row of the window, in 24ths.
_WEIGHT_SHARES = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]


def plan_winograd(
    kernel: kernels.Convolution, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Recipe | None:
    (output,), (image, weights, *_), window = outputs, inputs, kernel.window
    if image.rank != 4 or kernel.groups > 1 or output.shape[2] < _LEAST_HEIGHT:
        return None
    if (window.size[0], window.stride[0], window.dilation[0]) != (3, 1, 1):
        return None
    if min(weights.shape[:2]) < _LEAST_CHANNELS or not all(image.strides):
        return None
    # No transformed array is over three times the size of its source.
    if not fits(3 * max(output.size, image.size, weights.size), limits):
        return None
    if not fits(3 * image.size // image.shape[2] * output.shape[2], limits):
        return None

    def prepare(weights: Array) -> Array:
        return dispatch.derived(weights, "winograd", lambda: _transformed_weights(weights))

    return with_weights(Ready(_emit_winograd, kernel), inputs, prepare)


def _transformed_weights(weights: Array) -> Array:
    """`[made, channels, 1, width, points]`, with texels along the first axis."""
    given, device = weights._layout, weights._layout.device
    made, channels, _, width = given.shape
    shape = (*given.shape, _POINTS)
    strides = dense_strides((round_up(made, 4), channels, 1, width, _POINTS), (4, 3, 2, 1, 0))
    result = dispatch.allocate(
        layout_of(device, dtypes.float32, (made, channels, 1, width, _POINTS), strides)
    )
    shares = dispatch.upload(np.array(_WEIGHT_SHARES, np.float32) / 24, device)
    factors = [
        view_of(weights._storage, given.restrided(shape, (*given.strides, 0)), weights._offset),
        view_of(shares, layout_of(device, dtypes.float32, shape, (0, 0, 1, 0, 3))),
    ]
    product = widen(operand(0, given.dtype)) * operand(1, dtypes.float32)
    kernel = kernels.Reduce("sum", (2,), 2, product, operand(0, dtypes.float32))
    dispatch.run(kernel, [result], factors)
    return result


def _transformed_image(routine: Routine, image: View, bands: int, padding: int) -> View:
    """`[points, batch, bands, channels, width]`, for so many bands of four rows of the output."""
    image = aligned(routine, image, 1)
    (batch, channels, height, width), strides = image.shape, image.strides
    shape = (batch, bands, _POINTS, width, round_up(channels, 4))
    result = routine.scratch(dtypes.float32, shape)
    shader = Shader(routine, [result.memory])
    sample, band, point, along = coordinates(shader, "first", (*shape[:3], width * shape[4]))
    at = [along] if strides[3] == shape[4] else coordinates(shader, along, shape[3:])
    top = shader.let("int", f"{band} * {_ROWS} - {shader.uniform(padding)}")
    steps = (strides[0], strides[2], strides[3])[: len(at) + 1]
    place = f"{distance(shader, [sample, top, *at], (*steps, 1))} + {shader.uniform(image.offset)}"
    shader.include(
        "winograd_image.glsl",
        IMAGE=image.memory,
        POINT=point,
        TOP=top,
        PLACE=place,
        HEIGHT=height,
        ROW=strides[2],
    )
    shader.draw(fetches=4)
    return result._replace(shape=(*shape[:4], channels)).along((2, 0, 1, 4, 3))


def _emit_winograd(
    routine: Routine, kernel: Any, results: Results, image: View, weights: View
) -> None:
    batch, made, height, width = shape = results.output.shape
    bands, across = divide_up(height, _ROWS), kernels.Window(*[axes[1:] for axes in kernel.window])
    image = _transformed_image(routine, image, bands, kernel.window.padding[0])
    # The axes of the products: point, sample, band, column, made, tap and channel.
    sizes = (_POINTS, batch, bands, width, made, *across.size, weights.shape[1])
    slide = across.stride[0], across.dilation[0]
    windows = windows_of(image, across, [width])._replace(slide=slide)
    left = windows.with_views([view.spread(sizes, (0, 1, 2, 6, 3, 5)) for view in windows.views])
    right = Factor(weights.along((0, 1, 3, 4)).spread(sizes, (4, 6, 5, 0)))
    tiles = multiply(routine, left, right, kept=5)

    band_step = tiles.strides[1]
    places = View(None, shape, (bands * band_step, 1, 0, 0))
    counters, zero = [places, counter(shape, [3]), counter(shape, [2])], constant(0, dtypes.float32)
    with drawing(routine, results, zero, counters, 5 * tiles.stretches) as (shader, found, total):
        reader = TileReader(shader, tiles, *found[:2])
        row = shader.let(reader.kind, found[2].place if reader.is_texel else found[2].places)
        band = shader.let(reader.kind, f"({row} >> 2) * {shader.uniform(band_step)}")
        power = shader.let(reader.kind, f"{row} & 3")
        next_point = shader.uniform(batch * bands * band_step)
        # Row r of a band has each point's product times the point to the power r. So point 0
        # counts only in the first row, as infinity does in the last, and they share a fetch.
        points = [f"5 * ({power} & 1)", 1, 2, 3, 4]
        odd = shader.let("vec4", f"vec4({power} & 1)")
        side = shader.let("vec4", f"1.0 - 2.0 * {odd}")
        scale = shader.let("vec4", f"(1.0 + {odd}) * (1.0 + 1.5 * vec4({power} & 2))")
        is_inner = shader.let("bvec4", f"bvec4(({power} + 1) & 2)")
        with reader.each_stretch():
            outer, *inner = [reader.load(f"{band} + {point} * {next_point}") for point in points]
            pairs = [f"({plus} + {side} * {minus})" for plus, minus in (inner[:2], inner[2:])]
            shader.line(f"{total} += choose({is_inner}, vec4(0), {outer});")
            shader.line(f"{total} += {pairs[0]} + {scale} * {pairs[1]};")
