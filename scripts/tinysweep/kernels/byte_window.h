// Copies the window of one output pixel into a row of entries, tap after tap, with the zero point as its padding.
//
// The including file defines the entries' type, `left`, and stage_run(to, from, count, shift), which copies channels.

INLINE void stage_window(left *to, const IMAGE_TYPE *image, unsigned long pixel, i32 zero, left shift) {
  const long top = pixel / OUT_WIDTH % OUT_HEIGHT * STRIDE_Y - PAD_Y, first = pixel % OUT_WIDTH * STRIDE_X - PAD_X;
  const long corner = pixel / OUT_WIDTH / OUT_HEIGHT * IMAGE_N + top * IMAGE_Y + first * IMAGE_X;
  const int is_run = WINDOW_X == 1 || (IMAGE_C == 1 && IMAGE_X * DILATION_X == IN_CHANNELS);
  const int is_inside = top >= 0 && top + (WINDOW_Y - 1) * DILATION_Y < IN_HEIGHT && first >= 0 &&
                        first + (WINDOW_X - 1) * DILATION_X < IN_WIDTH;
  if (is_run && (is_inside || !PADDED)) {
    enum { RUN = WINDOW_X * IN_CHANNELS };
    for (long i = 0; i < WINDOW_Y; i++) stage_run(to + i * RUN, image + corner + i * DILATION_Y * IMAGE_Y, RUN, shift);
    return;
  }
  ROLLED for (long i = 0; i < WINDOW_Y * DILATION_Y; i += DILATION_Y)
    ROLLED for (long j = 0; j < WINDOW_X * DILATION_X; j += DILATION_X, to += IN_CHANNELS) {
      if (top + i >= 0 && top + i < IN_HEIGHT && first + j >= 0 && first + j < IN_WIDTH)
        stage_run(to, image + corner + i * IMAGE_Y + j * IMAGE_X, IN_CHANNELS, shift);
      else for (long c = 0; c < IN_CHANNELS; c++) to[c] = zero + shift;
    }
}
