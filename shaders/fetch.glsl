// Reading flat storage. `rows` holds the texture's width less one, and the width's logarithm.
// `fetch` reads a texel, `pick` one element, and `collect` any four elements.

ivec2 spot(ivec2 rows, int texel) {
  return ivec2(texel & rows.x, texel >> rows.y);
}

vec4 fetch(sampler2D source, ivec2 rows, int texel) {
  return texelFetch(source, spot(rows, texel), 0);
}
ivec4 fetch(isampler2D source, ivec2 rows, int texel) {
  return texelFetch(source, spot(rows, texel), 0);
}
uvec4 fetch(usampler2D source, ivec2 rows, int texel) {
  return texelFetch(source, spot(rows, texel), 0);
}

float pick(sampler2D source, ivec2 rows, int place) {
  return fetch(source, rows, place >> 2)[place & 3];
}
int pick(isampler2D source, ivec2 rows, int place) {
  return fetch(source, rows, place >> 2)[place & 3];
}
uint pick(usampler2D source, ivec2 rows, int place) {
  return fetch(source, rows, place >> 2)[place & 3];
}

vec4 collect(sampler2D source, ivec2 rows, ivec4 at) {
  return vec4(pick(source, rows, at.x), pick(source, rows, at.y),
              pick(source, rows, at.z), pick(source, rows, at.w));
}
ivec4 collect(isampler2D source, ivec2 rows, ivec4 at) {
  return ivec4(pick(source, rows, at.x), pick(source, rows, at.y),
               pick(source, rows, at.z), pick(source, rows, at.w));
}
uvec4 collect(usampler2D source, ivec2 rows, ivec4 at) {
  return uvec4(pick(source, rows, at.x), pick(source, rows, at.y),
               pick(source, rows, at.z), pick(source, rows, at.w));
}

// A texel holds two 64-bit integers, low word first, so four of them take two texels.
Long fetch_long(usampler2D source, ivec2 rows, int group) {
  uvec4 a = fetch(source, rows, 2 * group), b = fetch(source, rows, 2 * group + 1);
  return Long(uvec4(a.xz, b.xz), uvec4(a.yw, b.yw));
}

uvec2 pick_words(usampler2D source, ivec2 rows, int place) {
  uvec4 texel = fetch(source, rows, place >> 1);
  return (place & 1) == 0 ? texel.xy : texel.zw;
}

Long pick_long(usampler2D source, ivec2 rows, int place) {
  uvec2 pair = pick_words(source, rows, place);
  return Long(pair.xxxx, pair.yyyy);
}

Long collect_long(usampler2D source, ivec2 rows, ivec4 at) {
  uvec2 a = pick_words(source, rows, at.x), b = pick_words(source, rows, at.y);
  uvec2 c = pick_words(source, rows, at.z), d = pick_words(source, rows, at.w);
  return Long(uvec4(a.x, b.x, c.x, d.x), uvec4(a.y, b.y, c.y, d.y));
}

// The half of four 64-bit integers that belongs in a texel.
uvec4 texel_of_long(Long value, int texel) {
  uvec4 front = uvec4(value.low.xy, value.high.xy), back = uvec4(value.low.zw, value.high.zw);
  return ((texel & 1) == 0 ? front : back).xzyw;
}

// A picture has rows of its own width, so it is read by column and row.
vec4 pixel(sampler2D source, ivec2 rows, int x, int y) {
  return texelFetch(source, ivec2(x, y), 0);
}
