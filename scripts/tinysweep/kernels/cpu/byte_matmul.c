// Any ByteProduct, as pixels by depth times depth by channels. The depth runs over the window, then its channels.
//
//   pack       lays the weights out in panels of NR channels: a step of the depth is one lane's entries (byte_dot.h)
//   multiply   cuts each group into ROW_PARTS x COLUMN_PARTS tasks:
//
//     for each BLOCK tiles of pixels    stage their windows as rows, in the thread's workspace
//       for each panel                  this stays in L1, if it fits
//         for each MR pixels            a register tile of MR by NV vectors, over the whole depth
//
// 16-bit entries have their zero points taken off beforehand. Bytes cannot, so their sums are corrected afterwards:
//
//   sum (a - y)(b - z) = sum ab - z sum a - y sum (b - z)
//
//   TILES                          1 takes the sums from AMX where it can be had, for a square of register tiles at a time
//   EVEN_PIXELS                    whether the outputs of all pixels are evenly spaced
//   ROW_BYTES, WORKSPACE_BYTES     a staged row; and a block of them, with their sums
//   PANEL_BYTES                    a panel. All three leave room for 16-bit entries.

#include "byte_output.h"
#include "byte_tiles.h"
#include "byte_biases.h"

enum {
  NR = NV * LANES,
  DEPTH = WINDOW_Y * WINDOW_X * IN_CHANNELS,
  ON_BYTES = sizeof(left) == 1,
  WHOLE_STEPS = TILES && ON_BYTES ? TILE_SIDE : 1,
  STEPS = CEIL_DIV(DEPTH, LANE_ENTRIES * WHOLE_STEPS) * WHOLE_STEPS,
  ROWS = BATCH * OUT_HEIGHT * OUT_WIDTH,
  ROW_TILES = CEIL_DIV(ROWS, MR),
  PANELS = CEIL_DIV(OUT_CHANNELS, NR),
  CHANNEL_AXIS = 2,
};

typedef struct {
  mask zeros[NV], sums[NV];  // z, and the sum of b - z
  mask steps[STEPS][NV];
} panel;
_Static_assert(sizeof(panel) <= PANEL_BYTES, "the scratch is too small");

// What is added to a factor's value to make its entry: bytes move into the range of the entries' type.
#define LEAST(type) ((type)-1 < 0 ? -128 : 0)
#define SHIFT(entry, type, zero) (ON_BYTES ? LEAST(entry) - LEAST(type) : -(zero))

FULL_WIDTH void pack(char *restrict packed, WEIGHT_PARAMETERS, int thread, int threads) {
  const long end = share(GROUPS * PANELS, thread + 1, threads);
  ROLLED for (long number = share(GROUPS * PANELS, thread, threads); number < end; number++) {
    panel *const p = (panel *)(packed + number * PANEL_BYTES);
    ROLLED for (long column = 0; column < NR; column++) {
      const long g = number / PANELS, o = MIN(number % PANELS * NR + column, OUT_CHANNELS - 1);
      const i32 zero = WEIGHT_ZERO(g, o), shift = SHIFT(right, WEIGHT_TYPE, zero);
      i32 sum = 0;
      ROLLED for (unsigned long step = 0; step < STEPS; step++) {
        right entries[LANE_ENTRIES] = {0};
        UNROLLED for (int e = 0; e < LANE_ENTRIES; e++) {
          const unsigned long k = step * LANE_ENTRIES + e, tap = k / IN_CHANNELS;
          if (k >= DEPTH) break;
          const i32 value = weight_at(weight, g, o, k % IN_CHANNELS, tap / WINDOW_X, tap % WINDOW_X);
          entries[e] = value + shift, sum += value - zero;
        }
        __builtin_memcpy((i32 *)p->steps[step] + column, entries, sizeof entries);
      }
      p->zeros[column / LANES][column % LANES] = zero + shift, p->sums[column / LANES][column % LANES] = sum;
    }
  }
}

enum { CHUNK = 16 };

