"""Moving pixels between the browser and a device.

Here an image is a contiguous int32 tensor `[H, W]`, in which each element's bytes are R, G, B, A.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorweb.backends import dispatch
from tensorweb.backends.webgl import pictures
from tensorweb.core.bridge import IN_PYODIDE, load_bridge
from tensorweb.core.devices import WEBGL, Device
from tensorweb.core.dtypes import int32
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.core.layout import layout_of
from tensorweb.ops.launch import from_host
from tensorweb.tensor import Tensor, wrap

if IN_PYODIDE:
    from pyodide.ffi import JsException, JsProxy

_UNREADY = {
    "HTMLImageElement": "The image has not loaded, or is broken. First `await image.decode()`.",
    "HTMLVideoElement": "The video has no frame yet. First `await video.play()`, or use tw.frames.",
}


def browser() -> Any:
    """The bridge to the browser's media."""
    if not IN_PYODIDE:
        raise DeviceError(
            "Images, videos and canvases exist only in a browser. Try `tensorweb run`."
        )
    return load_bridge("media")


def kind_of(value: Any) -> str:
    """The name of a JavaScript object's class, or of a Python object's."""
    bridge = browser()
    return bridge.kindOf(value) if isinstance(value, JsProxy) else type(value).__name__


def read(source: Any, device: Device) -> Tensor:
    dispatch.watcher().unrepeatable("it reads a picture with from_image")
    kind = kind_of(source)
    try:
        picture, width, height = _measured(source, kind)
        try:
            return _read_picture(picture, width, height, device)
        finally:
            if kind_of(picture) == "VideoFrame":
                picture.close()
    except JsException as error:
        if error.name != "SecurityError":
            raise
        raise RuntimeError(
            "The browser keeps the pixels of a cross-origin source from the page. Set "
            'crossOrigin = "anonymous" on the element before it loads, and have its server send '
            "Access-Control-Allow-Origin; or serve the file from the page's own origin."
        ) from None


def _measured(source: Any, kind: str) -> tuple[Any, int, int]:
    measured = isinstance(source, JsProxy) and browser().measure(source)
    if not measured:
        raise TypeError(
            "Expected an image, video or canvas element, an OffscreenCanvas, an ImageBitmap, an "
            f"ImageData or a VideoFrame, but got {kind}"
        )
    picture, width, height = measured
    if not width or not height:
        raise RuntimeError(_UNREADY.get(kind, f"The {kind} is empty, or has been closed."))
    return picture, width, height


def _read_picture(source: Any, width: int, height: int, device: Device) -> Tensor:
    is_raw = kind_of(source) == "ImageData"
    # Only WebGL gives exact colours under alpha, so the other devices read through it if they can.
    try:
        if not is_raw and (storage := pictures.from_picture(source, width, height)):
            return wrap(storage, layout_of(WEBGL, int32, (height, width))).to(device)
    except (DeviceError, OutOfMemoryError):
        if device is WEBGL:
            raise
    values = np.empty((height, width), np.int32)
    browser().read(source, width, height, values)
    return from_host(values, device)


def write(pixels: Tensor, canvas: Any) -> None:
    dispatch.watcher().unrepeatable("it draws with to_canvas")
    if (kind := kind_of(canvas)) not in ("HTMLCanvasElement", "OffscreenCanvas"):
        raise TypeError(f"Expected a canvas element or an OffscreenCanvas, but got {kind}")
    height, width = pixels.shape
    target = browser().prepare(canvas, width, height)
    if target is None:
        raise RuntimeError('The canvas has a context other than "2d". Draw on a new canvas.')
    if pixels.device is WEBGL and (picture := pictures.to_picture(pixels._storage, width, height)):
        browser().replace(target, picture)
    else:
        browser().write(target, dispatch.download(pixels))
