"""Where the demos' pictures come from: samples, files and the camera."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import js
import page
from pyodide.ffi import JsException

import tensorweb as tw

SIDE = 224  # of the square that ImageNet models take
_CAMERA_FAILURES = {
    "NotAllowedError": "This page is not allowed to use the camera.",
    "NotFoundError": "No camera was found.",
    "NotReadableError": "The camera is in use by another program.",
}


def size_of(source: Any) -> tuple[int, int]:
    """The height and width of an image or video element, in its own pixels."""
    if source.localName == "video":
        return source.videoHeight, source.videoWidth
    return source.naturalHeight, source.naturalWidth


def covering(source: Any) -> list[int]:
    """A size whose shorter side is `SIDE`. Panoramas are squeezed, to keep it small."""
    size = size_of(source)
    return [min(round(SIDE * side / min(size)), 2 * SIDE) for side in size]


def for_imagenet(image: tw.Tensor) -> tw.Tensor:
    """The middle square of an image of the `covering` size, normalised, as a batch of one."""
    top, left = ((side - SIDE) // 2 for side in image.shape[1:])
    mean = image.new_tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
    deviation = image.new_tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    return (image[None, :, top : top + SIDE, left : left + SIDE] - mean) / deviation


async def open_file(file: Any) -> Any:
    """An image element or a playing video element for a file. `close` it afterwards."""
    is_video = file.type.startswith("video/")
    source = _player() if is_video else js.Image.new()
    source.src, source.alt = js.URL.createObjectURL(file), file.name
    try:
        await (source.play() if is_video else source.decode())
        is_readable = all(size_of(source))
    except JsException:
        is_readable = False
    if not is_readable:
        close(source)
        raise ValueError(f"{file.name} is not a picture or a video that this browser can open.")
    return source


async def open_camera() -> Any:
    if not hasattr(js.navigator, "mediaDevices"):
        raise RuntimeError("Browsers offer the camera only to pages on https or localhost.")
    source = _player()
    try:
        source.srcObject = await js.navigator.mediaDevices.getUserMedia(video=True)
        await source.play()
    except JsException as error:
        reason = _CAMERA_FAILURES.get(error.name, f"The camera did not start: {error.message}.")
        raise RuntimeError(f"{reason} You can open a file instead.") from None
    return source


def _player() -> Any:
    video = js.document.createElement("video")
    video.muted = video.loop = video.playsInline = True
    return video


def close(source: Any) -> None:
    """Lets go of the file or the camera behind an element."""
    js.URL.revokeObjectURL(source.src)
    if stream := getattr(source, "srcObject", None):
        for track in stream.getTracks():
            track.stop()


class Viewer:
    """Shows the visitor's choice in `#viewer`, and then calls `changed()`.

    The choices are buttons with `data-sample`, the input `#file` and the button `#camera`.
    """

    def __init__(self, changed: Callable[[], object]) -> None:
        self.source = self._still = page.one("#viewer img")
        self._changed = changed
        page.on("[data-sample]", "click", self._show_sample)
        page.on("#camera", "click", self._toggle_camera)
        page.on_files("#file", self._show_file)

    async def frames(
        self, size: Callable[[Any], list[int]], repeats: int = 1
    ) -> AsyncIterator[tw.Tensor]:
        """A video's frames, or a photo `repeats` times, at `size(element)` on the picked device."""
        source = self.source
        if source.localName == "video":
            async for frame in tw.frames(source, size(source), page.device()):
                yield frame
                await page.breathe()
        else:
            await source.decode()
            for _ in range(repeats):
                yield tw.from_image(source, size(source), device=page.device())
                await page.breathe()

    def _show(self, source: Any) -> None:
        close(self.source)
        self.source = source
        page.one("#viewer").replaceChildren(source)
        page.one("#camera").ariaPressed = "true" if getattr(source, "srcObject", None) else "false"
        self._changed()

    def _show_sample(self, event: Any) -> None:
        button = event.target
        self._still.src, self._still.alt = button.dataset.sample, button.textContent
        self._show(self._still)

    async def _show_file(self, files: Any) -> None:
        self._show(await open_file(files[0]))

    async def _toggle_camera(self, event: Any) -> None:
        is_on = page.one("#camera").ariaPressed == "true"
        self._show(self._still if is_on else await open_camera())
