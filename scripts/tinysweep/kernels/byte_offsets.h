// A ByteProduct's weights, zero points and bias, for the CPU and the DSP.
//
//   IMAGE_ZERO, WEIGHT_ZERO(g, o), BIAS(g, o)   integer expressions of `image_zero`, `weight_zero` and `bias`

#define IMAGE_PARAMETERS const void *restrict image, const void *restrict image_zero, const void *restrict bias
#define WEIGHT_PARAMETERS const void *restrict weight, const void *restrict weight_zero

INLINE i32 weight_at(const void *weight, long g, long o, long c, long i, long j) {
  const WEIGHT_TYPE *const filter = (const WEIGHT_TYPE *)weight + WEIGHT_OFFSET + g * WEIGHT_G + o * WEIGHT_O;
  return filter[c * WEIGHT_C + i * WEIGHT_Y + j * WEIGHT_X];
}
