"""The video page draws what PyTorch computes, from a photo, a video file and the camera."""

import base64
import io

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from playwright.sync_api import expect

from tests.site.visitor import assert_fits_a_phone, file, pick, press, settle


def red_video():
    content = io.BytesIO()
    with av.open(content, "w", "webm") as movie:
        stream = movie.add_stream("libvpx", rate=20, width=64, height=48)
        for _ in range(20):
            movie.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 48), "red"))))
        movie.mux(stream.encode())
    return content.getvalue()


def as_tensor(picture):
    return torch.tensor(np.array(Image.open(picture).convert("RGB"))).permute(2, 0, 1) / 255


def drawn(page):
    address = page.eval_on_selector("#result", "canvas => canvas.toDataURL()")
    return as_tensor(io.BytesIO(base64.b64decode(address.split(",")[1])))


def test_photos_videos_and_the_camera_are_filtered(page, visit, built):
    photo = as_tensor(built / "photos/coffee.png")
    slopes = torch.gradient(F.pad(photo, (1, 1, 1, 1), mode="replicate"), dim=(1, 2))
    filtered = {
        "Edges": 6 * torch.hypot(*slopes)[:, 1:-1, 1:-1],
        "Poster": (photo * 3).round() / 3,
        "Blur": F.avg_pool2d(photo, 15, 1, 7, count_include_pad=False),
        "Negative": 1 - photo,
    }
    visit("video.html")
    for name, expected in filtered.items():
        page.get_by_role("combobox", name="Filter").select_option(name)
        settle(page)
        torch.testing.assert_close(drawn(page), expected.clamp(0, 1), atol=1 / 255, rtol=0)

    page.set_input_files("#file", file("red.webm", red_video(), "video/webm"))
    expect(page.locator("#timing")).to_contain_text("frames a second on webgl")
    for device in ("wasm", "cpu", "webgl"):
        pick(page, device)
        assert drawn(page).mean((1, 2)).tolist() == pytest.approx([0, 1, 1], abs=0.12)
    press(page, "Camera")
    expect(page.locator("#result")).to_have_attribute("width", "640")
    assert_fits_a_phone(page)
