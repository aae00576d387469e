// A few rows of activations times weights that stay narrow. The first weights are on their way before the wait, so
// they overlap the launch before this one.
//
// A block computes BN results for each of BM rows. Its warps share the depth, and their sums meet in shared memory.
//
//   K_LANES   lanes of a warp that take neighbouring chunks of one row of weights
//   COLUMNS   rows of weights for each thread, which share its loads of activations
//   UNROLL    chunks of each that a thread holds at once
//   X_WIDTH   activations in one load
#include "chunks.cuh"
#include "output.cuh"

constexpr int WARPS = THREADS / WARP, BN = WARP / K_LANES * COLUMNS, STRIDE = WARPS * K_LANES;
constexpr int ROUNDS = ceil_div(CHUNKS, UNROLL * STRIDE), ROW_TILES = ceil_div(M, BM);
static_assert(sizeof(f32[WARPS][BM * BN]) == SHARED_BYTES);

extern "C" __global__ void __launch_bounds__(THREADS)
linear(OUTPUT_PARAMETERS, const Weights* __restrict__ weights, const X_TYPE* __restrict__ x) {
  extern __shared__ __align__(16) f32 shared[];
  const int top = blockIdx.x % ROW_TILES * BM, left = blockIdx.x / ROW_TILES * BN;
  const int warp = threadIdx.x / WARP, column = threadIdx.x % WARP / K_LANES * COLUMNS;
  const int first = warp * K_LANES + threadIdx.x % K_LANES;

  // What lies past an edge repeats the last chunk, column or row, and is never used.
  Chunk held[UNROLL][COLUMNS];
  const auto chunk_of = [&](int round, int turn) { return (round * UNROLL + turn) * STRIDE + first; };
  const auto fetch = [&](int round, int turn) {
    unrolled<COLUMNS>([&](int c) {
      held[turn][c].fetch(weights, least(left + column + c, N - 1) * CHUNKS + least(chunk_of(round, turn), CHUNKS - 1));
    });
  };
  unrolled<UNROLL>([&](int turn) { fetch(0, turn); });
  f32 sums[BM][COLUMNS];
  clear(sums);
  await_inputs();

#pragma unroll 1
  for (int round = 0; round < ROUNDS; round++)
    unrolled<UNROLL>([&](int turn) {
      if (const int chunk = chunk_of(round, turn); within<CHUNKS, UNROLL * STRIDE>(chunk))
        unrolled<CHUNK / 4>([&](int step) {
          f32 four[COLUMNS][4], values[4];
          unrolled<COLUMNS>([&](int c) { held[turn][c].unpack(four[c], step); });
          unrolled<BM>([&](int m) {
            const X_TYPE* from = x + X_OFFSET + least(top + m, M - 1) * X_M + (chunk * CHUNK + 4 * step) * X_K;
            unrolled<4 / X_WIDTH>([&](int i) { unpack(values + i * X_WIDTH, load<X_WIDTH>(from + i * X_WIDTH * X_K)); });
            unrolled<4 * COLUMNS>([&](int i) { sums[m][i / 4] = fmaf(values[i % 4], four[i / 4][i % 4], sums[m][i / 4]); });
          });
        });
      if (round + 1 < ROUNDS) fetch(round + 1, turn);
    });

  unrolled<BM * COLUMNS>([&](int i) {
    f32 sum = sums[i / COLUMNS][i % COLUMNS];
#pragma unroll
    for (int away = 1; away < K_LANES; away *= 2) sum += __shfl_xor_sync(~0u, sum, away);
    if (threadIdx.x % K_LANES == 0) shared[(warp * BM + i / COLUMNS) * BN + column + i % COLUMNS] = sum;
  });
  __syncthreads();
  for (int place = threadIdx.x; place < BM * BN; place += THREADS) {
    f32 sum = 0.0f;
    unrolled<WARPS>([&](int other) { sum += shared[other * BM * BN + place]; });
    const int m = top + place / BN, n = left + place % BN;
    if (m < M) Output{OUTPUT_ARGUMENTS}.write<1>(&sum, N - n, [&](int) { return Place{{m, n}}; });
  }
}
