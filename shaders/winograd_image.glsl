// Row POINT of the transform of six rows of an image, which start at row TOP and at element PLACE.
// The points are 0, 1, -1, 2, -2 and infinity. The outer two take three rows, the others four.
bool is_outer = POINT == 0 || POINT == 5;
float side = (POINT & 1) == 1 ? 1.0 : -1.0;
vec4 weights = is_outer ? vec4(4, -5, 1, 0)
             : POINT < 3 ? vec4(-4.0 * side, -4, side, 1)
             : vec4(-2.0 * side, -1, 2.0 * side, 1);
ivec4 down = min(POINT, 1) + LANES * (is_outer ? 2 : 1);
ivec4 margin = (TOP + down) | (HEIGHT - 1 - TOP - down) | (5 - down);
ivec4 at = PLACE + down * ROW;
bvec4 is_outside = lessThan(margin, ivec4(0));
output0 = weights.x * choose(is_outside.xxxx, vec4(0), fetch_at(IMAGE, at.x))
        + weights.y * choose(is_outside.yyyy, vec4(0), fetch_at(IMAGE, at.y))
        + weights.z * choose(is_outside.zzzz, vec4(0), fetch_at(IMAGE, at.z))
        + weights.w * choose(is_outside.wwww, vec4(0), fetch_at(IMAGE, at.w));
