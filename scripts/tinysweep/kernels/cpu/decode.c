// Attention for a few queries, as in decoding. Each thread takes a stretch of the keys, and a second launch joins them.
//
// The lanes run along a key or a value, which is read once, in place, for all the queries of its head.

#include "scores.h"

enum { HEADS = BATCH_P * BATCH_Q * BATCH_R, DEPTHS = DEPTH / LANES, WIDTHS = WIDTH / LANES, KEYS_AT_ONCE = 64 };

typedef struct {
  vec sums[QUERIES][WIDTHS], total[QUERIES];
  f32 largest[QUERIES];
} stretch;

_Static_assert(sizeof(stretch) <= STRETCH_BYTES, "decode.py sizes it");

INLINE stretch *stretch_of(char *all, long part, long head) { return (stretch *)(all + (part * HEADS + head) * STRETCH_BYTES); }

INLINE place place_of(unsigned long head) { return (place){{head / BATCH_R / BATCH_Q, head / BATCH_R % BATCH_Q, head % BATCH_R}}; }

// Lane l is the sum of v[l]. Overwrites v.
INLINE vec sum_each(vec v[LANES]) {
  vec sums = ZEROS;
  UNROLLED for (int l = 0; l < LANES; l += 4) {
    transpose_quads(v + l);
    const vec four = (v[l] + v[l + 1]) + (v[l + 2] + v[l + 3]);
    quad sum = get_quad(four, 0);
    UNROLLED for (int other = 4; other < LANES; other += 4) sum += get_quad(four, other);
    sums = set_quad(sums, l, sum);
  }
  return sums;
}

INLINE void score_keys(f32 scores[QUERIES][KEYS_AT_ONCE], scoring s, place at, const vec queries[QUERIES][DEPTHS], pointer keys,
                       pointer values, long first, long count) {
  ROLLED for (long start = 0; start < count; start += LANES) {
    vec products[QUERIES][LANES];
    ROLLED for (int l = 0; l < LANES; l++) {
      const long key = first + MIN(start + l, count - 1);
      vec acc[QUERIES] = {0};
      UNROLLED for (int d = 0; d < DEPTHS; d++) {
        const vec part = load_vec(advance(keys, key * KEY_I + d * LANES));
        UNROLLED for (int q = 0; q < QUERIES; q++) acc[q] += queries[q][d] * part;
      }
      UNROLLED for (int q = 0; q < QUERIES; q++) products[q][l] = acc[q];
      prefetch(advance(keys, (key + 2 * LANES) * KEY_I), DEPTH), prefetch(advance(values, key * VALUE_I), WIDTH);
    }
    ROLLED for (int q = 0; q < QUERIES; q++) {
      const place here = moved(moved(at, QUERY_AXIS, q), LAST_AXIS, first + start);
      const int seen = MIN(count, q + REACH + 1 - GROWS * s.missing - first) - start;
      const vec scored = score(s, here, LAST_AXIS, count - start, sum_each(products[q]));
      write(scores[q] + start, blend(lane_numbers() < seen, scored, splat(-OP_INFINITY)));
    }
  }
}

INLINE vec base_of(f32 largest) { return splat(largest == -OP_INFINITY ? 0 : largest); }  // so that a masked score weighs 0

// Turns one query's scores into weights, and scales its earlier sums to its new largest score.
INLINE void weigh(stretch *w, int q, f32 *scores, long count) {
  vec tops = splat(w->largest[q]), total = ZEROS;
  ROLLED for (long start = 0; start < count; start += LANES) tops = op_max(tops, read(scores + start));
  const f32 largest = largest_lane(tops);
  const vec base = base_of(largest), fading = exp_of_negative(w->largest[q] - base);
  ROLLED for (long start = 0; start < count; start += LANES) {
    const vec weights = exp_of_negative(read(scores + start) - base);
    write(scores + start, weights), total += weights;
  }
  w->largest[q] = largest, w->total[q] = w->total[q] * fading + total;
  UNROLLED for (int e = 0; e < WIDTHS; e++) w->sums[q][e] *= fading;
}

