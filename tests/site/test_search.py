"""The search page finds sentences by their meaning."""

import pytest
from playwright.sync_api import expect

from tests.site.visitor import MARKUP, assert_fits_a_phone, bars, drop, pick, settle


def test_search(page, visit):
    visit("search.html")
    page.get_by_label("Question").fill("my wifi is broken")
    expect(page.locator("#matches li").first).to_contain_text("Restart the router")
    drop(page, "notes.txt", f"Taxes are due in April. {MARKUP} The kitten sleeps.".encode())
    page.get_by_label("Question").fill("a young cat")
    expect(page.locator("#matches span").first).to_have_text(f"{MARKUP} The kitten sleeps.")
    settle(page)
    on_wasm = dict(bars(page, "#matches"))
    pick(page, "cpu")
    settle(page)
    assert dict(bars(page, "#matches")) == pytest.approx(on_wasm, abs=0.03)
    pick(page, "webgl")
    settle(page)
    assert dict(bars(page, "#matches")) == pytest.approx(on_wasm, abs=0.03)
    drop(page, "photo.txt", bytes(range(256)))
    expect(page.get_by_role("alert")).to_contain_text("photo.txt is not a plain text file")
    drop(page, "long.txt", b"Yes. " * 5001)
    expect(page.get_by_role("alert")).to_contain_text("up to 5,000 sentences")
    assert_fits_a_phone(page)
