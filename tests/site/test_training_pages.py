"""The two pages that train a network do their jobs for a visitor."""

import numpy as np
from playwright.sync_api import expect

from tests.site.visitor import assert_fits_a_phone, bars, pick, press, settle


def test_digits(page, visit):
    visit("train.html")
    settle(page)
    assert float(page.text_content("#accuracy").split("%")[0]) > 85
    assert page.get_attribute("#chart .series-0", "d").count("L") == 399
    strokes = {
        "7": [(0.25, 0.15), (0.75, 0.15), (0.4, 0.9)],
        "0": [(0.5 + 0.22 * np.sin(t), 0.5 - 0.36 * np.cos(t)) for t in np.linspace(0, 6.3, 14)],
    }
    for digit, points in strokes.items():
        press(page, "Clear")
        box = page.locator("#pad").bounding_box()
        for number, (x, y) in enumerate(points):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if number == 0:
                page.mouse.down()
        page.mouse.up()
        expect(page.locator("#guesses span").first).to_be_visible()
        assert bars(page, "#guesses")[0][0] == digit
    press(page, "Clear")
    press(page, "Try an unseen digit")
    expect(page.locator("#guesses li")).to_have_count(4)
    for device in ("cpu", "webgl"):
        pick(page, device)
    press(page, "Stop")
    settle(page)
    assert_fits_a_phone(page)


def test_gpt(page, visit):
    visit("gpt.html")
    expect(page.locator("#samples p").nth(2)).to_be_visible()
    press(page, "Stop")
    settle(page)
    assert page.text_content("#status") == "Stopped."
    _, step, _, loss = page.text_content("#loss").split()
    assert step != "3000:"  # the page took the click while it was training
    assert float(loss) < 3  # it starts above 4
    assert len(page.locator("#samples code").last.text_content()) == 40
    for device in ("cpu", "webgl"):
        pick(page, device)
    assert_fits_a_phone(page)
