"""Shaders keep the rules for real GPUs, and new shapes reuse them."""

from pathlib import Path

import pytest

import tensorweb as tw
from tensorweb.backends.webgl import library
from tests.backends.shader_rules import broken_rules

TEMPLATES = sorted(path.name for path in (Path(__file__).parents[2] / "shaders").glob("*.glsl"))


def shader_with(text):
    return library.complete(f"{text}\nvoid main() {{ gl_FragCoord; }}", samples=False)


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_file_keeps_the_rules(name):
    assert not broken_rules(shader_with(library.template(name)))


@pytest.mark.parametrize(
    "text", ["x = tanh(y);", "x = y % 4;", "in vec2 uv;", "mediump float x;", "x = isnan(y);"]
)
def test_the_rules_catch_faults(text):
    assert len(broken_rules(shader_with(text))) == 1


def test_new_shapes_and_numbers_reuse_shaders(in_browser):
    def counts():
        seen = []
        for rows, columns in [(12, 40), (20, 52), (28, 100)]:
            x = tw.ones(rows, columns, device="webgl")
            (x * rows + x[:, :1]).softmax(1).sum(0).tolist()
            seen.append(tw.info()["webgl"]["shaders"])
        return seen

    assert len(set(in_browser(counts))) == 1
