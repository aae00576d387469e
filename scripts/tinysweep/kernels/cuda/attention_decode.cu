// Attention for one query in each block, as in decoding. The keys may grow with a variable.
//
// A TEAM of lanes holds one key and its value, straight from memory, and a block's teams share out the keys.
//
//   SPLIT    blocks of a cluster, which share them out further. Each warp's part goes to the first block
//   VECTOR   elements in one load
//   UNROLL   keys that a team has in flight
#include "attention.cuh"
#include "cluster.cuh"

constexpr int PARTS = SPLIT * THREADS / WARP, TEAMS = SPLIT * THREADS / TEAM, RUNS = ceil_div(most(DEPTH, WIDTH), TEAM * VECTOR);

struct Shared {
  f32 largest[PARTS], totals[PARTS], sums[PARTS][WIDTH];
};
static_assert(sizeof(Shared) == SHARED_BYTES && BM == 1 && BN == 1 && PARTS <= WARP);

#if GROWS
#define VARIABLE_PARAMETER , const int* __restrict__ variable
#define MISSING (MOST - most(least(*variable, MOST), LEAST))
#else
#define VARIABLE_PARAMETER
#define MISSING 0
#endif

INLINE f32 over_teams(f32 value) {
#pragma unroll
  for (int away = TEAM; away < WARP; away *= 2) value += __shfl_xor_sync(~0u, value, away);
  return value;
}

extern "C" __global__ void
#if SPLIT > 1
__cluster_dims__(SPLIT, 1, 1)
#endif
__launch_bounds__(THREADS) attention_decode(ATTENTION_PARAMETERS VARIABLE_PARAMETER) {
  extern __shared__ __align__(16) f32 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Block block = BLOCK_OF(blockIdx.x / SPLIT);
  const int thread = blockIdx.x % SPLIT * THREADS + threadIdx.x, team = thread / TEAM, part = thread / WARP, lane = thread % WARP;
  const auto element = [&](int i) { return (i / VECTOR * TEAM + (int)threadIdx.x % TEAM) * VECTOR + i % VECTOR; };
  query += HEAD_OF(QUERY, block) + block.top() * QUERY_I, key += HEAD_OF(KEY, block), value += HEAD_OF(VALUE, block);
  Softmax softmax;
  f32 own[RUNS * VECTOR], sums[RUNS * VECTOR];
  clear(sums);
#if GROWS
  // A cache has left L2 since the last token. As this is only a hint, the variable may still be stale.
  const int expected = block.seen_keys() - MOST + most(least(*(const volatile int*)variable, MOST), LEAST);
  for (int j = team; j < expected; j += TEAMS)
    if (element(0) * sizeof(KEY_TYPE) % 32 == 0 && element(0) < least(DEPTH, WIDTH))
      asm volatile("prefetch.global.L2 [%0];\nprefetch.global.L2 [%1];" ::"l"(key + j * KEY_I + element(0) * KEY_K),
                   "l"(value + j * VALUE_I + element(0) * VALUE_K));
#endif
  if constexpr (SPLIT > 1) cluster_meet();  // the first block has started, so its shared memory is there
  await_inputs();
  const int seen = block.seen_keys() - MISSING;
  unrolled<RUNS * VECTOR>([&](int i) { own[i] = load<1>(query + element(i) * QUERY_K, element(i) < DEPTH)[0]; });

#pragma unroll 1
  for (int start = 0; start + part * (WARP / TEAM) < seen; start += UNROLL * TEAMS) {
    Vector<KEY_TYPE, VECTOR> keys[UNROLL][RUNS];
    Vector<VALUE_TYPE, VECTOR> values[UNROLL][RUNS];
    unrolled<UNROLL * RUNS>([&](int i) {
      const int j = start + i / RUNS * TEAMS + team, e = element(i % RUNS * VECTOR);
      keys[i / RUNS][i % RUNS] = load<VECTOR>(key + j * KEY_I + e * KEY_K, j < seen && e < DEPTH);
      values[i / RUNS][i % RUNS] = load<VECTOR>(value + j * VALUE_I + e * VALUE_K, j < seen && e < WIDTH);
    });
    f32 scores[UNROLL], largest = -OP_INFINITY;
    unrolled<UNROLL>([&](int turn) {
      f32 product = 0.0f;
      unrolled<RUNS * VECTOR>([&](int i) { product = fmaf(own[i], keys[turn][i / VECTOR][i % VECTOR], product); });
#pragma unroll
      for (int away = 1; away < TEAM; away *= 2) product += __shfl_xor_sync(~0u, product, away);
      const int j = start + turn * TEAMS + team;
      scores[turn] = j < seen ? block.score(product, 0, j) : -OP_INFINITY;
      largest = fmaxf(largest, scores[turn]);
    });
    const f32 fading = softmax.meet<WARP>(largest);
    unrolled<RUNS * VECTOR>([&](int i) { sums[i] *= fading; });
    unrolled<UNROLL>([&](int turn) {
      const f32 weight = softmax.weigh(scores[turn]);
      unrolled<RUNS * VECTOR>([&](int i) { sums[i] = fmaf(weight, values[turn][i / VECTOR][i % VECTOR], sums[i]); });
    });
  }

  Shared& first = SPLIT > 1 ? *in_block(&shared, 0) : shared;
  const f32 total = over_teams(softmax.total);
  if (lane == 0) first.largest[part] = softmax.largest, first.totals[part] = total;
  unrolled<RUNS * VECTOR>([&](int i) {
    const f32 sum = over_teams(sums[i]);
    if (lane < TEAM && element(i) < WIDTH) first.sums[part][element(i)] = sum;
  });
  if constexpr (SPLIT > 1) cluster_sync();
  else __syncthreads();

  // Each lane weighs one part, and then adds up one element of them all.
  for (int e = thread; e - lane < WIDTH && thread < THREADS; e += THREADS) {
    const f32 largest = lane < PARTS ? shared.largest[lane] : -OP_INFINITY;
    Softmax whole;
    whole.meet<WARP>(largest);
    const f32 fading = quick_exp2((largest - whole.base) * SHARPNESS);
    whole.total = lane < PARTS ? shared.totals[lane] * fading : 0.0f;
    whole.finish<WARP>();
    f32 sum = 0.0f;
    unrolled<PARTS>([&](int other) { sum += shared.sums[other][least(e, WIDTH - 1)] * __shfl_sync(~0u, fading, other); });
    block.write<1>(&sum, whole.total, 0, e);
  }
}
