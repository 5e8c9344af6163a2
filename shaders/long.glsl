// The primitives of formulas on 64-bit integers, four at a time. `_signed` reads two's complement.

struct Long {
  uvec4 low;
  uvec4 high;
};

Long long_where(bvec4 condition, Long a, Long b) {
  return Long(choose(condition, a.low, b.low), choose(condition, a.high, b.high));
}

Long long_and(Long a, Long b) {
  return Long(a.low & b.low, a.high & b.high);
}

Long long_or(Long a, Long b) {
  return Long(a.low | b.low, a.high | b.high);
}

Long long_xor(Long a, Long b) {
  return Long(a.low ^ b.low, a.high ^ b.high);
}

Long long_not(Long a) {
  return Long(~a.low, ~a.high);
}

Long long_add(Long a, Long b) {
  uvec4 low = a.low + b.low;
  return Long(low, a.high + b.high + uvec4(lessThan(low, a.low)));
}

Long long_sub(Long a, Long b) {
  return Long(a.low - b.low, a.high - b.high - uvec4(lessThan(a.low, b.low)));
}

Long long_neg(Long a) {
  return long_sub(Long(uvec4(0), uvec4(0)), a);
}

Long long_mul(Long a, Long b) {
  uvec4 a0 = a.low & 0xffffu, a1 = a.low >> 16, b0 = b.low & 0xffffu, b1 = b.low >> 16;
  uvec4 middle = a1 * b0 + ((a0 * b0) >> 16);
  uvec4 carry = a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xffffu)) >> 16);
  return Long(a.low * b.low, carry + a.low * b.high + a.high * b.low);
}

bvec4 long_eq(Long a, Long b) {
  return equal((a.low ^ b.low) | (a.high ^ b.high), uvec4(0));
}

bvec4 long_lt(Long a, Long b) {
  uvec4 by_low = uvec4(equal(a.high, b.high)) & uvec4(lessThan(a.low, b.low));
  return bvec4(uvec4(lessThan(a.high, b.high)) | by_low);
}

bvec4 long_lt_signed(Long a, Long b) {
  return long_lt(Long(a.low, a.high ^ 0x80000000u), Long(b.low, b.high ^ 0x80000000u));
}

bvec4 long_is_negative(Long a) {
  return bvec4(a.high >> 31);
}

Long long_neg_where(bvec4 condition, Long a) {
  return long_where(condition, long_neg(a), a);
}

Long long_abs_signed(Long a) {
  return long_neg_where(long_is_negative(a), a);
}

// A shift by 32 is undefined, so the bits that change words move in two steps.
Long long_shl(Long a, Long count) {
  uvec4 bits = count.low & 31u;
  Long near = Long(a.low << bits, (a.high << bits) | ((a.low >> 1) >> (31u - bits)));
  return long_where(bvec4(count.low & 32u), Long(uvec4(0), near.low), near);
}

Long long_shr(Long a, Long count) {
  uvec4 bits = count.low & 31u;
  Long near = Long((a.low >> bits) | ((a.high << 1) << (31u - bits)), a.high >> bits);
  return long_where(bvec4(count.low & 32u), Long(near.high, uvec4(0)), near);
}

Long long_shr_signed(Long a, Long count) {
  uvec4 fill = 0u - (a.high >> 31);
  return long_xor(long_shr(long_xor(a, Long(fill, fill)), count), Long(fill, fill));
}

// Long division, bit by bit. The quotient enters `a` as the dividend leaves it.
Long long_div(Long a, Long b) {
  if ((a.high | b.high) == uvec4(0)) return Long(quotient(a.low, b.low), uvec4(0));
  Long zero = Long(uvec4(0), uvec4(0)), rest = zero;
  for (int bit = 0; bit < 64; bit++) {
    uvec4 overflow = rest.high >> 31;
    rest = Long((rest.low << 1) | (a.high >> 31), (rest.high << 1) | (rest.low >> 31));
    uvec4 fits = overflow | uvec4(not(long_lt(rest, b)));
    rest = long_where(bvec4(fits), long_sub(rest, b), rest);
    a = Long((a.low << 1) | fits, (a.high << 1) | (a.low >> 31));
  }
  return long_where(long_eq(b, zero), zero, a);
}

Long long_div_signed(Long a, Long b) {
  Long size = long_div(long_abs_signed(a), long_abs_signed(b));
  return long_neg_where(long_is_negative(long_xor(a, b)), size);
}

Long long_rest(Long a, Long b, Long times) {
  return long_where(bvec4(b.low | b.high), long_sub(a, long_mul(times, b)), b);
}

Long long_from_int(ivec4 x) {
  return Long(uvec4(x), uvec4(x >> 31));
}

Long long_from_float(vec4 x) {
  vec4 high = floor(abs(x) * 2.3283064365386963e-10);
  Long size = Long(uvec4(abs(x) - high * 4294967296.0), uvec4(high));
  return long_neg_where(lessThan(x, vec4(0)), size);
}

// Keeps the leading word, with a last bit that says if any other was set, so as to round once.
vec4 long_to_float(Long a) {
  ivec4 width = clamp((floatBitsToInt(vec4(a.high)) >> 23) - 126, 0, 32);
  Long count = Long(uvec4(width), uvec4(0)), leading = long_shr(a, count);
  uvec4 is_inexact = uvec4(not(long_eq(long_shl(leading, count), a)));
  return unsigned_to_float(leading.low | is_inexact) * intBitsToFloat((width + 127) << 23);
}

vec4 long_to_float_signed(Long a) {
  vec4 size = long_to_float(long_abs_signed(a));
  return choose(long_is_negative(a), -size, size);
}
