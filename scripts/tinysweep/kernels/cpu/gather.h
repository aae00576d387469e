// Evaluates a Gather, a vector of lanes at a time. For one that is called G:
//
//   G_TAPS, G_CHANNELS   its sizes
//   G_INDEX              statements that define x0, ... from `batch`, `lane` and `tap`, and then p0, ...
//   G_LOADS(X)           calls X(name, type, buffer, size, step, address, valid, as_bits) for each load
//   G_STEPS              sets `result` from those names
//
// Addresses are worked out once for all channels. A vector that is at most two runs of neighbours, as a window is where
// it wraps to the next row, takes two loads. Others that lie within two whole vectors, as under a stride of 2 or in a
// resize, take those and a shuffle. The rest take a load for each lane.

#include "ops.h"

#define WHOLE(number) ((mask){0} + (int)(number))
#define index_add(a, b) ((a) + (b))
#define index_mul(a, b) ((a) * (b))
#define index_div(a, b) (((a) - ((a) >> 31 & (b) - 1)) / (b))
#define index_mod(a, b) ((a) - index_div(a, b) * (b))
#define index_max(a, b) index_where(-((a) < (b)), b, a)
#define index_less(a, b) (-((a) < (b)))
#define index_unequal(a, b) (-((a) != (b)))
#define index_and(a, b) ((a) & (b))
#define index_or(a, b) ((a) | (b))
#define index_where(truth, a, b) (-(truth) & (a) | ((truth) - 1) & (b))

INLINE mask index_table(mask key, const int *table) {
  UNROLLED for (int l = 0; l < LANES; l++) key[l] = table[key[l]];
  return key;
}

INLINE vec op_differs(vec a, vec b) { return truth((mask)a != (mask)b); }

typedef struct {
  mask at, valid;        // the addresses are 0 where they are not valid
  mask in_low, in_high;  // the lanes that each run serves
  long low, high;        // where the runs' lane 0 would be
  mask turn;             // each lane's place in the two vectors from `least` on
  long least;
  int is_runs, is_near;
} spot;

INLINE int is_none(mask m) {
  union { mask whole; u64 pairs[LANES / 2]; } u = {m};
  u64 any = 0;
  UNROLLED for (int l = 0; l < LANES / 2; l++) any |= u.pairs[l];
  return !any;
}

// 0 if no lane is valid.
INLINE int least_valid(mask values, mask valid) {
  const int none = 0x7fffffff;
  int least = none;
  values = values & valid | none & ~valid;
  UNROLLED for (int l = 0; l < LANES; l++) least = MIN(least, values[l]);
  return least == none ? 0 : least;
}

#if (LANES == 16 && defined __AVX512F__) || (LANES == 8 && defined __AVX2__)
#define HAS_SHUFFLE 1
#define SHUFFLE(v, turn) __asm__("vpermps %0, %1, %0" : "+v"(v) : "v"(turn))
#else
#define HAS_SHUFFLE 0
#define SHUFFLE(v, turn)
#endif

// `room` is the number of addresses that are inside the buffer for every channel.
INLINE spot spot_of(mask at, mask valid, long room) {
  const mask starts = at - lane_numbers();
  const int low = least_valid(starts, valid), high = -least_valid(-starts, valid), least = least_valid(at, valid);
  const mask in_low = valid & (starts == low), in_high = valid & (starts == high);
  const int is_runs = low >= 0 && high + LANES <= room && is_none(valid & ~(in_low | in_high));
  const int is_near = HAS_SHUFFLE && least + 2 * LANES <= room && is_none(valid & (at - least >= 2 * LANES));
  return (spot){at & valid, valid, in_low, in_high, low, high, at - least, least, is_runs, is_near};
}

