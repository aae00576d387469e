
// Evaluates a factor's expression into dense scratch. This follows a family's source, which has included output.cuh.
//
//   COMPUTE_ENTRY, COMPUTE_TYPE   the kernel's name, and the type that it stores
//   COMPUTE_AXES, COMPUTE_SHAPE   the number of axes, and their sizes
//   COMPUTE_LOADS(X)              calls X(name, type, offset, strides...) for each load
//   COMPUTE_POSITIONS(X)          and X(name, offset, strides...) for each position
//   COMPUTE_STEPS                 sets `result` from those names
//   COMPUTE_WIDTH                 neighbours along the last axis that a thread stores, as one vector
//   COMPUTE_WIDTHS                declares `<name>_width`: how many of them one instruction can load

#define COMPUTE_PARAMETER(name, type, ...) , const type* __restrict__ name##_data

#define COMPUTE_LOAD(name, type, offset, ...)                                                     \
  f32 name##_values[COMPUTE_WIDTH];                                                               \
  {                                                                                               \
    constexpr int strides[] = {__VA_ARGS__};                                                      \
    int at = offset;                                                                              \
    _Pragma("unroll") for (int axis = 0; axis <= last; axis++) at += index[axis] * strides[axis]; \
    _Pragma("unroll") for (int i = 0; i < COMPUTE_WIDTH; i += name##_width)                       \
      unpack(name##_values + i, load<name##_width>(name##_data + at + i * strides[last]));        \
  }

#define COMPUTE_POSITION(name, offset, ...)                                                                      \
  constexpr int name##_strides[] = {__VA_ARGS__};                                                                \
  int name##_place = offset + i * name##_strides[last];                                                          \
  _Pragma("unroll") for (int axis = 0; axis <= last; axis++) name##_place += index[axis] * name##_strides[axis]; \
  LET(name, name##_place)

#define COMPUTE_VALUE(name, ...) LET(name, name##_values[i])

extern "C" __global__ void __launch_bounds__(COMPUTE_THREADS)
COMPUTE_ENTRY(COMPUTE_TYPE* __restrict__ packed COMPUTE_LOADS(COMPUTE_PARAMETER)) {
  constexpr unsigned shape[] = {COMPUTE_SHAPE};
  constexpr int last = COMPUTE_AXES - 1, COMPUTE_WIDTHS;
  const unsigned first = (blockIdx.x * COMPUTE_THREADS + threadIdx.x) * COMPUTE_WIDTH;
  unsigned index[COMPUTE_AXES], rest = first;
#pragma unroll
  for (int axis = last; axis >= 0; axis--) index[axis] = rest % shape[axis], rest /= shape[axis];
  await_inputs();
  if (rest) return;  // past the end

  COMPUTE_LOADS(COMPUTE_LOAD)
  f32 results[COMPUTE_WIDTH];
#pragma unroll
  for (int i = 0; i < COMPUTE_WIDTH; i++) {
    f32& result = results[i];
    COMPUTE_LOADS(COMPUTE_VALUE)
    COMPUTE_POSITIONS(COMPUTE_POSITION)
    COMPUTE_STEPS
  }
  store<COMPUTE_WIDTH>(packed + first, results);
}
