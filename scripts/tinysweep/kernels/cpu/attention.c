// Attention with an online softmax.
//
// The lanes run along the queries, so the softmax never crosses lanes, and keys and values are only broadcast.
// A task is one tile of NV vectors of queries:
//
//   for each BLOCK of the keys
//     for each MR keys                     their scores, and each query's largest so far
//     for each key                         the weights, and their total
//     for each MR elements of a value      the weighted sums, with the earlier ones scaled to the new largest score
//
//   PACK   0 reads the keys and values in place, and 1 copies a head's to float32 rows first

#include "outer.h"
#include "pack.h"
#include "scores.h"

enum { NR = NV * LANES, TILES = CEIL_DIV(QUERIES, NR) };
enum { KEY_PITCH = ROUND_UP(DEPTH, LANES), VALUE_PITCH = ROUND_UP(WIDTH, LANES) };

typedef struct {
  vec queries[DEPTH][NV], weights[BLOCK][NV], sums[WIDTH][NV];
  vec largest[NV], total[NV], fading[NV];
  f32 keys[PACK * KEYS * KEY_PITCH], values[PACK * KEYS * VALUE_PITCH];
} workspace;

_Static_assert(sizeof(workspace) <= WORKSPACE_BYTES, "attention.py sizes it");

typedef struct {
  output o;
  const f32 *keys, *values;
  place at;  // of the first query
  const void *query, *key, *value;
  place next, head;  // of the next task, and of the next head
  scoring s;
} job;

#define MATRIX(X, base, at) ((factor){HEAD(X, base, at), X##_I, X##_K, .taps = 1})

// acc[r] += the sum over k of a[r * step + k * depth_step] * b[k]
INLINE void multiply(vec acc[MR][NV], const f32 *a, long step, long depth_step, const vec (*b)[NV], long depth,
                     const int rows, const int vectors) {
  const f32 *starts[MR];
  UNROLLED for (int r = 0; r < rows; r++) starts[r] = a + r * step;
  UNROLLED_BY(4) for (long k = 0; k < depth; k++) add_outer_product(acc, starts, k * depth_step, b[k], rows, vectors);
}

INLINE void prefetch_row(factor f, long row, const long length) {
  if (f.depth_step == 1) UNROLLED for (long k = 0; k < length; k += LINE_BYTES / f.data.size)
    __builtin_prefetch(element(f, row, k).bytes, 0, 2);
}

// Another core has just written the operands, and last read the output's lines. A tile fetches its own output, the next
// tile's queries and its share of the next head's keys and values, a row of each in each `turn` of its scoring.
INLINE void prefetch_rows(const job *j, long turn) {
  const long turns = MAX(KEYS / MR, 1), rows = CEIL_DIV(NR, turns), keys = CEIL_DIV(KEYS, turns * TILES);
  if (turn * rows < NR) UNROLLED for (long r = turn * rows; r < turn * rows + rows; r++) {
    prefetch_row(MATRIX(QUERY, j->query, j->next), j->next.index[QUERY_AXIS] + r, DEPTH);
    if (out_strides[LAST_AXIS] == 1) UNROLLED for (long e = 0; e < WIDTH; e += LINE_BYTES / sizeof(OUT_TYPE))
      __builtin_prefetch(out_at(j->o, moved(moved(j->at, QUERY_AXIS, r), LAST_AXIS, e)).bytes, 1);
  }
  const long first = (turn * TILES + j->at.index[QUERY_AXIS] / NR) * keys;
  if (first < KEYS) UNROLLED for (long key = first; key < first + keys; key++) {
    prefetch_row(MATRIX(KEY, j->key, j->head), key, DEPTH);
    prefetch_row(MATRIX(VALUE, j->value, j->head), key, WIDTH);
  }
}

