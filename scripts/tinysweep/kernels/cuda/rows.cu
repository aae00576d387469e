// A short program for each row: norms, softmax, look-ups, pooling and elementwise work. passes.py writes it.
//
//   ROW_AXES, ROW_SHAPE, LENGTH   the axes that tell the rows apart, and the elements of one
//   OPERANDS(X), POSITIONS(X)     call X(name, type, argument, offset, strides...) and X(name, offset, strides...)
//   WIDTHS                        declares `<name>_width`: the elements of an operand that one instruction can move
//   TEAM                          threads that share a row. Where it is reduced, a power of two that divides THREADS
//   WIDTH                         neighbours that a thread takes in each step of a pass
//   ACROSS                        0 puts neighbouring threads along a row, and 1 on neighbouring rows
#include "ops.cuh"
#include "overlap.cuh"

constexpr int STEPS = (LENGTH + TEAM * WIDTH - 1) / (TEAM * WIDTH);
constexpr int UNROLL = STEPS <= 8 ? STEPS : 4;  // once unrolled, a later pass finds the row in registers
constexpr int APART = ACROSS ? THREADS / TEAM : 1, SPAN = APART * TEAM;  // of a team's threads

struct Values { f32 lanes[WIDTH]; };

INLINE f32 lane_of(f32 value, int) { return value; }
INLINE f32 lane_of(const Values& values, int i) { return values.lanes[i]; }

#define LIFT(op)                                                                                 \
  template <class... Args> INLINE Values op(Args... args) {                                      \
    Values result;                                                                               \
    _Pragma("unroll") for (int i = 0; i < WIDTH; i++) result.lanes[i] = op(lane_of(args, i)...); \
    return result;                                                                               \
  }
LIFT(op_add) LIFT(op_mul) LIFT(op_max) LIFT(op_reciprocal) LIFT(op_exp2) LIFT(op_log2) LIFT(op_sqrt) LIFT(op_gelu)
LIFT(op_half) LIFT(op_bfloat) LIFT(op_less) LIFT(op_unequal) LIFT(op_not) LIFT(op_and) LIFT(op_or) LIFT(op_where)

#undef LET
#define LET(name, value) const auto name = (value);

// One operand's row.
struct Line { int start, step; };

INLINE Line line_of(int offset, const int (&strides)[ROW_AXES + 1], const unsigned* index) {
#pragma unroll
  for (int axis = 0; axis < ROW_AXES; axis++) offset += (int)index[axis] * strides[axis];
  return {offset, strides[ROW_AXES]};
}

template <int COUNT, class Element> INLINE Values fetch(const Element* data, Line line, int column) {
  Values values;
#pragma unroll
  for (int i = 0; i < WIDTH; i += COUNT)
    unpack(values.lanes + i, load<COUNT>(data + line.start + (column + i) * line.step));
  return values;
}

template <int COUNT, class Element, class Value> INLINE void put(Element* data, Line line, int column, Value value) {
  Values values;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) values.lanes[i] = lane_of(value, i);
#pragma unroll
  for (int i = 0; i < WIDTH; i += COUNT)
    if (line.step || !i) store<COUNT>(data + line.start + (column + i) * line.step, values.lanes + i);
}

INLINE Values places(Line line, int column) {
  Values values;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) values.lanes[i] = line.start + (column + i) * line.step;
  return values;
}

struct sum {
  INLINE static f32 start() { return 0.0f; }
  INLINE static f32 of(f32 a, f32 b) { return a + b; }
};

struct largest {
  INLINE static f32 start() { return -OP_INFINITY; }
  INLINE static f32 of(f32 a, f32 b) { return fmaxf(a, b); }
};

template <class Op, class Value> INLINE f32 folded(Value value) {
  f32 result = lane_of(value, 0);
#pragma unroll
  for (int i = 1; i < WIDTH; i++) result = Op::of(result, lane_of(value, i));
  return result;
}

// Every thread of a team gets the same bits.
template <class Op> INLINE f32 over_team(f32 value, f32* shared) {
#pragma unroll
  for (int away = APART; away < least(SPAN, WARP); away *= 2) value = Op::of(value, __shfl_xor_sync(~0u, value, away));
  constexpr int GAP = most(APART, WARP);
  if constexpr (SPAN > GAP) {
    shared[threadIdx.x] = value;
    __syncthreads();
    const f32* first = shared + threadIdx.x / SPAN * SPAN + threadIdx.x % GAP;
    value = *first;
#pragma unroll
    for (int away = GAP; away < SPAN; away += GAP) value = Op::of(value, first[away]);
    __syncthreads();
  }
  return value;
}

#define START_POSITION(name, offset, ...) Line name##_line = line_of(offset, {__VA_ARGS__}, index);
#define START_OPERAND(name, type, number, ...)       \
  type* const name##_data = (type*)argument##number; \
  START_POSITION(name, __VA_ARGS__)

#define FETCH(name) fetch<name##_width>(name##_data, name##_line, column)
#define PLACE(name) places(name##_line, column)
#define PUT(name, value) \
  if (is_row && inside) put<name##_width>(name##_data, name##_line, column, value);

#define LOOK_UP(name, index, stride, last)                                                                            \
  const i64 name##_at = name##_line.start + (i64)fminf(fmaxf(lane_of(index, 0), -16777216.0f), 16777216.0f) * stride; \
  name##_line.start = name##_at < 0 ? 0 : name##_at > last ? last / name##_width * name##_width : name##_at;

// A thread past the row's end loads its last elements, so that no load depends on a branch.
#define ALONG(...)                                                                    \
  _Pragma("unroll UNROLL") for (int step = 0; step < STEPS; step++) {                 \
    const bool inside = within<LENGTH, TEAM * WIDTH>((step * TEAM + member) * WIDTH); \
    const int column = inside ? (step * TEAM + member) * WIDTH : LENGTH - WIDTH;      \
    __VA_ARGS__                                                                       \
  }

#define REDUCE(name, op, term, ...)                                                              \
  f32 name##_part = op::start();                                                                 \
  ALONG(__VA_ARGS__ name##_part = op::of(name##_part, inside ? folded<op>(term) : op::start());) \
  LET(name, over_team<op>(name##_part, shared))

#define AS_PARAMETER(n) , void* __restrict__ argument##n

extern "C" __global__ void __launch_bounds__(THREADS) rows(void* __restrict__ argument0 ARGUMENTS(AS_PARAMETER)) {
  extern __shared__ __align__(16) f32 shared[];
  constexpr unsigned shape[] = {ROW_SHAPE};
  constexpr int WIDTHS;
  const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
  const unsigned row = ACROSS ? blockIdx.x * APART + threadIdx.x % APART : thread / TEAM;
  const int member = ACROSS ? threadIdx.x / APART : thread % TEAM, column = 0;
  // Threads past the last row repeat it, for the barriers' sake.
  const bool is_row = ROWS * TEAM % THREADS == 0 || row < ROWS, inside = member == 0;
  unsigned index[ROW_AXES], rest = is_row ? row : ROWS - 1;
#pragma unroll
  for (int axis = ROW_AXES - 1; axis >= 0; axis--) index[axis] = rest % shape[axis], rest /= shape[axis];
  OPERANDS(START_OPERAND)
  POSITIONS(START_POSITION)
  PREFETCHES
  await_inputs();
  ROW_PROGRAM
}
