// The inner loops of product.h: a strip of MR rows, multiplied one register tile of MR rows by NV vectors at a time.
//
// Each step of a tile loads NV vectors of B, broadcasts MR elements of A, and does MR * NV multiply-adds.

#include "outer.h"
#include "pack.h"

#define PACKED_ONCE 3

enum {
  NR = NV * LANES,
  NC = PANELS * NR,
  ROW_TILES = CEIL_DIV(ROWS, MR),
  A_ROW_SIZE = ROUND_UP(KC, LINE_FLOATS) + LINE_FLOATS,  // the spare line keeps rows in different cache sets
  A_PANEL_SIZE = MR * A_ROW_SIZE,
  B_PANEL_SIZE = KC * NR + LINE_FLOATS,
  // Steps of a tile between two rows of packing ahead, so that the next panels are ready when these are used up.
  SPACING = MIN(ROW_TILES / ROW_BLOCKS * PANELS, 8),
  ROWS_AHEAD = MAX(4, 32 / SPACING),
  // A model's weights are seldom in the cache, so each tile also fetches a share of the next packed panels.
  B_LINES = CEIL_DIV(B_PANEL_SIZE, LINE_FLOATS * MAX(ROW_TILES / ROW_BLOCKS, 1)),
  // More lines at once than a core can have in flight would stall it. Then each step fetches these bytes instead.
  B_SPREAD = PACK_B == PACKED_ONCE && B_LINES > 16 ? CEIL_DIV(B_LINES * LINE_BYTES, KC) : 0,
  // With vectors of a whole line, a tile has more lines of sums than a core has fill buffers, and reads B from L2
  // faster than the hardware prefetches it. A deep product then fetches them a few at a time, between its steps.
  PACED = LANES == LINE_FLOATS && PACK_A && PACK_B % 2 && !B_SPREAD && DEPTH > KC && KC * NC >= 1 << 15,
  PACE = 8,  // steps between two lines of sums
  B_BYTES_AHEAD = 1024,
  A_LINES = CEIL_DIV(A_PANEL_SIZE, LINE_FLOATS * PANELS),  // of the next rows, for each tile to fetch
};

INLINE factor factor_a(const job *j);
INLINE factor factor_b(const job *j);
INLINE void prefetch_tile(const job *j, long row, long column, int rows, int columns);
INLINE void emit_tile(const job *j, long row, long column, int rows, int columns, vec acc[MR][NV]);

// Broadcasts do not mind the layout, so packed A keeps the direction that is contiguous in its source.
INLINE int keeps_rows(factor a) { return is_matrix(a) && a.depth_step == 1; }

// The rows of the next panels that are still to be packed.
typedef struct {
  const char *from;
  f32 *to;
  long rows;
} backlog;

// Rows of B are often a power of two apart and so share a cache set, which holds few of them: fetch only just ahead.
INLINE backlog pack_one_row(factor b, backlog next) {
  const pointer from = pointing(b.data, next.from), later = advance(from, ROWS_AHEAD * b.depth_step);
  const int aligned = (NC * from.size | b.depth_step * from.size) % LINE_BYTES == 0;
  UNROLLED for (int byte = 0; byte < NC * from.size; byte += LINE_BYTES) __builtin_prefetch(later.bytes + byte);
  if (!aligned) __builtin_prefetch(advance(later, NC - 1).bytes);
  UNROLLED for (int v = 0; v < PANELS * NV; v++)
    write(next.to + v / NV * B_PANEL_SIZE + v % NV * LANES, load_vec(advance(from, v * LANES)));
  return (backlog){advance(from, b.depth_step).bytes, next.to + NR, next.rows - 1};
}

typedef struct {
  long row, column, k, depth;
  const f32 *a;
  const void *b;
  vec *sums;
  const long *offsets;  // of each depth from the first, for an image in place
  const f32 *next_a;    // this tile's share of the next rows
  const f32 *next_b;    // and of the next panels
} tile;

// Adds one depth to a tile: A from `offset` along each of its rows, and B from `b`, which moves on.
INLINE void multiply_step(const job *j, vec acc[MR][NV], const f32 *const a[MR], long offset, pointer *b,
                          const int rows, const int columns) {
  vec across[NV];
  UNROLLED for (int v = 0; v * LANES < columns; v++)
    across[v] = load(advance(*b, v * LANES), 1, PACK_B ? LANES : columns - v * LANES);
  add_outer_product(acc, a, offset, across, rows, CEIL_DIV(columns, LANES));
  if (PACED) UNROLLED for (int v = 0; v < NV; v++) __builtin_prefetch(b->bytes + B_BYTES_AHEAD + v * LINE_BYTES);
  *b = advance(*b, PACK_B ? NR : factor_b(j).depth_step);
}

