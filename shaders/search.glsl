// For each sorted row of LENGTH texels, and each key below KEYS, how many first values are less.
ivec4 at = first + LANES;
ivec4 row = at / KEYS, key = at - row * KEYS;
ivec4 count = ivec4(0);
for (int stride = TOP; stride > 0; stride >>= 1) {
  ivec4 more = min(count + stride, LENGTH), last = row * LENGTH + more - 1;
  ivec4 found = ivec4(ifetch(PAIRS, last.x).x, ifetch(PAIRS, last.y).x,
                      ifetch(PAIRS, last.z).x, ifetch(PAIRS, last.w).x);
  count = choose(lessThan(found, key), more, count);
}
output0 = count;
