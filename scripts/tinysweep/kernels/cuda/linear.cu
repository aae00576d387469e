// A few rows of activations times weights that stay narrow. The first weights are on their way before the wait, so
// they overlap the launch before this one.
//
// A block computes BN results for each of BM rows. Its warps share the depth, and their sums meet in shared memory.
//
//   K_LANES   lanes of a warp that take neighbouring chunks of one row of weights
//   COLUMNS   rows of weights for each thread, which share its loads of activations
//   UNROLL    chunks of each that a thread holds at once
//   STAGED    the one row of activations goes to shared memory at once. Otherwise each load of them waits for L2 in turn
//   X_WIDTH   activations in one load
#include "chunks.cuh"
#include "output.cuh"

constexpr int WARPS = THREADS / WARP, BN = WARP / K_LANES * COLUMNS, STRIDE = WARPS * K_LANES;
constexpr int ROUNDS = ceil_div(CHUNKS, UNROLL * STRIDE), ROW_TILES = ceil_div(M, BM);
// Neighbouring lanes read neighbouring weights: along a row where they are read in place, and else across rows.
constexpr int N_LANES = WARP / K_LANES, K_APART = IS_FLOAT ? 1 : N_LANES, N_APART = IS_FLOAT ? K_LANES : 1;
constexpr int PITCH = CHUNK + 4, STAGED_WORDS = STAGED * CHUNKS * PITCH;
static_assert(sizeof(f32[STAGED_WORDS + WARPS * BM * BN]) == SHARED_BYTES && (BM == 1 || !STAGED));

INLINE void load_four(f32* values, const X_TYPE* x, int row, int k) {
  const X_TYPE* from = x + X_OFFSET + row * X_M + k * X_K;
  unrolled<4 / X_WIDTH>([&](int i) { unpack(values + i * X_WIDTH, load<X_WIDTH>(from + i * X_WIDTH * X_K)); });
}

extern "C" __global__ void __launch_bounds__(THREADS)
linear(OUTPUT_PARAMETERS, const Weights* __restrict__ weights, const X_TYPE* __restrict__ x) {
  extern __shared__ __align__(16) f32 staged[];
  f32* const shared = staged + STAGED_WORDS;
  const int top = blockIdx.x % ROW_TILES * BM, left = blockIdx.x / ROW_TILES * BN;
  const int warp = threadIdx.x / WARP, column = threadIdx.x / N_APART % N_LANES, lane = threadIdx.x / K_APART % K_LANES;
  const int first = warp * K_LANES + lane;

  // What lies past an edge repeats the last chunk, column or row, and is never used.
  Chunk held[UNROLL][COLUMNS];
  const auto chunk_of = [&](int round, int turn) { return (round * UNROLL + turn) * STRIDE + first; };
  const auto fetch = [&](int round, int turn) {
    unrolled<COLUMNS>([&](int c) {
      held[turn][c].fetch(weights, clamped<N, BN>(left + column + c * N_LANES), clamped<CHUNKS, UNROLL * STRIDE>(chunk_of(round, turn)));
    });
  };
  unrolled<UNROLL>([&](int turn) { fetch(0, turn); });
  f32 sums[BM][COLUMNS];
  clear(sums);
  await_inputs();
  if (threadIdx.x < BN && left + threadIdx.x < N) Output{OUTPUT_ARGUMENTS}.fetch_ahead(Place{{top, left + (int)threadIdx.x}});
  if constexpr (STAGED) {
#pragma unroll 8
    for (int turn = 0; turn < ceil_div(K, 4 * THREADS); turn++)
      if (const unsigned k = 4 * (turn * THREADS + threadIdx.x); within<K, 4 * THREADS>(k)) {
        f32 values[4];
        load_four(values, x, top, k);
        store<4>(staged + k / CHUNK * PITCH + k % CHUNK, values);
      }
    __syncthreads();
  }

#pragma unroll 1
  for (int round = 0; round < ROUNDS; round++)
    unrolled<UNROLL>([&](int turn) {
      if (const int chunk = chunk_of(round, turn); within<CHUNKS, UNROLL * STRIDE>(chunk))
        unrolled<CHUNK / 4>([&](int step) {
          f32 four[COLUMNS][4], values[4];
          unrolled<COLUMNS>([&](int c) { held[turn][c].unpack(four[c], step); });
          unrolled<BM>([&](int m) {
            if constexpr (STAGED) unpack(values, load<4>(staged + chunk * PITCH + 4 * step));
            else load_four(values, x, least(top + m, M - 1), chunk * CHUNK + 4 * step);
            unrolled<4 * COLUMNS>([&](int i) { sums[m][i / 4] = fmaf(values[i % 4], four[i / 4][i % 4], sums[m][i / 4]); });
          });
        });
      if (round + 1 < ROUNDS) fetch(round + 1, turn);
    });

  unrolled<BM * COLUMNS>([&](int i) {
    f32 sum = sums[i / COLUMNS][i % COLUMNS];
#pragma unroll
    for (int away = 1; away < K_LANES; away *= 2) sum += __shfl_xor_sync(~0u, sum, away * K_APART);
    if (lane == 0) shared[(warp * BM + i / COLUMNS) * BN + column + i % COLUMNS * N_LANES] = sum;
  });
  __syncthreads();
  for (int place = threadIdx.x; place < BM * BN; place += THREADS) {
    f32 sum = 0.0f;
    unrolled<WARPS>([&](int other) { sum += shared[other * BM * BN + place]; });
    const int m = top + place / BN, n = left + place % BN;
    if (m < M) Output{OUTPUT_ARGUMENTS}.write<1>(&sum, N - n, [&](int) { return Place{{m, n}}; });
  }
}
