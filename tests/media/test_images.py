"""`from_image` and `to_canvas` against Pillow, with every kind of source."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import tensorweb as tw
from tensorweb.host.browser import BrowserPage, chromium_options
from tests.test_cases import SMALL_GPU


def noise(height, width, channels=3):
    return np.random.RandomState(0).randint(0, 256, (height, width, channels), "uint8")


def encoded(pixels, format="png", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def planes(image, mode="RGB"):
    return np.atleast_3d(np.array(image.convert(mode))).transpose(2, 0, 1) / np.float32(255)


async def load(url, **attributes):
    import js

    image = js.Image.new()
    for name, value in ({"src": url} | attributes).items():
        setattr(image, name, value)
    await image.decode()
    return image


def canvas_of(source, width, height):
    import js

    canvas = js.OffscreenCanvas.new(width, height)
    canvas.getContext("2d").drawImage(source, 0, 0)
    return canvas


def shown(canvas):
    data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    return np.frombuffer(data.to_bytes(), "uint8").reshape(canvas.height, canvas.width, 4)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_modes_keep_colours_under_alpha(in_browser, device, mode):
    async def read(url):
        return tw.from_image(await load(url), mode=mode, device=device)

    pixels = noise(13, 21, 4)
    pixels[0, :, 3] = 0
    actual = in_browser(read, in_browser.serve(encoded(pixels)))
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, planes(Image.fromarray(pixels), mode), atol=1e-6)


@pytest.mark.parametrize("worker", [False, True])
def test_every_kind_of_source(shared_page, device, worker):
    async def read(url):
        import js

        bitmap = await js.createImageBitmap(await (await js.fetch(url)).blob())
        canvas = canvas_of(bitmap, 9, 6)
        frame = js.VideoFrame.new(bitmap, timestamp=0)
        sources = [bitmap, canvas, frame, canvas.getContext("2d").getImageData(0, 0, 9, 6)]
        if not worker:
            sources.append(js.document.createElement("canvas"))
            tw.to_canvas(tw.from_image(bitmap, device=device), sources[-1])
        images = [tw.from_image(source, device=device) for source in sources]
        frame.close()
        return images, str(images[0].device)

    page = shared_page(worker=True, strict_csp=True) if worker else shared_page()
    pixels = noise(6, 9)
    images, found_on = page(read, page.serve(encoded(pixels)))
    assert found_on == device
    for image in images:
        np.testing.assert_allclose(image, planes(Image.fromarray(pixels)), atol=1e-6)


@pytest.mark.parametrize(("premultiply", "tolerance"), [("none", 1e-6), ("premultiply", 0.008)])
def test_a_bitmap_gives_unpremultiplied_colours(in_browser, premultiply, tolerance):
    async def read(url):
        import js

        blob = await (await js.fetch(url)).blob()
        bitmap = await js.createImageBitmap(blob, premultiplyAlpha=premultiply)
        return tw.from_image(bitmap, mode="RGBA", device="webgl")

    pixels = noise(6, 9, 4)
    pixels[..., 3] |= 128
    actual = in_browser(read, in_browser.serve(encoded(pixels)))
    np.testing.assert_allclose(actual, planes(Image.fromarray(pixels), "RGBA"), atol=tolerance)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations_come_upright(in_browser, orientation):
    async def read(url):
        import js

        image = await load(url)
        bitmap = await js.createImageBitmap(await (await js.fetch(url)).blob())
        return [tw.from_image(source, device="webgl") for source in (image, bitmap)]

    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(noise(16, 24), "jpeg", exif=exif, subsampling=0)
    expected = planes(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    for actual in in_browser(read, in_browser.serve(file)):
        np.testing.assert_allclose(actual, expected, atol=1.01 / 255)


def test_layout_does_not_change_the_pixels(in_browser):
    async def read(url, drawing):
        import js

        styled = await load(url, width=50, height=7)
        styled.style.cssText = "width: 300px; height: 3px"
        js.document.body.append(styled)
        images = [styled, await load(url, srcset=f"{url} 2x"), await load(drawing, width=99)]
        tensors = [tw.from_image(image) for image in images]
        styled.remove()
        return tensors

    pixels = noise(10, 14)
    drawing = (
        "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='4' height='2'>"
        "<rect width='2' height='2' fill='red'/></svg>"
    )
    styled, dense, drawn = in_browser(read, in_browser.serve(encoded(pixels)), drawing)
    np.testing.assert_allclose([styled, dense], [planes(Image.fromarray(pixels))] * 2, atol=1e-6)
    np.testing.assert_allclose(drawn[0], [[1, 1, 0, 0]] * 2, atol=1e-6)


@pytest.mark.parametrize(("size", "mode"), [((11, 8), "RGB"), ((70, 60), "RGBA"), (16, "L")])
def test_resizing_matches_antialiased_interpolate(in_browser, device, size, mode):
    async def read(url):
        return tw.from_image(await load(url), size, mode, device=device)

    pixels = noise(47, 60, 4)
    image = torch.tensor(planes(Image.fromarray(pixels), mode))[None]
    expected = torch.nn.functional.interpolate(image, size, mode="bilinear", antialias=True)[0]
    np.testing.assert_allclose(
        in_browser(read, in_browser.serve(encoded(pixels))), expected, atol=1e-5
    )


def test_a_picture_wider_than_a_texture(in_browser):
    async def read(url):
        import js

        canvas = js.OffscreenCanvas.new(1, 1)
        tw.to_canvas(tw.from_image(await load(url), device="webgl"), canvas)
        return shown(canvas)

    pixels = noise(2, 16500)
    np.testing.assert_array_equal(
        in_browser(read, in_browser.serve(encoded(pixels)))[..., :3], pixels
    )


@pytest.mark.full
def test_a_picture_larger_than_the_browsers_webgl_canvas(in_browser):
    def draw():
        import js

        canvas = js.OffscreenCanvas.new(1, 1)
        rows = tw.arange(6000, device="webgl").to(tw.uint8)
        tw.to_canvas(rows[:, None].expand(6000, 6000), canvas)
        return canvas.getContext("2d").getImageData(5999, 0, 1, 6000).data.to_bytes()[::4]

    assert list(in_browser(draw)) == [row % 256 for row in range(6000)]


def test_image_data_of_half_floats(in_browser):
    def read():
        import js

        data = js.eval(
            "new ImageData(Float16Array.of(0.2, 1, 0, 1), 1, 1, {pixelFormat: 'rgba-float16'})"
        )
        return tw.from_image(data, size=np.int64(1))

    np.testing.assert_allclose(in_browser(read).ravel(), [0.2, 1, 0], atol=1e-6)


def test_a_large_photo_on_a_small_gpu(shared_page):
    def read():
        import js

        canvas = js.OffscreenCanvas.new(4000, 3000)
        canvas.getContext("2d").fillStyle = "#ff0033"
        canvas.getContext("2d").fillRect(0, 0, 4000, 3000)
        image = tw.from_image(canvas, 8, device="webgl")
        return image, str(image.device)

    image, found_on = shared_page(env=SMALL_GPU)(read)
    assert found_on == "webgl"
    np.testing.assert_allclose(image.transpose(1, 2, 0), np.full((8, 8, 3), (1, 0, 0.2)), atol=1e-5)


def test_images_feed_a_compiled_function(in_browser, device):
    async def run(urls):
        brighten = tw.compile(lambda image: image * 2 + 1)
        return [brighten(tw.from_image(await load(url), device=device)) for url in urls]

    images = [np.roll(noise(5, 6), shift) for shift in range(4)]
    results = in_browser(run, [in_browser.serve(encoded(pixels)) for pixels in images])
    for pixels, actual in zip(images, results, strict=True):
        np.testing.assert_allclose(actual, planes(Image.fromarray(pixels)) * 2 + 1, atol=1e-6)


def test_to_canvas_takes_grey_colour_and_alpha(in_browser, device):
    def draw(*images):
        import js

        canvas, seen = js.OffscreenCanvas.new(1, 1), []
        for image in images:
            tw.to_canvas(tw.tensor(image, device=device), canvas)
            seen.append(shown(canvas))
        return seen

    pixels = noise(5, 7, 4)
    pixels[..., 3] |= 128
    rgba, levels = pixels.transpose(2, 0, 1), np.array([[-1, 0.5, 2, np.nan]], "float32")
    colour, alpha, grey, mask = in_browser(
        draw, rgba[None, :3] / np.float32(255), rgba, levels, levels > 0
    )
    np.testing.assert_array_equal(colour, np.dstack([pixels[..., :3], np.full((5, 7), 255)]))
    np.testing.assert_allclose(alpha.astype(int), pixels, atol=1)
    assert grey[0].tolist() == [[level] * 3 + [255] for level in (0, 128, 255, 0)]
    assert mask[0, :, 0].tolist() == [0, 255, 255, 0]


def test_bad_sources_say_what_to_do(in_browser, device):
    async def errors(url):
        import js

        image, canvas = await load(url), js.OffscreenCanvas.new(1, 1)
        foreign = await load(url.replace("127.0.0.1", "localhost"))  # the same server
        taken = js.OffscreenCanvas.new(1, 1)
        taken.getContext("bitmaprenderer")
        sources = [js.Image.new(), js.document.createElement("video"), foreign, "cat.png"]
        actions = [lambda source=source: tw.from_image(source, device=device) for source in sources]
        actions += [
            lambda: tw.from_image(image, mode="CMYK"),
            lambda: tw.to_canvas(tw.ones(4, 4, 3, 2), canvas),
            lambda: tw.to_canvas(tw.ones(4, 4), taken),
        ]
        messages = []
        for action in actions:
            try:
                action()
            except (RuntimeError, TypeError, ValueError) as error:
                messages.append(str(error))
        return messages, tw.from_image(image, device=device)

    messages, after = in_browser(errors, in_browser.serve(encoded(noise(2, 2))))
    hints = ["decode()", "no frame yet", "crossOrigin", "got str", "CMYK", "[4, 4, 3, 2]", '"2d"']
    for hint, message in zip(hints, messages, strict=True):
        assert hint in message
    assert after.shape == (3, 2, 2)


def test_the_desktop_has_no_images():
    with pytest.raises(tw.DeviceError, match="only in a browser"):
        tw.from_image("cat.png")


def test_a_browser_without_webgl(browser_type):
    async def work(url):
        import js

        canvas = js.OffscreenCanvas.new(1, 1)
        tw.to_canvas(tw.from_image(await load(url)), canvas)
        try:
            tw.ones(1, device="webgl")
        except tw.DeviceError as error:
            return shown(canvas), str(error), tw.available_devices()

    pixels = noise(3, 4)
    options = chromium_options(
        browser_type, args=["--disable-gpu", "--disable-software-rasterizer"]
    )
    with browser_type.launch(**options) as browser, BrowserPage(browser) as page:
        seen, message, devices = page(work, page.serve(encoded(pixels)))
    np.testing.assert_array_equal(seen[..., :3], pixels)
    assert "WebGL2 is not available" in message
    assert devices == ["cpu", "wasm"]
