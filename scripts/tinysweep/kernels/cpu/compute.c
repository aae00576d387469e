
// Evaluates a factor's expression into dense scratch. This follows a family's source, which has included ops.h.
//
// The lanes run along the last axis. A task is one run of it, so that a single long row is shared out too.
//
//   COMPUTE_ENTRY, COMPUTE_TYPE   the function's name, and the type that it stores
//   COMPUTE_AXES, COMPUTE_SHAPE   the number of axes, and their sizes
//   COMPUTE_LOADS(X)              calls X(name, type, offset, strides...) for each load
//   COMPUTE_POSITIONS(X)          and X(name, offset, strides...) for each position
//   COMPUTE_STEPS                 sets `result` from those names
//   COMPUTE_RUN                   elements in a task, a multiple of LANES

#define COMPUTE_PARAMETER(name, ...) , const void *restrict name##_data

#define COMPUTE_ROW(name, type, offset, ...)                        \
  static const long name##_strides[] = {__VA_ARGS__};               \
  pointer name##_row = advance(POINTER(type, name##_data), offset); \
  UNROLLED for (int axis = 0; axis < last; axis++)                  \
    name##_row = advance(name##_row, index[axis] * name##_strides[axis]);

#define COMPUTE_LOAD(name, ...) \
  LET(name, load(advance(name##_row, i * name##_strides[last]), name##_strides[last], count))

#define COMPUTE_POSITION(name, offset, ...)                                                            \
  static const long name##_strides[] = {__VA_ARGS__};                                                  \
  long name##_first = offset + i * name##_strides[last];                                               \
  UNROLLED for (int axis = 0; axis < last; axis++) name##_first += index[axis] * name##_strides[axis]; \
  LET(name, positions(name##_first, name##_strides[last]))

#define COMPUTE_VECTOR(elements)                                                       \
  {                                                                                    \
    const long count = elements;                                                       \
    vec result;                                                                        \
    COMPUTE_LOADS(COMPUTE_LOAD)                                                        \
    COMPUTE_POSITIONS(COMPUTE_POSITION)                                                \
    COMPUTE_STEPS                                                                      \
    store(advance(POINTER(COMPUTE_TYPE, packed), row * length + i), 1, count, result); \
  }

FULL_WIDTH void COMPUTE_ENTRY(void *restrict packed COMPUTE_LOADS(COMPUTE_PARAMETER), int thread, int threads) {
  static const unsigned long shape[] = {COMPUTE_SHAPE};
  const int last = COMPUTE_AXES - 1;
  const long length = shape[last], runs = CEIL_DIV(length, COMPUTE_RUN);
  long tasks = runs;
  UNROLLED for (int axis = 0; axis < last; axis++) tasks *= shape[axis];

  const unsigned long end = share(tasks, thread + 1, threads);
  ROLLED for (unsigned long task = share(tasks, thread, threads); task < end; task++) {
    const unsigned long row = task / runs;
    unsigned long index[COMPUTE_AXES], rest = row;
    UNROLLED for (int axis = last - 1; axis >= 0; axis--) index[axis] = rest % shape[axis], rest /= shape[axis];
    COMPUTE_LOADS(COMPUTE_ROW)

    long i = task % runs * COMPUTE_RUN;
    const long stop = MIN(i + COMPUTE_RUN, length);
    ROLLED for (; i + LANES <= stop; i += LANES) COMPUTE_VECTOR(LANES)
    if (length % LANES && i < stop) COMPUTE_VECTOR(length % LANES)
  }
}