INLINE vec fetch(pointer p, const spot *s) {
  if (s->is_runs)
    return (vec)(s->in_low & (mask)load(advance(p, s->low), 1, LANES) | s->in_high & (mask)load(advance(p, s->high), 1, LANES));
  if (s->is_near) {
    vec first = load(advance(p, s->least), 1, LANES), second = load(advance(p, s->least + LANES), 1, LANES);
    SHUFFLE(first, s->turn);
    SHUFFLE(second, s->turn);
    return (vec)(s->valid & (mask)blend(s->turn < LANES, first, second));
  }
  vec v = ZEROS;
  UNROLLED for (int l = 0; l < LANES; l++) v[l] = load(advance(p, s->at[l]), 0, 1)[0];
  return (vec)(s->valid & (mask)v);
}

#define FIND(name, type, buffer, size, step, address, valid, as_bits) \
  const spot name##_spot = spot_of(address, live & -(valid), size - (channels - 1L) * step);
#define FETCH(name, type, buffer, size, step, address, valid, as_bits) \
  LET(name, fetch(advance(as_bits ? POINTER(f32, buffers[buffer]) : POINTER(type, buffers[buffer]), channel * step), &name##_spot))

// Finds the loads for the lanes from `first` on, of `lanes` in all. Lanes beyond the last repeat it, and load nothing.
#define LOCATE(G, batch_number, first, lanes, tap_number)                                    \
  const long channels = G##_CHANNELS;                                                        \
  const mask live = lane_numbers() < (int)((lanes) - (first));                               \
  const mask lane = index_where(-live, lane_numbers() + (int)(first), WHOLE((lanes) - 1));   \
  const mask batch = WHOLE(batch_number), tap = WHOLE(tap_number);                           \
  G##_INDEX G##_LOADS(FIND)

// Defines `result`, for `channel`.
#define EVALUATE(G) vec result; { G##_LOADS(FETCH) G##_STEPS }

#ifndef CHANNELS_TOGETHER
#define CHANNELS_TOGETHER 32  // in one task of a Scatter
#endif

INLINE void put(pointer p, const spot *s, int is_whole, vec value) {
  if (is_whole) return store_vec(advance(p, s->low), value);
  UNROLLED for (int l = 0; l < LANES; l++) if (s->valid[l]) store_one(advance(p, s->at[l]), value[l]);
}

// A function for a Scatter S, of the gathers S_VALUE and S_TERMS. S_OUT(X) is like a load, and S_FOLD an op_*.
#define SCATTER(S)                                                                                      \
  enum { VECTORS = CEIL_DIV(S##_LANES, LANES), PARTS = CEIL_DIV(S##_VALUE_CHANNELS, CHANNELS_TOGETHER) }; \
  const long end = share((long)VECTORS * PARTS, thread + 1, threads);                                   \
  ROLLED for (long task = share((long)VECTORS * PARTS, thread, threads); task < end; task++) {          \
    const long first = task % VECTORS * LANES, low = share(S##_VALUE_CHANNELS, task / VECTORS, PARTS);  \
    const long high = share(S##_VALUE_CHANNELS, task / VECTORS + 1, PARTS);                             \
    vec folded[CHANNELS_TOGETHER];                                                                      \
    ROLLED for (long number = 0; number < S##_TERMS_TAPS; number++) {                                   \
      LOCATE(S##_TERMS, 0, first, S##_LANES, number)                                                    \
      ROLLED for (long channel = low; channel < high; channel++) {                                      \
        EVALUATE(S##_TERMS)                                                                             \
        folded[channel - low] = number ? S##_FOLD(folded[channel - low], result) : result;              \
      }                                                                                                 \
    }                                                                                                   \
    LOCATE(S##_VALUE, 0, first, S##_LANES, 0)                                                           \
    S##_OUT(FIND)                                                                                       \
    const int is_whole = is_none(~out_spot.in_low);                                                     \
    ROLLED for (long channel = low; channel < high; channel++) {                                        \
      LET(acc, S##_TERMS_TAPS ? folded[channel - low] : ZEROS)                                          \
      EVALUATE(S##_VALUE)                                                                               \
      S##_OUT(PUT)                                                                                      \
    }                                                                                                   \
  }

#define PUT(name, type, buffer, size, step, ...) \
  put(advance(POINTER(type, buffers[buffer]), channel * step), &out_spot, is_whole, result);