INLINE void stage_chunk(left *to, const IMAGE_TYPE *from, const int count, left shift) {
  VECTOR(IMAGE_TYPE, CHUNK) values = {0};
  __builtin_memcpy(&values, from, count);
  const VECTOR(left, CHUNK) entries = __builtin_convertvector(values, VECTOR(left, CHUNK)) + shift;
  __builtin_memcpy(to, &entries, count * sizeof(left));
}

// The last chunk overlaps the one before it.
INLINE void stage_run(left *to, const IMAGE_TYPE *from, const long count, left shift) {
  const int chunk = count >= CHUNK ? CHUNK : count >= 8 ? 8 : count >= 4 ? 4 : 0;
  if (IMAGE_C != 1 || !chunk) {
    for (long c = 0; c < count; c++) to[c] = from[c * IMAGE_C] + shift;
    return;
  }
  for (long c = 0; c + chunk <= count; c += chunk) stage_chunk(to + c, from + c, chunk, shift);
  if (count % chunk) stage_chunk(to + count - chunk, from + count - chunk, chunk, shift);
}

#include "../byte_window.h"

NOINLINE void stage(char *restrict rows, i32 *restrict sums, const IMAGE_TYPE *restrict image, long first, long end,
                    i32 zero) {
  enum { VECTORS = CEIL_DIV(STEPS, LANES) };
  ROLLED for (long pixel = first; pixel < end; pixel++, rows += ROW_BYTES) {
    mask *const row = (mask *)rows, sum = {0};
    if (DEPTH % (ON_BYTES ? 4 * LANES : LANE_ENTRIES)) row[VECTORS - 1] = sum;
    stage_window((left *)rows, image, pixel, zero, SHIFT(left, IMAGE_TYPE, zero));
    if (!ON_BYTES) continue;
    const mask ones = sum + 0x01010101;
    for (int v = 0; v < VECTORS; v++) dot(&sum, row[v], &ones, 1);
    i32 total = 0;
    UNROLLED for (int l = 0; l < LANES; l++) total += sum[l];
    *sums++ = total;
  }
}

typedef struct {
  const panel *weights;
  const char *rows, *coming;  // and the part of the next panel that this tile fetches
  const i32 *row_sums;
  long group, channel, pixel;
  mask start[NV];
  int has_tiles;
} tile;

INLINE place place_of(const tile *t, int row, int vector) {
  const unsigned long pixel = t->pixel + row, line = EVEN_PIXELS ? 0 : pixel / OUT_WIDTH;
  const long channel = t->channel + vector * LANES;
  return (place){{line / OUT_HEIGHT, t->group, channel, line % OUT_HEIGHT, pixel - line * OUT_WIDTH}};
}

INLINE void multiply_tile(output o, const tile *t, mask (*ready)[2], const int rows, const int columns) {
  const int vectors = CEIL_DIV(columns, LANES), spread = vectors == 3 ? 4 : vectors;
  mask acc[MR][NV];
  UNROLLED for (int r = 0; r < rows; r++)
    UNROLLED for (int v = 0; v < vectors; v++)
      acc[r][v] = ON_BYTES ? t->start[v] - t->weights->zeros[v] * t->row_sums[r] : t->start[v];
  if (TILES && t->has_tiles)
    UNROLLED for (int i = 0; i < rows * vectors; i++) acc[i / vectors][i % vectors] += ready[i / vectors][i % vectors];
  else ROLLED for (long turn = 0; turn < STEPS; turn += TURN) {
    if (FETCHED) __builtin_prefetch(t->coming + turn / TURN * FETCHED, 0, 2);
    if (FETCHED > LINE_BYTES) __builtin_prefetch(t->coming + turn / TURN * FETCHED + LINE_BYTES, 0, 2);
    UNROLLED for (long s = 0; s < TURN; s++) {
      if (STEPS % TURN && s == STEPS % TURN && turn + s == STEPS) break;
      UNROLLED for (int r = 0; r < rows; r++) {
        i32 entries;
        __builtin_memcpy(&entries, t->rows + r * ROW_BYTES + (turn + s) * 4, 4);
        dot(acc[r], (mask){0} + entries, t->weights->steps[turn + s], vectors);
      }
    }
  }
  UNROLLED for (int top = 0; top < rows; top += 4 / spread) {
    vec done[4];
    UNROLLED for (int j = 0; j < 4; j++) {
      const int r = MIN(top + j / spread, rows - 1), v = MIN(j % spread, vectors - 1);
      const vec sum = __builtin_convertvector(acc[r][v], vec);
      done[j] = STORES_SUMS ? (vec)acc[r][v] : epilogue(o, place_of(t, r, v), CHANNEL_AXIS, columns - v * LANES, sum);
    }
    const results all = results_of(o, done);
    UNROLLED for (int j = 0; j < 4; j += spread)
      if (top + j / spread < rows)
        store_part(o, place_of(t, top + j / spread, 0), CHANNEL_AXIS, &all, j * LANES, columns);
  }
}