INLINE void add_values(stretch *w, const f32 weights[QUERIES][KEYS_AT_ONCE], pointer values, long count, int e, const int vectors) {
  vec acc[QUERIES][NV];
  UNROLLED for (int q = 0; q < QUERIES; q++) UNROLLED for (int v = 0; v < vectors; v++) acc[q][v] = w->sums[q][e + v];
  ROLLED for (long key = 0; key < count; key++)
    UNROLLED for (int v = 0; v < vectors; v++) {
      const vec part = load_vec(advance(values, key * VALUE_I + (e + v) * LANES));
      UNROLLED for (int q = 0; q < QUERIES; q++) acc[q][v] += weights[q][key] * part;
    }
  UNROLLED for (int q = 0; q < QUERIES; q++) UNROLLED for (int v = 0; v < vectors; v++) w->sums[q][e + v] = acc[q][v];
}

FULL_WIDTH void attend(const void *query, const void *key, const void *value, SCORING_PARAMETERS char *stretches, int part,
                       int parts) {
  const scoring s = SCORING;
  const long end = share(keys_of(s), part + 1, parts);
  ROLLED for (long head = 0; head < HEADS; head++) {
    const place at = place_of(head);
    stretch *const w = stretch_of(stretches, part, head);
    vec queries[QUERIES][DEPTHS];
    __builtin_memset(w, 0, sizeof *w);
    ROLLED for (int q = 0; q < QUERIES; q++) {
      w->largest[q] = -OP_INFINITY;
      UNROLLED for (int d = 0; d < DEPTHS; d++)
        queries[q][d] = load(advance(HEAD(QUERY, query, at), q * QUERY_I + d * LANES * QUERY_K), QUERY_K, LANES);
    }
    ROLLED for (long first = share(keys_of(s), part, parts); first < end; first += KEYS_AT_ONCE) {
      const long count = MIN(KEYS_AT_ONCE, end - first);
      const pointer values = advance(HEAD(VALUE, value, at), first * VALUE_I);
      f32 scores[QUERIES][KEYS_AT_ONCE];
      score_keys(scores, s, at, queries, HEAD(KEY, key, at), HEAD(VALUE, value, at), first, count);
      ROLLED for (int q = 0; q < QUERIES; q++) weigh(w, q, scores[q], count);
      ROLLED for (int e = 0; e + NV <= WIDTHS; e += NV) add_values(w, scores, values, count, e, NV);
      if (WIDTHS % NV) add_values(w, scores, values, count, WIDTHS - WIDTHS % NV, WIDTHS % NV);
    }
  }
}

FULL_WIDTH void join(OUTPUT_PARAMETERS, char *stretches) {
  ROLLED for (long head = 0; head < HEADS; head++)
    ROLLED for (int q = 0; q < QUERIES; q++) {
      f32 largest = -OP_INFINITY;
      vec sums[WIDTHS] = {0}, totals = ZEROS;
      ROLLED for (long part = 0; part < PARTS; part++) largest = MAX(largest, stretch_of(stretches, part, head)->largest[q]);
      ROLLED for (long part = 0; part < PARTS; part++) {
        const stretch *const w = stretch_of(stretches, part, head);
        const vec fading = exp_of_negative(w->largest[q] - base_of(largest));
        totals += w->total[q] * fading;
        UNROLLED for (int e = 0; e < WIDTHS; e++) sums[e] += w->sums[q][e] * fading;
      }
      const f32 total = sum_lanes(totals);
      UNROLLED for (int e = 0; e < WIDTHS; e++) {
        const place at = moved(moved(place_of(head), QUERY_AXIS, q), LAST_AXIS, e * LANES);
        finish(OUTPUT, at, LAST_AXIS, LANES, ZERO_IF_MASKED && !(total > 0) ? ZEROS : sums[e] * (1 / total));
      }
    }
}
