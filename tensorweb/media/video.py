"""`frames`: following a video or a camera."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import Any

from tensorweb.backends.interface import backend_of
from tensorweb.core.bridge import IN_PYODIDE
from tensorweb.core.devices import DeviceLike
from tensorweb.media.images import from_image
from tensorweb.media.pixels import browser, kind_of
from tensorweb.ops.creation import device_or_default
from tensorweb.tensor import Tensor

if IN_PYODIDE:
    import js


async def frames(
    video: Any, size: int | Sequence[int] | None = None, device: DeviceLike | None = None
) -> AsyncIterator[Tensor]:
    """The frames of a video element or a MediaStream, as `from_image` gives them, until it ends.

    Each is the newest one: those that pass while the loop's body or the device is busy are dropped.
    While the video is paused, the loop waits.
    """
    device, kind = device_or_default(device), kind_of(video)
    if kind == "MediaStream":
        video = browser().player(video)
        await video.play()
    elif kind != "HTMLVideoElement":
        raise TypeError(f"Expected a video element or a MediaStream, but got {kind}")

    waits = js.AbortController.new()
    try:
        while True:
            # Asked for first, so that a frame which comes while the body runs is not waited for.
            next_frame = browser().nextFrame(video, waits.signal)
            if video.readyState >= video.HAVE_CURRENT_DATA:
                yield from_image(video, size, device=device)
                await backend_of(device).finished()
            if not await next_frame:
                break
    finally:
        waits.abort()
        if kind == "MediaStream":
            video.pause()  # or it would play, and be kept, for as long as the camera runs
    if video.error:
        raise RuntimeError(f"The video cannot be played: {video.error.message or 'no details'}")
