// Any ByteProduct, by `vrmpy`: four of a pixel's bytes, in a scalar register, times four bytes of each of 32 channels.
//
//   pack       lays the weights out in panels of 128 channels, as unsigned bytes
//   multiply   stages the windows of MR pixels as rows, and takes them through each panel
//
// Zero points are taken off afterwards: sum (a - y)(b - z) = sum ab - z sum a - y sum (b - z).

#define CHANNEL_AXIS 2
#include "output.h"
#include "../byte_offsets.h"

enum {
  DEPTH = WINDOW_Y * WINDOW_X * IN_CHANNELS,
  STEPS = CEIL_DIV(DEPTH, 4),
  ROWS = BATCH * OUT_HEIGHT * OUT_WIDTH,
  PANELS = CEIL_DIV(OUT_CHANNELS, BYTES),
  ROW_WORDS = (CEIL_DIV(DEPTH, BYTES) + 1) * LANES,  // a copy spills over the end of its run
};

typedef struct {
  hvx zeros[4], sums[4];  // z, and the sum of b - z
  hvx steps[STEPS][4];
} panel;

void pack(panel *restrict panels, WEIGHT_PARAMETERS, int thread, int threads) {
  ROLLED for (unsigned long number = 0; number < GROUPS * PANELS; number++)
    ROLLED for (long column = 0; column < BYTES; column++) {
      const long g = number / PANELS, o = number % PANELS * BYTES + column;
      const i32 zero = o < OUT_CHANNELS ? WEIGHT_ZERO(g, o) : 0;
      i32 sum = 0;
      ROLLED for (unsigned long k = 0; k < 4 * STEPS; k++) {
        const unsigned long tap = k / IN_CHANNELS, is_there = k < DEPTH && o < OUT_CHANNELS;
        const i32 value = is_there ? weight_at(weight, g, o, k % IN_CHANNELS, tap / WINDOW_X, tap % WINDOW_X) : zero;
        ((u8 *)panels[number].steps[k / 4])[column * 4 + k % 4] = is_there ? value + TO_UNSIGNED(WEIGHT_TYPE) : 0;
        sum += value - zero;
      }
      ((i32 *)panels[number].zeros)[column] = zero + TO_UNSIGNED(WEIGHT_TYPE);
      ((i32 *)panels[number].sums)[column] = sum;
    }
}

typedef u8 left;

#define stage_run(to, from, count, shift) copy_run(to, from, count, shift, image + GROUP_EXTENT)

INLINE void copy_run(u8 *to, const IMAGE_TYPE *from, const long count, u8 shift, const void *end) {
  if (IMAGE_C != 1) ROLLED for (long c = 0; c < count; c++) to[c] = from[c * IMAGE_C] + shift;
  else for (long c = 0; c < count; c += BYTES) *(loose_hvx *)(to + c) = load_bytes(from + c, end) ^ splat_byte(shift);
}

#include "../byte_window.h"

typedef struct {
  const panel *weights;
  const hvx *starts;  // the bias, less y sum (b - z)
  const u32 *rows;
  const hvx *row_sums;
  long group, channel, pixel;
} tile;

INLINE void multiply_tile(output o, i32 out_zero, tile t, const int rows, const int columns) {
  const int vectors = CEIL_DIV(columns, LANES);
  hvx acc[MR][4];
  UNROLLED for (int r = 0; r < rows; r++)
    UNROLLED for (int v = 0; v < vectors; v++)
      acc[r][v] = t.starts[v] - HVX(vmpyiewuh)(t.row_sums[r], t.weights->zeros[v]);
  _Pragma("clang loop unroll_count(2)") for (long s = 0; s < STEPS; s++)
    UNROLLED for (int r = 0; r < rows; r++)
      UNROLLED for (int v = 0; v < vectors; v++)
        acc[r][v] = HVX(vrmpyub_acc)(acc[r][v], t.weights->steps[s][v], t.rows[r * ROW_WORDS + s]);
  UNROLLED for (int r = 0; r < rows; r++) {
    const unsigned long pixel = t.pixel + r, line = EVEN_PIXELS ? 0 : pixel / OUT_WIDTH;
    const place at = {{line / OUT_HEIGHT, t.group, t.channel, line % OUT_HEIGHT, pixel - line * OUT_WIDTH}};
    finish(o, out_zero, at, acc[r], columns);
  }
}

INLINE void multiply_rows(output o, i32 out_zero, tile t, const IMAGE_TYPE *image, i32 zero, const int rows) {
  hvx row_sums[MR];
  ROLLED for (int r = 0; r < rows; r++) {
    u32 *const row = (u32 *)t.rows + r * ROW_WORDS;
    stage_window((u8 *)row, image, t.pixel + r, zero, TO_UNSIGNED(IMAGE_TYPE));
    if (DEPTH % 8) *(loose_hvx *)((u8 *)row + DEPTH) = splat(0);
    long long sums = 0;
    for (long s = 0; s < STEPS; s += 2) sums = __builtin_HEXAGON_A2_vraddub_acc(sums, *(const long long *)(row + s), 0);
    row_sums[r] = splat((i32)sums + (i32)(sums >> 32));
  }
  t.row_sums = row_sums;
  ROLLED for (; t.channel + BYTES <= OUT_CHANNELS; t.channel += BYTES, t.weights++, t.starts += 4)
    multiply_tile(o, out_zero, t, rows, BYTES);
  if (OUT_CHANNELS % BYTES) multiply_tile(o, out_zero, t, rows, OUT_CHANNELS % BYTES);
}

void multiply(OUTPUT_PARAMETERS, IMAGE_PARAMETERS, const panel *restrict panels, hvx *restrict starts,
              u32 *restrict rows, int thread, int threads) {
  const output o = OUTPUT;
  const i32 zero = IMAGE_ZERO, out_zero = OUT_ZERO;
  ROLLED for (long g = 0; g < GROUPS; g++, panels += PANELS) {
    ROLLED for (long c = 0; c < OUT_CHANNELS; c++) ((i32 *)starts)[c] = BIAS(g, c);
    ROLLED for (long v = 0; v * LANES < OUT_CHANNELS; v++)
      starts[v] -= HVX(vmpyiewuh)(panels[v / 4].sums[v % 4], splat(zero + TO_UNSIGNED(IMAGE_TYPE)));
    const IMAGE_TYPE *const own = (const IMAGE_TYPE *)image + IMAGE_OFFSET + g * IMAGE_G;
    tile t = {panels, starts, rows, 0, g};
    ROLLED for (; t.pixel + MR <= ROWS; t.pixel += MR) multiply_rows(o, out_zero, t, own, zero, MR);
    if (ROWS % MR) multiply_rows(o, out_zero, t, own, zero, ROWS % MR);
  }
}
