// Combine the two ends of the run from `start` to `end`, which lie outside its whole groups of
// 2**BITS values. Then `start` and `end` count those groups.
{
  int mask = (1 << BITS) - 1;
  ivec4 head_end = min(end, (start + mask) & ~mask);
  ivec4 tail_start = max(head_end, end & ~mask);
  ivec4 count = head_end - start + end - tail_start;
  int most = max(max(count.x, count.y), max(count.z, count.w));
  for (int index = 0; index < most; index++) {
    ivec4 at = start + index;
    at = choose(lessThan(at, head_end), at, at - head_end + tail_start);
    bvec4 is_due = lessThan(ivec4(index), count);
    COMBINE
  }
  start = head_end >> BITS;
  end = tail_start >> BITS;
}
