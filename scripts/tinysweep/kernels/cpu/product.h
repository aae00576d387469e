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
//   PACK_A   0 reads A in place, 1 packs it, 3 finds it packed
//   PACK_B   0 reads B in place, 1 packs it, 2 also packs the next panels while the tiles multiply, to hide the misses,
//            and 3 finds it packed: a set-up launch has stored a constant's panels whole, for each KC of the depth
//   A_FLOATS, B_FLOATS, SUM_FLOATS, OWN_FLOATS   the parts of a workspace
//
// The including file defines a `job`, and the four functions that tile.h declares. A packed factor is its `a` or `b`.
// With PACK_OWN_B, it packs B itself. With OWN_FLOATS, its `staged_job` copies what each step of a block reads.

#include "tile.h"

enum { COLUMN_TILES = CEIL_DIV(COLUMNS, NR), BLOCKS = ROW_BLOCKS * COLUMN_BLOCKS };
#define WORKSPACE_FLOATS ((long)A_FLOATS + B_FLOATS + SUM_FLOATS + OWN_FLOATS)

#if OWN_FLOATS
NOINLINE job staged_job(const job *j, f32 *own, long top, long bottom, long left, long right, long k, long depth);
#endif

NOINLINE void pack_a(const job *j, f32 *to, long row, long rows, long k, long depth) {
  const region r = {row, rows, k, depth, MR, A_PANEL_SIZE};
  if (keeps_rows(factor_a(j))) pack_rows(to, factor_a(j), r, A_ROW_SIZE);
  else pack_panels(to, factor_a(j), r);
}

NOINLINE void pack_b(const job *j, f32 *to, long column, long columns, long k, long depth) {
#ifdef PACK_OWN_B
  return PACK_OWN_B(j, to, column, columns, k, depth);
#endif
  if (columns == NC) pack_panels(to, factor_b(j), (region){column, NC, k, depth, NR, B_PANEL_SIZE});
  else pack_panels(to, factor_b(j), (region){column, columns, k, depth, NR, B_PANEL_SIZE});
}

#if PACK_B == PACKED_ONCE
INLINE const f32 *packed_panels(const job *j, long column, long k) {
  return (const f32 *)j->b + (k / KC * COLUMN_TILES + column / NR) * B_PANEL_SIZE;
}
#endif

INLINE void multiply_block(const job *const given, long block, f32 *workspace) {
  const job *j = given;
  const long down = block / COLUMN_BLOCKS, along = block % COLUMN_BLOCKS;
  const long top = share(ROW_TILES, down, ROW_BLOCKS) * MR, left = share(COLUMN_TILES, along, COLUMN_BLOCKS) * NR;
  const long bottom = MIN(share(ROW_TILES, down + 1, ROW_BLOCKS) * MR, ROWS);
  const long right = MIN(share(COLUMN_TILES, along + 1, COLUMN_BLOCKS) * NR, COLUMNS);
  f32 *const packed_a = workspace, *packed_b = workspace + A_FLOATS, *next_b = packed_b + B_FLOATS / 2;
  long offsets[PACK_A ? 1 : KC];  // every step of the depth starts at a whole channel, so they all share this table
  if (!PACK_A && !is_matrix(factor_a(j)))
    ROLLED for (long k = 0; k < KC; k++) offsets[k] = depth_offset(factor_a(j), k);

  ROLLED for (long k = 0; k < DEPTH; k += KC) {
    const long depth = MIN(KC, DEPTH - k);
    vec *sums = (vec *)(workspace + A_FLOATS + B_FLOATS);
#if OWN_FLOATS
    const job staged = staged_job(given, workspace + WORKSPACE_FLOATS - OWN_FLOATS, top, bottom, left, right, k, depth);
    j = &staged;
#endif
    if (PACK_A == 1) pack_a(j, packed_a, top, bottom - top, k, depth);

    long ready = 0;  // rows of the coming panels that are packed already
    ROLLED for (long column = left; column < right; column += NC) {
      const long columns = MIN(NC, right - column), wanted = PACK_B == 2 && column + 2 * NC <= right ? depth : 0;
      if (PACK_B && PACK_B != PACKED_ONCE && ready < depth) pack_b(j, packed_b + ready * NR, column, columns, k + ready, depth - ready);

      backlog next = {element(factor_b(j), column + NC, k).bytes, next_b, wanted};
      ROLLED for (long row = top; row < bottom; row += MR) {
        tile t = {
            row, column, k, depth,
            .a = PACK_A ? packed_a + (row - top) / MR * A_PANEL_SIZE : (f32 *)element(factor_a(j), row, k).bytes,
            .b = PACK_B ? (char *)packed_b : element(factor_b(j), column, k).bytes,
            .sums = sums,
            .offsets = offsets,
        };
#if PACK_A == PACKED_ONCE
        t.a = (const f32 *)j->a + (k / KC * ROW_TILES + row / MR) * A_PANEL_SIZE;
#elif PACK_B == PACKED_ONCE
        t.b = packed_panels(j, column, k);
        t.next_b = column + NC < right ? packed_panels(j, column + NC, k) : k + KC < DEPTH ? packed_panels(j, left, k + KC) : t.b;
        t.next_b += (row - top) / MR * PANELS * B_LINES * LINE_FLOATS;
#endif
        if (ROWS >= MR && row + MR <= ROWS) multiply_full_strip(j, &t, &next, columns);
        else if (ROWS % MR) multiply_last_strip(j, &t, &next, columns);
        if (DEPTH > KC) sums += CEIL_DIV(columns, NR) * MR * NV;
      }
      if (PACK_B == 2) {
        f32 *const used = packed_b;
        packed_b = next_b, next_b = used, ready = wanted - next.rows;
      }
    }
  }
}
