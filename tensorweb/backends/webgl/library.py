"""The shared GLSL functions in shaders/. A shader gets only those it calls, to compile quickly."""

from __future__ import annotations

import re
from functools import lru_cache

from tensorweb.core.bridge import read_shader

# A function comes after those it calls. Blank lines part functions, but not their overloads.
_FILES = ("numbers.glsl", "long.glsl", "fetch.glsl")

# Phones give floats, integers and samplers few bits unless they are told otherwise.
_HEADER = "#version 300 es\n" + "".join(
    f"precision highp {kind};\n"
    for kind in ("float", "int", "sampler2D", "sampler2DArray", "isampler2D", "usampler2D")
)

# What `$` and `$scalar` stand for in a function that serves each type of texture.
_KINDS = {"": "float", "i": "int", "u": "uint"}

_NAME = re.compile(r"\w+")
_DEFINED = re.compile(r"(\w+) ?[({;]")


@lru_cache(maxsize=32)
def template(name: str) -> str:
    """A file of shaders/, without its comments."""
    return re.sub(r" *//.*\n", "", read_shader(name))


def _instances(text: str) -> list[str]:
    if "$" not in text:
        return [text]
    return [text.replace("$scalar", kind).replace("$", prefix) for prefix, kind in _KINDS.items()]


@lru_cache(maxsize=1)
def _definitions() -> list[tuple[str, set[str], str]]:
    """Each function's name, the names that it mentions, and its text; callers first."""
    written = [text for name in _FILES for text in template(name).strip().split("\n\n")]
    texts = [instance for text in written for instance in _instances(text)]
    return [(_DEFINED.findall(text)[0], set(_NAME.findall(text)), text) for text in reversed(texts)]


@lru_cache(maxsize=1024)
def complete(body: str, for_swiftshader: bool) -> str:
    """The source of a shader, from its own declarations and functions."""
    mentioned = set(_NAME.findall(body))
    texts = [body]
    for name, mentions, text in _definitions():
        if name in mentioned:
            mentioned |= mentions
            texts.append(text)
    return _HEADER + "#define SWIFTSHADER\n" * for_swiftshader + "\n".join(reversed(texts))
