"""The binary format of WebAssembly: instructions by their names, and modules made of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

PAGE_BYTES = 1 << 16
MOST_PAGES = 1 << 16

_ORDERED = "lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
_INTEGER = "clz ctz popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u rotl rotr"
_FLOAT = "abs neg ceil floor trunc nearest sqrt add sub mul div min max copysign"
_SHIFT_ADD = "shl shr_s shr_u add add_sat_s add_sat_u sub sub_sat_s sub_sat_u"
_LANE = "extract_lane replace_lane"


def _halves(op: str, source: str) -> str:
    return " ".join(f"{op}_{half}_{source}_{sign}" for sign in "su" for half in ("low", "high"))


# For each prefix byte, runs of consecutive opcodes. A word that ends in a dot gives its type to
# the names after it, and a dash skips an opcode.
_RUNS = {
    b"": {
        0x02: "block loop if else - - - - - end br br_if - return call call_indirect",
        0x1A: "drop select - - - - local. get set tee global. get set",
        0x28: """i32.load i64.load f32.load f64.load i32. load8_s load8_u load16_s load16_u
            i64. load8_s load8_u load16_s load16_u load32_s load32_u
            i32.store i64.store f32.store f64.store i32. store8 store16""",
        0x41: f"""i32.const i64.const f32.const f64.const
            i32. eqz eq ne {_ORDERED} i64. eqz eq ne {_ORDERED}
            f32. eq ne lt gt le ge f64. eq ne lt gt le ge
            i32. {_INTEGER} i64. {_INTEGER} f32. {_FLOAT} f64. {_FLOAT}
            i32.wrap_i64 - - - - i64. extend_i32_s extend_i32_u - - - -
            f32. convert_i32_s convert_i32_u convert_i64_s convert_i64_u demote_f64
            f64. convert_i32_s convert_i32_u convert_i64_s convert_i64_u promote_f32
            i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64""",
    },
    b"\xfc": {
        0x00: """i32. trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u
            i64. trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u
            - - memory. copy fill""",
    },
    b"\xfd": {
        0x00: f"""v128. load load8x8_s load8x8_u load16x4_s load16x4_u load32x2_s load32x2_u
            load8_splat load16_splat load32_splat load64_splat store const
            i8x16. shuffle swizzle splat i16x8.splat i32x4.splat i64x2.splat f32x4.splat f64x2.splat
            i8x16. extract_lane_s extract_lane_u replace_lane
            i16x8. extract_lane_s extract_lane_u replace_lane
            i32x4. {_LANE} i64x2. {_LANE} f32x4. {_LANE} f64x2. {_LANE}
            i8x16. eq ne {_ORDERED} i16x8. eq ne {_ORDERED} i32x4. eq ne {_ORDERED}
            f32x4. eq ne lt gt le ge f64x2. eq ne lt gt le ge
            v128. not and andnot or xor bitselect any_true
            load8_lane load16_lane load32_lane load64_lane
            store8_lane store16_lane store32_lane store64_lane load32_zero load64_zero
            f32x4.demote_f64x2_zero f64x2.promote_low_f32x4""",
        0x60: f"""i8x16. abs neg popcnt all_true bitmask narrow_i16x8_s narrow_i16x8_u
            f32x4. ceil floor trunc nearest i8x16. {_SHIFT_ADD} f64x2. ceil floor
            i8x16. min_s min_u max_s max_u f64x2.trunc i8x16.avgr_u
            i16x8. extadd_pairwise_i8x16_s extadd_pairwise_i8x16_u
            i32x4. extadd_pairwise_i16x8_s extadd_pairwise_i16x8_u""",
        0x80: f"""i16x8. abs neg q15mulr_sat_s all_true bitmask narrow_i32x4_s narrow_i32x4_u
            {_halves("extend", "i8x16")} {_SHIFT_ADD} f64x2.nearest
            i16x8. mul min_s min_u max_s max_u - avgr_u {_halves("extmul", "i8x16")}""",
        0xA0: f"""i32x4. abs neg - all_true bitmask - - {_halves("extend", "i16x8")}
            shl shr_s shr_u add - - sub - - - mul min_s min_u max_s max_u dot_i16x8_s -
            {_halves("extmul", "i16x8")}""",
        0xC0: f"""i64x2. abs neg - all_true bitmask - - {_halves("extend", "i32x4")}
            shl shr_s shr_u add - - sub - - - mul eq ne lt_s gt_s le_s ge_s
            {_halves("extmul", "i32x4")}""",
        0xE0: """f32x4. abs neg - sqrt add sub mul div min max pmin pmax
            f64x2. abs neg - sqrt add sub mul div min max pmin pmax
            i32x4. trunc_sat_f32x4_s trunc_sat_f32x4_u f32x4. convert_i32x4_s convert_i32x4_u
            i32x4. trunc_sat_f64x2_s_zero trunc_sat_f64x2_u_zero
            f64x2. convert_low_i32x4_s convert_low_i32x4_u""",
        0x100: """i8x16.relaxed_swizzle i32x4.relaxed_trunc_f32x4_s - - -
            f32x4. relaxed_madd relaxed_nmadd f64x2. relaxed_madd relaxed_nmadd
            i8x16.relaxed_laneselect - i32x4.relaxed_laneselect i64x2.relaxed_laneselect - - - - -
            i16x8.relaxed_dot_i8x16_i7x16_s i32x4.relaxed_dot_i8x16_i7x16_add_s""",
    },
    b"\xfe": {
        0x00: "memory.atomic. notify wait32",
        0x10: "i32.atomic. load - - - - - - store - - - - - - rmw.add",
    },
}

_VALUE_TYPES = {"i32": b"\x7f", "i64": b"\x7e", "f32": b"\x7d", "f64": b"\x7c", "v128": b"\x7b"}
_ONE_LOCAL = {kind: b"\x01" + code for kind, code in _VALUE_TYPES.items()}


@lru_cache(maxsize=4096)
def unsigned(number: int) -> bytes:
    """A number in LEB128."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + unsigned(number >> 7)


