// Reading flat storage: `fetch` reads a texel, `pick` one element, and `collect` any four elements.

// A texture's width less one, the width's logarithm, and the inverses of its width and its area.
struct Rows {
  int mask;
  int shift;
  vec2 scale;
};

ivec2 spot(Rows rows, int texel) {
  return ivec2(texel & rows.mask, texel >> rows.shift);
}

// SwiftShader is much quicker at sampling than at texelFetch or at shifts, so there SAMPLED is set.
// `place` counts `per_texel` to a texel. Its two parts have few enough bits to be exact as floats.
vec2 centre(Rows rows, int place, int per_texel) {
  ivec2 parts = place & ivec2(rows.mask * per_texel, ~rows.mask * per_texel);
  return vec2(parts) * (rows.scale / float(per_texel)) + 0.5 * vec2(1, rows.mask + 1) * rows.scale;
}

vec4 fetch(sampler2D source, Rows rows, int texel) {
#ifdef SAMPLED
  return texture(source, centre(rows, texel, 1));
#else
  return texelFetch(source, spot(rows, texel), 0);
#endif
}
ivec4 fetch(isampler2D source, Rows rows, int texel) {
  return texelFetch(source, spot(rows, texel), 0);
}
uvec4 fetch(usampler2D source, Rows rows, int texel) {
  return texelFetch(source, spot(rows, texel), 0);
}

// The texel in the fragment's own column and row.
vec4 fetch_here(sampler2D source, Rows rows) {
#ifdef SAMPLED
  return texture(source, gl_FragCoord.xy * (vec2(1, rows.mask + 1) * rows.scale));
#else
  return texelFetch(source, ivec2(gl_FragCoord.xy), 0);
#endif
}
ivec4 fetch_here(isampler2D source, Rows rows) {
  return texelFetch(source, ivec2(gl_FragCoord.xy), 0);
}
uvec4 fetch_here(usampler2D source, Rows rows) {
  return texelFetch(source, ivec2(gl_FragCoord.xy), 0);
}

// The texel that holds an element.
vec4 fetch_at(sampler2D source, Rows rows, int place) {
#ifdef SAMPLED
  return texture(source, centre(rows, place, 4));
#else
  return fetch(source, rows, place >> 2);
#endif
}
ivec4 fetch_at(isampler2D source, Rows rows, int place) {
  return fetch(source, rows, place >> 2);
}
uvec4 fetch_at(usampler2D source, Rows rows, int place) {
  return fetch(source, rows, place >> 2);
}

vec4 fetch_layer(sampler2DArray source, Rows rows, int place, int layer) {
#ifdef SAMPLED
  return texture(source, vec3(centre(rows, place, 4), layer));
#else
  return texelFetch(source, ivec3(spot(rows, place >> 2), layer), 0);
#endif
}

vec4 collect_layers(sampler2DArray source, Rows rows, ivec4 at, ivec4 layers) {
  return vec4(fetch_layer(source, rows, at.x, layers.x)[at.x & 3],
              fetch_layer(source, rows, at.y, layers.y)[at.y & 3],
              fetch_layer(source, rows, at.z, layers.z)[at.z & 3],
              fetch_layer(source, rows, at.w, layers.w)[at.w & 3]);
}

float pick(sampler2D source, Rows rows, int place) {
  return fetch_at(source, rows, place)[place & 3];
}
int pick(isampler2D source, Rows rows, int place) {
  return fetch_at(source, rows, place)[place & 3];
}
uint pick(usampler2D source, Rows rows, int place) {
  return fetch_at(source, rows, place)[place & 3];
}

vec4 collect(sampler2D source, Rows rows, ivec4 at) {
  return vec4(pick(source, rows, at.x), pick(source, rows, at.y),
              pick(source, rows, at.z), pick(source, rows, at.w));
}
ivec4 collect(isampler2D source, Rows rows, ivec4 at) {
  return ivec4(pick(source, rows, at.x), pick(source, rows, at.y),
               pick(source, rows, at.z), pick(source, rows, at.w));
}
uvec4 collect(usampler2D source, Rows rows, ivec4 at) {
  return uvec4(pick(source, rows, at.x), pick(source, rows, at.y),
               pick(source, rows, at.z), pick(source, rows, at.w));
}

// `collect` for four neighbours.
vec4 straddle(sampler2D source, Rows rows, ivec4 at) {
  vec4 a = fetch_at(source, rows, at.x), b = fetch_at(source, rows, at.w);
  vec4 front = choose(bvec4(at.x & 2), vec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), vec4(front.yzw, b[at.w & 3]), front);
}
ivec4 straddle(isampler2D source, Rows rows, ivec4 at) {
  ivec4 a = fetch_at(source, rows, at.x), b = fetch_at(source, rows, at.w);
  ivec4 front = choose(bvec4(at.x & 2), ivec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), ivec4(front.yzw, b[at.w & 3]), front);
}
uvec4 straddle(usampler2D source, Rows rows, ivec4 at) {
  uvec4 a = fetch_at(source, rows, at.x), b = fetch_at(source, rows, at.w);
  uvec4 front = choose(bvec4(at.x & 2), uvec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), uvec4(front.yzw, b[at.w & 3]), front);
}

// `collect` for elements that are each the first or the last of the four.
vec4 collect_two(sampler2D source, Rows rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                vec4(pick(source, rows, at.x)), vec4(pick(source, rows, at.w)));
}
ivec4 collect_two(isampler2D source, Rows rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                ivec4(pick(source, rows, at.x)), ivec4(pick(source, rows, at.w)));
}
uvec4 collect_two(usampler2D source, Rows rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                uvec4(pick(source, rows, at.x)), uvec4(pick(source, rows, at.w)));
}

// A texel holds two 64-bit integers, low word first, so four of them take two texels.
Long fetch_at_long(usampler2D source, Rows rows, int place) {
  int texel = (place >> 2) * 2;
  uvec4 a = fetch(source, rows, texel), b = fetch(source, rows, texel + 1);
  return Long(uvec4(a.xz, b.xz), uvec4(a.yw, b.yw));
}

uvec2 pick_words(usampler2D source, Rows rows, int place) {
  uvec4 texel = fetch(source, rows, place >> 1);
  return (place & 1) == 0 ? texel.xy : texel.zw;
}

Long pick_long(usampler2D source, Rows rows, int place) {
  uvec2 pair = pick_words(source, rows, place);
  return Long(pair.xxxx, pair.yyyy);
}

Long collect_long(usampler2D source, Rows rows, ivec4 at) {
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
vec4 pixel(sampler2D source, Rows rows, int x, int y) {
  return texelFetch(source, ivec2(x, y), 0);
}
