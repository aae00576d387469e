// A depthwise convolution with the vector lanes along the channels, for channels-last data and for small images.
//
// A task is one band of LANES channels. It stages the padded band as one vector a pixel, transposing it if need be,
// then slides the window over it (window.h).
//
//   TILE_Y, TILE_X   the register tile, in pixels
//   BAND             output rows in a task, a multiple of TILE_Y
//   STAGED_WIDTH     pixels in a padded row
//   BAND_FLOATS      a thread's workspace

#include "output.h"
#include "window.h"

enum { GROUP_AXIS = 1, Y_AXIS = 3, X_AXIS = 4 };
enum { BANDS = CEIL_DIV(OUT_HEIGHT, BAND), BLOCKS = CEIL_DIV(GROUPS, LANES), STAGED_ROW = STAGED_WIDTH * LANES };
enum { LEFT = MIN(MAX(PAD_X, 0), STAGED_WIDTH), CROPPED = MAX(-PAD_X, 0) };
enum { INSIDE = MIN(MAX(IN_WIDTH - CROPPED, 0), STAGED_WIDTH - LEFT) };

// `count` vectors, from elements that are `step` apart in channels that are `channel_step` apart.
INLINE void gather(f32 *to, pointer from, const long count, const long step, const long channel_step,
                   const int channels) {
  if (step == 1 && channel_step > 1 && count >= 4) {
    ROLLED for (long next = 0; next < count; next += 4) {
      const long i = MIN(next, count - 4);
      vec four[4];
      load_transposed(advance(from, i), channel_step, channels, four);
      UNROLLED for (int j = 0; j < 4; j++) write(to + (i + j) * LANES, four[j]);
    }
  } else {
    for (long i = 0; i < count; i++) write(to + i * LANES, load(advance(from, i * step), channel_step, channels));
  }
}

INLINE void stage_band(f32 *to, pointer image, long top, long rows, const int channels) {
  ROLLED for (long y = top - PAD_Y; y < top + rows - PAD_Y; y++, to += STAGED_ROW) {
    if (y < 0 || y >= IN_HEIGHT) {
      for (long x = 0; x < STAGED_WIDTH; x++) write(to + x * LANES, ZEROS);
    } else {
      for (long x = 0; x < LEFT; x++) write(to + x * LANES, ZEROS);
      gather(to + LEFT * LANES, advance(image, y * IMAGE_Y + CROPPED * IMAGE_X), INSIDE, IMAGE_X, IMAGE_G, channels);
      for (long x = LEFT + INSIDE; x < STAGED_WIDTH; x++) write(to + x * LANES, ZEROS);
    }
  }
}

INLINE void convolve_tile(output o, place at, const f32 *staged, const f32 *window, const int rows, const int columns,
                          const int channels) {
  vec acc[TILE_Y][TILE_X];
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int x = 0; x < columns; x++) acc[r][x] = ZEROS;
  ROLLED for (long j = 0; j < WINDOW_X; j++) {
    vec weights[WINDOW_Y];
    UNROLLED for (long i = 0; i < WINDOW_Y; i++) weights[i] = read(window + (i * WINDOW_X + j) * LANES);
    slide_column(acc, rows, columns, weights, (column){WINDOW_Y, STRIDE_Y, DILATION_Y}, staged + j * DILATION_X * LANES,
                 STAGED_ROW, STRIDE_X * LANES);
  }
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int x = 0; x < columns; x += 4)
    finish_four(o, moved(moved(at, Y_AXIS, r), X_AXIS, x), GROUP_AXIS, channels, X_AXIS, columns - x, &acc[r][x]);
}

INLINE void convolve_rows(output o, place at, const f32 *staged, const f32 *window, const int rows,
                          const int channels) {
  long x = 0;
  ROLLED for (; x + TILE_X <= OUT_WIDTH; x += TILE_X, staged += TILE_X * STRIDE_X * LANES)
    convolve_tile(o, moved(at, X_AXIS, x), staged, window, rows, TILE_X, channels);
  if (OUT_WIDTH % TILE_X) convolve_tile(o, moved(at, X_AXIS, x), staged, window, rows, OUT_WIDTH % TILE_X, channels);
}

INLINE void convolve_band(output o, pointer image, pointer weight, f32 *staged, long n, long g, long top,
                          const int channels) {
  const long rows = MIN(BAND, OUT_HEIGHT - top);
  stage_band(staged, image, top * STRIDE_Y, (rows - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y + 1, channels);
  ROLLED for (long copy = 0; copy < OUT_CHANNELS; copy++, weight = advance(weight, WEIGHT_O)) {
    _Alignas(vec) f32 window[WINDOW_Y * WINDOW_X * LANES];
    if (WEIGHT_Y == WINDOW_X * WEIGHT_X) gather(window, weight, WINDOW_Y * WINDOW_X, WEIGHT_X, WEIGHT_G, channels);
    else ROLLED for (long i = 0; i < WINDOW_Y; i++)
      gather(window + i * WINDOW_X * LANES, advance(weight, i * WEIGHT_Y), WINDOW_X, WEIGHT_X, WEIGHT_G, channels);
    ROLLED for (long y = 0; y < rows; y += TILE_Y) {
      const place at = {n, g, copy, top + y, 0};
      const f32 *const from = staged + y * STRIDE_Y * STAGED_ROW;
      if (OUT_HEIGHT % TILE_Y == 0 || y + TILE_Y <= rows) convolve_rows(o, at, from, window, TILE_Y, channels);
      else convolve_rows(o, at, from, window, OUT_HEIGHT % TILE_Y, channels);
    }
  }
}

FULL_WIDTH void convolve(OUTPUT_PARAMETERS, const void *images, const void *weights, f32 *workspaces, int thread,
                         int threads) {
  f32 *const staged = workspaces + (long)thread * BAND_FLOATS;
  const long tasks = (long)BATCH * BLOCKS * BANDS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    // Channels that share the output's cache lines go to one thread.
    const int channels_last = out_strides[GROUP_AXIS] < LINE_FLOATS;
    const long n = task / BLOCKS / BANDS, g = (channels_last ? task : task / BANDS) % BLOCKS * LANES;
    const long top = (channels_last ? task / BLOCKS : task) % BANDS * BAND;
    const pointer image = advance(POINTER(IMAGE_TYPE, images), IMAGE_OFFSET + n * IMAGE_N + g * IMAGE_G);
    const pointer weight = advance(POINTER(WEIGHT_TYPE, weights), WEIGHT_OFFSET + g * WEIGHT_G);
    if (GROUPS % LANES == 0 || g + LANES <= GROUPS) convolve_band(OUTPUT, image, weight, staged, n, g, top, LANES);
    else convolve_band(OUTPUT, image, weight, staged, n, g, top, GROUPS % LANES);
  }
}
