// The microkernel of every product: one depth, added to a register tile of MR rows by NV vectors.

#include "vector.h"

INLINE void add_outer_product(vec acc[MR][NV], const f32 *const a[MR], long offset, const vec b[NV], const int rows,
                              const int vectors) {
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) acc[r][v] += a[r][offset] * b[v];
}
