"""What the tests of several pages do, as a visitor would."""

from playwright.sync_api import expect

PATIENCE = 120_000
MARKUP = "<img src=x onerror=alert(1)>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def settle(page, failure=""):
    """Waits until the page has no work left, and checks what failure it states."""
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
    stated = page.text_content("#failure")
    assert failure in stated if failure else not stated, stated


def pick(page, device):
    """Picks a device, and waits for a timing from it."""
    page.get_by_label("Device").select_option(device)
    page.wait_for_selector(f"#timing:text('on {device}'), #failure:not(:empty)")
    assert not page.text_content("#failure")


def file(name, content, kind="application/octet-stream"):
    return {"name": name, "mimeType": kind, "buffer": content}


def drop(page, name, content, kind=""):
    transfer = page.evaluate_handle(
        """([name, bytes, type]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
          return transfer;
        }""",
        [name, list(content), kind],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": transfer})


def bars(page, selector):
    """The labels and numbers of a bar chart, from the top."""
    rows = page.eval_on_selector_all(
        f"{selector} li", "rows => rows.map((row) => [...row.children].map((x) => x.textContent))"
    )
    return [(label, float(value.rstrip("%"))) for label, value in rows]


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
