// A blocked product of ROWS x DEPTH by DEPTH x COLUMNS, shared by matmul, convolution and Strassen.
//
// The output is cut into ROW_BLOCKS x COLUMN_BLOCKS blocks. One thread computes a block with its own workspace,
// so threads never wait for each other:
//
//   for each KC of the depth         pack the block's rows of A
//     for each PANELS panels of B    pack them; they stay in L2
//       for each MR rows             these stay in L1
//         for each panel             a register tile of MR rows by NV vectors: broadcast A, multiply by B
//
// Between steps of the depth, partial sums wait in the workspace, tile after tile.
//
//   PACK_A   0 reads A in place, 1 packs it
//   PACK_B   0 reads B in place, 1 packs it, 2 packs the next panels in slices between tiles, to hide the misses
//   A_FLOATS, B_FLOATS, SUM_FLOATS   the parts of a workspace
//
// The including file defines a `job`, and the four functions declared below.

#include "pack.h"

enum {
  NR = NV * LANES,
  NC = PANELS * NR,
  ROW_TILES = CEIL_DIV(ROWS, MR),
  COLUMN_TILES = CEIL_DIV(COLUMNS, NR),
  BLOCKS = ROW_BLOCKS * COLUMN_BLOCKS,
  A_ROW_SIZE = ROUND_UP(KC, LINE_FLOATS) + LINE_FLOATS,  // the spare line keeps rows in different cache sets
  A_PANEL_SIZE = MR * A_ROW_SIZE,
  B_PANEL_SIZE = KC * NR + LINE_FLOATS,
};
#define WORKSPACE_FLOATS ((long)A_FLOATS + B_FLOATS + SUM_FLOATS)

INLINE factor factor_a(const job *j);
INLINE factor factor_b(const job *j);
INLINE void prefetch_tile(const job *j, long row, long column, int rows, int columns);
INLINE void emit_tile(const job *j, long row, long column, int rows, int columns, vec acc[MR][NV]);

// Broadcasts do not mind the layout, so packed A keeps the direction that is contiguous in its source.
INLINE int keeps_rows(factor a) { return is_matrix(a) && a.depth_step == 1; }

typedef struct {
  long row, column, k, depth;
  const f32 *a;
  const void *b;
  vec *sums;
} tile;

INLINE void multiply_tile(const job *j, tile t, const int rows, const int columns) {
  const factor fa = factor_a(j), fb = factor_b(j);
  const long a_step = !PACK_A ? fa.step : keeps_rows(fa) ? A_ROW_SIZE : 1;
  const long a_depth_step = !PACK_A ? fa.depth_step : keeps_rows(fa) ? 1 : MR;
  const int vectors = CEIL_DIV(columns, LANES), first = DEPTH <= KC || t.k == 0, last = DEPTH <= KC || t.k + KC >= DEPTH;

  if (last) prefetch_tile(j, t.row, t.column, rows, columns);
  if (DEPTH > KC) UNROLLED for (int i = 0; i < MR * NR; i += LINE_FLOATS) __builtin_prefetch((f32 *)t.sums + i, 1);

  vec acc[MR][NV];
  UNROLLED for (int r = 0; r < MR; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = 0;
  const f32 *a = t.a;
  pointer b = {(char *)t.b, PACK_B ? sizeof(f32) : fb.data.size};
  const long depth = DEPTH % KC ? t.depth : KC;
  _Pragma("clang loop unroll_count(4)") for (long k = 0; k < depth; k++) {
    vec across[NV];
    UNROLLED for (int v = 0; v < vectors; v++)
      across[v] = load(advance(b, v * LANES), 1, PACK_B ? LANES : columns - v * LANES);
    UNROLLED for (int r = 0; r < rows; r++)
      UNROLLED for (int v = 0; v < vectors; v++) acc[r][v] += a[r * a_step] * across[v];
    a += a_depth_step;
    b = advance(b, PACK_B ? NR : fb.depth_step);
  }

  if (!first) UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
    acc[r][v] += t.sums[r * NV + v];
  if (last) return emit_tile(j, t.row, t.column, rows, columns, acc);
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) t.sums[r * NV + v] = acc[r][v];
}

