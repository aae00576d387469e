// Any convolution, as a product of the weights and the image's windows, in two launches:
//
//   stage      pads the image and splits it by the phase of the stride (stage.h), STAGED_HEIGHT rows a channel
//   multiply   matmul.c, which gathers the windows as it packs, so they never exist as a whole matrix
//
// With the lanes along the output channels, matmul.c can also broadcast from the staged image with no packing.
// If such an image needs no padding either, matmul.c reads the original and this file is not used.

#include "matmul.c"
#include "stage.h"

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
