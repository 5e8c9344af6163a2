"""The manual's recipes for users' pages, and the loader's downloads."""

import json
import re
import subprocess

import pytest

from tensorweb.host import site
from tensorweb.host.cache import npm_package
from tensorweb.host.runtime import PYODIDE, RUNTIME_FOLDER, runtime_files
from tensorweb.host.server import Server
from tests.manual import example

PATIENCE = 180_000  # milliseconds


@pytest.fixture
def page(page):
    """Shows an error as the output, so that a test fails at once and with the cause."""
    page.add_init_script("onerror = (text) => document.querySelector('output').append(text)")
    return page


def output_of(page):
    return page.locator("output:not(:empty)").text_content(timeout=PATIENCE)


def test_a_built_site_works_from_a_sub_path_and_downloads_in_parallel(page, dist):
    requests, held = [], []

    def hold_until_all_are_asked_for(route):
        held.append(route)
        if len(held) == 5:  # the interpreter, the standard library and three wheels
            for waiting in held:
                waiting.continue_()

    page.on("request", lambda request: requests.append(request.url))
    for suffix in ("wasm", "zip", "whl"):
        page.route(f"**/*.{suffix}*", hold_until_all_are_asked_for)
    with Server({"users/me": dist}) as server:
        page.goto(server.url + "users/me")
        assert output_of(page) == "24"
    assert page.locator("progress").get_attribute("value") == "1"
    assert all(url.startswith(server.url + "users/me") for url in requests)
    assert len({url.partition("?")[0] for url in requests}) == len(requests)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [({"status": 404}, "answered 404"), ({"body": "<!doctype html>"}, "has 15 bytes, not")],
)
def test_a_missing_or_wrong_runtime_file_is_named(page, dist, answer, cause):
    page.route("**/numpy*", lambda route: route.fulfill(**answer))
    with Server({"": dist}) as server:
        page.goto(server.url)
        assert re.search(f"numpy.*{cause}", output_of(page))


def test_the_service_worker_isolates_a_page_on_a_plain_host(page, tmp_path):
    (tmp_path / "pages" / "inner").mkdir(parents=True)
    (tmp_path / "pages" / "inner" / "index.html").write_text(
        example("html index.html").replace("./tensorweb.js", "../tensorweb.js")
    )
    site.build(tmp_path / "pages", tmp_path / "dist", threads=True, precompile=False)
    with Server({"sub": tmp_path / "dist"}) as server:
        page.goto(server.url + "sub/inner/", wait_until="commit")
        page.wait_for_function("crossOriginIsolated", timeout=PATIENCE)
        assert output_of(page) == "24"
    assert page.evaluate("document.compatMode") == "CSS1Compat"


def test_the_node_recipe(dist):
    script = dist.with_name("main.mjs")
    script.write_text(example("js main.mjs"))
    node = subprocess.run(["node", script], capture_output=True, text=True)
    assert (node.stdout, node.returncode) == ("['cpu', 'wasm'] 3.0\n", 0), node.stderr


def test_the_wheel_installs_by_micropip_on_stock_pyodide(page, wheel):
    # npm's Pyodide holds no wheels, so its distribution is completed with those from PyPI.
    runtime = runtime_files()
    lock = json.loads(runtime[f"{RUNTIME_FOLDER}/pyodide-lock.json"])
    del lock["packages"]["tensorweb"]
    wheels = [package["file_name"] for package in lock["packages"].values()]
    recipe = example("html stock.html").replace("https://cdn.jsdelivr.net/pyodide/v314.0.8", "")
    routes = {
        "index.html": recipe.encode(),
        wheel.name: wheel,
        "full": npm_package(*PYODIDE),
        "full/pyodide-lock.json": json.dumps(lock).encode(),
        **{f"full/{name}": runtime[f"{RUNTIME_FOLDER}/{name}"] for name in wheels},
    }
    with Server(routes) as server:
        page.goto(server.url)
        assert output_of(page) == "[3.0, 3.0, 3.0]"
