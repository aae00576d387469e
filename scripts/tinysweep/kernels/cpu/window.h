// One column of a window, slid down a register tile of `rows` x `vectors` outputs.
//
// The column's weights stay in registers, and each vector of the image is loaded once for all the rows that see it.

#include "vector.h"

INLINE void slide_column(vec acc[TILE_Y][TILE_X], const int rows, const int vectors, const vec weights[WINDOW_Y],
                         const f32 *image, const long row_step, const long vector_step) {
  UNROLLED for (int y = 0; y <= (rows - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y; y++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      const vec seen = read(image + y * row_step + v * vector_step);
      UNROLLED for (int i = 0; i < WINDOW_Y; i++) {
        const int top = y - i * DILATION_Y;
        if (top >= 0 && top % STRIDE_Y == 0 && top / STRIDE_Y < rows) acc[top / STRIDE_Y][v] += weights[i] * seen;
      }
    }
  }
}
