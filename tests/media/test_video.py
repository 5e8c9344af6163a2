"""`frames` on a real video file and on Chromium's fake camera."""

import asyncio
import io
from fractions import Fraction

import av
import numpy as np
import pytest

import tensorweb as tw
from tests.backends.shader_rules import check_shaders

# Counts readbacks, and the GL objects that are alive.
SPY = """() => {
  globalThis.tally = {reads: 0, alive: 0};
  const methods = WebGL2RenderingContext.prototype;
  const watch = (name, field, change) => {
    const method = methods[name];
    methods[name] = function (...args) {
      tally[field] += change;
      return method.apply(this, args);
    };
  };
  for (const name of ["readPixels", "getBufferSubData"]) watch(name, "reads", 1);
  for (const kind of ["Texture", "Framebuffer", "Buffer", "Program"]) {
    watch(`create${kind}`, "alive", 1);
    watch(`delete${kind}`, "alive", -1);
  }
}"""

COUNT = 100


@pytest.fixture(scope="module")
def clip():
    """A WebM file whose top half is a grey of twice the frame's number, over an orange half."""
    file = io.BytesIO()
    with av.open(file, "w", "webm") as container:
        stream = container.add_stream("libvpx-vp9", 60, {"lossless": "1"}, width=64, height=48)
        pixels = np.full((48, 64, 3), (200, 120, 40), "uint8")
        for number in range(COUNT):
            pixels[:24] = 2 * number
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return file.getvalue()


def play(url, loop=False):
    import js

    video = js.document.createElement("video")
    video.muted, video.loop, video.src = True, loop, url
    video.play().catch(lambda error: None)
    return video


async def camera():
    import js
    from pyodide.ffi import to_js

    wanted = {"video": {"width": 64, "height": 48, "frameRate": 60}}
    return await js.navigator.mediaDevices.getUserMedia(to_js(wanted))


def shown(canvas):
    data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    return np.frombuffer(data.to_bytes(), "uint8").reshape(canvas.height, canvas.width, 4)[..., :3]


def test_a_thousand_frames_stay_on_the_gpu(fresh_page, clip):
    async def follow(source):
        import js

        # It swaps red and blue, and inverts them all.
        network = tw.nn.Sequential(tw.nn.Conv2d(3, 3, 1), tw.nn.ReLU()).to("webgl")
        network.requires_grad_(False)
        network[0].weight.copy_(-tw.eye(3).flip(0)[..., None, None])
        network[0].bias.fill_(1)
        before, after = js.OffscreenCanvas.new(1, 1), js.OffscreenCanvas.new(1, 1)
        samples, number = [], 0
        async for frame in tw.frames(source, (24, 32), device="webgl"):
            tw.to_canvas(network(frame[None]), after)
            number += 1
            if number % 100 == 0:
                tw.to_canvas(frame, before)
                samples.append((shown(before), shown(after), js.tally.to_py()))
            if number == 1000:
                return samples

    async def follow_both(url):
        return await asyncio.gather(follow(play(url, loop=True)), follow(await camera()))

    page = fresh_page()
    page.tab.evaluate(SPY)
    filmed, live = page(follow_both, page.serve(clip, "clip.webm"))
    check_shaders(page)
    for samples in (filmed, live):
        assert len(samples) == 10
        assert len({before.tobytes() for before, _, _ in samples}) > 3
        for before, after, tally in samples:
            np.testing.assert_allclose(after.astype(int), 255 - before[..., ::-1], atol=1)
            assert tally["reads"] == 0
        assert samples[-1][2]["alive"] == samples[3][2]["alive"]
    for before, _, _ in filmed:
        np.testing.assert_allclose(before[14:], np.full((10, 32, 3), (200, 120, 40)), atol=12)
        assert np.ptp(before[:10]) <= 3


def test_a_slow_loop_drops_frames_and_ends_with_the_video(in_browser, device, clip):
    async def follow(url):
        numbers = []
        async for frame in tw.frames(play(url), device=device):
            numbers.append(round(frame[0, 0, 0].item() * 255 / 2))
            await asyncio.sleep(0.1)
        return numbers, tuple(frame.shape), str(frame.device)

    numbers, shape, found_on = in_browser(follow, in_browser.serve(clip, "clip.webm"))
    assert (shape, found_on) == ((3, 48, 64), device)
    assert numbers == sorted(numbers)
    assert 2 <= len(numbers) < COUNT / 4
    assert numbers[-1] > COUNT / 2


@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_frame_comes_as_it_is_displayed(in_browser, is_rotated):
    async def read(url):
        import js

        video = play(url, loop=True)
        async for frame in tw.frames(video, device="webgl"):
            grabbed = js.VideoFrame.new(video)
            images = [frame, tw.from_image(grabbed, device="webgl")]
            grabbed.close()
            video.pause()
            return images

    file, pixels = io.BytesIO(), np.zeros((32, 64, 3), "uint8")
    pixels[:16, :32] = 255
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libvpx-vp9", 30, {"lossless": "1"}, width=64, height=32)
        if is_rotated:
            stream.set_display_rotation(90)
        else:
            stream.codec_context.sample_aspect_ratio = Fraction(2)
        for frame in [av.VideoFrame.from_ndarray(pixels) for _ in range(5)] + [None]:
            container.mux(stream.encode(frame))
    expected = np.rot90(pixels) if is_rotated else pixels.repeat(2, axis=1)
    for image in in_browser(read, in_browser.serve(file.getvalue(), f"turned-{is_rotated}.mp4")):
        np.testing.assert_array_equal(image.round(), expected.transpose(2, 0, 1) / 255)


def test_frames_end_when_the_camera_is_stopped(in_browser):
    async def follow():
        stream, count = await camera(), 0
        async for _ in tw.frames(stream):
            count += 1
            if count == 3:
                stream.getTracks()[0].stop()
        return count

    assert 3 <= in_browser(follow) < 10


def test_a_loop_that_is_left_stops_its_timer(in_browser, clip):
    async def follow(url):
        import js

        js.eval("""{
          const [start, stop] = [setInterval, clearInterval];
          globalThis.timers = new Set();
          setInterval = (...all) => { const id = start(...all); timers.add(id); return id; };
          clearInterval = (id) => { timers.delete(id); stop(id); };
        }""")
        video = play(url)
        frames = tw.frames(video)
        await anext(frames)
        await asyncio.sleep(0.3)
        video.pause()
        await asyncio.sleep(0.3)
        await anext(frames)
        waiting = js.timers.size
        await frames.aclose()
        await asyncio.sleep(0.1)
        return waiting, js.timers.size

    assert in_browser(follow, in_browser.serve(clip, "clip.webm")) == (1, 0)


def test_a_broken_video_raises(in_browser):
    async def follow(url):
        return [frame async for frame in tw.frames(play(url))]

    with pytest.raises(RuntimeError, match="cannot be played"):
        in_browser(follow, in_browser.serve(b"<html>not a video</html>"))
