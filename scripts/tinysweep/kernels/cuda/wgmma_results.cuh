// How wgmma.cu's sums leave: straight from the registers, in bulk copies, or added up with those of other blocks.
//
// A warp holds 16 rows. In each 8 columns, a thread has four sums: two neighbours of row `lane / 4` and of the row 8 below.
#include "wgmma_boxes.cuh"

constexpr int CONSUMERS = BM / BOX, SUMS = BN / 2;  // per thread
constexpr int SLOT_ROWS = 16, SLOT_BYTES = SLOT_ROWS * LINE_BYTES, SLOT_COLUMNS = LINE_BYTES / sizeof(OUT_TYPE);
constexpr int OWN_GROUPS = ceil_div(BN / 8, SPLIT);  // of 8 columns, that each block of a split sum finishes

#if SPLIT > 1
using Staging = Vector<f32, 4>[SPLIT][OWN_GROUPS][CONSUMERS * WARPGROUP];
#else
using Staging = char[SLOTS ? BM / SLOT_ROWS * SLOTS * SLOT_BYTES : 16];
#endif

INLINE int row_of(int half) { return threadIdx.x / WARP * SLOT_ROWS + threadIdx.x % WARP / 4 + half * 8; }
INLINE int column_of(int group) { return group * 8 + threadIdx.x % 4 * 2; }

INLINE void write_group(const f32* four, const Output& output, Corner corner, int group) {
  unrolled<2>([&](int half) {
    const int m = corner.m + row_of(half);
    if (is_row(m)) write_sums<2>(output, corner.batch, m, corner.n + column_of(group), four + 2 * half);
  });
}

#if SCALED
// Undoes the powers of two that `pack` applied.
INLINE void unscale(f32 (&sums)[SUMS], const int* shifts, Corner corner) {
#pragma unroll
  for (int i = 0; i < SUMS; i++) {
    const int m = least(corner.m + row_of(i / 2 % 2), M - 1), n = least(corner.n + column_of(i / 4) + i % 2, N - 1);
    sums[i] = ldexpf(sums[i], -shifts[PackerA::matrix_of(corner.batch) * M + m] -
                                  shifts[B_SHIFTS + PackerB::matrix_of(corner.batch) * N + n]);
  }
}
#endif

#if SPLIT > 1
// Each block sends each group to its owner, which adds them in a fixed order. The copying warpgroup joins the wait.
INLINE void write_tile(const f32 (&sums)[SUMS], Staging& staging, const Output& output, Corner corner, int&) {
  const int rank = blockIdx.x % SPLIT;
#pragma unroll
  for (int group = 0; group < BN / 8; group++)
    store<4>(in_block(staging[rank][group % OWN_GROUPS][threadIdx.x].lanes, group / OWN_GROUPS), sums + 4 * group);
  cluster_sync();
#pragma unroll
  for (int own = 0; own < OWN_GROUPS; own++) {
    f32 four[4];
    clear(four);
    unrolled<4 * SPLIT>([&](int i) { four[i % 4] += staging[i / 4][own][threadIdx.x][i % 4]; });
    if (within<BN / 8, OWN_GROUPS * SPLIT>(rank * OWN_GROUPS + own)) write_group(four, output, corner, rank * OWN_GROUPS + own);
  }
}
#elif SLOTS
INLINE void write_tile(const f32 (&sums)[SUMS], Staging& staging, const Output& output, Corner corner, int& slot,
                       const TensorMap& out_map) {
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
#pragma unroll
  for (int left = 0; left < BN; left += SLOT_COLUMNS) {
    f32 results[SLOT_COLUMNS / 2];
#pragma unroll
    for (int i = 0; i < SLOT_COLUMNS / 2; i += 2) {
      // What lies past the edge is never stored, but must not read past the edge either.
      const int m = corner.m + row_of(i / 2 % 2), n = corner.n + left + column_of(i / 4);
      const int near_m = M % (CLUSTER * BM) ? least(m, M - 1) : m, near_n = N % BN ? least(n, N - 2) : n;
      output.finish<2>(results + i, sums + left / 2 + i, [&](int e) { return place_of(corner.batch, near_m, near_n + e); });
    }
    char* box = staging + (warp * SLOTS + slot) * SLOT_BYTES;
    if (lane == 0) await_stores<SLOTS - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < SLOT_COLUMNS / 2; i += 2) {
      const int row = row_of(i / 2 % 2) % SLOT_ROWS, along = column_of(i / 4) * sizeof(OUT_TYPE);
      store<2>(reinterpret_cast<OUT_TYPE*>(box + row * LINE_BYTES + (along ^ row % 8 * 16)), results + i);
    }
    publish_shared();
    __syncwarp();
    const Box place{corner.n + left, corner.m + warp * SLOT_ROWS, corner.batch % BATCH_Q, corner.batch / BATCH_Q};
    if (lane == 0) store_box(out_map, shared_address(box), place);
    if (++slot == SLOTS) slot = 0;
  }
}
#else
INLINE void write_tile(const f32 (&sums)[SUMS], Staging&, const Output& output, Corner corner, int&) {
#pragma unroll
  for (int group = 0; group < BN / 8; group++) write_group(sums + 4 * group, output, corner, group);
}
#endif
