// Any convolution, as a product of the weights and the image's windows, in two launches:
//
//   stage      pads the image and splits it by the phase of the stride (stage.h), STAGED_HEIGHT rows a channel
//   multiply   matmul.c, which gathers the windows as it packs, so they never exist as a whole matrix
//
// With STAGE=1 there is one launch. Each block stages the rows and channels of its next step, into memory that stays in
// its own core's cache. That repeats the rows where blocks meet, and all rows where threads share out the channels.
//
// With the lanes along the output channels, matmul.c can also broadcast from the staged image with no packing.
// If such an image needs no padding either, matmul.c reads the original and this file is not used.

#include "matmul.c"
#include "stage.h"

#if OWN_FLOATS
NOINLINE job staged_job(const job *j, f32 *own, long top, long bottom, long left, long right, long k, long depth) {
  const long line = SWAP ? A_LINE : B_LINE, taps = SWAP ? factor_a(j).taps : factor_b(j).taps;
  const long first = (SWAP ? top : left) / line * STRIDE_Y, last = ((SWAP ? bottom : right) - 1) / line * STRIDE_Y;
  ROLLED for (long c = 0; c < depth / taps; c++) {
    const pointer channel = image_channel(SWAP ? j->a : j->b, j->p, j->q, k / taps + c);
    stage_rows(own + c * STAGED_HEIGHT * STAGED_ROW, channel, first, last - first + WINDOW_ROWS);
  }
  job staged = *j;  // its image starts where the whole one would
  *(SWAP ? &staged.a : &staged.b) = (void *)((unsigned long)own - (k / taps * STAGED_HEIGHT + first) * STAGED_ROW * sizeof(f32));
  return staged;
}
#else
FULL_WIDTH void stage(f32 *staged, const void *image, int thread, int threads) {
  // Threads share rows, not channels, since a first layer has only three.
  const long rows = (long)BATCH * GROUPS * IN_CHANNELS * STAGED_HEIGHT, end = share(rows, thread + 1, threads);
  ROLLED for (long row = share(rows, thread, threads); row < end;) {
    const long c = row / STAGED_HEIGHT, top = row % STAGED_HEIGHT, count = MIN(STAGED_HEIGHT - top, end - row);
    const pointer channel = image_channel(image, c / IN_CHANNELS / GROUPS, c / IN_CHANNELS % GROUPS, c % IN_CHANNELS);
    stage_rows(staged + row * STAGED_ROW, channel, top, count);
    row += count;
  }
}
#endif
