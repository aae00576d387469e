// The end of every kernel: apply the epilogue to a vector of sums and store it.
//
//   OUT_TYPE, OUT_OFFSET, OUT_STRIDES   the output, which has up to AXES axes
//   EXTRAS(X), EPILOGUE                 the fused tail, whose operands have the same axes

#include "ops.h"

enum { AXES = 5 };

typedef struct {
  long index[AXES];
} place;

#define AS_FIELD(name, ...) const void *name;
#define AS_PARAMETER(name, ...) , const void *name
#define AS_ARGUMENT(name, ...) , name

typedef struct {
  void *out;
  EXTRAS(AS_FIELD)
} output;

// An entry point's first parameters, and the `output` that they make.
#define OUTPUT_PARAMETERS void *out EXTRAS(AS_PARAMETER)
#define OUTPUT ((output){out EXTRAS(AS_ARGUMENT)})

static const long out_strides[AXES] = {OUT_STRIDES};

INLINE place moved(place at, int axis, long steps) { return at.index[axis] += steps, at; }

INLINE pointer locate(pointer origin, const long strides[AXES], place at) {
  UNROLLED for (int axis = 0; axis < AXES; axis++) origin = advance(origin, at.index[axis] * strides[axis]);
  return origin;
}

INLINE pointer out_at(output o, place at) {
  return locate(advance(POINTER(OUT_TYPE, o.out), OUT_OFFSET), out_strides, at);
}

// The lanes of `acc` are the sums for `count` places from `at` along `axis`.
INLINE vec epilogue(output o, place at, int axis, long count, vec acc) {
#define LOAD_EXTRA(name, type, offset, ...)                 \
  static const long name##_strides[AXES] = {__VA_ARGS__}; \
  LET(name, load(locate(advance(POINTER(type, o.name), offset), name##_strides, at), name##_strides[axis], count))
  EXTRAS(LOAD_EXTRA)
  EPILOGUE
}

INLINE void finish(output o, place at, int axis, long count, vec acc) {
  store(out_at(o, at), out_strides[axis], count, epilogue(o, at, axis, count, acc));
}

// Finishes min(width, 4) vectors that are neighbours along `across`.
INLINE void finish_four(output o, place at, int axis, long count, int across, int width, const vec acc[4]) {
  vec done[4];
  UNROLLED for (int j = 0; j < 4; j++) done[j] = j < width ? epilogue(o, moved(at, across, j), axis, count, acc[j]) : ZEROS;
  store_four(out_at(o, at), out_strides[axis], count, out_strides[across], width, done);
}
