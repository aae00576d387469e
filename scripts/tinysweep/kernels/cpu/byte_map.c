// A ByteMap, with the lanes along AXIS of SHAPE. A task is a run of up to RUN elements along it.

#include "byte_output.h"

static const unsigned long shape[AXES] = {SHAPE};

INLINE void map_four(output o, place at, const int count) {
  vec done[4];
  UNROLLED for (int j = 0; j < 4; j++)
    done[j] = j * LANES < count ? epilogue(o, moved(at, AXIS, j * LANES), AXIS, count - j * LANES, ZEROS) : ZEROS;
  const results all = results_of(o, done);
  store_part(o, at, AXIS, &all, 0, count);
}

FULL_WIDTH void map(void *restrict out EXTRAS(AS_PARAMETER), int thread, int threads) {
  const unsigned long end = share(TASKS, thread + 1, threads);
  ROLLED for (unsigned long task = share(TASKS, thread, threads); task < end; task++) {
    place at;
    unsigned long rest = task;
    UNROLLED for (int axis = AXES - 1; axis >= 0; axis--) {
      const unsigned long step = axis == AXIS ? RUN : 1, count = CEIL_DIV(shape[axis], step);
      at.index[axis] = rest % count * step, rest /= count;
    }
    const long stop = MIN(at.index[AXIS] + RUN, LENGTH);
    ROLLED for (; at.index[AXIS] + 4 * LANES <= stop; at.index[AXIS] += 4 * LANES) map_four(OUTPUT, at, 4 * LANES);
    if (LENGTH % (4 * LANES) && at.index[AXIS] < stop) map_four(OUTPUT, at, LENGTH % (4 * LANES));
  }
}
