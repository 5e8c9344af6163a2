// The primitives of formulas on 32-bit values, where GLSL has none or leaves the result undefined.

// It is never set. Compilers would fold a plain 0 in 0 * x and 0 / x, which may be NaN.
uniform vec4 opaque_zero;

// Always 0. Browsers let Metal and Direct3D reorder float arithmetic, and assume that it is finite,
// in any shader that does not call `isnan`.
int ask_for_strict_floats() {
#ifdef SWIFTSHADER
  return 0;
#else
  return int(isnan(opaque_zero.x));
#endif
}

// Compilers turn `a < b ? a : b` into min, and `!(a < b)` into `a >= b`, which is wrong for NaN.
bvec4 opaque(bvec4 comparison) {
  return notEqual(vec4(comparison), opaque_zero);
}

// On Metal, `mix` blends even by booleans, so a NaN or an infinity on the other side would spoil it.
ivec4 choose(bvec4 condition, ivec4 a, ivec4 b) {
  return b ^ ((a ^ b) & -ivec4(condition));
}
uvec4 choose(bvec4 condition, uvec4 a, uvec4 b) {
  return b ^ ((a ^ b) & (0u - uvec4(condition)));
}
vec4 choose(bvec4 condition, vec4 a, vec4 b) {
#ifdef SWIFTSHADER
  return mix(b, a, condition);
#else
  return intBitsToFloat(choose(condition, floatBitsToInt(a), floatBitsToInt(b)));
#endif
}
float choose(bool condition, float a, float b) {
  return condition ? a : b;
}

// Compilers may assume that floats are never NaN, so the test is on their bits.
ivec4 magnitude_bits(vec4 x) {
  return floatBitsToInt(x) & 0x7fffffff;
}

bvec4 is_nan(vec4 x) {
  return greaterThan(magnitude_bits(x), ivec4(0x7f800000));
}

vec4 nan_where(bvec4 condition, vec4 x) {
  return choose(condition, vec4(uintBitsToFloat(0x7fc00000u)), x);
}

vec4 nan_if_either(vec4 a, vec4 b, vec4 x) {
  return nan_where(greaterThan(max(magnitude_bits(a), magnitude_bits(b)), ivec4(0x7f800000)), x);
}

vec4 least(vec4 a, vec4 b) {
  return nan_if_either(a, b, min(a, b));
}

vec4 greatest(vec4 a, vec4 b) {
  return nan_if_either(a, b, max(a, b));
}

// `total - a * b` where the two nearly cancel. The products of 12-bit halves are exact.
vec4 shortfall(vec4 total, vec4 a, vec4 b) {
  vec4 a_head = intBitsToFloat(floatBitsToInt(a) & -4096), a_rest = a - a_head;
  vec4 b_head = intBitsToFloat(floatBitsToInt(b) & -4096), b_rest = b - b_head;
  return total - a_head * b_head - a_head * b_rest - a_rest * b_head - a_rest * b_rest;
}

// A GPU's quotients and roots may be 3 ulp off, so that 41 / 41 is below 1. One step of Newton's
// method mends that. A step that is not tiny comes of a special value, and is not taken.
vec4 refined(vec4 guess, vec4 change) {
  bvec4 is_tiny = lessThan(magnitude_bits(change), magnitude_bits(guess) - (20 << 23));
  return choose(is_tiny, guess + change, guess);
}

vec4 divide(vec4 a, vec4 b) {
  vec4 guess = a / b;
#ifndef SWIFTSHADER
  guess = refined(guess, shortfall(a, guess, b) / b);
#endif
  return guess;
}

vec4 square_root(vec4 x) {
  vec4 guess = sqrt(x);
#ifndef SWIFTSHADER
  guess = refined(guess, 0.5 * shortfall(x, guess, guess) / guess);
#endif
  return nan_where(lessThan(x, vec4(0)), guess);
}

// Render targets round to half precision as they like, so values arrive there already rounded.
vec4 round_to_half(vec4 x) {
  ivec4 bits = floatBitsToInt(x);
  ivec4 exponent = clamp((bits >> 23) & 255, 113, 143);
  vec4 units = roundEven(abs(x) * intBitsToFloat((264 - exponent) << 23));
  ivec4 rounded = floatBitsToInt(units * intBitsToFloat((exponent - 10) << 23));
  rounded = choose(greaterThan(rounded, ivec4(0x477fe000)), ivec4(0x7f800000), rounded);
  return nan_where(is_nan(x), intBitsToFloat(rounded | (bits & ~0x7fffffff)));
}

// Both halves are exact, so the sum rounds once. Some renderers' own conversion rounds twice.
vec4 unsigned_to_float(uvec4 x) {
  return vec4(ivec4(x >> 16)) * 65536.0 + vec4(ivec4(x & 0xffffu));
}

uvec4 float_to_unsigned(vec4 x) {
  uvec4 size = uvec4(abs(x));
  return choose(lessThan(x, vec4(0)), 0u - size, size);
}

// Division is defined only for positive operands. A zero divisor gives 0.
uvec4 quotient(uvec4 a, uvec4 b) {
  return choose(equal(b, uvec4(0)), b, a / max(b, 1u));
}
ivec4 quotient(ivec4 a, ivec4 b) {
  ivec4 size = ivec4(quotient(uvec4(abs(a)), uvec4(abs(b))));
  return choose(lessThan(a ^ b, ivec4(0)), -size, size);
}

uvec4 remainder(uvec4 a, uvec4 b) {
  return choose(equal(b, uvec4(0)), b, a - quotient(a, b) * b);
}
ivec4 remainder(ivec4 a, ivec4 b) {
  return choose(equal(b, ivec4(0)), b, a - quotient(a, b) * b);
}

ivec4 half_to_bits(vec4 x) {
  uvec2 pairs = uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw));
  return ivec4((pairs.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu);
}

vec4 half_from_bits(ivec4 bits) {
  uvec2 pairs = (uvec2(bits.xz) & 0xffffu) | (uvec2(bits.yw) << 16);
  return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y));
}

// The error of the GPU's own exp grows with |x|, to 1e-5 of a result that is tiny or huge.
vec4 quick_exp(vec4 x) {
  return nan_where(is_nan(x), exp(clamp(x, -120.0, 120.0)));
}
