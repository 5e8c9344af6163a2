"""The classify page, and with it what all demos share: start-up, failures and the source view."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.site.visitor import MARKUP, assert_fits_a_phone, bars, drop, file, pick, press, settle

BARE_BROWSER = """
for (const kind of [HTMLCanvasElement, OffscreenCanvas]) {
  const { getContext } = kind.prototype;
  kind.prototype.getContext = function (type, options) {
    return type === "webgl2" ? null : getContext.call(this, type, options);
  };
}
navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("", "NotFoundError"));
"""


def test_photos_are_named_on_each_device(page, visit, built):
    visit("classify.html")
    settle(page)
    cat = bars(page, "#labels")
    assert len(cat) == 5
    assert all("cat" in label for label, _ in cat[:3])
    for device in ("cpu", "webgl", "wasm"):
        pick(page, device)
        assert dict(bars(page, "#labels")) == pytest.approx(dict(cat), abs=0.15)

    page.get_by_role("button", name="Coffee").press("Enter")
    expect(page.locator("#labels li").first).to_contain_text("espresso")
    page.set_input_files("#file", built / "photos/cat.png")
    expect(page.locator("#labels li").first).to_contain_text("cat")
    page.set_input_files("#file", file(MARKUP, b"no picture", "image/png"))
    settle(page, f"{MARKUP} is not a picture")
    jpeg = io.BytesIO()
    Image.open(built / "photos/coffee.png").save(jpeg, "JPEG")
    drop(page, "coffee.jpg", jpeg.getvalue(), "image/jpeg")
    expect(page.locator("#labels li").first).to_contain_text("espresso")

    press(page, "Camera")
    expect(page.locator("#labels li").first).not_to_contain_text("espresso")
    stream = page.evaluate_handle("document.querySelector('video').srcObject")
    press(page, "Camera")
    settle(page)
    assert not stream.evaluate("stream => stream.active")

    assert page.text_content("#source pre") == (built / "classify.py").read_text()
    assert_fits_a_phone(page)


def test_failures_are_stated_in_plain_words(page, visit):
    page.add_init_script(BARE_BROWSER)
    page.route("**/pyodide.asm.wasm*", lambda route: route.abort(), times=1)
    visit("classify.html", state="failed")
    expect(page.get_by_role("alert")).to_contain_text("is the network down?")

    page.route("**/*.safetensors", lambda route: route.fulfill(body="<html>Sign in"), times=1)
    visit("classify.html", state="failed")
    expect(page.get_by_role("alert")).to_contain_text("HTML")

    visit("classify.html")
    expect(page.locator("#notice")).to_contain_text("cannot use the webgl device")
    expect(page.locator("option[value=webgl]")).to_be_disabled()
    press(page, "Camera")
    settle(page, "No camera was found.")
    assert "cat" in bars(page, "#labels")[0][0]