// MR or fewer rows by `columns` columns. The tiles at the edges are compiled for their exact size.
INLINE void multiply_strip(const job *j, tile t, const int rows, long columns) {
  const factor fb = factor_b(j);
  const long panel_bytes = PACK_B ? B_PANEL_SIZE * sizeof(f32) : NR * fb.data.size;
  const char *next_a = (const char *)(t.a + A_PANEL_SIZE);
  ROLLED for (; COLUMNS >= NR && columns >= NR; columns -= NR) {
    if (PACK_A && PANELS >= 8)  // the next rows, a few lines for each tile
      UNROLLED for (int i = 0; i < CEIL_DIV(A_PANEL_SIZE, LINE_FLOATS * PANELS); i++, next_a += LINE_BYTES)
        __builtin_prefetch(next_a, 0, 2);
    multiply_tile(j, t, rows, NR);
    t.column += NR, t.b = (const char *)t.b + panel_bytes, t.sums += MR * NV;
  }
  if (COLUMNS % NR && columns) multiply_tile(j, t, rows, COLUMNS % NR);
}

NOINLINE void multiply_full_strip(const job *j, const tile *t, long columns) { multiply_strip(j, *t, MR, columns); }
NOINLINE void multiply_last_strip(const job *j, const tile *t, long columns) {
  multiply_strip(j, *t, ROWS % MR, columns);
}

NOINLINE void pack_a(const job *j, f32 *to, long row, long rows, long k, long depth) {
  const region r = {row, rows, k, depth, MR, A_PANEL_SIZE};
  if (keeps_rows(factor_a(j))) pack_rows(to, factor_a(j), r, A_ROW_SIZE);
  else pack_panels(to, factor_a(j), r);
}

NOINLINE void pack_b(const job *j, f32 *to, long column, long columns, long k, long depth) {
  if (columns == NC) pack_panels(to, factor_b(j), (region){column, NC, k, depth, NR, B_PANEL_SIZE});
  else pack_panels(to, factor_b(j), (region){column, columns, k, depth, NR, B_PANEL_SIZE});
}

INLINE void prefetch_b(const job *j, long column, long k, long depth) {
  const factor f = factor_b(j);
  ROLLED for (long end = k + depth; k < end; k++) {
    prefetch(element(f, column, k), NC + (f.depth_step % LINE_FLOATS ? LINE_FLOATS : 0));
    if (f.summed) prefetch(advance(element(f, column, k), f.other), NC);
  }
}

INLINE void multiply_block(const job *j, long block, f32 *workspace) {
  const long down = block / COLUMN_BLOCKS, along = block % COLUMN_BLOCKS;
  const long top = share(ROW_TILES, down, ROW_BLOCKS) * MR, left = share(COLUMN_TILES, along, COLUMN_BLOCKS) * NR;
  const long bottom = MIN(share(ROW_TILES, down + 1, ROW_BLOCKS) * MR, ROWS);
  const long right = MIN(share(COLUMN_TILES, along + 1, COLUMN_BLOCKS) * NR, COLUMNS);
  const long slice = CEIL_DIV(KC, MAX(ROW_TILES / ROW_BLOCKS - 1, 1));
  f32 *const packed_a = workspace, *packed_b = workspace + A_FLOATS, *next_b = packed_b + B_FLOATS / 2;

  ROLLED for (long k = 0; k < DEPTH; k += KC) {
    const long depth = MIN(KC, DEPTH - k);
    vec *sums = (vec *)(workspace + A_FLOATS + B_FLOATS);
    if (PACK_A) pack_a(j, packed_a, top, bottom - top, k, depth);

    ROLLED for (long column = left; column < right; column += NC) {
      const long columns = MIN(NC, right - column), next_columns = MIN(NC, right - column - NC);
      if (PACK_B == 1 || (PACK_B == 2 && column == left)) pack_b(j, packed_b, column, columns, k, depth);

      long ahead = 0;  // depths of the next panels that are packed already
      ROLLED for (long row = top; row < bottom; row += MR) {
        const long more = PACK_B == 2 && next_columns > 0 ? MIN(slice, depth - ahead) : 0;
        prefetch_b(j, column + NC, k + ahead, more);
        const tile t = {
            row, column, k, depth,
            .a = PACK_A ? packed_a + (row - top) / MR * A_PANEL_SIZE : (f32 *)element(factor_a(j), row, k).bytes,
            .b = PACK_B ? (char *)packed_b : element(factor_b(j), column, k).bytes,
            .sums = sums,
        };
        if (ROWS >= MR && row + MR <= ROWS) multiply_full_strip(j, &t, columns);
        else if (ROWS % MR) multiply_last_strip(j, &t, columns);
        if (DEPTH > KC) sums += CEIL_DIV(columns, NR) * MR * NV;
        if (more) pack_b(j, next_b + ahead * NR, column + NC, next_columns, k + ahead, more);
        ahead += more;
      }
      if (PACK_B == 2) {
        f32 *const used = packed_b;
        packed_b = next_b, next_b = used;
      }
    }
  }
}
