"""Shaders keep the rules for real GPUs, and new shapes reuse them."""

import re
from pathlib import Path

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.backends.interface import backend_of
from tensorweb.backends.webgl import library
from tensorweb.backends.webgl.routine import Routine
from tensorweb.backends.webgl.shader import Shader
from tensorweb.core.devices import WEBGL
from tests.backends.shader_rules import broken_rules
from tests.test_cases import LARGE_GPU

TEMPLATES = sorted(path.name for path in (Path(__file__).parents[2] / "shaders").glob("*.glsl"))


def shader_with(text):
    return library.complete(f"{text}\nvoid main() {{ gl_FragCoord; }}", for_swiftshader=False)


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name not in library._FILES])
def test_each_template_keeps_the_rules(name):
    assert not broken_rules(shader_with(library.template(name)))


def test_the_library_keeps_the_rules():
    assert not broken_rules(shader_with(" ".join(name for name, *_ in library._definitions())))


@pytest.mark.parametrize(
    "text",
    [
        "x = tanh(y);",
        "x = y % 4;",
        "in vec2 uv;",
        "mediump float x;",
        "x = isnan(y);",
        "x = mix(y, z, condition);",
        "x = formula0(y);",
        "vec4 read(sampler2D s) {}\nivec4 read(isampler2D s) {}",
    ],
)
def test_the_rules_catch_faults(text):
    assert len(broken_rules(shader_with(text))) == 1


def test_quotients_and_roots_are_right_where_the_gpus_own_are_rough(shared_page):
    def compute(a, b):
        # Two ulp up and down, as GLSL allows and no software renderer does.
        error = "ivec4(2, -2, 1, -1)"
        context = backend_of(WEBGL).context
        routine = Routine(context, [(tw.float32, a.size)] * 4)
        shader = Shader(routine, routine.external[2:])
        x, y = (f"fetch({shader.sampler(block)}, texel)" for block in routine.external[:2])
        for number, call in enumerate([f"divide({x}, {y})", f"square_root({x})"]):
            shader.store(number, call)
        shader.draw()
        (draw,) = routine._commands
        draw["source"], count = re.subn(
            r"vec4 guess = (.*);",
            rf"vec4 guess = intBitsToFloat(floatBitsToInt(\1) + {error});",
            draw["source"],
        )
        tensors = [tw.tensor(values, device="webgl") for values in (a, b, a, a)]
        routine.finish()([tensor._storage.handle for tensor in tensors], ())
        return count, *tensors[2:]

    whole = np.arange(1, 4097, dtype="float32")
    spread = np.exp(np.random.RandomState(0).uniform(-30, 30, (2, 4096))).astype("float32")
    a, b = np.concatenate([[whole, whole], [whole**2, -whole], spread], axis=1)
    count, quotients, roots = shared_page(env=LARGE_GPU)(compute, a, b)
    assert count == 2
    np.testing.assert_array_equal(quotients, a / b)
    np.testing.assert_array_equal(roots, np.sqrt(a))


def test_new_shapes_and_numbers_reuse_shaders(in_browser):
    def counts():
        seen = []
        for rows, columns in [(12, 40), (20, 52), (28, 100)]:
            x = tw.ones(rows, columns, device="webgl")
            (x * rows + x[:, :1]).softmax(1).sum(0).tolist()
            seen.append(tw.info()["webgl"]["shaders"])
        return seen

    assert len(set(in_browser(counts))) == 1
