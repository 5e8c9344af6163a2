"""`tw.download`, on the desktop and in a page, against a local server that can misbehave."""

import asyncio
import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import tensorweb as tw

CONTENT = np.random.default_rng(0).bytes(3_000_000)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        site = self.server
        self.send_response(site.status)
        headers = {"Access-Control-Allow-Origin": "*", "Content-Length": len(site.body)}
        for name, value in (headers | site.validator | site.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.server.downloads += 1
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    """Answers any path with `site.body`. Its address is new to the shared page's cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(status=200, body=CONTENT, headers={}, downloads=0)
        server.validator = {"Last-Modified": "Fri, 01 May 2026 00:00:00 GMT"}
        server.url = f"http://127.0.0.1:{server.server_port}/{tmp_path.name}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def download_and_read(url):
    reports = []
    path = Path(await tw.download(url, lambda *report: reports.append(report)))
    return path, path.read_bytes(), reports


@pytest.fixture(params=["desktop", "page"])
def fetch(request, tmp_path, monkeypatch):
    """Gives the path, the content and the progress reports."""
    if request.param == "page":
        page = request.getfixturevalue("in_browser")
        return lambda url: page(download_and_read, url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    # Playwright already runs an event loop in this thread.
    return lambda url: ThreadPoolExecutor().submit(asyncio.run, download_and_read(url)).result()


def test_a_file_arrives_once_with_progress(site, fetch):
    path, content, reports = fetch(site.url + "my model é.bin")
    assert (path.name, content) == ("my model é.bin", CONTENT)
    assert len(reports) > 2
    assert reports == sorted(reports)
    assert {total for _, total in reports} == {reports[-1][0]} == {len(CONTENT)}
    assert fetch(site.url + "my model é.bin") == (path, CONTENT, reports[-1:])
    assert site.downloads == 1
    assert fetch(site.url + "other.bin")[0].parent == path.parent


def test_a_replaced_file_arrives_and_a_kept_one_outlives_its_server(site, fetch):
    for body, date in [(b"old", "Mon, 01 Jun 2026"), (b"new", "Tue, 02 Jun 2026")]:
        site.body, site.headers = body, {"Last-Modified": f"{date} 00:00:00 GMT"}
        assert fetch(site.url + "a.bin")[1] == body
    site.shutdown()
    site.server_close()
    assert fetch(site.url + "a.bin")[1] == b"new"
    with pytest.raises(ConnectionError, match=r"cannot download .*b\.bin"):
        fetch(site.url + "b.bin")


def test_a_file_whose_version_is_unknown_is_fetched_again(site, fetch):
    site.validator = {}
    for body in (b"old", b"new"):
        site.body = body
        assert fetch(site.url + "a.bin")[1] == body


WEIGHTS = tw.safetensors.save({"w": tw.ones(100_000)})
FAULTS = {
    "HTML page": {"body": b"<!doctype html><title>Not here</title>"},
    "Git LFS pointer": {"body": b"version https://git-lfs.github.com/spec/v1\n"},
    "is empty": {"body": b""},
    "was cut off": {"body": WEIGHTS[:-9], "headers": {"Content-Length": len(WEIGHTS)}},
    "answered 404": {"status": 404, "body": b"no"},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_download_is_named_and_not_kept(site, fetch, cause):
    vars(site).update(FAULTS[cause])
    with pytest.raises((tw.FileFormatError, FileNotFoundError), match=cause):
        fetch(site.url + "a.bin")
    vars(site).update(status=503, body=b"", headers={})  # now a kept copy would be used
    with pytest.raises(OSError, match="answered 503"):
        fetch(site.url + "a.bin")
    vars(site).update(status=200, body=WEIGHTS)
    assert fetch(site.url + "a.bin")[1] == WEIGHTS


def test_weights_that_are_cut_off_on_the_server_are_refused(site, fetch):
    site.body = WEIGHTS[:-9]
    with pytest.raises(tw.FileFormatError, match="cut off"):
        fetch(site.url + "a.safetensors")


def test_a_name_cannot_leave_the_cache_folder(site, fetch):
    site.body = b"data"
    assert fetch(site.url + "..%2F..%2Fa")[0].parent == fetch(site.url + "a")[0].parent


def test_the_browser_keeps_a_file_for_the_next_visit(site, in_browser):
    site.body, site.headers = gzip.compress(b"a" * 9999), {"Content-Encoding": "gzip"}
    path, content, _ = in_browser(download_and_read, site.url + "a.bin")
    in_browser(lambda: path.unlink())  # a new visit starts with an empty file system
    assert in_browser(download_and_read, site.url + "a.bin")[1] == content == b"a" * 9999
    assert site.downloads == 1


def test_a_page_takes_relative_addresses(in_browser):
    in_browser.serve(b"near", "files/near.bin")
    assert in_browser(download_and_read, "files/near.bin")[1] == b"near"
