// Adds up the partial sums of a BM x BN tile whose K was shared out. The order is fixed, so results repeat exactly.
//
//   SLICES    partial tiles within one block, left in shared memory as [SLICES][BM][PARTIAL_PITCH]
//   SPLIT     blocks that share the tile; they are neighbours in the grid
//   CLUSTER   1: those blocks are a cluster, and read each other's sums. 0: the sums go through scratch to `combine`
//   CHUNK     neighbouring sums that one thread adds up and stores
#include "cluster.cuh"
#include "product.cuh"

// SPLIT_KERNEL takes the launch bounds.
#ifdef SIBLING
#define SPLIT_KERNEL(...) INLINE void
#elif CLUSTER
#define SPLIT_KERNEL(...) extern "C" __global__ void __cluster_dims__(SPLIT, 1, 1) __launch_bounds__(__VA_ARGS__)
#else
#define SPLIT_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#endif

#if SPLIT > 1 && !CLUSTER
#define SCRATCH_PARAMETER , f32* __restrict__ scratch
#else
#define SCRATCH_PARAMETER
constexpr f32* scratch = nullptr;
#endif

constexpr int PASSES_AT_ONCE = 16 / CHUNK;
static_assert(N % CHUNK == 0 && BN % CHUNK == 0);

INLINE int scratch_offset(int part, int batch, int m, int n) {
  return ((part * BATCHES + batch) * M + m) * N + n;
}

template <int TERMS, class Address> INLINE void add_chunks(f32* sums, Address address_of) {
  unpack(sums, load<CHUNK>(address_of(0)));
#pragma unroll 32
  for (int term = 1; term < TERMS; term++) {
    const auto chunk = load<CHUNK>(address_of(term));
#pragma unroll
    for (int i = 0; i < CHUNK; i++) sums[i] += chunk[i];
  }
}

// Calls `visit(m, n)` for this thread's chunks in one of SHARES shares of the tile.
template <int SHARES, class Visit> INLINE void for_chunks(int share, Visit visit) {
  constexpr int CHUNKS = BM * BN / CHUNK, COUNT = ceil_div(CHUNKS, SHARES);
#pragma unroll PASSES_AT_ONCE
  for (int pass = 0; pass < ceil_div(COUNT, THREADS); pass++) {
    const unsigned index = pass * THREADS + threadIdx.x, chunk = share * COUNT + index;
    if (within<COUNT, THREADS>(index) && within<CHUNKS, SHARES>(chunk))
      visit(chunk / (BN / CHUNK), chunk % (BN / CHUNK) * CHUNK);
  }
}

// Every thread calls this once it has written its partial sums.
INLINE void reduce_tile(f32* partial, const Output& output, f32* spill, Corner corner, int part) {
  if constexpr (SLICES > 1 || !CLUSTER) {
    __syncthreads();
    for_chunks<1>(0, [&](int m, int n) {
      f32 sums[CHUNK];
      add_chunks<SLICES>(sums, [&](int slice) { return partial + (slice * BM + m) * PARTIAL_PITCH + n; });
      if constexpr (SPLIT == 1) write_sums<CHUNK>(output, corner.batch, corner.m + m, corner.n + n, sums);
      else if constexpr (CLUSTER) store<CHUNK>(partial + m * PARTIAL_PITCH + n, sums);
      else if (corner.m + m < M && corner.n + n < N)
        store<CHUNK>(spill + scratch_offset(part, corner.batch, corner.m + m, corner.n + n), sums);
    });
  }
#if CLUSTER
  cluster_sync();
  for_chunks<SPLIT>(part, [&](int m, int n) {
    f32 sums[CHUNK];
    add_chunks<SPLIT>(sums, [&](int rank) { return in_block(partial + m * PARTIAL_PITCH + n, rank); });
    write_sums<CHUNK>(output, corner.batch, corner.m + m, corner.n + n, sums);
  });
  cluster_meet();  // a block's shared memory goes when it ends
#endif
}

#if SPLIT > 1 && !CLUSTER
extern "C" __global__ void __launch_bounds__(COMBINE_THREADS, 1)
combine(OUTPUT_PARAMETERS, const f32* __restrict__ parts) {
  const unsigned first = (blockIdx.x * COMBINE_THREADS + threadIdx.x) * CHUNK;
  const int batch = first / (M * N), m = first / N % M, n = first % N;
  await_inputs();
  if (batch >= BATCHES) return;
  f32 sums[CHUNK];
  add_chunks<SPLIT>(sums, [&](int part) { return parts + scratch_offset(part, batch, m, n); });
  write_sums<CHUNK>(Output{OUTPUT_ARGUMENTS}, batch, m, n, sums);
}
#endif
