// A short program for each row: norms, softmax, look-ups, pooling and elementwise work. passes.py writes it.
//
//   ROW_AXES, ROW_SHAPE, LENGTH   the axes that tell the rows apart, and the elements of one
//   OPERANDS(X), POSITIONS(X)     call X(name, type, argument, offset, strides...) and X(name, offset, strides...)
//   ACROSS                        0 puts the lanes along a row, and 1 on neighbouring rows
//   STREAMS                       vectors in each step of a pass, each with a sum of its own
//   PARTS                         tasks that share a row, where nothing is reduced

#include "ops.h"

static const long row_shape[ROW_AXES] = {ROW_SHAPE};

enum { LAST = ROW_AXES - 1, STEP = ACROSS ? 1 : LANES, ROW_STEP = ACROSS ? LANES : 1, BLOCK = STREAMS * STEP };
#define BLOCKS ((long)LENGTH / BLOCK)

// One operand's row.
typedef struct {
  long start, step, lane_step;
} line;

INLINE line line_of(long offset, const long strides[ROW_AXES + 1], const long index[ROW_AXES]) {
  UNROLLED for (int axis = 0; axis < ROW_AXES; axis++) offset += index[axis] * strides[axis];
  return (line){offset, strides[ROW_AXES], strides[ACROSS ? LAST : ROW_AXES]};
}

#define sum_START 0
#define largest_START (-OP_INFINITY)
#define sum_OF op_add
#define largest_OF op_max

INLINE vec sum_LANES(vec v) { return splat(sum_lanes(v)); }

INLINE vec largest_LANES(vec v) {
  f32 most = v[0];
  UNROLLED for (int l = 1; l < LANES; l++) most = MAX(v[l], most);
  return splat(most);
}

#define START_POSITION(name, offset, ...) line name##_line = line_of(offset, (const long[]){__VA_ARGS__}, index);
#define START_OPERAND(name, type, number, ...)                 \
  const pointer name##_data = POINTER(type, argument##number); \
  START_POSITION(name, __VA_ARGS__)

#define OFFSET(name) (name##_line.start + column * name##_line.step)
#define FETCH(name) load(advance(name##_data, OFFSET(name)), name##_line.lane_step, count)
#define PLACE(name) positions(OFFSET(name), name##_line.lane_step)
#define PUT(name, value) store(advance(name##_data, OFFSET(name)), name##_line.lane_step, count, value);

#define LOOK_UP(name, index, stride, last)                                   \
  name##_line.start += (long)MAX(-0x1p24f, MIN(index[0], 0x1p24f)) * stride; \
  name##_line.start = MAX(0, MIN(name##_line.start, last));

#define ALONG(...)                                                                                      \
  ROLLED for (long block = share(BLOCKS, part, PARTS); block < share(BLOCKS, part + 1, PARTS); block++) \
    UNROLLED for (int stream = 0; stream < STREAMS; stream++) {                                         \
      const long column = block * BLOCK + stream * STEP, count = ACROSS ? height : LANES;               \
      __VA_ARGS__                                                                                       \
    }                                                                                                   \
  if (part == PARTS - 1) UNROLLED for (int stream = 0; stream * STEP < LENGTH % BLOCK; stream++) {      \
    const long column = BLOCKS * BLOCK + stream * STEP, count = ACROSS ? height : LENGTH - column;      \
    __VA_ARGS__                                                                                         \
  }

#define REDUCE(name, op, term, ...)                                                              \
  vec name##_parts[STREAMS];                                                                     \
  UNROLLED for (int s = 0; s < STREAMS; s++) name##_parts[s] = splat(op##_START);                \
  ALONG(__VA_ARGS__ name##_parts[stream] = op##_OF(                                              \
            name##_parts[stream], blend(lane_numbers() < (int)count, term, splat(op##_START)));) \
  UNROLLED for (int half = STREAMS / 2; half; half /= 2) UNROLLED for (int s = 0; s < half; s++) \
    name##_parts[s] = op##_OF(name##_parts[s], name##_parts[s + half]);                          \
  LET(name, ACROSS ? name##_parts[0] : op##_LANES(name##_parts[0]))

#define AS_PARAMETER(n) void *restrict argument##n,
#define AS_VALUE(n) argument##n,

// `height` rows from `index`.
INLINE void run(ARGUMENTS(AS_PARAMETER) const long index[ROW_AXES], long part, const long height) {
  const long column = 0, count = height;
  OPERANDS(START_OPERAND)
  POSITIONS(START_POSITION)
  ROW_PROGRAM
}

FULL_WIDTH void rows(ARGUMENTS(AS_PARAMETER) int thread, int threads) {
  const unsigned long groups = CEIL_DIV(row_shape[LAST], ROW_STEP), ragged = row_shape[LAST] % ROW_STEP;
  long tasks = groups * PARTS;
  UNROLLED for (int axis = 0; axis < LAST; axis++) tasks *= row_shape[axis];

  const unsigned long end = share(tasks, thread + 1, threads);
  ROLLED for (unsigned long task = share(tasks, thread, threads); task < end; task++) {
    unsigned long rest = task / PARTS / groups;
    long index[ROW_AXES];
    index[LAST] = task / PARTS % groups * ROW_STEP;
    UNROLLED for (int axis = LAST - 1; axis >= 0; axis--) index[axis] = rest % row_shape[axis], rest /= row_shape[axis];
    if (ragged && index[LAST] + ROW_STEP > row_shape[LAST]) run(ARGUMENTS(AS_VALUE) index, task % PARTS, ragged);
    else run(ARGUMENTS(AS_VALUE) index, task % PARTS, ROW_STEP);
  }
}
