// A linear layer on packed weights. A task is NV panels of them, for all M rows.
//
// One row is bound by memory, so its weights go straight to registers. More rows share the work of unpacking: KC
// weights of each row go to the first cache, and every tile of MR rows passes over them.

#include "activations.h"
#include "outer.h"
#include "output.h"

enum { M_AXIS, N_AXIS, TASKS = CEIL_DIV(PANELS, NV), TILES = CEIL_DIV(M, MR), DEPTH = K / GROUP, PART = KC / GROUP };
enum { AHEAD_BYTES = 1024 };

typedef struct {
  vec floats[INT8 ? 0 : KC][NV], sums[TILES][MR][NV];
  unpacked groups[INT8 ? PART : 0][NV];
  staged row[M == 1 ? DEPTH : 0];
} workspace;

_Static_assert(sizeof(workspace) <= WORKSPACE_BYTES, "linear.py sizes it");

INLINE void stage_row(staged *tiles, const void *x, long m) {
  const pointer row = advance(POINTER(X_TYPE, x), X_OFFSET + m * X_M);
  ROLLED for (long k = 0; k < K; k += TOGETHER)
    stage_run(&tiles[m / MR * DEPTH + k / GROUP], m % MR, advance(row, k * X_K), M == 1 && !IS_FLOAT);
}

FULL_WIDTH void stage(staged *tiles, const void *x, int thread, int threads) {
  const long end = MIN(share(TILES, thread + 1, threads) * MR, M);
  ROLLED for (long m = share(TILES, thread, threads) * MR; m < end; m++) stage_row(tiles, x, m);
}

// A task that reaches past the last panel repeats it.
INLINE const packed *panel_of(const packed *panels, long task, int v) { return panels + MIN(task * NV + v, PANELS - 1) * BLOCKS; }

INLINE void finish_panel(output o, long m, long panel, vec sums) {
  const place at = {{m, panel * LANES}};
  if (panel < N / LANES) finish(o, at, N_AXIS, LANES, sums);
  else if (N % LANES && panel < PANELS) finish(o, at, N_AXIS, N % LANES, sums);
}

INLINE vec group_products(const packed *from, int group, const staged *x) {
  vec sums[4] = {0};
  UNROLLED for (int s = 0; s < STEPS; s++) UNROLLED for (int b = 0; b < 4; b++) {
    const vec weights = IS_FLOAT ? floats_of(from, 4 * s + b) : code_in_place(codes_of(from, group, s), b);
    sums[b] = s ? sums[b] + weights * x->values[0][4 * s + b] : weights * x->values[0][b];
  }
  const vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return IS_FLOAT ? sum : sum * scale_of(from, group, 0) + offset_of(from, group) * x->sums[0];
}

// A thread's panels are NV runs, each of which is one stream of addresses.
INLINE void one_row(output o, const packed *panels, const staged *x, long first, long end) {
  const long run = CEIL_DIV(end - first, NV);
  ROLLED for (long panel = first; panel < first + run; panel++) {
    vec acc[MR][NV] = {0};
    ROLLED for (long b = 0; b < BLOCKS; b++)
      ROLLED for (int g = 0; g < GROUPS; g++) {
        unpacked groups[NV];
        UNROLLED for (int v = 0; v < NV; v++) {
          const packed *const from = panels + MIN(panel + v * run, end - 1) * BLOCKS + b;
          UNROLLED for (long byte = 0; byte < CEIL_DIV(PACKED_BYTES, GROUPS); byte += LINE_BYTES)
            __builtin_prefetch((const char *)from + AHEAD_BYTES + g * (PACKED_BYTES / GROUPS) + byte);
          if (INT8) unpack(&groups[v], from, g);
          else acc[0][v] += group_products(from, g, &x[b * GROUPS + g]);
        }
        if (INT8) add_rounded_group(acc, &x[b * GROUPS + g], groups, 1);
      }
    UNROLLED for (int v = 0; v < NV; v++) if (panel + v * run < end) finish_panel(o, 0, panel + v * run, acc[0][v]);
  }
}

