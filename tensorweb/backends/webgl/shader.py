"""The writer of one draw: a fragment shader, its uniforms and its textures.

The text must not depend on sizes, strides or offsets, so that new shapes reuse shaders. They all
go through `uniform`. These names are ready in the shader's `main`:

    here    the fragment's column and row in the targets
    texel   its number there
    first   the first of the four elements that it computes
    LANES   0, 1, 2, 3
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from tensorweb.backends.webgl import library
from tensorweb.backends.webgl.formulas import define, float_bits, from_words, type_of
from tensorweb.backends.webgl.routine import Routine, Scalars, word_of
from tensorweb.backends.webgl.views import Argument, Block
from tensorweb.core.dtypes import DType, float16
from tensorweb.core.shapes import divide_up
from tensorweb.formula.expression import Expr

# A system resets a GPU that stays about 2 s in one job. A weak one does this many in under 0.2 s.
_FETCHES_PER_JOB = 2**27

Operands = Mapping[int, str] | Sequence[str]


class Shader:
    """Draws all of `targets`, which have one width and height. They get fresh textures, so they
    may also be read, with their old values. Each layer of a block counts as a target.
    """

    def __init__(self, routine: Routine, targets: Sequence[Block], scalars: Scalars = ()) -> None:
        self.targets = [block for block in targets for _ in range(block.extent.layers or 1)]
        self._routine = routine
        self._scalars = scalars
        self._inputs: list[Block] = []
        self._words: list[int] = []
        self._opening: list[str] = []  # reads each uniform once, as SwiftShader checks each read
        self._patches: list[tuple[int, int, bool]] = []
        self._scalar_values: dict[Expr, str] = {}
        self._functions: dict[tuple[Expr, ...], str] = {}
        self._declarations = ["const ivec4 LANES = ivec4(0, 1, 2, 3);"]
        for number, block in enumerate(self.targets):
            kind = f"{block.extent.format.prefix}vec4"
            self._declarations.append(f"layout(location = {number}) out {kind} output{number};")
        self._lines = [
            f"int texel = here.y * {self.uniform(targets[0].extent.width)} + here.x;",
            f"int first = {'(texel >> 1)' if targets[0].dtype.itemsize == 8 else 'texel'} * 4;",
        ]

    def line(self, *lines: str) -> None:
        self._lines.extend(lines)

    def let(self, kind: str, value: str) -> str:
        """Declare a variable, and give its name."""
        name = f"t{len(self._lines)}"
        self.line(f"{kind} {name} = {value};")
        return name

    @contextmanager
    def scope(self, head: str) -> Iterator[None]:
        """The body of a loop or a condition."""
        self.line(head + " {")
        yield
        self.line("}")

    def uniform(self, value: int) -> str:
        """An `int` expression with this value."""
        vector, lane = divmod(len(self._words), 4)
        name = f"u{len(self._words)}"
        self._words.append(value)
        self._opening.append(f"int {name} = words[{vector}].{'xyzw'[lane]};")
        return name

    def argument(self, argument: Argument, dtype: DType, word: int = 0) -> str:
        """An `int` expression with the bits of a word of a scalar, as each run gives it."""
        number = self._routine.argument(argument, dtype, word)
        self._patches.append((len(self._words), number, dtype.is_floating_point))
        return self.uniform(0)

    def sampler(self, block: Block) -> str:
        """The first two arguments of `fetch`, `pick` and `collect` for a block."""
        name, width = f"input{len(self._inputs)}", block.extent.width
        assert len(self._inputs) < self._routine.limits.samplers
        self._inputs.append(block)
        kind = f"{block.extent.format.prefix}sampler2D{'Array' * bool(block.extent.layers)}"
        self._declarations.append(f"uniform {kind} {name};")
        mask, shift = self.uniform(width - 1), self.uniform(width.bit_length() - 1)
        inverses = [self.uniform(float_bits(1 / n)) for n in (width, width * block.extent.height)]
        scale = f"intBitsToFloat(ivec2({', '.join(inverses)}))"
        self._opening.append(f"Rows {name}_rows = Rows({mask}, {shift}, {scale});")
        return f"{name}, {name}_rows"

    def include(self, name: str, **macros: int | Block | str) -> None:
        """Add a template from shaders/. Its macros stand for uniforms, samplers or plain text."""
        for macro, value in macros.items():
            if isinstance(value, Block):
                value = self.sampler(value)
            self.line(f"#define {macro} {self.uniform(value) if isinstance(value, int) else value}")
        self.line(library.template(name), *[f"#undef {macro}" for macro in macros])

    def apply(self, formula: Expr, operands: Operands) -> str:
        """An expression for a formula, given an expression for each operand that it reads."""
        return self._call((formula,), operands, ())

    def evaluate(self, formulas: Sequence[Expr], operands: Operands) -> list[str]:
        """Variables with the values of formulas, which share their common parts."""
        others = [f"t{len(self._lines)}_{number}" for number in range(1, len(formulas))]
        for formula, name in zip(formulas[1:], others, strict=True):
            self.line(f"{type_of(formula.dtype)} {name};")
        call = self._call(tuple(formulas), operands, others)
        return [self.let(type_of(formulas[0].dtype), call), *others]

    def _call(self, formulas: tuple[Expr, ...], operands: Operands, results: Sequence[str]) -> str:
        definition = define(*formulas)
        if formulas not in self._functions:
            name = self._functions[formulas] = f"formula{len(self._functions)}"
            self._declarations.append(f"{definition.returns} {name}{definition.rest}")
        arguments = [
            operands[leaf.value] if leaf.op == "operand" else self._scalar(leaf)
            for leaf in definition.parameters
        ]
        return f"{self._functions[formulas]}({', '.join([*arguments, *results])})"

    def _scalar(self, leaf: Expr) -> str:
        if leaf not in self._scalar_values:
            value, dtype = self._scalars[leaf.value], leaf.dtype
            words = []
            for word in range(divide_up(dtype.itemsize, 4)):
                if isinstance(value, Argument):
                    words.append(self.argument(value, dtype, word))
                else:
                    known = word_of(value, dtype, word)
                    bits = float_bits(known) if dtype.is_floating_point else int(known)
                    words.append(self.uniform(bits))
            self._scalar_values[leaf] = from_words(words, dtype)
        return self._scalar_values[leaf]

    def store(self, target: int, value: str) -> None:
        """Set the four elements of a target. Those past its end may be anything."""
        block = self.targets[target]
        if block.dtype is float16 and self._routine.limits.loses_half_infinity:
            value = f"least(greatest({value}, vec4(-65536)), vec4(65536))"
        if block.dtype.itemsize == 8:
            self.line(f"output{target} = texel_of_long({value}, texel);")
        else:
            self.line(f"output{target} = {block.extent.format.prefix}vec4({value});")

    def draw(self, fetches: int = 1, on_canvas: bool = False) -> None:
        """Add the draw to the routine. `fetches` is roughly how many one fragment makes."""
        vectors = divide_up(len(self._words), 4)
        parts = [f"uniform ivec4 words[{vectors}];", *self._declarations]
        # Only formulas depend on the order of their arithmetic. Sums of products may be quick.
        strict = " + ask_for_strict_floats()" if self._functions else ""
        parts += "void main() {", f"ivec2 here = ivec2(gl_FragCoord.xy){strict};"
        source = "\n".join([*parts, *self._opening, *self._lines, "}\n"])
        extent = self.targets[0].extent
        rows_per_job = _FETCHES_PER_JOB // (extent.width * max(fetches, 1))
        command = {
            "name": "draw",
            "source": library.complete(source, self._routine.limits.tuned_for_swiftshader),
            "words": self._words + [0] * (4 * vectors - len(self._words)),
            "patches": self._patches,
            "inputs": [block.number for block in self._inputs],
            "outputs": [] if on_canvas else [b.number for b in dict.fromkeys(self.targets)],
            "rows": extent.rows,
            "band": max(rows_per_job // 2, 1) * 2,  # GPUs shade two rows at a time
        }
        self._routine.add(command, *self._inputs, *self.targets)
