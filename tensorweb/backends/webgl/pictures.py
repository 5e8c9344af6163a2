"""Pixels between the browser's images and storages, without leaving the GPU.

In a storage, a pixel is one int32 whose bytes are R, G, B and A, and the top row comes first.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tensorweb.backends.interface import backend_of
from tensorweb.backends.webgl.context import Context, WebglStorage
from tensorweb.backends.webgl.routine import Routine, Run
from tensorweb.backends.webgl.shader import Shader
from tensorweb.backends.webgl.textures import Extent, Format
from tensorweb.core.devices import WEBGL
from tensorweb.core.dtypes import int32

# The one format into which every browser copies a video frame on the GPU.
_PICTURE = Format("RGBA8", "RGBA", "UNSIGNED_BYTE", "UNSIGNED_BYTE", "uint8", "uint8", "", 4)


def from_picture(source: Any, width: int, height: int) -> WebglStorage | None:
    """The pixels of anything that `texImage2D` takes, unless it is too large for a texture."""
    context = _context()
    if max(width, height) > context.limits.texture_size:
        return None
    picture = context.allocator(int32, width * height, _extent(width, height))()
    pixels = context.allocator(int32, width * height)()
    context.call(context.bridge.uploadPicture, picture.handle, source)
    _reader(width, height)([picture.handle, pixels.handle], ())
    return pixels


def to_picture(pixels: WebglStorage, width: int, height: int) -> Any:
    """The context's own canvas, which shows the pixels until the event loop next runs.

    It is None if the browser gives no canvas so large.
    """
    context = _context()
    if canvas := context.call(context.bridge.canvas, width, height):
        _painter(width, height)([pixels.handle], ())
    return canvas


def _context() -> Context:
    backend: Any = backend_of(WEBGL)
    return backend.context


def _extent(width: int, height: int) -> Extent:
    return Extent(_PICTURE, width, height, height)


@lru_cache(maxsize=16)
def _reader(width: int, height: int) -> Run:
    size = width * height
    routine = Routine(_context(), [(int32, size, _extent(width, height)), (int32, size)])
    picture, pixels = routine.external
    shader = Shader(routine, [pixels])
    shader.include("from_picture.glsl", PICTURE=picture, WIDTH=width)
    shader.draw()
    return routine.finish()


@lru_cache(maxsize=16)
def _painter(width: int, height: int) -> Run:
    routine = Routine(_context(), [(int32, width * height)])
    shader = Shader(routine, [routine.block(int32, width * height, _extent(width, height))])
    shader.include("to_picture.glsl", PIXELS=routine.external[0], WIDTH=width, HEIGHT=height)
    shader.draw(on_canvas=True)
    return routine.finish()