INLINE void multiply_depths(const job *j, tile t, backlog *next, vec acc[MR][NV], const int rows, const int columns) {
  const factor fa = factor_a(j), fb = factor_b(j);
  const long depth = DEPTH % KC ? t.depth : KC;
  pointer b = PACK_B ? POINTER(f32, t.b) : pointing(fb.data, t.b);
  const f32 *a[MR];

  if (!PACK_A && !is_matrix(fa)) {  // an image in place: a direct convolution
    UNROLLED for (int r = 0; r < rows; r++) {
      a[r] = (f32 *)element(fa, t.row + r, t.k).bytes;
      __asm__("" : "+r"(a[r]));  // or clang factors out the rows' common base, and adds it back at every load
    }
    UNROLLED_BY(MR * NV > 12 ? 1 : 2)  // a larger tile spills when it is unrolled
    for (long k = 0; k < depth; k++) {
      UNROLLED for (int byte = 0; byte < B_SPREAD; byte += LINE_BYTES)
        __builtin_prefetch((const char *)t.next_b + k * B_SPREAD + byte, 0, 2);
      multiply_step(j, acc, a, t.offsets[k], &b, rows, columns);
    }
    return;
  }

  const long step = !PACK_A ? fa.step : keeps_rows(fa) ? A_ROW_SIZE : 1;
  const long depth_step = !PACK_A ? fa.depth_step : keeps_rows(fa) ? 1 : MR;
  UNROLLED for (int r = 0; r < rows; r++) a[r] = t.a + r * step;
  long k = 0;
  if (PACK_B == 2 && columns == NR) {
    ROLLED for (long due = MIN(depth / SPACING, next->rows); due > 0; due--) {
      *next = pack_one_row(fb, *next);
      UNROLLED for (int i = 0; i < SPACING; i++, k++) multiply_step(j, acc, a, k * depth_step, &b, rows, columns);
    }
  }
  ROLLED for (long line = 0; PACED && line < MIN(MR * NV, depth / PACE); line++) {
    const int each = CEIL_DIV(A_LINES, MR * NV);
    __builtin_prefetch(t.sums + line);
    UNROLLED for (int i = 0; i < each; i++) __builtin_prefetch(t.next_a + (line * each + i) * LINE_FLOATS, 0, 2);
    UNROLLED for (int i = 0; i < PACE; i++, k++) multiply_step(j, acc, a, k * depth_step, &b, rows, columns);
  }
  ROLLED for (const char *later = (const char *)t.next_b; B_SPREAD && k + 4 <= depth; later += 4 * B_SPREAD) {
    UNROLLED for (int byte = 0; byte < 4 * B_SPREAD; byte += LINE_BYTES) __builtin_prefetch(later + byte, 0, 2);
    UNROLLED for (int i = 0; i < 4; i++, k++) multiply_step(j, acc, a, k * depth_step, &b, rows, columns);
  }
  UNROLLED_BY(MR * NV > 24 ? 1 : 4)  // as above
  for (; k < depth; k++) multiply_step(j, acc, a, k * depth_step, &b, rows, columns);
}

INLINE void multiply_tile(const job *j, tile t, backlog *next, const int rows, const int columns) {
  const int vectors = CEIL_DIV(columns, LANES);
  const int first = DEPTH <= KC || t.k == 0, last = DEPTH <= KC || t.k + KC >= DEPTH;
  if (last) prefetch_tile(j, t.row, t.column, rows, columns);
  if (DEPTH > KC && !PACED)
    UNROLLED for (int i = 0; i < MR * NR; i += LINE_FLOATS) __builtin_prefetch((f32 *)t.sums + i, 1);

  vec acc[MR][NV];
  UNROLLED for (int r = 0; r < MR; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = ZEROS;
  multiply_depths(j, t, next, acc, rows, columns);

  if (!first) UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
    acc[r][v] += t.sums[r * NV + v];
  if (last) return emit_tile(j, t.row, t.column, rows, columns, acc);
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) t.sums[r * NV + v] = acc[r][v];
}

// MR or fewer rows by `columns` columns. The tiles at the edges are compiled for their exact size.
INLINE void multiply_strip(const job *j, tile t, backlog *shared, const int rows, long columns) {
  backlog next = *shared;  // a copy, which can live in registers
  const factor fb = factor_b(j);
  const long panel_bytes = PACK_B ? B_PANEL_SIZE * sizeof(f32) : NR * fb.data.size;
  t.next_a = t.a + A_PANEL_SIZE;
  ROLLED for (; COLUMNS >= NR && columns >= NR; columns -= NR) {
    if (PACK_A && (PANELS >= 8 || (PACK_A == PACKED_ONCE && A_LINES <= 48)) && !PACED)
      UNROLLED for (int i = 0; i < A_LINES; i++) __builtin_prefetch(t.next_a + i * LINE_FLOATS, 0, 2);
    if (PACK_B == PACKED_ONCE && !B_SPREAD)
      UNROLLED for (int i = 0; i < B_LINES; i++) __builtin_prefetch(t.next_b + i * LINE_FLOATS, 0, 2);
    multiply_tile(j, t, &next, rows, NR);
    t.column += NR, t.b = (const char *)t.b + panel_bytes, t.sums += MR * NV;
    t.next_a += A_LINES * LINE_FLOATS, t.next_b += B_LINES * LINE_FLOATS;
  }
  if (COLUMNS % NR && columns) multiply_tile(j, t, &next, rows, COLUMNS % NR);
  if (PACK_B == 2) *shared = next;
}

NOINLINE void multiply_full_strip(const job *j, const tile *t, backlog *next, long columns) {
  multiply_strip(j, *t, next, MR, columns);
}

NOINLINE void multiply_last_strip(const job *j, const tile *t, backlog *next, long columns) {
  multiply_strip(j, *t, next, ROWS % MR, columns);
}
