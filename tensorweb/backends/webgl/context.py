"""The bridge to the one WebGL2 context: its limits, its errors, and the storages that it holds."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

import numpy as np

from tensorweb.backends.cpu.storage import host_array
from tensorweb.backends.faults import index_error
from tensorweb.backends.webgl.textures import Extent, Limits, extent_of, per_texel
from tensorweb.core import dtypes
from tensorweb.core.bridge import IN_PYODIDE, load_bridge, read_shader
from tensorweb.core.dtypes import DType
from tensorweb.core.errors import DeviceError, OutOfMemoryError
from tensorweb.core.shapes import divide_up
from tensorweb.core.storage import Storage

if IN_PYODIDE:
    from pyodide.ffi import JsException, to_js

STATUS_HANDLE = 0
# A shader reports an index out of range as this plus the size of the axis. No place is as low.
FAULT = -(2**31)
LEAST_PLACE = -(2**30)

_LARGEST_TEXTURE = 16384  # keeps every place in a storage below 2**30
_DEFAULT_BUDGET = 4 * 2**30  # WebGL cannot tell how much memory there is, and overuse loses it all


def _setting(name: str, default: int) -> int:
    return int(os.environ.get(f"TENSORWEB_{name}", default))


class WebglStorage(Storage):
    allocated = 0

    def __init__(self, handle: int, dtype: DType, size: int, free: Callable[[int], None]) -> None:
        self.handle = handle
        self.dtype = dtype
        self.size = size
        self._free = free
        WebglStorage.allocated += size * dtype.itemsize

    def __del__(self) -> None:
        type(self).allocated -= self.size * self.dtype.itemsize
        self._free(self.handle)


class Context:
    def __init__(self) -> None:
        if not IN_PYODIDE:
            raise DeviceError(
                "The webgl device needs a browser. Try `tensorweb run`, or the cpu device."
            )
        self.bridge = load_bridge("webgl")
        self.budget = _setting("MAX_GPU_BYTES", _DEFAULT_BUDGET)
        settings = {
            "TexturePool": load_bridge("webgl_textures"),
            "ShaderCache": load_bridge("webgl_shaders"),
            "vertexSource": read_shader("cover.vert"),
            "budget": self.budget,
            "status": extent_of(dtypes.int32, 1, Limits(1, 1)).described(),
        }
        found = self.call(self.bridge.start, to_js(settings))
        self.allocator = lru_cache(maxsize=256)(self._allocator)
        self.renderer: str = found.renderer
        side = min(found.textureSize, _setting("MAX_TEXTURE_SIZE", _LARGEST_TEXTURE))
        self.limits = Limits(
            texture_size=min(1 << side.bit_length() - 1, _LARGEST_TEXTURE),
            draw_buffers=min(found.drawBuffers, _setting("MAX_DRAW_BUFFERS", 8)),
            loses_half_infinity="SwiftShader" in self.renderer,
        )
        if "SwiftShader" in self.renderer and _setting("SOFTWARE_TUNING", 1):
            self.limits = self.limits._replace(tuned_for_swiftshader=True, busy_fragments=1024)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the bridge, and raise its errors as ours."""
        try:
            return function(*arguments)
        except JsException as error:
            raise self.explained(error) from None

    def explained(self, error: JsException) -> Exception:
        if error.name == "Full":
            in_use, *wanted = map(int, error.message.split())
            return OutOfMemoryError(
                f"webgl cannot allocate {f'{wanted[0]:,} bytes' if wanted else 'more'} beside the "
                f"{in_use:,} in use (the limit is the GPU's memory, and at most {self.budget:,}, "
                "which TENSORWEB_MAX_GPU_BYTES sets). Free tensors, or work in parts."
            )
        message = {
            "Missing": f"WebGL2 is not available: {error.message}. Use the wasm device.",
            "Lost": "The WebGL context was lost, and every webgl tensor with it. New tensors work "
            "once the browser has restored it, for which the program must `await`.",
            "Stale": "This tensor's values went when the WebGL context was lost. Make it again.",
            "Refused": f"The GPU's driver refused the work ({error.message}). Use the wasm device.",
        }.get(error.name)
        return error if message is None else DeviceError(message)

    def routine(self, *description: Any) -> Callable[..., None]:
        return self.call(self.bridge.routine, *map(to_js, description))

    def _allocator(
        self, dtype: DType, size: int, extent: Extent | None = None
    ) -> Callable[[], WebglStorage]:
        extent = extent or extent_of(dtype, size, self.limits)
        new_handle, free = self.bridge.allocator(to_js(extent.described())), self.bridge.free
        return lambda: WebglStorage(self.call(new_handle), dtype, size, free)

    def upload(self, storage: WebglStorage, values: np.ndarray) -> None:
        extent = extent_of(storage.dtype, storage.size, self.limits)
        words = np.require(values, requirements="A").view(extent.format.uploaded_as)
        rows, left_over = divmod(words.size, 4 * extent.width)
        if rows:
            self.call(self.bridge.upload, storage.handle, 0, words[: words.size - left_over])
        if left_over:
            last_row = np.zeros(4 * extent.width, words.dtype)
            last_row[:left_over] = words[-left_over:]
            self.call(self.bridge.upload, storage.handle, rows, last_row)

    def download(self, storage: WebglStorage, offset: int, count: int) -> np.ndarray:
        self.check_status()
        reading = _Reading(storage.dtype, storage.size, offset, count, self.limits)
        self.call(self.bridge.download, storage.handle, *reading.area)
        return reading.values()

    def start_download(
        self, storage: WebglStorage, offset: int, count: int
    ) -> Awaitable[np.ndarray]:
        """Like `download`, behind a fence. Later writes do not change what it gives."""
        status = _Reading(dtypes.int32, 1, 0, 1, self.limits)
        reading = _Reading(storage.dtype, storage.size, offset, count, self.limits)
        read = self.bridge.downloadLater
        parts = [self.call(read, storage.handle, *reading.area)]
        if has_status := self.bridge.hasStatus():
            parts.append(self.call(read, STATUS_HANDLE, *status.area))
            self.bridge.resetStatus()

        async def finish() -> np.ndarray:
            await self.wait(*parts)
            if has_status:
                _raise_fault(status)
            return reading.values()

        return finish()

    async def wait(self, *promises: Awaitable[None]) -> None:
        try:
            for promise in promises:
                await promise
        except JsException as error:
            raise self.explained(error) from None

    def check_status(self, always_wait: bool = False) -> None:
        """Raise the fault that shaders have reported since the last check, if any."""
        if always_wait or self.bridge.hasStatus():
            reading = _Reading(dtypes.int32, 1, 0, 1, self.limits)
            self.call(self.bridge.download, STATUS_HANDLE, *reading.area)
            self.bridge.resetStatus()
            _raise_fault(reading)


class _Reading:
    """The whole rows of a texture that hold a run of elements, and room for them."""

    def __init__(self, dtype: DType, size: int, offset: int, count: int, limits: Limits) -> None:
        extent = extent_of(dtype, size, limits)
        row_size = extent.width * per_texel(dtype)
        row, skipped = divmod(offset, row_size)
        rows = divide_up(skipped + count, row_size)
        self._words = host_array(4 * extent.width * rows, extent.format.read_as)
        self._dtype, self._wanted = dtype, slice(skipped, skipped + count)
        self.area = (row, rows, self._words)

    def values(self) -> np.ndarray:
        if self._dtype.itemsize < 4:
            return self._words[self._wanted].astype(self._dtype.numpy)
        return self._words.view(self._dtype.numpy)[self._wanted]


def _raise_fault(status: _Reading) -> None:
    (value,) = status.values().tolist()
    if value < LEAST_PLACE:
        raise index_error(size=value - FAULT)
