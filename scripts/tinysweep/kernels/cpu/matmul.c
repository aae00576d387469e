// out[p, q, r, row, column] = epilogue(A[p, q, r] x B[p, q, r]). product.h gives the tiling and its parameters.
//
//   BATCH_P, BATCH_Q, BATCH_R           the sizes of the batch axes
//   A_TYPE, A_OFFSET, A_P, A_Q, A_R     where A's matrices start; B likewise
//   A_I, A_K, A_LINE, A_PITCH, A_TAPS   how one of them is laid out, as in pack.h; B likewise

#include "output.h"

enum { ROW_AXIS = 3, COLUMN_AXIS = 4 };

typedef struct {
  output o;
  const void *a, *b;
  long p, q, r;
} job;

#include "product.h"

#define FACTOR(X, base)                                                                                    \
  static const long taps[] = {X##_TAPS};                                                                   \
  return (factor){advance(POINTER(X##_TYPE, base), X##_OFFSET + j->p * X##_P + j->q * X##_Q + j->r * X##_R), \
                  X##_I, X##_K, X##_LINE, X##_PITCH, sizeof taps / sizeof *taps, taps}

INLINE factor factor_a(const job *j) { FACTOR(A, j->a); }
INLINE factor factor_b(const job *j) { FACTOR(B, j->b); }

// The output, and an extra such as a residual, which is as large.
INLINE void prefetch_tile(const job *j, long row, long column, int rows, int columns) {
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int c = 0; c < columns; c += LINE_FLOATS) {
      const place at = {j->p, j->q, j->r, row + r, column + c};
      if (out_strides[COLUMN_AXIS] == 1) __builtin_prefetch(out_at(j->o, at).bytes, 1);
#define PREFETCH_EXTRA(name, type, offset, ...)                      \
  static const long name##_strides[AXES] = {__VA_ARGS__};            \
  if (name##_strides[COLUMN_AXIS] == 1 && name##_strides[ROW_AXIS]) \
    __builtin_prefetch(locate(advance(POINTER(type, j->o.name), offset), name##_strides, at).bytes);
      EXTRAS(PREFETCH_EXTRA)
    }
  }
}

INLINE void emit_tile(const job *j, long row, long column, int rows, int columns, vec acc[MR][NV]) {
  const job own = *j;  // a copy, which the stores cannot alias
  UNROLLED for (int r = 0; r < rows; r += 4) {
    UNROLLED for (int v = 0; v * LANES < columns; v++) {
      vec four[4];
      UNROLLED for (int i = 0; i < 4; i++) four[i] = acc[MIN(r + i, rows - 1)][v];
      const place at = {own.p, own.q, own.r, row + r, column + v * LANES};
      finish_four(own.o, at, COLUMN_AXIS, columns - v * LANES, ROW_AXIS, rows - r, four);
    }
  }
}

FULL_WIDTH void multiply(OUTPUT_PARAMETERS, const void *a, const void *b, f32 *workspaces, int thread, int threads) {
  const long tasks = (long)BATCH_P * BATCH_Q * BATCH_R * BLOCKS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const unsigned long batch = task / BLOCKS;
    const job j = {OUTPUT, a, b, batch / BATCH_R / BATCH_Q, batch / BATCH_R % BATCH_Q, batch % BATCH_R};
    multiply_block(&j, task % BLOCKS, workspaces + thread * WORKSPACE_FLOATS);
  }
}

#if PACK_A == PACKED_ONCE || PACK_B == PACKED_ONCE
FULL_WIDTH void pack_once(f32 *packed, const void *weights, int thread, int threads) {
  const job j = {.a = weights, .b = weights};
  const long tiles = PACK_A == PACKED_ONCE ? ROW_TILES : COLUMN_TILES, tasks = CEIL_DIV(DEPTH, KC) * tiles;
  ROLLED for (long task = share(tasks, thread, threads); task < share(tasks, thread + 1, threads); task++) {
    const long k = task / tiles * KC, depth = MIN(KC, DEPTH - k), row = task % tiles * MR, column = task % tiles * NR;
    if (PACK_A == PACKED_ONCE) pack_a(&j, packed + task * A_PANEL_SIZE, row, MIN(MR, ROWS - row), k, depth);
    else pack_b(&j, packed + task * B_PANEL_SIZE, column, MIN(NR, COLUMNS - column), k, depth);
  }
}
#endif
