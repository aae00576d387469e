// What the attention kernels share: a block's place, its operands, and its scores. kernels/scores.py has the macros.
//
//   BM, BN            queries in a block, and keys in each of its steps
//   HEADS_TOGETHER    heads whose blocks take turns, so that their keys stay in L2 and the longest blocks start first
//   ONLY_SCALED       the scores are the products times SCALE, which joins the softmax's own factor
#include "output.cuh"

constexpr int TILES = (QUERIES + BM - 1) / BM;
constexpr bool IS_CAUSAL = REACH < KEYS - 1;
constexpr f32 SHARPNESS = 1.44269504f * SCALE;

#define MASK_PARAMETER(name, type, ...) , const type* __restrict__ name##_mask
#define MASK_ARGUMENT(name, ...) , name##_mask
#define MASK_MEMBER(name, type, ...) const type* name##_mask;
#define MASK_VALUE(name, type, start, ...) const f32 name = widen(name##_mask[start + place.offset(__VA_ARGS__)]);
#define POSITION_VALUE(name, start, ...) const f32 name = start + place.offset(__VA_ARGS__);

#define ATTENTION_PARAMETERS                                                                 \
  OUTPUT_PARAMETERS, const QUERY_TYPE* __restrict__ query, const KEY_TYPE* __restrict__ key, \
      const VALUE_TYPE* __restrict__ value MASKS(MASK_PARAMETER)
#define BLOCK_OF(number) Block{Output{OUTPUT_ARGUMENTS}, first_query(number) MASKS(MASK_ARGUMENT)}
// Where the block's head starts in QUERY, KEY or VALUE.
#define HEAD_OF(X, block) (X##_OFFSET + block.first.offset(X##_P, X##_Q, X##_R, 0))

INLINE Place first_query(unsigned number) {
  const int head = number / (HEADS_TOGETHER * TILES) * HEADS_TOGETHER + number % HEADS_TOGETHER;
  const int tile = TILES - 1 - number / HEADS_TOGETHER % TILES;
  return {{head / BATCH_R / BATCH_Q, head / BATCH_R % BATCH_Q, head % BATCH_R, tile * BM, 0}};
}

// Rows count from the block's first query.
struct Block {
  Output output;
  Place first;
  MASKS(MASK_MEMBER)

  INLINE int top() const { return first.at[3]; }
  INLINE Place at(int query, int column) const { return {{first.at[0], first.at[1], first.at[2], query, column}}; }
  INLINE int seen_keys() const { return IS_CAUSAL ? least(top() + BM + REACH, KEYS) : KEYS; }

  INLINE bool sees(int row, int key) const {
    return within<KEYS, BN>(key) && (!IS_CAUSAL || key <= top() + row + REACH);
  }

  // What lies past an edge is never used, but must not read past the edge either.
  INLINE f32 score(f32 acc, int row, int key) const {
    const int query = QUERIES % BM ? least(top() + row, QUERIES - 1) : top() + row;
    const Place place = at(query, KEYS % BN ? least(key, KEYS - 1) : key);
    MASKS(MASK_VALUE)
    POSITIONS(POSITION_VALUE)
    SCORE
  }

  template <int COUNT> INLINE void write(const f32* sums, f32 total, int row, int column) const {
    f32 means[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      means[i] = ZERO_IF_MASKED && !(total > 0.0f) ? 0.0f : sums[i] * op_reciprocal(total);
    if (within<QUERIES, BM>(top() + row))
      output.write<COUNT>(means, WIDTH - column, [&](int i) { return at(top() + row, column + i); });
  }
};

// One query's online softmax, of which each thread of a team holds some of the scores.
struct Softmax {
  f32 largest = -OP_INFINITY, base = 0.0f, total = 0.0f;

  // Takes this thread's largest new score. Gives the factor for all that was summed before.
  template <int LANES> INLINE f32 meet(f32 score) {
#pragma unroll
    for (int away = 1; away < LANES; away *= 2) score = fmaxf(score, __shfl_xor_sync(~0u, score, away));
    const f32 before = largest;
    largest = fmaxf(largest, score);
    base = largest == -OP_INFINITY ? 0.0f : largest;  // so that a masked score weighs 0
    const f32 fading = quick_exp2((before - base) * SHARPNESS);
    total *= fading;
    return fading;
  }

  // A mask can make scores so large that only their difference is exact.
  INLINE f32 weigh(f32 score) {
    const f32 weight = quick_exp2(ONLY_SCALED ? fmaf(score, SHARPNESS, base * -SHARPNESS) : (score - base) * SHARPNESS);
    total += weight;
    return weight;
  }

  template <int LANES> INLINE void finish() {
#pragma unroll
    for (int away = 1; away < LANES; away *= 2) total += __shfl_xor_sync(~0u, total, away);
  }
};
