// A ByteProduct's zero points and bias.
//
//   IMAGE_ZERO, WEIGHT_ZERO(g, o), BIAS(g, o)   integer expressions of `image_zero`, `weight_zero` and `bias`

#include "vector.h"

#define IMAGE_PARAMETERS const void *restrict image, const void *restrict image_zero, const void *restrict bias
#define WEIGHT_PARAMETERS const void *restrict weight, const void *restrict weight_zero

INLINE i32 weight_at(const void *weight, long g, long o, long c, long i, long j) {
  return ((const WEIGHT_TYPE *)weight)[WEIGHT_OFFSET + g * WEIGHT_G + o * WEIGHT_O + c * WEIGHT_C + i * WEIGHT_Y + j * WEIGHT_X];
}

// The biases of `count` neighbouring groups, or else of neighbouring channels of one group.
INLINE mask biases(const void *bias, long g, long o, int along_groups, int count) {
  mask v = {0};
  UNROLLED for (int l = 0; l < LANES; l++) if (l < count) v[l] = BIAS(g + l * along_groups, o + l * !along_groups);
  return v;
}
