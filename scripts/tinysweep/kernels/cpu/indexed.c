// An IndexedProduct, in three launches:
//
//   copy_a        stores A as dense matrices
//   product       matmul.c, which gathers B as it packs, so that B never exists as a whole
//   make_result   makes the output from the dense product
//
//   COPY, GATHERED, RESULT    A's Scatter, B's Gather and the output's Scatter, as in gather.h

#include "gather.h"

DEFINE_GATHER(GATHERED, NO_SPOTS)

// B's panels, as `pack_panels` lays them out. Only the first and the last tap may lack some of their channels.
NOINLINE void gather_panels(f32 *restrict to, const void *const *given, long batch, long column, long columns, long k,
                            long depth, long panel_size) {
  const void *buffers[GATHERED_COUNT];
  UNROLLED for (int n = 0; n < GATHERED_COUNT; n++) buffers[n] = given[n];
  ROLLED for (long strip = 0; strip * LANES < columns; strip += STRIP) {
    const long vectors = MIN(STRIP, CEIL_DIV(columns, LANES) - strip);
    ROLLED for (long done = 0; done < depth;) {
      const long tap = (k + done) / GATHERED_CHANNELS, low = (k + done) % GATHERED_CHANNELS;
      const long count = MIN(GATHERED_CHANNELS - low, depth - done);
      const long taps = count < GATHERED_CHANNELS ? 1 : MIN(TAPS_TOGETHER, (depth - done) / GATHERED_CHANNELS);
      GATHERED_found found[TAPS_TOGETHER * STRIP];
      f32 *places[TAPS_TOGETHER * STRIP];
      ROLLED for (long t = 0, n = 0; t < taps; t++)
        ROLLED for (unsigned long v = strip; v < strip + vectors; v++, n++) {
          GATHERED_find(found + n, batch, column + v * LANES, COLUMNS, tap + t);
          places[n] = to + v / NV * panel_size + ((done + t * GATHERED_CHANNELS) * NV + v % NV) * LANES;
        }
      ROLLED for (long c = 0; c < count; c++)
        ROLLED for (long n = 0; n < taps * vectors; n++)
          write(places[n] + c * NV * LANES, GATHERED_value(found + n, buffers, low + c, ZEROS));
      done += taps * count;
    }
  }
}

#define PACK_OWN_B(j, to, column, columns, k, depth) \
  gather_panels(to, j->b, j->p, column, columns, k, depth, B_PANEL_SIZE)
#include "matmul.c"

DEFINE_SCATTER(COPY, copy_a)
DEFINE_SCATTER(RESULT, make_result)

FULL_WIDTH void product(f32 *sums, const f32 *a, f32 *workspaces, GATHERED_PARAMETERS, int thread, int threads) {
  const void *const buffers[] = {GATHERED_BUFFERS};
  multiply(sums, a, buffers, workspaces, thread, threads);
}
