// Evaluates a Gather, a vector of lanes at a time. For one that is called G:
//
//   G_TAPS, G_CHANNELS   its sizes
//   G_INDEX              statements that define x0, ... from `batch`, `lane` and `tap`
//   G_POSITIONS(X)       calls X(name, index) for each position
//   G_LOADS(X)           calls X(name, type, buffer, size, step, address, valid, as_bits) for each load
//   G_GUARD              a truth, without which `result` is zero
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
  int is_whole, is_runs, is_near;  // the first: one run with every lane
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
  return (spot){at & valid, valid, in_low, in_high, low, high, at - least, least, is_none(~in_low), is_runs, is_near};
}

INLINE vec fetch(pointer p, const spot *s) {
  if (s->is_whole) return load(advance(p, s->low), 1, LANES);
  if (s->is_runs) {
    const vec low = load(advance(p, s->low), 1, LANES), high = load(advance(p, s->high), 1, LANES);
    return (vec)(s->in_low & (mask)low | s->in_high & (mask)high);
  }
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

#define SPOT_FIELD(name, ...) spot name;
#define POSITION_FIELD(name, index) vec name;
#define SET_POSITION(name, index) found->name = __builtin_convertvector(index, vec);
#define GET_POSITION(name, index) LET(name, found->name)
#define FIND(name, type, buffer, size, step, address, valid, as_bits) \
  found->name = spot_of(address, live & -(valid), size - (channels - 1L) * step);
#define FETCH(name, type, buffer, size, step, address, valid, as_bits)                                  \
  const pointer name##_data = as_bits ? POINTER(f32, buffers[buffer]) : POINTER(type, buffers[buffer]); \
  LET(name, fetch(advance(name##_data, channel * step), &found->name))

// Defines the type G_found, which holds the addresses of one vector and tap; G_find, which fills one; and G_value.
#define DEFINE_GATHER(G, MORE_SPOTS)                                                                               \
  typedef struct {                                                                                                 \
    G##_LOADS(SPOT_FIELD) MORE_SPOTS(SPOT_FIELD) G##_POSITIONS(POSITION_FIELD)                                     \
  } G##_found;                                                                                                     \
  /* For the lanes from `first` on, of `lanes` in all. Lanes beyond the last repeat it. False if all are zero. */  \
  NOINLINE int G##_find(G##_found *found, long batch_number, long first, long lanes, long tap_number) {            \
    const long channels = G##_CHANNELS;                                                                            \
    const mask live = lane_numbers() < (int)(lanes - first), batch = WHOLE(batch_number), tap = WHOLE(tap_number); \
    const mask lane = index_where(-live, lane_numbers() + (int)first, WHOLE(lanes - 1));                           \
    G##_INDEX G##_LOADS(FIND) MORE_SPOTS(FIND) G##_POSITIONS(SET_POSITION)                                         \
    return !is_none(live & G##_GUARD);                                                                             \
  }                                                                                                                \
  INLINE vec G##_value(const G##_found *found, const void *const *buffers, long channel, vec acc) {                \
    vec result;                                                                                                    \
    G##_LOADS(FETCH) G##_POSITIONS(GET_POSITION) G##_STEPS                                                         \
    return result;                                                                                                 \
  }
#define NO_SPOTS(X)

// Channels are often a power of two apart, and so share a cache set. Several neighbouring vectors and taps are
// therefore found first, and then go through the channels together.
enum { STRIP = 4, TAPS_TOGETHER = 9 };
#ifndef CHANNELS_TOGETHER
#define CHANNELS_TOGETHER 64  // in one task of a Scatter
#endif

INLINE void put(pointer p, const spot *s, vec value) {
  if (s->is_whole) return store_vec(advance(p, s->low), value);
  UNROLLED for (int l = 0; l < LANES; l++) if (s->valid[l]) store_one(advance(p, s->at[l]), value[l]);
}

#define PUT(name, type, buffer, size, step, ...) \
  put(advance(POINTER(type, buffers[buffer]), channel * step), &outs[v].name, result);

// Defines the entry point of a Scatter S, whose gathers are S_VALUE and S_TERMS. S_OUT(X) is like a load, S_FOLD folds
// from S_START, and S_PARAMETERS and S_BUFFERS name its buffers.
#define DEFINE_SCATTER(S, entry)                                                                                   \
  DEFINE_GATHER(S##_VALUE, S##_OUT)                                                                                \
  DEFINE_GATHER(S##_TERMS, NO_SPOTS)                                                                               \
  FULL_WIDTH void entry(S##_PARAMETERS, int thread, int threads) {                                                 \
    enum { STRIPS = CEIL_DIV(S##_LANES, STRIP * LANES), PARTS = CEIL_DIV(S##_VALUE_CHANNELS, CHANNELS_TOGETHER) }; \
    const void *const buffers[] = {S##_BUFFERS};                                                                   \
    const long end = share((long)STRIPS * PARTS, thread + 1, threads);                                             \
    ROLLED for (long task = share((long)STRIPS * PARTS, thread, threads); task < end; task++) {                    \
      const long first = task % STRIPS * STRIP * LANES, vectors = MIN(STRIP, CEIL_DIV(S##_LANES - first, LANES));  \
      const long low = share(S##_VALUE_CHANNELS, task / STRIPS, PARTS);                                            \
      const long count = share(S##_VALUE_CHANNELS, task / STRIPS + 1, PARTS) - low;                                \
      vec folded[CHANNELS_TOGETHER][STRIP];                                                                        \
      for (long n = 0; S##_TERMS_TAPS && n < count * STRIP; n++) folded[n / STRIP][n % STRIP] = S##_START;         \
      ROLLED for (long tap = 0; tap < S##_TERMS_TAPS; tap += TAPS_TOGETHER) {                                      \
        S##_TERMS_found terms[STRIP][TAPS_TOGETHER];                                                               \
        int counts[STRIP] = {0};                                                                                   \
        ROLLED for (long v = 0; v < vectors; v++)                                                                  \
          ROLLED for (long t = tap; t < MIN(tap + TAPS_TOGETHER, S##_TERMS_TAPS); t++)                             \
            counts[v] += S##_TERMS_find(terms[v] + counts[v], 0, first + v * LANES, S##_LANES, t);                 \
        ROLLED for (long c = 0; c < count; c++)                                                                    \
          ROLLED for (long v = 0; v < vectors; v++) {                                                              \
            vec acc = folded[c][v];                                                                                \
            ROLLED for (int t = 0; t < counts[v]; t++)                                                             \
              acc = S##_FOLD(acc, S##_TERMS_value(terms[v] + t, buffers, low + c, ZEROS));                         \
            folded[c][v] = acc;                                                                                    \
          }                                                                                                        \
      }                                                                                                            \
      S##_VALUE_found outs[STRIP];                                                                                 \
      ROLLED for (long v = 0; v < vectors; v++) S##_VALUE_find(outs + v, 0, first + v * LANES, S##_LANES, 0);      \
      ROLLED for (long channel = low; channel < low + count; channel++)                                            \
        ROLLED for (long v = 0; v < vectors; v++) {                                                                \
          const vec acc = S##_TERMS_TAPS ? folded[channel - low][v] : ZEROS;                                       \
          const vec result = S##_VALUE_value(outs + v, buffers, channel, acc);                                     \
          S##_OUT(PUT)                                                                                             \
        }                                                                                                          \
    }                                                                                                              \
  }
