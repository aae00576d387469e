// One vector, or a few (BM = M), times a matrix. The matrix is read once, straight into registers.
//
// A block computes BN results per vector. Its threads form a grid of K_THREADS by BN / COLUMNS, laid so that
// neighbours read neighbouring memory. Their sums meet by shuffles, then as reduce.cuh describes.
//
//   ALONG_K     the matrix is read along k. 0: along n
//   B_WIDTH     elements of the matrix per load
//   A_WIDTH     elements of a vector per load
//   COLUMNS     results per thread; B_WIDTH when reading along n
//   K_THREADS   threads that share one sum
//   UNROLL      steps whose loads are in flight together
//   RESIDENT    blocks that should fit one multiprocessor; spare registers let loads start early
#include "reduce.cuh"

constexpr int N_THREADS = BN / COLUMNS;
constexpr int DEPTH = ALONG_K ? B_WIDTH : 1;  // terms of one sum that a thread takes per step
constexpr int LOADS = ALONG_K ? COLUMNS : 1;
constexpr int STRIDE = K_THREADS * DEPTH;
constexpr int ROUNDS = ceil_div(K, SPLIT * UNROLL * STRIDE);
constexpr int K_LANES = K_THREADS / SLICES;  // threads of one warp that share a sum
static_assert(THREADS == N_THREADS * K_THREADS && BM == M);

SPLIT_KERNEL(THREADS, RESIDENT)
matvec(OUTPUT_PARAMETERS, const A_TYPE* __restrict__ a, const B_TYPE* __restrict__ b SCRATCH_PARAMETER) {
  extern __shared__ __align__(16) f32 shared[];
  const Corner corner = corner_of<BM, BN>(blockIdx.x / SPLIT);
  const int part = blockIdx.x % SPLIT;
  const int k_thread = ALONG_K ? threadIdx.x % K_THREADS : threadIdx.x / N_THREADS;
  const int column = (ALONG_K ? threadIdx.x / K_THREADS : threadIdx.x % N_THREADS) * COLUMNS;

  PREFETCHES
  // Columns past the edge repeat the last one: their sums are never stored.
  const B_TYPE* columns[LOADS];
#pragma unroll
  for (int i = 0; i < LOADS; i++) {
    const int n = corner.n + column + i;
    columns[i] = b + SourceB::row(corner.batch, N % BN == 0 ? n : least(n, N - COLUMNS / LOADS)).offset;
  }
  a += SourceA::row(corner.batch, 0).offset;

  f32 sums[M][COLUMNS];
  clear(sums);
  await_inputs();
#pragma unroll 1
  for (int round = 0; round < ROUNDS; round++) {
    Vector<B_TYPE, B_WIDTH> matrix[UNROLL][LOADS];
    Vector<A_TYPE, A_WIDTH> vectors[UNROLL][M][DEPTH / A_WIDTH];
    const int k = (part * ROUNDS + round) * UNROLL * STRIDE + k_thread * DEPTH;
#pragma unroll
    for (int step = 0; step < UNROLL; step++) {
      const int ahead = step * STRIDE;
      const bool valid = within<K, SPLIT * UNROLL * STRIDE>(k + ahead);
#pragma unroll
      for (int i = 0; i < LOADS; i++) matrix[step][i] = load<B_WIDTH>(columns[i] + k * B_K + ahead * B_K, valid);
#pragma unroll
      for (int m = 0; m < M; m++) {
#pragma unroll
        for (int d = 0; d < DEPTH; d += A_WIDTH)
          vectors[step][m][d / A_WIDTH] = load<A_WIDTH>(a + k * A_K + (m * A_M + (ahead + d) * A_K), valid);
      }
    }
#pragma unroll
    for (int term = 0; term < UNROLL * DEPTH; term++) {
      const int step = term / DEPTH, d = term % DEPTH;
#pragma unroll
      for (int i = 0; i < M * COLUMNS; i++) {
        const int m = i / COLUMNS, c = i % COLUMNS;
        const f32 weight = ALONG_K ? matrix[step][c][d] : matrix[step][0][c];
        sums[m][c] = fmaf(vectors[step][m][d / A_WIDTH][d % A_WIDTH], weight, sums[m][c]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < M * COLUMNS; i++) {
    const int m = i / COLUMNS, c = i % COLUMNS;
#pragma unroll
    for (int distance = K_LANES / 2; distance > 0; distance /= 2)
      sums[m][c] += __shfl_xor_sync(~0u, sums[m][c], distance * (ALONG_K ? 1 : N_THREADS));
    if (k_thread % K_LANES == 0) shared[(k_thread / K_LANES * BM + m) * PARTIAL_PITCH + column + c] = sums[m][c];
  }
  reduce_tile(shared, Output{OUTPUT_ARGUMENTS}, scratch, corner, part);
}
