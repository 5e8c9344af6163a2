"""The teach page learns classes from photos and the camera, and saves its head."""

import io
import json

import safetensors
from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.site.visitor import MARKUP, assert_fits_a_phone, bars, file, pick, press, settle


def test_classes_are_learnt_and_saved(page, visit, built):
    best = page.locator("#guesses span").first
    capture = page.get_by_role("button", name="Add this view")
    visit("teach.html")
    page.get_by_label("Name of the class").first.fill(MARKUP)
    capture.first.click()
    page.get_by_label("Add photos").last.set_input_files(built / "photos/coffee.png")
    expect(best).to_have_text(MARKUP)

    unseen = io.BytesIO()
    ImageOps.mirror(Image.open(built / "photos/coffee.png")).save(unseen, "JPEG")
    page.set_input_files("#file", file("other.jpg", unseen.getvalue(), "image/jpeg"))
    expect(best).to_have_text("Class 2")
    for device in ("cpu", "webgl", "wasm"):
        pick(page, device)
        label, percent = bars(page, "#guesses")[0]
        assert label == "Class 2"
        assert percent > 80

    press(page, "Add a class")
    press(page, "Camera")
    expect(page.locator("#viewer video")).to_be_visible()
    capture.last.click()
    expect(best).to_have_text("Class 3")
    press(page, "Camera")
    page.get_by_role("button", name="Remove").nth(1).click()
    settle(page)
    assert [label for label, _ in bars(page, "#guesses")] == [MARKUP, "Class 3"]

    with page.expect_download() as saved:
        press(page, "Save the head")
    with safetensors.safe_open(saved.value.path(), "numpy") as head:
        assert json.loads(head.metadata()["labels"]) == [MARKUP, "Class 3"]
        assert head.get_tensor("weight").shape == (2, 1280)
    assert_fits_a_phone(page)
