// One column of a window, slid down a register tile of `rows` x `vectors` outputs.
//
// The column's weights stay in registers, and each vector of the image is loaded once for all the rows that see it.

#include "vector.h"

typedef struct {
  int taps, stride, dilation;
} column;

INLINE void slide_column(vec acc[TILE_Y][TILE_X], const int rows, const int vectors, const vec *weights, const column c,
                         const f32 *image, const long row_step, const long vector_step) {
  UNROLLED for (int y = 0; y <= (rows - 1) * c.stride + (c.taps - 1) * c.dilation; y++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      const vec seen = read(image + y * row_step + v * vector_step);
      UNROLLED for (int i = 0; i < c.taps; i++) {
        const int top = y - i * c.dilation;
        if (top >= 0 && top % c.stride == 0 && top / c.stride < rows) acc[top / c.stride][v] += weights[i] * seen;
      }
    }
  }
}
