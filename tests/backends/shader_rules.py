"""The rules that keep a shader right on real GPUs, which a software renderer does not enforce.

The case table, the kernel fuzz and the video test apply them to every shader that they generate.
"""

import re
from functools import lru_cache

from tensorweb.core.bridge import load_bridge

PRECISE_TYPES = ("float", "int", "sampler2D", "sampler2DArray", "isampler2D", "usampler2D")

FORBIDDEN = {
    r"\b(mediump|lowp)\b": "phones give these few bits",
    r"^(flat |smooth |centroid )?in ": "varyings are inexact: address by gl_FragCoord",
    r"\btexture(Lod|Proj|Grad|Offset)?\(": "float textures may not filter: use texelFetch",
    r"\bis(nan|inf)\(": "the result varies: test the bits",
    r"\b(a?(sin|cos|tan)h?|pow|log2?|exp2?)\(": "no stated precision, or undefined in places",
    r"\b(inverse)?sqrt\(": "undefined below zero",
    r"\bmix\(": "Metal blends even by booleans, so NaN and infinity spread: use choose",
    r"\bround\(": "ties vary: use roundEven",
    r"%|\bmod\(": "undefined for negative operands",
    r"\b(dFd[xy]|fwidth|discard)\b": "every fragment is computed alone, and is stored",
}

# The functions of shaders/numbers.glsl that make a forbidden built-in safe.
WRAPPERS = re.compile(r"^\w+ (square_root|quick_exp|ask_for_strict_floats)\(.*?^}", re.M | re.S)

# What only SwiftShader compiles.
SOFTWARE_ONLY = re.compile(r"^#ifdef \S?SWIFTSHADER$.*?^#else$", re.M | re.S)


@lru_cache(maxsize=2048)
def broken_rules(source, draw_buffers=4):
    code = WRAPPERS.sub("", SOFTWARE_ONLY.sub("", source))
    broken = [why for pattern, why in FORBIDDEN.items() if re.search(pattern, code, re.M)]
    broken += [f"no highp {t}" for t in PRECISE_TYPES if f"precision highp {t};" not in source]
    if not source.startswith("#version 300 es\n") or "gl_FragCoord" not in source:
        broken.append("not GLSL ES 3.00 that is addressed by gl_FragCoord")
    readers = re.findall(r"^\S+ (\S+)\([^)]*sampler", source, re.M)
    if len(set(readers)) < len(readers):
        broken.append("Direct3D cannot overload a function by its type of sampler")
    if "formula0(" in source and "isnan(" not in source:
        broken.append("without a call of isnan, Metal and Direct3D reorder a formula's arithmetic")
    if len(re.findall(r"^uniform \w*sampler", source, re.M)) > 16:
        broken.append("more than 16 samplers")
    if len(re.findall(r"^layout\(location", source, re.M)) > draw_buffers:
        broken.append(f"more than {draw_buffers} render targets")
    if sum(map(int, re.findall(r"^uniform \w+ \w+\[(\d+)\]", source, re.M))) >= 224:
        broken.append("more than 224 uniform vectors")
    return broken


def _compiled_shaders():
    import tensorweb

    return tensorweb.info()["webgl"]["draw_buffers"], list(load_bridge("webgl").sources())


def check_shaders(page):
    """Assert the rules for all the shaders that a page holds."""
    draw_buffers, sources = page(_compiled_shaders)
    for source in sources:
        broken = broken_rules(source, draw_buffers)
        assert not broken, f"{broken} in:\n{source}"
