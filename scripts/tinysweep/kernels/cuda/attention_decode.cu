// Attention for one query in each block, as in decoding. The keys may grow with a variable.
//
// A TEAM of lanes holds one key and its value, straight from memory, and a block's teams share out the keys.
//
//   VECTOR   elements in one load
//   UNROLL   keys that a team has in flight
#include "attention.cuh"

constexpr int WARPS = THREADS / WARP, TEAMS = THREADS / TEAM, RUNS = ceil_div(most(DEPTH, WIDTH), TEAM * VECTOR);

struct Shared {
  f32 largest[WARPS], totals[WARPS], sums[WARPS][WIDTH];
};
static_assert(sizeof(Shared) == SHARED_BYTES && BM == 1 && BN == 1);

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

extern "C" __global__ void __launch_bounds__(THREADS) attention_decode(ATTENTION_PARAMETERS VARIABLE_PARAMETER) {
  extern __shared__ __align__(16) f32 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Block block = BLOCK_OF(blockIdx.x);
  const int team = threadIdx.x / TEAM, warp = threadIdx.x / WARP;
  const auto element = [&](int i) { return (i / VECTOR * TEAM + (int)threadIdx.x % TEAM) * VECTOR + i % VECTOR; };
  query += HEAD_OF(QUERY, block) + block.top() * QUERY_I, key += HEAD_OF(KEY, block), value += HEAD_OF(VALUE, block);
  Softmax softmax;
  f32 own[RUNS * VECTOR], sums[RUNS * VECTOR];
  clear(sums);
  await_inputs();
  const int seen = block.seen_keys() - MISSING;
  unrolled<RUNS * VECTOR>([&](int i) { own[i] = load<1>(query + element(i) * QUERY_K, element(i) < DEPTH)[0]; });

#pragma unroll 1
  for (int first = 0; first < seen; first += UNROLL * TEAMS) {
    Vector<KEY_TYPE, VECTOR> keys[UNROLL][RUNS];
    Vector<VALUE_TYPE, VECTOR> values[UNROLL][RUNS];
    unrolled<UNROLL * RUNS>([&](int i) {
      const int j = first + i / RUNS * TEAMS + team, e = element(i % RUNS * VECTOR);
      keys[i / RUNS][i % RUNS] = load<VECTOR>(key + j * KEY_I + e * KEY_K, j < seen && e < DEPTH);
      values[i / RUNS][i % RUNS] = load<VECTOR>(value + j * VALUE_I + e * VALUE_K, j < seen && e < WIDTH);
    });
    f32 scores[UNROLL], largest = -OP_INFINITY;
    unrolled<UNROLL>([&](int turn) {
      f32 product = 0.0f;
      unrolled<RUNS * VECTOR>([&](int i) { product = fmaf(own[i], keys[turn][i / VECTOR][i % VECTOR], product); });
#pragma unroll
      for (int away = 1; away < TEAM; away *= 2) product += __shfl_xor_sync(~0u, product, away);
      const int j = first + turn * TEAMS + team;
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

  const f32 total = over_teams(softmax.total);
  if (threadIdx.x % WARP == 0) shared.largest[warp] = softmax.largest, shared.totals[warp] = total;
  unrolled<RUNS * VECTOR>([&](int i) {
    const f32 sum = over_teams(sums[i]);
    if (threadIdx.x % WARP < TEAM && element(i) < WIDTH) shared.sums[warp][element(i)] = sum;
  });
  __syncthreads();
  for (int e = threadIdx.x; e < WIDTH; e += THREADS) {
    Softmax whole;
    f32 largest = -OP_INFINITY, sum = 0.0f;
    unrolled<WARPS>([&](int other) { largest = fmaxf(largest, shared.largest[other]); });
    whole.meet<1>(largest);
    unrolled<WARPS>([&](int other) {
      const f32 fading = quick_exp2((shared.largest[other] - whole.base) * SHARPNESS);
      whole.total += shared.totals[other] * fading, sum += shared.sums[other][e] * fading;
    });
    block.write<1>(&sum, whole.total, 0, e);
  }
}