INLINE void unpack_floats(vec to[GROUP][NV], int v, const packed *from, int group) {
  const vec scale = IS_FLOAT ? ZEROS : scale_of(from, group, 0), offset = IS_FLOAT ? ZEROS : offset_of(from, group);
  UNROLLED for (int s = 0; s < STEPS; s++) UNROLLED for (int b = 0; b < 4; b++)
    to[4 * s + b][v] = IS_FLOAT ? floats_of(from, 4 * s + b)
                                : code_in_place(codes_of(from, group, s), b) * (scale * (1.0f / PLACE_VALUE(b))) + offset;
}

INLINE void pass_over(workspace *restrict w, vec sums[MR][NV], const staged *x, long groups, const int rows) {
  vec acc[MR][NV];
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = sums[r][v];
  ROLLED for (long g = 0; g < groups; g++) {
    const f32 *starts[MR];
    UNROLLED for (int r = 0; r < rows; r++) starts[r] = x[g].values[r];
    if (INT8) add_rounded_group(acc, &x[g], w->groups[g], rows);
    else UNROLLED_BY(8) for (long k = 0; k < GROUP; k++) add_outer_product(acc, starts, k, w->floats[g * GROUP + k], rows, NV);
  }
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < NV; v++) sums[r][v] = acc[r][v];
}

INLINE void many_rows(output o, const packed *panels, const staged *tiles, workspace *restrict w, long task) {
  enum { SHARE_BYTES = ROUND_UP(CEIL_DIV(PART * PACKED_BYTES / GROUPS, TILES), LINE_BYTES) };
  __builtin_memset(w->sums, 0, sizeof w->sums);
  ROLLED for (long first = 0; first < DEPTH; first += PART) {
    const long groups = MIN(PART, DEPTH - first), is_last = first + PART >= DEPTH;
    ROLLED for (int v = 0; v < NV; v++)
      ROLLED for (long g = 0; g < groups; g++) {
        const packed *const from = panel_of(panels, task, v) + (first + g) / GROUPS;
        if (INT8) unpack(&w->groups[g][v], from, (first + g) % GROUPS);
        else unpack_floats(w->floats + g * GROUP, v, from, (first + g) % GROUPS);
      }
    ROLLED for (long tile = 0; tile < TILES; tile++) {
      UNROLLED for (int v = 0; v < NV; v++) {  // its share of the next weights
        const char *const next = (const char *)(panel_of(panels, task + is_last, v) + !is_last * (first + PART) / GROUPS);
        UNROLLED for (long byte = 0; byte < SHARE_BYTES; byte += LINE_BYTES) __builtin_prefetch(next + tile * SHARE_BYTES + byte, 0, 2);
      }
      if (tile < M / MR) pass_over(w, w->sums[tile], &tiles[tile * DEPTH + first], groups, MR);
      else pass_over(w, w->sums[tile], &tiles[tile * DEPTH + first], groups, M % MR);
    }
  }
  ROLLED for (long m = 0; m < M; m++)
    UNROLLED for (int v = 0; v < NV; v++) finish_panel(o, m, task * NV + v, w->sums[m / MR][m % MR][v]);
}

// With one row, `x` is that row, and each thread stages it for itself.
FULL_WIDTH void linear(OUTPUT_PARAMETERS, const packed *panels, const void *x, char *workspaces, int thread, int threads) {
  workspace *const w = (workspace *)(workspaces + (long)thread * WORKSPACE_BYTES);
  if (M == 1) {
    stage_row(w->row, x, 0);
    one_row(OUTPUT, panels, w->row, share(PANELS, thread, threads), share(PANELS, thread + 1, threads));
  } else {
    ROLLED for (long task = share(TASKS, thread, threads); task < share(TASKS, thread + 1, threads); task++)
      many_rows(OUTPUT, panels, x, w, task);
  }
}
