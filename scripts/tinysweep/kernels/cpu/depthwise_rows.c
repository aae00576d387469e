// A depthwise convolution, or one with few channels in a group, with the vector lanes along the image's rows.
//
// A task is one band of one group. It stages the band (stage.h) in L1, then slides the window over it (window.h).
//
//   TILE_Y, TILE_X   the register tile, in rows and vectors
//   BAND             output rows in a task, a multiple of TILE_Y
//   BAND_FLOATS      one staged channel of a band; a thread's workspace holds one for each channel of a group

#include "output.h"
#include "stage.h"
#include "window.h"

enum { Y_AXIS = 3, X_AXIS = 4, TILE_WIDTH = TILE_X * LANES, BANDS = CEIL_DIV(OUT_HEIGHT, BAND) };

INLINE void convolve_tile(output o, place at, const f32 *staged, pointer weight, const int rows, const int columns) {
  const int vectors = CEIL_DIV(columns, LANES);
  vec acc[TILE_Y][TILE_X];
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) acc[r][v] = ZEROS;
  ROLLED for (long c = 0; c < IN_CHANNELS; c++) {
    ROLLED for (unsigned long j = 0; j < WINDOW_X; j++) {
      vec weights[WINDOW_Y];
      UNROLLED for (long i = 0; i < WINDOW_Y; i++)
        weights[i] = splat(load_one(advance(weight, c * WEIGHT_C + i * WEIGHT_Y + j * WEIGHT_X)));
      const f32 *first = staged + c * BAND_FLOATS + j * DILATION_X % STRIDE_X * PITCH + j * DILATION_X / STRIDE_X;
      slide_column(acc, rows, vectors, weights, (column){WINDOW_Y, STRIDE_Y, DILATION_Y}, first, STAGED_ROW, LANES);
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
    finish(o, moved(moved(at, Y_AXIS, r), X_AXIS, v * LANES), X_AXIS, columns - v * LANES, acc[r][v]);
}

INLINE void convolve_rows(output o, place at, const f32 *staged, pointer weight, const int rows) {
  long x = 0;
  ROLLED for (; x + TILE_WIDTH <= OUT_WIDTH; x += TILE_WIDTH)
    convolve_tile(o, moved(at, X_AXIS, x), staged + x, weight, rows, TILE_WIDTH);
  if (OUT_WIDTH % TILE_WIDTH) convolve_tile(o, moved(at, X_AXIS, x), staged + x, weight, rows, OUT_WIDTH % TILE_WIDTH);
}

FULL_WIDTH void convolve(OUTPUT_PARAMETERS, const void *image, const void *weights, f32 *workspaces, int thread,
                         int threads) {
  f32 *const staged = workspaces + (long)thread * IN_CHANNELS * BAND_FLOATS;
  const long tasks = (long)BATCH * GROUPS * BANDS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const long n = task / BANDS / GROUPS, g = task / BANDS % GROUPS;
    const long top = task % BANDS * BAND, rows = MIN(BAND, OUT_HEIGHT - top);
    ROLLED for (long c = 0; c < IN_CHANNELS; c++)
      stage_rows(staged + c * BAND_FLOATS, image_channel(image, n, g, c), top * STRIDE_Y,
                 (rows - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y + 1);
    ROLLED for (long channel = 0; channel < OUT_CHANNELS; channel++) {
      const pointer weight = advance(POINTER(WEIGHT_TYPE, weights), WEIGHT_OFFSET + g * WEIGHT_G + channel * WEIGHT_O);
      ROLLED for (long y = 0; y < rows; y += TILE_Y) {
        const place at = {n, g, channel, top + y, 0};
        const f32 *const from = staged + y * STRIDE_Y * STAGED_ROW;
        if (OUT_HEIGHT % TILE_Y == 0 || y + TILE_Y <= rows) convolve_rows(OUTPUT, at, from, weight, TILE_Y);
        else convolve_rows(OUTPUT, at, from, weight, OUT_HEIGHT % TILE_Y);
      }
    }
  }
}