INLINE void multiply_panel(output o, tile t, long end, const void *bias, i32 zero, const int columns) {
  UNROLLED for (int v = 0; v * LANES < columns; v++) {
    t.start[v] = biases(bias, t.group, t.channel + v * LANES, 0, columns - v * LANES);
    if (ON_BYTES) t.start[v] -= t.weights->sums[v] * (zero + SHIFT(left, IMAGE_TYPE, zero));
  }
  mask square[SQUARE][2] __attribute__((aligned(LINE_BYTES)));
  ROLLED for (unsigned long row = 0; t.pixel < end; row += MR, t.pixel += MR, t.rows += MR * ROW_BYTES, t.row_sums += MR) {
    if (TILES && t.has_tiles && row % SQUARE == 0)
      square_sums(square, t.rows, t.weights->steps[0], STEPS, t.pixel + TILE_SIDE < end, t.coming, SQUARE_FETCHED);
    if (ROWS % MR && t.pixel + MR > end) multiply_tile(o, &t, square + row % SQUARE, ROWS % MR, columns);
    else if (ROWS >= MR) multiply_tile(o, &t, square + row % SQUARE, MR, columns);
    t.coming += TILES ? STEPS / TILE_SIDE * SQUARE_FETCHED * MR / SQUARE : CEIL_DIV(STEPS, TURN) * FETCHED;
  }
}

FULL_WIDTH void multiply(void *restrict out EXTRAS(AS_PARAMETER), IMAGE_PARAMETERS, const char *restrict packed,
                         char *restrict workspaces, int thread, int threads) {
  enum { TASKS = GROUPS * ROW_PARTS * COLUMN_PARTS };
  char *const rows = workspaces + (long)thread * WORKSPACE_BYTES;
  i32 *const row_sums = (i32 *)(rows + BLOCK * MR * ROW_BYTES);
  const i32 zero = IMAGE_ZERO;
  const int has_tiles = take_tiles();
  ROLLED for (long task = share(TASKS, thread, threads); task < share(TASKS, thread + 1, threads); task++) {
    const long g = task / COLUMN_PARTS / ROW_PARTS, down = task / COLUMN_PARTS % ROW_PARTS, along = task % COLUMN_PARTS;
    const long bottom = MIN(share(ROW_TILES, down + 1, ROW_PARTS) * MR, ROWS);
    ROLLED for (long top = share(ROW_TILES, down, ROW_PARTS) * MR; top < bottom; top += BLOCK * MR) {
      const long end = MIN(top + BLOCK * MR, bottom);
      stage(rows, row_sums, (const IMAGE_TYPE *)image + IMAGE_OFFSET + g * IMAGE_G, top, end, zero);
      ROLLED for (long p = share(PANELS, along, COLUMN_PARTS); p < share(PANELS, along + 1, COLUMN_PARTS); p++) {
        const char *const weights = packed + (g * PANELS + p) * PANEL_BYTES;
        const tile t = {(const panel *)weights, rows, weights + PANEL_BYTES, row_sums, g, p * NR, top, .has_tiles = has_tiles};
        if (OUT_CHANNELS % NR && p == PANELS - 1) multiply_panel(OUTPUT, t, end, bias, zero, OUT_CHANNELS % NR);
        else if (OUT_CHANNELS >= NR) multiply_panel(OUTPUT, t, end, bias, zero, NR);
      }
    }
  }
  if (has_tiles) release_tiles();
}