INLINE void score_keys(const job *j, workspace *restrict w, long key, const int rows, const int count) {
  const int vectors = CEIL_DIV(count, LANES);
  const long step = PACK ? KEY_PITCH : KEY_I, hidden = key - j->at.index[QUERY_AXIS] - REACH + GROWS * j->s.missing;
  vec acc[MR][NV];
  UNROLLED for (int r = 0; r < MR; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = ZEROS;
  multiply(acc, j->keys + key * step, step, PACK ? 1 : KEY_K, w->queries, DEPTH, rows, vectors);
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
    acc[r][v] = score(j->s, moved(moved(j->at, QUERY_AXIS, v * LANES), LAST_AXIS, key + r), QUERY_AXIS,
                      count - v * LANES, acc[r][v]);
  if (REACH < KEYS - 1 && hidden + rows > 1)  // the first `hidden` queries do not see the first key
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
      acc[r][v] = blend(lane_numbers() < (int)(hidden + r - v * LANES), splat(-OP_INFINITY), acc[r][v]);
  UNROLLED for (int v = 0; v < vectors; v++) {
    vec largest = w->largest[v];
    UNROLLED for (int r = 0; r < rows; r++) largest = op_max(largest, w->weights[key % BLOCK + r][v] = acc[r][v]);
    w->largest[v] = largest;
  }
}

// Turns a block's scores into weights. `before` are the largest scores of the earlier blocks.
INLINE void weigh(workspace *restrict w, const vec before[NV], long keys, const int vectors) {
  vec base[NV], total[NV];
  UNROLLED for (int v = 0; v < vectors; v++) {
    base[v] = blend(w->largest[v] == -OP_INFINITY, ZEROS, w->largest[v]);  // so that a masked score weighs 0
    w->fading[v] = exp_of_negative(before[v] - base[v]), total[v] = ZEROS;
  }
  ROLLED for (long key = 0; key < keys; key++)
    UNROLLED for (int v = 0; v < vectors; v++)
      total[v] += w->weights[key][v] = exp_of_negative(w->weights[key][v] - base[v]);
  UNROLLED for (int v = 0; v < vectors; v++) w->total[v] = w->total[v] * w->fading[v] + total[v];
}

INLINE void add_values(const job *j, workspace *restrict w, long first, long keys, long e, const int rows,
    const int vectors) {
  const long step = PACK ? 1 : VALUE_K, key_step = PACK ? VALUE_PITCH : VALUE_I;
  vec acc[MR][NV];
  UNROLLED for (int r = 0; r < MR; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = ZEROS;
  multiply(acc, j->values + first * key_step + e * step, step, key_step, w->weights, keys, rows, vectors);
  if (KEYS > BLOCK && first)
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)
      acc[r][v] += w->sums[e + r][v] * w->fading[v];
  UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) w->sums[e + r][v] = acc[r][v];
}

INLINE void emit(const job *j, const workspace *w, int v, long e, const int width, const int count) {
  const vec total = w->total[v], share = 1.0f / total;
  vec four[4];
  UNROLLED for (int r = 0; r < 4; r++) {
    four[r] = w->sums[e + MIN(r, width - 1)][v] * share;
    if (ZERO_IF_MASKED) four[r] = blend(total > 0.0f, four[r], ZEROS);
  }
  const place at = moved(moved(j->at, QUERY_AXIS, v * LANES), LAST_AXIS, e);
  finish_four(j->o, at, QUERY_AXIS, count, LAST_AXIS, width, four);
}

