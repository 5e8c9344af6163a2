"""Sends each frame of a camera or a video through a compiled filter to a canvas."""

import time
from collections import deque
from typing import Any

import page
import pictures

import tensorweb as tw
import tensorweb.nn.functional as F

LONGEST_SIDE = 640


def edges(image: tw.Tensor) -> tw.Tensor:
    padded = F.pad(image, (1, 1, 1, 1), mode="replicate")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    return 3 * (across**2 + down**2).sqrt()


def poster(image: tw.Tensor) -> tw.Tensor:
    return (image * 3).round() / 3


def blur(image: tw.Tensor) -> tw.Tensor:
    for window, padding in [((1, 15), (0, 7)), ((15, 1), (7, 0))]:
        image = F.avg_pool2d(image, window, 1, padding, count_include_pad=False)
    return image


def negative(image: tw.Tensor) -> tw.Tensor:
    return 1 - image


FILTERS = {effect.__name__: tw.compile(effect) for effect in (edges, poster, blur, negative)}


def fitted(source: Any) -> list[int]:
    size = pictures.size_of(source)
    return [max(1, side * LONGEST_SIDE // max(*size, LONGEST_SIDE)) for side in size]


@page.job
async def play() -> None:
    effect = FILTERS[page.one("#filter").value.lower()]
    canvas = page.one("#result")
    if viewer.source.localName == "video":
        times = deque([time.perf_counter()], maxlen=30)
        async for frame in viewer.frames(fitted):
            tw.to_canvas(effect(frame), canvas)
            times.append(time.perf_counter())
            page.show_timing((len(times) - 1) / (times[-1] - times[0]), "frames a second")
    else:
        async for photo in viewer.frames(fitted, repeats=3):  # compiled by the third
            with page.timed("a photo"):
                result = effect(photo)
                tw.to_canvas(result, canvas)
                await result[0, 0, 0].numpy_async()  # waits for the GPU


viewer = pictures.Viewer(changed=play)
page.on("#device, #filter", "change", play)
play()
