"""The command line and the pytest plugin, installed from the wheel outside the checkout."""

import os
import subprocess
import sys
from urllib.request import urlopen

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from tensorweb.host.assets import asset_files
from tests.manual import ROOT, example

SCRIPT = """
import asyncio, pathlib, sys
import tensorweb as tw
from helper import LENGTH

await asyncio.sleep(0)
print(sys.platform, sys.argv[1:], tw.ones(LENGTH).sum().item())
print("a warning", file=sys.stderr)
data = pathlib.Path("data")
(data / "out.txt").write_text((data / "in.txt").read_text().upper())
sys.exit(3)
"""


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The environment of a user who has installed the wheel."""
    folder = tmp_path_factory.mktemp("installed")
    options = ["--quiet", "--no-deps", "--no-index", f"--target={folder}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(folder), "PATH": path}


@pytest.fixture
def shell(installed, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=installed, capture_output=True, text=True)

    return run


def test_run_gives_output_files_and_exit_status(shell, tmp_path):
    (tmp_path / "data").mkdir()
    for name, text in {"job.py": SCRIPT, "helper.py": "LENGTH = 5", "data/in.txt": "abc"}.items():
        (tmp_path / name).write_text(text)
    result = shell("tensorweb", "run", "job.py", "-n", "1", "--mount", "data", "--", "--isolated")
    assert result.stdout == "emscripten ['-n', '1', '--isolated'] 5.0\n"
    assert (result.stderr, result.returncode) == ("a warning\n", 3)
    assert (tmp_path / "data" / "out.txt").read_text() == "ABC"


def test_run_takes_a_project_as_people_save_it_and_loses_no_file(shell, tmp_path):
    job = '''\ufefffrom tools.text import WORD
print(ascii(WORD + """
\t
"""))
for name in ("new.txt", "log.txt"):
    with open(name, "a") as file:
        file.write("written")
open("unmounted.csv")
'''
    (tmp_path / "tools").mkdir()
    files = {"mon é #1.py": job, "tools/text.py": "WORD = 'é'", "log.txt": "mine"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8", newline="\r\n")
    result = shell("tensorweb", "run", "mon é #1.py")
    assert result.stdout == ascii("é\n\t\n") + "\n"
    assert "that --mount names" in result.stderr and "log.txt.from-page" in result.stderr
    names = ("new.txt", "log.txt", "log.txt.from-page")
    assert [(tmp_path / name).read_text() for name in names] == ["written", "mine", "written"]


def test_run_shows_a_traceback_of_the_script_alone(shell, tmp_path):
    (tmp_path / "job.py").write_text("import js\nprint(js.crossOriginIsolated, end='')\n1 / 0")
    result = shell("tensorweb", "run", "--isolated", "job.py")
    assert (result.stdout, result.returncode) == ("True", 1)
    lines = result.stderr.splitlines()
    assert lines[1:3] == [f'  File "{tmp_path}/job.py", line 3, in <module>', "    1 / 0"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        *[(f"{command} nowhere", "nowhere") for command in ("run", "build", "serve")],
        ("run wide.py", "not text in UTF-8"),
        ("serve . --port=70000", "to 65535"),
    ],
)
def test_a_mistake_gets_one_line(shell, tmp_path, command, cause):
    (tmp_path / "wide.py").write_text("print(1)", "utf-16")
    result = shell("tensorweb", *command.split())
    assert result.returncode == 1
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_build_then_serve(shell, installed, tmp_path):
    (tmp_path / "index.html").write_text("hello")
    assert shell("tensorweb", "build", ".", "--no-precompile").returncode == 0
    command = ["tensorweb", "serve", tmp_path / "dist", "--isolated", "--port=0"]
    with subprocess.Popen(command, env=installed, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "http" in word)
            assert urlopen(url).read() == b"hello"
            wasm = urlopen(url + "tensorweb-runtime/pyodide.asm.wasm")
        finally:
            server.terminate()
    assert wasm.headers["Content-Type"] == "application/wasm"
    assert wasm.headers["Cross-Origin-Opener-Policy"] == "same-origin"


def test_the_manuals_tests_pass_with_no_configuration(shell, tmp_path):
    (tmp_path / "test_double.py").write_text(example("py test_double.py"))
    (tmp_path / "test_page.py").write_text(example("py test_page.py"))
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages" / "index.html").write_text(example("html index.html"))
    result = shell(sys.executable, "-m", "pytest", "-q")
    assert "4 passed" in result.stdout, result.stdout


def test_the_manuals_onnx_page_passes_its_test(shell, tmp_path):
    page, test = example("html app/index.html"), example("py test_app.py")
    assert len(page.splitlines()) <= 20
    assert len(test.splitlines()) <= 10
    # Its class is the brightest patch, so a wrong size, layout or normalisation shows.
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        net (float[1, 3, 224, 224] x) => (float[1, 192] y) {
            patches = AveragePool<kernel_shape=[28, 28], strides=[28, 28]>(x)
            y = Flatten(patches)
        }""").SerializeToString()
    (tmp_path / "cat.png").write_bytes(asset_files(ROOT / "site")["photos/cat.png"])
    photo = Image.open(tmp_path / "cat.png").convert("RGB")
    pixels = np.array(photo.resize((224, 224), Image.BILINEAR)) / 255
    x = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    (y,) = onnxruntime.InferenceSession(model).run(None, {"x": x[None].astype(np.float32)})

    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "index.html").write_text(page, "utf-8")
    (tmp_path / "app" / "model.onnx").write_bytes(model)
    (tmp_path / "test_app.py").write_text(test.replace("Class 285", f"Class {y.argmax()}"))
    result = shell(sys.executable, "-m", "pytest", "-q")
    assert "1 passed" in result.stdout, result.stdout
