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

vec4 fetch_layer(sampler2DArray source, ivec2 rows, int texel, int layer) {
  return texelFetch(source, ivec3(spot(rows, texel), layer), 0);
}

vec4 collect_layers(sampler2DArray source, ivec2 rows, ivec4 at, ivec4 layers) {
  return vec4(fetch_layer(source, rows, at.x >> 2, layers.x)[at.x & 3],
              fetch_layer(source, rows, at.y >> 2, layers.y)[at.y & 3],
              fetch_layer(source, rows, at.z >> 2, layers.z)[at.z & 3],
              fetch_layer(source, rows, at.w >> 2, layers.w)[at.w & 3]);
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

// `collect` for four neighbours.
vec4 straddle(sampler2D source, ivec2 rows, ivec4 at) {
  vec4 a = fetch(source, rows, at.x >> 2), b = fetch(source, rows, at.w >> 2);
  vec4 front = choose(bvec4(at.x & 2), vec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), vec4(front.yzw, b[at.w & 3]), front);
}
ivec4 straddle(isampler2D source, ivec2 rows, ivec4 at) {
  ivec4 a = fetch(source, rows, at.x >> 2), b = fetch(source, rows, at.w >> 2);
  ivec4 front = choose(bvec4(at.x & 2), ivec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), ivec4(front.yzw, b[at.w & 3]), front);
}
uvec4 straddle(usampler2D source, ivec2 rows, ivec4 at) {
  uvec4 a = fetch(source, rows, at.x >> 2), b = fetch(source, rows, at.w >> 2);
  uvec4 front = choose(bvec4(at.x & 2), uvec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), uvec4(front.yzw, b[at.w & 3]), front);
}

// `collect` for elements that are each the first or the last of the four.
vec4 collect_two(sampler2D source, ivec2 rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                vec4(pick(source, rows, at.x)), vec4(pick(source, rows, at.w)));
}
ivec4 collect_two(isampler2D source, ivec2 rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                ivec4(pick(source, rows, at.x)), ivec4(pick(source, rows, at.w)));
}
uvec4 collect_two(usampler2D source, ivec2 rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                uvec4(pick(source, rows, at.x)), uvec4(pick(source, rows, at.w)));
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