INLINE void attend(job j, workspace *restrict w, const int count) {
  const int vectors = CEIL_DIV(count, LANES);
  const long reached = MAX(j.at.index[QUERY_AXIS] + count + REACH - GROWS * j.s.missing, 1);
  const long seen = REACH < KEYS - 1 ? MIN(ROUND_UP(reached, MR), keys_of(j.s)) : keys_of(j.s);
  UNROLLED for (int v = 0; v < vectors; v++) w->largest[v] = splat(-OP_INFINITY), w->total[v] = ZEROS;
  ROLLED for (long first = 0; first < seen; first += BLOCK) {
    const long keys = MIN(BLOCK, seen - first);
    vec before[NV];
    UNROLLED for (int v = 0; v < vectors; v++) before[v] = w->largest[v];
    ROLLED for (long key = first; key + MR <= first + keys; key += MR) {
      prefetch_rows(&j, key / MR);
      score_keys(&j, w, key, MR, count);
    }
    if (GROWS) ROLLED for (long key = first + keys - keys % MR; key < first + keys; key++) score_keys(&j, w, key, 1, count);
    else if (KEYS % MR && first + keys == KEYS) score_keys(&j, w, KEYS - KEYS % MR, KEYS % MR, count);
    weigh(w, before, keys, vectors);
    ROLLED for (long e = 0; e + MR <= WIDTH; e += MR) add_values(&j, w, first, keys, e, MR, vectors);
    if (WIDTH % MR) add_values(&j, w, first, keys, WIDTH - WIDTH % MR, WIDTH % MR, vectors);
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    ROLLED for (long e = 0; e + 4 <= WIDTH; e += 4) emit(&j, w, v, e, 4, count - v * LANES);
    if (WIDTH % 4) emit(&j, w, v, WIDTH - WIDTH % 4, WIDTH % 4, count - v * LANES);
  }
}

NOINLINE void attend_full_tile(const job *j, workspace *w) { attend(*j, w, NR); }
NOINLINE void attend_last_tile(const job *j, workspace *w) { attend(*j, w, QUERIES % NR); }

INLINE void copy_rows(f32 *to, factor from, long keys, const long length, const long pitch) {
  ROLLED for (long key = 0; key < keys; key++)
    UNROLLED for (long k = 0; k < length; k += LANES)
      write(to + key * pitch + k, load(element(from, key, k), from.depth_step, length - k));
}

// Early and late tiles take turns, so that threads get equal shares of a causal head.
INLINE place place_of(unsigned long task) {
  const unsigned long head = task / TILES, turn = task % TILES, tile = turn % 2 ? TILES - 1 - turn / 2 : turn / 2;
  return (place){{head / BATCH_R / BATCH_Q, head / BATCH_R % BATCH_Q, head % BATCH_R, tile * NR}};
}

FULL_WIDTH void attention(OUTPUT_PARAMETERS, const void *query, const void *key, const void *value,
                          SCORING_PARAMETERS char *workspaces, int thread, int threads) {
  workspace *const w = (workspace *)(workspaces + (long)thread * WORKSPACE_BYTES);
  const long tasks = (long)BATCH_P * BATCH_Q * BATCH_R * TILES, end = share(tasks, thread + 1, threads);
  const scoring s = SCORING;
  const char *packed_keys = 0, *packed_values = 0;  // grouped heads share them
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const place at = place_of(task);
    const factor keys = MATRIX(KEY, key, at), values = MATRIX(VALUE, value, at);
    if (PACK && keys.data.bytes != packed_keys) copy_rows(w->keys, keys, keys_of(s), DEPTH, KEY_PITCH);
    if (PACK && values.data.bytes != packed_values) copy_rows(w->values, values, keys_of(s), WIDTH, VALUE_PITCH);
    packed_keys = keys.data.bytes, packed_values = values.data.bytes;

    const long count = MIN(NR, QUERIES - at.index[QUERY_AXIS]);
    pack_panels((f32 *)w->queries, MATRIX(QUERY, query, at), (region){at.index[QUERY_AXIS], count, 0, DEPTH, NR});
    const job j = {OUTPUT, PACK ? w->keys : (f32 *)packed_keys, PACK ? w->values : (f32 *)packed_values, at,
                   query, key, value, place_of(task + 1), place_of(task + TILES), s};
    if (QUERIES >= NR && count == NR) attend_full_tile(&j, w);
    else if (QUERIES % NR) attend_last_tile(&j, w);
  }
}
