// A ByteProduct's biases as vectors.

#include "vector.h"
#include "../byte_offsets.h"

// The biases of `count` neighbouring groups, or else of neighbouring channels of one group.
INLINE mask biases(const void *bias, long g, long o, int along_groups, int count) {
  mask v = {0};
  UNROLLED for (int l = 0; l < LANES; l++) if (l < count) v[l] = BIAS(g + l * along_groups, o + l * !along_groups);
  return v;
}
