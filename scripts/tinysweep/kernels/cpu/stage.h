// Copies rows of a convolution's image to float32, padded with zeros and split by the phase of the stride.
//
// A staged row is PHASES runs of PITCH floats. Place u of run p holds X = u * STRIDE_X + p - PAD_X,
// so each window position reads neighbouring outputs from neighbouring floats, with no test for the border.

#include "vector.h"

enum { STAGED_ROW = PHASES * PITCH };

INLINE void stage_run(f32 *to, pointer row, const long phase) {
  const long first = MIN(CEIL_DIV(MAX(PAD_X - phase, 0), STRIDE_X), PITCH);
  const long count = MIN(CEIL_DIV(MAX(IN_WIDTH + PAD_X - phase, 0), STRIDE_X), PITCH) - first;
  const long step = (long)STRIDE_X * IMAGE_X;
  const pointer from = advance(row, (first * STRIDE_X + phase - PAD_X) * IMAGE_X);
  for (long u = 0; u < first; u += LANES) write(to + u, ZEROS);
  for (long u = (first + count) / LANES * LANES; u < PITCH; u += LANES) write(to + u, ZEROS);
  if (count >= LANES) {
    for (long u = 0; u + LANES < count; u += LANES) write(to + first + u, load(advance(from, u * step), step, LANES));
    write(to + first + count - LANES, load(advance(from, (count - LANES) * step), step, LANES));
  } else if (count > 0) {
    store(POINTER(f32, to + first), 1, count, load(from, step, count));
  }
}

// `rows` rows of one channel, from row `top` of the padded image.
INLINE void stage_rows(f32 *to, pointer channel, long top, long rows) {
  ROLLED for (long y = top - PAD_Y; y < top + rows - PAD_Y; y++, to += STAGED_ROW) {
    if (y < 0 || y >= IN_HEIGHT) {
      for (long u = 0; u < STAGED_ROW; u += LANES) write(to + u, ZEROS);
    } else {
      UNROLLED_BY(4) for (long phase = 0; phase < PHASES; phase++)
        stage_run(to + phase * PITCH, advance(channel, y * IMAGE_Y), phase);
    }
  }
}

INLINE pointer image_channel(const void *image, long n, long g, long c) {
  return advance(POINTER(IMAGE_TYPE, image), IMAGE_OFFSET + n * IMAGE_N + g * IMAGE_G + c * IMAGE_C);
}
