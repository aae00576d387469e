// The links of a chain. Every function takes a link's number as a constant, so each folds to that link's own code.
//
//   LINKS(X)                    calls X(n) for each link
//   LINK_n                      the numbers of a `link`
//   INPUT_n, WEIGHT_n, OUT_n    type, argument, offset, and four strides
//   EXTRAS_n(X), EPILOGUE_n     its fused tail

#include "ops.h"

enum { CHANNEL_AXIS = 1, Y_AXIS = 2, X_AXIS = 3, FRONT = -1 };

typedef struct {
  void *at[ARGUMENT_COUNT];
} arguments;

typedef struct {
  pointer data;
  long strides[4];
} tensor;

typedef struct {
  long batch, channel, y, x;
} spot;

typedef struct {
  long channels, depth, window_y, window_x, pad_y, pad_x;
  int source;     // the pointwise link that it reads, or FRONT
  int is_read;    // by a later link
  int is_stored;  // to memory
  tensor input, weight, out;
} link;

INLINE pointer find(tensor t, spot at) {
  return advance(t.data, at.batch * t.strides[0] + at.channel * t.strides[1] + at.y * t.strides[2] + at.x * t.strides[3]);
}

#define TENSOR(...) TENSOR_OF(__VA_ARGS__)
#define TENSOR_OF(type, argument, offset, ...) \
  ((tensor){advance(POINTER(type, given.at[argument]), offset), {__VA_ARGS__}})

INLINE link link_of(arguments given, const int number) {
#define DESCRIBE(n) \
  if (number == n) return (link){LINK_##n, TENSOR(INPUT_##n), TENSOR(WEIGHT_##n), TENSOR(OUT_##n)};
  LINKS(DESCRIBE)
  __builtin_unreachable();
}

// The lanes of `acc` are the sums for `count` pixels from `at`.
INLINE vec link_epilogue(arguments given, const int number, spot at, long count, vec acc) {
#define LOAD_EXTRA(name, ...) LET(name, load(find(TENSOR(__VA_ARGS__), at), TENSOR(__VA_ARGS__).strides[X_AXIS], count))
#define FINISH(n) \
  if (number == n) { EXTRAS_##n(LOAD_EXTRA) EPILOGUE_##n }
  LINKS(FINISH)
  __builtin_unreachable();
}

// Its output, and an extra such as a residual, which is as large.
INLINE void prefetch_link(arguments given, const int number, spot at) {
  const link l = link_of(given, number);
  if (l.is_stored && l.out.strides[X_AXIS] == 1) __builtin_prefetch(find(l.out, at).bytes, 1);
#define PREFETCH_EXTRA(name, ...)                                                                \
  if (TENSOR(__VA_ARGS__).strides[X_AXIS] == 1 && TENSOR(__VA_ARGS__).strides[CHANNEL_AXIS]) \
    __builtin_prefetch(find(TENSOR(__VA_ARGS__), at).bytes);
#define PREFETCH_EXTRAS(n) \
  if (number == n) { EXTRAS_##n(PREFETCH_EXTRA) }
  LINKS(PREFETCH_EXTRAS)
}

// What the next link would have read, had the value gone through memory.
INLINE vec as_stored(link l, vec value) {
  vec room;
  l.out.data.bytes = (char *)&room;
  return store_vec(l.out.data, value), load_vec(l.out.data);
}
