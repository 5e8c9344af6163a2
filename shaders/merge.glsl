// One round of a stable merge sort of rows of LENGTH texels, by their first value. Sorted runs of
// RUN texels merge in pairs. Each texel bisects for how many before it come from the left run.
int row = texel / LENGTH * LENGTH;
int left = row + ((texel - row) & -(2 * RUN));
int right = min(left + RUN, row + LENGTH);
int right_count = min(RUN, row + LENGTH - right);
int rank = texel - left;
int low = max(0, rank - right_count), high = min(rank, right - left);
while (low < high) {
  int middle = (low + high) >> 1;
  int from_left = ifetch(PAIRS, left + middle).x;
  int from_right = ifetch(PAIRS, right + rank - 1 - middle).x;
  if (from_left <= from_right) low = middle + 1;
  else high = middle;
}
ivec4 a = ifetch(PAIRS, left + low), b = ifetch(PAIRS, right + rank - low);
bool is_left = rank - low >= right_count || (left + low < right && a.x <= b.x);
output0 = is_left ? a : b;
