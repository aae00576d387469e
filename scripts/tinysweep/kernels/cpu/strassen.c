// One step of Strassen's method: seven products of quarters instead of eight, in two launches.
//
//   multiply   the seven ROWS x COLUMNS products, by product.h; quarters are added as they are packed
//   combine    adds the products into the four quarters of the output, and applies the epilogue

#include "output.h"

enum { PRODUCTS = 7, COLUMN_AXIS = 3, PRODUCT_PITCH = ROUND_UP(COLUMNS, LINE_FLOATS) + LINE_FLOATS };
enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT };

typedef struct {
  int first, sign, second;
} quarter_sum;

static const quarter_sum sums[PRODUCTS][2] = {
    {{TOP_LEFT, 1, BOTTOM_RIGHT}, {TOP_LEFT, 1, BOTTOM_RIGHT}},
    {{BOTTOM_LEFT, 1, BOTTOM_RIGHT}, {TOP_LEFT, 0, TOP_LEFT}},
    {{TOP_LEFT, 0, TOP_LEFT}, {TOP_RIGHT, -1, BOTTOM_RIGHT}},
    {{BOTTOM_RIGHT, 0, BOTTOM_RIGHT}, {BOTTOM_LEFT, -1, TOP_LEFT}},
    {{TOP_LEFT, 1, TOP_RIGHT}, {BOTTOM_RIGHT, 0, BOTTOM_RIGHT}},
    {{BOTTOM_LEFT, -1, TOP_LEFT}, {TOP_LEFT, 1, TOP_RIGHT}},
    {{TOP_RIGHT, -1, BOTTOM_RIGHT}, {BOTTOM_LEFT, 1, BOTTOM_RIGHT}},
};

typedef struct {
  const void *a, *b;
  f32 *product;
  int number;
} job;

#include "product.h"

// `down` and `right` are the distances between the quarters of a matrix.
INLINE factor quarters(pointer matrix, long step, long depth_step, long down, long right, quarter_sum sum) {
  const long first = sum.first / 2 * down + sum.first % 2 * right;
  const long second = sum.second / 2 * down + sum.second % 2 * right;
  return (factor){advance(matrix, first), step, depth_step, .taps = 1, .summed = 1, second - first, sum.sign};
}

INLINE factor factor_a(const job *j) {
  const pointer a = advance(POINTER(A_TYPE, j->a), A_OFFSET);
  return quarters(a, A_I, A_K, (long)ROWS * A_I, (long)DEPTH * A_K, sums[j->number][0]);
}

INLINE factor factor_b(const job *j) {
  const pointer b = advance(POINTER(B_TYPE, j->b), B_OFFSET);
  return quarters(b, B_I, B_K, (long)DEPTH * B_K, (long)COLUMNS * B_I, sums[j->number][1]);
}

INLINE void prefetch_tile(const job *j, long row, long column, int rows, int columns) {
  UNROLLED for (int r = 0; r < rows; r++)
    UNROLLED for (int c = 0; c < columns; c += LINE_FLOATS)
      __builtin_prefetch(j->product + (row + r) * PRODUCT_PITCH + column + c, 1);
}

INLINE void emit_tile(const job *j, long row, long column, int rows, int columns, vec acc[MR][NV]) {
  f32 *const corner = j->product + row * PRODUCT_PITCH + column;
  UNROLLED for (int r = 0; r < rows; r++)
    UNROLLED for (int v = 0; v * LANES < columns; v++) write(corner + r * PRODUCT_PITCH + v * LANES, acc[r][v]);
}

FULL_WIDTH void multiply(f32 *products, const void *a, const void *b, f32 *workspaces, int thread, int threads) {
  const long tasks = PRODUCTS * BLOCKS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const job j = {a, b, products + task / BLOCKS * ROWS * PRODUCT_PITCH, task / BLOCKS};
    multiply_block(&j, task % BLOCKS, workspaces + thread * WORKSPACE_FLOATS);
  }
}

INLINE void combine_vector(output o, const f32 *products, long row, long column, int count) {
  vec p[PRODUCTS];
  UNROLLED for (long i = 0; i < PRODUCTS; i++) p[i] = read(products + (i * ROWS + row) * PRODUCT_PITCH + column);
  finish(o, (place){0, 0, row, column}, COLUMN_AXIS, count, (p[0] + p[3]) + (p[6] - p[4]));
  finish(o, (place){0, 0, row, column + COLUMNS}, COLUMN_AXIS, count, p[2] + p[4]);
  finish(o, (place){0, 0, row + ROWS, column}, COLUMN_AXIS, count, p[1] + p[3]);
  finish(o, (place){0, 0, row + ROWS, column + COLUMNS}, COLUMN_AXIS, count, (p[0] - p[1]) + (p[2] + p[5]));
}

FULL_WIDTH void combine(OUTPUT_PARAMETERS, const f32 *products, int thread, int threads) {
  ROLLED for (long row = share(ROWS, thread, threads), end = share(ROWS, thread + 1, threads); row < end; row++) {
    ROLLED for (long column = 0; column + LANES <= COLUMNS; column += LANES)
      combine_vector(OUTPUT, products, row, column, LANES);
    if (COLUMNS % LANES) combine_vector(OUTPUT, products, row, COLUMNS / LANES * LANES, COLUMNS % LANES);
  }
}
