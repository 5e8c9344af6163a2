"""`tensorweb build` keeps to its own files, and `tensorweb serve` to its folder."""

import json
import shutil
import zipfile
from http.client import HTTPConnection

import pytest

from tensorweb.host import HostError, precompile, site
from tensorweb.host.assets import asset_files
from tensorweb.host.cache import cached, npm_package
from tensorweb.host.runtime import RUNTIME_FOLDER
from tests.manual import ROOT


@pytest.fixture
def pages(tmp_path):
    folder = tmp_path / "pages"
    for name in ("index.html", "a b/é.py", ".env", ".git/config", "env/pyvenv.cfg", "../secret"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    links = {"inside": "index.html", "out": "../secret", "up": "..", "loop": ".", "key": ".env"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    return folder


def build(pages, out):
    site.build(pages, out, precompile=False)
    names = (path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file())
    return {name for name in names if "tensorweb" not in name} - {".nojekyll"}


def get(server, path, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_a_build_holds_only_the_public_files(pages):
    for _ in range(2):  # the second must not copy the first
        assert build(pages, pages / "dist") == {"index.html", "inside", "a b/é.py"}


def test_a_rebuild_removes_its_stale_files_and_no_others(pages, tmp_path):
    out = tmp_path / "out"
    build(pages, out)
    (out / "CNAME").write_text("mine")
    (out / "inside").write_text("edited")
    (pages / "inside").unlink()
    shutil.rmtree(pages / "a b")
    (pages / "index.html").write_text("new")
    assert build(pages, out) == {"index.html", "inside", "CNAME"}
    assert (out / "index.html").read_text() == "new"


def test_a_build_never_replaces_a_users_file(pages, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "index.html").write_text("mine")
    with pytest.raises(HostError, match=r"index\.html was not written by"):
        build(pages, out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    for holder in (pages, tmp_path):
        with pytest.raises(HostError, match="must not hold"):
            build(pages, holder)


def test_the_server_gives_nothing_outside_its_folder(pages):
    with site.serve(pages) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert get(server, "/") == get(server, "/inside?x=1") == (200, b"index.html")
        assert get(server, "/a%20b/%C3%A9.py")[0] == get(server, "/tensorweb.js")[0] == 200
        outside = ["../secret", "%2e%2e/secret", "..%2fsecret", "out", "up/secret", "a%00"]
        for path in [*outside, f"/{pages.parent}/secret", ".env", ".git/config", "key", "a%20b/"]:
            assert get(server, f"/{path}")[0] == 404, path
        assert get(server, "/", Host="elsewhere.example")[0] == 403


def test_the_wheel_is_bytecode_where_python_314_can_be_had(dist):
    if not any(map(shutil.which, ("python3.14", "micromamba", "uv"))):
        pytest.skip("nothing here supplies Python 3.14")
    (wheel,) = (dist / RUNTIME_FOLDER).glob("tensorweb-*.whl")
    assert "tensorweb/__init__.pyc" in zipfile.ZipFile(wheel).namelist()


def test_without_python_314_one_line_says_so(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(precompile, "PYTHON", "3.14.0")  # so that the cached one is not found
    assert precompile.precompiled_wheel() is None
    assert "shipping the source wheel" in capsys.readouterr().err.splitlines()[-1]


def test_the_sites_assets_are_fetched():
    assets = asset_files(ROOT / "site")
    labels = assets["models/imagenet-labels.txt"].decode().splitlines()
    assert (len(labels), labels[281]) == (1000, "tabby, tabby cat")
    assert assets["photos/cat.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('[assets."../a"]\nbundle = "a.js"', "outside the site"),
        ('[assets.a]\nurl = "a"', "needs one of"),
        ('[assets.a]\nnpm = "a@1"\nfile = "a"', "integrity"),
        ("[asset.a]", "unknown settings asset"),
        ("[assets", "tensorweb.toml"),
        ('[[assets]]\nbundle = "a.js"', "each asset as a table"),
        ('[assets.model.onnx]\nbundle = "a.js"', "quoted name"),
        ("# é", "UTF-8"),
    ],
)
def test_a_wrong_list_of_assets_is_explained(tmp_path, settings, cause):
    (tmp_path / "tensorweb.toml").write_text(settings, "latin-1")
    with pytest.raises(HostError, match=cause):
        asset_files(tmp_path)


def test_a_download_that_is_not_the_pinned_one_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "package.json").write_text(
        json.dumps({"name": "a", "version": "1.0.0"})
    )
    with pytest.raises(HostError, match="not the pinned file"):
        npm_package(str(tmp_path / "package"), "sha512-other")
    assert not any((tmp_path / "tensorweb").iterdir())


def test_a_warm_cache_keeps_to_the_pin_and_survives_litter(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    package = npm_package(*site.ISOLATING_PACKAGE)
    with pytest.raises(HostError, match="not the pinned file"):
        npm_package(site.ISOLATING_PACKAGE[0], "sha512-other")
    package.with_name(".DS_Store").touch()
    assert npm_package(*site.ISOLATING_PACKAGE) == package
    shutil.rmtree(package)
    with pytest.raises(HostError, match="cache is damaged: delete"):
        npm_package(*site.ISOLATING_PACKAGE)


def test_two_runs_may_fill_the_cache_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def slow(folder):
        cached("entry", lambda other: (other / "quick").touch())
        (folder / "slow").touch()

    assert [path.name for path in cached("entry", slow).iterdir()] == ["quick"]
