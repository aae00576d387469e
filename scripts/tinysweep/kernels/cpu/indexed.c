// An IndexedProduct, in three launches:
//
//   copy_a        stores A as dense matrices
//   product       matmul.c, which gathers B as it packs, so that B never exists as a whole
//   make_result   makes the output from the dense product
//
//   COPY, GATHERED, RESULT    A's Scatter, B's Gather and the output's Scatter, as in gather.h
//   X_PARAMETERS, X_BUFFERS   for each of those three: its X_COUNT buffers as parameters, and as a list

#include "gather.h"

// B's panels, as `pack_panels` lays them out.
NOINLINE void gather_panels(f32 *restrict to, const void *const *given, long batch_number, long column, long columns,
                            long k, long depth, long panel_size) {
  const void *buffers[GATHERED_COUNT];
  UNROLLED for (int n = 0; n < GATHERED_COUNT; n++) buffers[n] = given[n];
  ROLLED for (long number = k / GATHERED_CHANNELS; number * GATHERED_CHANNELS < k + depth; number++) {
    const long start = number * GATHERED_CHANNELS - k, stop = MIN(GATHERED_CHANNELS, depth - start);
    ROLLED for (unsigned long v = 0; v * LANES < columns; v++) {
      LOCATE(GATHERED, batch_number, column + v * LANES, COLUMNS, number)
      UNROLLED_BY(2) for (long channel = MAX(0, -start); channel < stop; channel++) {
        EVALUATE(GATHERED)
        write(to + v / NV * panel_size + ((start + channel) * NV + v % NV) * LANES, result);
      }
    }
  }
}

#define PACK_OWN_B(j, to, column, columns, k, depth) gather_panels(to, j->b, j->p, column, columns, k, depth, B_PANEL_SIZE)
#include "matmul.c"

FULL_WIDTH void copy_a(COPY_PARAMETERS, int thread, int threads) {
  const void *const buffers[] = {COPY_BUFFERS};
  SCATTER(COPY)
}

FULL_WIDTH void product(f32 *sums, const f32 *a, f32 *workspaces, GATHERED_PARAMETERS, int thread, int threads) {
  const void *const buffers[] = {GATHERED_BUFFERS};
  multiply(sums, a, buffers, workspaces, thread, threads);
}

FULL_WIDTH void make_result(RESULT_PARAMETERS, int thread, int threads) {
  const void *const buffers[] = {RESULT_BUFFERS};
  SCATTER(RESULT)
}
