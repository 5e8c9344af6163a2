"""A visit to the REPL, from the first example to a shared link."""

import io
import re
import zipfile

from playwright.sync_api import expect

from tests.site.visitor import MARKUP, assert_fits_a_phone, file, press, settle

WHEEL = "tiny-1.0-py3-none-any.whl"


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("tiny.py", "answer = 42")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Name: tiny\nVersion: 1.0\n")
    return content.getvalue()


def type_in(page, code):
    page.get_by_label("Python code").press("ControlOrMeta+a")
    page.keyboard.insert_text(code)


def run(page, code):
    type_in(page, code)
    page.keyboard.press("ControlOrMeta+Enter")
    settle(page)
    return page.locator("#output")


def test_repl(page, visit, built):
    visit("")
    editor, output = page.get_by_label("Python code"), page.locator("#output")
    for path in sorted(built.glob("examples/*.py")):
        page.get_by_label("Examples").select_option(path.stem)
        expect(editor).to_contain_text(path.read_text().splitlines()[0])
        press(page, "Run")
        settle(page)
        assert output.locator(".stderr").all_text_contents() == []
        assert output.locator("> *").count()

    assert run(page, "tw.rand(3, 20, 30)").locator("canvas").get_attribute("width") == "30"
    assert run(page, "tw.arange(50)").locator("svg").count() == 1
    trace = run(page, "def f():\n    tw.ones(2) @ tw.ones(3)\nf()").text_content()
    assert trace.count("File ") == 2
    assert "tw.ones(2) @ tw.ones(3)" in trace
    waits = "import asyncio, torch.nn as nn\nawait asyncio.sleep(0.01)\nnn.ReLU()"
    assert run(page, waits).text_content() == "ReLU()\n"
    assert "SyntaxError" in run(page, "1 +").text_content()
    assert "cannot ask for input" in run(page, "input()").text_content()
    page.set_input_files("#file", file(WHEEL, wheel()))
    expect(page.locator("#files")).to_contain_text(WHEEL)
    installs = f"import micropip\nawait micropip.install('emfs:{WHEEL}')\nimport tiny\ntiny.answer"
    assert run(page, installs).text_content() == "42\n"
    type_in(page, "")
    page.keyboard.type("tw.linsp")
    expect(page.locator(".cm-tooltip-autocomplete")).to_contain_text("linspace")

    page.set_input_files("#file", file("in.txt", MARKUP.encode()))
    expect(page.locator("#files")).to_contain_text("in.txt")
    run(page, "open('out.txt', 'w').write(open('in.txt').read().upper())")
    with page.expect_download() as saved:
        press(page, "out.txt")
    assert saved.value.path().read_text() == MARKUP.upper()

    page.get_by_label("Device").select_option("webgl")
    assert run(page, "show(tw.rand(2, 3, 8, 8))").locator("canvas").count() == 2
    type_in(page, "while True: print('again')")
    press(page, "Run")
    expect(output).to_contain_text("…")  # so much has come that the oldest is dropped
    press(page, "Stop")
    settle(page)
    own = "print(open('in.txt').read(), tw.ones(1).device.type)"
    assert run(page, own).text_content() == f"{MARKUP} webgl\n"

    press(page, "Share")
    expect(page).to_have_url(re.compile("#code="))
    link = page.url
    type_in(page, "'kept'")
    expect(editor).to_have_text("'kept'")
    expect(page).not_to_have_url(link)
    page.reload()
    expect(editor).to_have_text("'kept'")
    page.goto(link)
    expect(editor).to_have_text(own)
    settle(page)
    assert output.text_content() == ""
    type_in(page, "'an edit of the shared code'")
    page.get_by_label("Examples").select_option(label="Your earlier code")
    expect(editor).to_have_text("'kept'")
    assert_fits_a_phone(page)
