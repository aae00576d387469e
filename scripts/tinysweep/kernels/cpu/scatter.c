// A ScatterKernel: one Scatter, called ONLY, as in gather.h. ONLY_PARAMETERS and ONLY_BUFFERS name its buffers.

#include "gather.h"

FULL_WIDTH void scatter(ONLY_PARAMETERS, int thread, int threads) {
  const void *const buffers[] = {ONLY_BUFFERS};
  SCATTER(ONLY)
}
