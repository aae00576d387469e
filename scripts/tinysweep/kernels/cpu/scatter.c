// A ScatterKernel: one Scatter, called ONLY, as in gather.h.

#include "gather.h"

DEFINE_SCATTER(ONLY, scatter)
