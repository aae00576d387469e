// What both attention kernels share. kernels/scores.py gives the problem's macros.

#include "output.h"

enum { QUERY_AXIS = 3, LAST_AXIS = 4 };

#define AS_MASK_FIELD(name, ...) const void *mask_##name;
#define AS_MASK_PARAMETER(name, ...) const void *mask_##name,
#define AS_MASK_ARGUMENT(name, ...) mask_##name,

typedef struct {
  long missing;  // how many of the KEYS the cache does not have yet
  MASKS(AS_MASK_FIELD)
} scoring;

// An entry point's parameters after the value, and the `scoring` that they make.
#if GROWS
#define SCORING_PARAMETERS MASKS(AS_MASK_PARAMETER) const int *variable,
#define SCORING ((scoring){MOST - MAX(MIN(*variable, MOST), LEAST), MASKS(AS_MASK_ARGUMENT)})
#else
#define SCORING_PARAMETERS MASKS(AS_MASK_PARAMETER)
#define SCORING ((scoring){0, MASKS(AS_MASK_ARGUMENT)})
#endif

INLINE long keys_of(scoring s) { return KEYS - GROWS * s.missing; }

#define HEAD(X, base, at) \
  advance(POINTER(X##_TYPE, base), X##_OFFSET + at.index[0] * X##_P + at.index[1] * X##_Q + at.index[2] * X##_R)

INLINE long offset_at(const long strides[AXES], place at) {
  long offset = 0;
  UNROLLED for (int axis = 0; axis < AXES; axis++) offset += at.index[axis] * strides[axis];
  return offset;
}

// The lanes of `acc` are the products for `count` places from `at` along `axis`.
INLINE vec score(scoring s, place at, const int axis, long count, vec acc) {
#define LOAD_MASK(name, type, offset, ...)                                                                 \
  static const long name##_strides[AXES] = {__VA_ARGS__};                                                  \
  const pointer name##_at = advance(POINTER(type, s.mask_##name), offset + offset_at(name##_strides, at)); \
  LET(name, load(name##_at, name##_strides[axis], count))
#define LOAD_POSITION(name, offset, ...)                  \
  static const long name##_strides[AXES] = {__VA_ARGS__}; \
  LET(name, positions(offset + offset_at(name##_strides, at), name##_strides[axis]))
  MASKS(LOAD_MASK)
  POSITIONS(LOAD_POSITION)
  SCORE
}
