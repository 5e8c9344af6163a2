// Reading flat storage: `fetch` reads a texel, `pick` one element, and `collect` any four elements.
//
// A function with `$` is made three times: with nothing, `i` and `u` in its place. Overloads would
// not do, as Direct3D is given every type of sampler as the same integer.

// A texture's width less one, the width's logarithm, and the inverses of its width and its area.
struct Rows {
  int mask;
  int shift;
  vec2 scale;
};

ivec2 spot(Rows rows, int texel) {
  return ivec2(texel & rows.mask, texel >> rows.shift);
}

// SwiftShader is much quicker at sampling floats than at texelFetch or at shifts.
// `place` counts `per_texel` to a texel. Its two parts have few enough bits to be exact as floats.
vec2 centre(Rows rows, int place, int per_texel) {
  ivec2 parts = place & ivec2(rows.mask * per_texel, ~rows.mask * per_texel);
  return vec2(parts) * (rows.scale / float(per_texel)) + 0.5 * vec2(1, rows.mask + 1) * rows.scale;
}

$vec4 $fetch($sampler2D source, Rows rows, int texel) {
#ifdef $SWIFTSHADER
  return texture(source, centre(rows, texel, 1));
#else
  return texelFetch(source, spot(rows, texel), 0);
#endif
}

// The texel in the fragment's own column and row.
$vec4 $fetch_here($sampler2D source, Rows rows) {
#ifdef $SWIFTSHADER
  return texture(source, gl_FragCoord.xy * (vec2(1, rows.mask + 1) * rows.scale));
#else
  return texelFetch(source, ivec2(gl_FragCoord.xy), 0);
#endif
}

// The texel that holds an element.
$vec4 $fetch_at($sampler2D source, Rows rows, int place) {
#ifdef $SWIFTSHADER
  return texture(source, centre(rows, place, 4));
#else
  return $fetch(source, rows, place >> 2);
#endif
}

vec4 fetch_layer(sampler2DArray source, Rows rows, int place, int layer) {
#ifdef SWIFTSHADER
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

$scalar $pick($sampler2D source, Rows rows, int place) {
  return $fetch_at(source, rows, place)[place & 3];
}

$vec4 $collect($sampler2D source, Rows rows, ivec4 at) {
  return $vec4($pick(source, rows, at.x), $pick(source, rows, at.y),
               $pick(source, rows, at.z), $pick(source, rows, at.w));
}

// `collect` for four neighbours.
$vec4 $straddle($sampler2D source, Rows rows, ivec4 at) {
  $vec4 a = $fetch_at(source, rows, at.x), b = $fetch_at(source, rows, at.w);
  $vec4 front = choose(bvec4(at.x & 2), $vec4(a.zw, b.xy), a);
  return choose(bvec4(at.x & 1), $vec4(front.yzw, b[at.w & 3]), front);
}

// `collect` for elements that are each the first or the last of the four.
$vec4 $collect_two($sampler2D source, Rows rows, ivec4 at) {
  return choose(equal(at, at.xxxx),
                $vec4($pick(source, rows, at.x)), $vec4($pick(source, rows, at.w)));
}

// A texel holds two 64-bit integers, low word first, so four of them take two texels.
Long fetch_at_long(usampler2D source, Rows rows, int place) {
  int texel = (place >> 2) * 2;
  uvec4 a = ufetch(source, rows, texel), b = ufetch(source, rows, texel + 1);
  return Long(uvec4(a.xz, b.xz), uvec4(a.yw, b.yw));
}

uvec2 pick_words(usampler2D source, Rows rows, int place) {
  uvec4 texel = ufetch(source, rows, place >> 1);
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