def signed(number: int) -> bytes:
    if -64 <= number < 64:
        return bytes([number & 127])
    return bytes([number & 127 | 128]) + signed(number >> 7)


def _opcodes() -> dict[str, bytes]:
    opcodes = {}
    for prefix, runs in _RUNS.items():
        for number, words in runs.items():
            kind = ""
            for word in words.split():
                if word.endswith("."):
                    kind = word
                    continue
                name = word if word[:2] in ("i3", "i6", "i1", "i8", "f3", "f6") else kind + word
                opcodes[name] = prefix + unsigned(number) if prefix else bytes([number])
                number += 1
    return opcodes


OPCODES = _opcodes()


class Signature(NamedTuple):
    parameters: tuple[str, ...]
    results: tuple[str, ...] = ()


class Definition(NamedTuple):
    """A function of a module. It is exported if it has a name."""

    signature: Signature
    locals: Sequence[str]
    code: bytes
    name: str = ""


def _sized(content: bytes) -> bytes:
    return unsigned(len(content)) + content


def _vector(items: Sequence[bytes]) -> bytes:
    return unsigned(len(items)) + b"".join(items)


def _function_type(signature: Signature) -> bytes:
    return b"\x60" + b"".join(_vector([_VALUE_TYPES[kind] for kind in part]) for part in signature)


def assemble(
    imports: dict[str, Signature],
    definitions: Sequence[Definition],
    variables: Sequence[tuple[str, bytes]],
    shared: bool,
) -> bytes:
    """A module that takes `memory`, `table` and its imported functions from `env`.

    Functions are numbered with the imports first, and each has the type of its own number.
    `variables` are the type and the starting instruction of each mutable global.
    """
    signatures = [*imports.values(), *(definition.signature for definition in definitions)]
    numbered = list(enumerate(definitions, len(imports)))
    end = OPCODES["end"]
    imported = {name: b"\x00" + unsigned(number) for number, name in enumerate(imports)}
    imported["table"] = b"\x01\x70\x00\x00"
    imported["memory"] = b"\x02" + (b"\x03\x00" + unsigned(MOST_PAGES) if shared else b"\x00\x00")
    sections = {
        1: [_function_type(signature) for signature in signatures],
        2: [_sized(b"env") + _sized(name.encode()) + kind for name, kind in imported.items()],
        3: [unsigned(number) for number, _ in numbered],
        6: [_VALUE_TYPES[kind] + b"\x01" + start + end for kind, start in variables],
        7: [_sized(f.name.encode()) + b"\x00" + unsigned(n) for n, f in numbered if f.name],
        10: [
            _sized(_vector(list(map(_ONE_LOCAL.__getitem__, f.locals))) + f.code + end)
            for f in definitions
        ],
    }
    parts = (bytes([number]) + _sized(_vector(items)) for number, items in sections.items())
    return b"\x00asm\x01\x00\x00\x00" + b"".join(parts)
