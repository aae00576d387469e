// Products on Hopper's tensor cores: 16-bit floats as they are, or float32 split into PARTS of them. Sums are float32.
//
// Blocks stay resident and take BM x BN tiles in turn. In each, one thread streams 64-deep tiles of A and B through a
// ring of stages with bulk tensor copies, and BM / 64 warpgroups multiply 64 rows each. The copies run ahead into the
// next tile during the epilogue, whose stores drain during the next tile's multiplies.
//
//   BM, BN      the block's tile: 64 or 128, by 64, 128, 192 or 256
//   STAGES      tiles in the ring
//   CLUSTER     blocks, one above the other, that each fetch a share of B for all of them
//   SPLIT       or else blocks that share one tile's sum. They take no other tile
//   SLOTS       boxes of 16 x 128 bytes through which each warp's results leave. 0: straight from registers
//   A_K_MAJOR   A's contiguous axis is k. Likewise for B
//   A_EARLY     A is a weight, so its copies need not wait for the launch before. Likewise for B
//   PARTS       1: as they are. 2: scaled float16, in three products. 3: bfloat16, in six products
//   BFLOAT      what is multiplied is bfloat16, and not float16
//   PROMOTE     add each 64 terms to the sum outside the tensor core, whose own additions round toward zero
#include "wgmma_results.cuh"

constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP, TOGETHER = CLUSTER * SPLIT;
constexpr int A_BYTES = BM / BOX * BOX_BYTES, B_BYTES = BN / BOX * BOX_BYTES, STAGE_BYTES = PARTS * (A_BYTES + B_BYTES);
constexpr int TILES = BATCHES * ceil_div(M, CLUSTER * BM) * ceil_div(N, BN);
// Three warpgroups get 168 registers a thread, unless the one that copies gives its own away.
constexpr bool TRADES_REGISTERS = CONSUMERS == 2 && SUMS * (1 + PROMOTE) >= 128;

struct Shared {
  char stages[STAGES][STAGE_BYTES];
  Staging staging;
  Barrier full[STAGES], empty[STAGES];
};
static_assert(sizeof(Shared) <= SHARED_BYTES && BN / BOX % CLUSTER == 0 && (CLUSTER == 1 || SPLIT == 1));

struct Cursor {
  int stage = 0, parity = 0;
  INLINE void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

struct Steps { int first, count; };

INLINE Steps share_of_sum() {
  const int rank = blockIdx.x % SPLIT;
  return {rank * DEPTH / SPLIT, DEPTH % SPLIT ? (rank + 1) * DEPTH / SPLIT - rank * DEPTH / SPLIT : DEPTH / SPLIT};
}

INLINE Corner corner_at(unsigned tile) {
  Corner corner = corner_of<CLUSTER * BM, BN>(tile);
  corner.m += blockIdx.x % CLUSTER * BM;
  return corner;
}

// Calls `visit(corner)` for each of this block's tiles.
template <class Visit> INLINE void for_tiles(Visit visit) {
  if constexpr (SPLIT > 1) return visit(corner_at(blockIdx.x / SPLIT));
#pragma unroll 1
  for (unsigned tile = blockIdx.x / CLUSTER; tile < TILES; tile += gridDim.x / CLUSTER) visit(corner_at(tile));
}

// Calls `visit(map, box, its place in a stage, whether the cluster shares it)` for this block's boxes of one step.
template <class Visit>
INLINE void for_boxes(bool of_a, const TensorMap& a, bool of_b, const TensorMap& b, Corner corner, int step, Visit visit) {
  constexpr int SHARE = BN / BOX / CLUSTER;
#pragma unroll
  for (int i = 0; of_a && i < PARTS * CONSUMERS; i++)
    visit(a, a_box(corner.batch, corner.m + i % CONSUMERS * BOX, step, i / CONSUMERS), i * BOX_BYTES, false);
#pragma unroll
  for (int i = 0; of_b && i < PARTS * SHARE; i++) {
    const int part = i / SHARE, box = blockIdx.x % CLUSTER * SHARE + i % SHARE;
    visit(b, b_box(corner.batch, corner.n + box * BOX, step, part), PARTS * A_BYTES + part * B_BYTES + box * BOX_BYTES, true);
  }
}

INLINE void produce(Shared& shared, const TensorMap& a, const TensorMap& b) {
  const Steps steps = share_of_sum();
  const auto copy = [&](bool of_a, bool of_b, bool opens, Corner corner, int step, int stage) {
    if (opens) shared.full[stage].arrive_expecting(PARTS * (CONSUMERS * A_BOX_BYTES + B_BYTES));
    for_boxes(of_a, a, of_b, b, corner, steps.first + step, [&](const TensorMap& map, Box box, int at, bool is_shared) {
      const unsigned to = shared_address(shared.stages[stage]) + at;
      if (is_shared) load_box<CLUSTER>(to, map, shared.full[stage], box);
      else load_box<1>(to, map, shared.full[stage], box);
    });
  };
  // The first tile's weights go to the ring as far as it reaches, and the rest to L2.
  const Corner first = corner_at(blockIdx.x / TOGETHER);
  int begun = A_EARLY || B_EARLY ? least(STAGES, steps.count) : 0;
  prefetch_map(a), prefetch_map(b);
#pragma unroll 1
  for (int step = 0; step < begun; step++) copy(A_EARLY, B_EARLY, true, first, step, step);
#pragma unroll 1
  for (int step = begun; step < least(steps.count, PREFETCHED_STEPS); step++)
    for_boxes(A_EARLY, a, B_EARLY, b, first, steps.first + step,
              [](const TensorMap& map, Box box, int, bool) { prefetch_box(map, box); });
  await_inputs();

  Cursor cursor;
  for_tiles([&](Corner corner) {
#pragma unroll 1
    for (int step = 0; step < begun; step++, cursor.advance()) copy(!A_EARLY, !B_EARLY, false, corner, step, step);
#pragma unroll 1
    for (int step = begun; step < steps.count; step++, cursor.advance()) {
      shared.empty[cursor.stage].wait(cursor.parity ^ 1);
      copy(true, true, true, corner, step, cursor.stage);
    }
    begun = 0;
  });
  // The block must outlive the last arrivals from the rest of its cluster.
  for (int i = 0; CLUSTER > 1 && i < STAGES; i++, cursor.advance()) shared.empty[cursor.stage].wait(cursor.parity ^ 1);
}

// Starts the products of one stage. The smallest go first, while the sum is still small enough to hold their digits.
INLINE void multiply_stage(f32 (&sums)[SUMS], unsigned stage, int consumer, bool keep) {
  begin_multiplies();
#pragma unroll
  for (int order = PARTS - 1; order >= 0; order--) {
#pragma unroll
    for (int a_part = 0; a_part <= order; a_part++) {
      const unsigned a = stage + a_part * A_BYTES + consumer * BOX_BYTES;
      const unsigned b = stage + PARTS * A_BYTES + (order - a_part) * B_BYTES;
#pragma unroll
      for (int k = 0; k < BOX; k += 16, keep = true)
        multiply_async<A_K_MAJOR, B_K_MAJOR>(sums, describe<A_K_MAJOR>(a, k), describe<B_K_MAJOR>(b, k), keep);
    }
  }
  commit_multiplies();
}

// Each warp tells every block that writes to this stage that it has finished with it.
INLINE void release(Shared& shared, int stage) {
  const int lane = threadIdx.x % WARP;
  if (lane >= CLUSTER) return;
  if constexpr (CLUSTER == 1) shared.empty[stage].arrive();
  else shared.empty[stage].arrive_in_block(lane);
}

INLINE void multiply_tile(f32 (&sums)[SUMS], Shared& shared, Cursor& cursor, int consumer) {
  int previous = 0;
  if constexpr (PROMOTE) clear(sums);
#pragma unroll 1
  for (int step = 0; step < share_of_sum().count; step++, cursor.advance()) {
    const unsigned stage = shared_address(shared.stages[cursor.stage]);
    shared.full[cursor.stage].wait(cursor.parity);
    if constexpr (PROMOTE) {
      f32 fresh[SUMS];
      multiply_stage(fresh, stage, consumer, false);
      await_multiplies<0>();
      pin(fresh);
      release(shared, cursor.stage);
#pragma unroll
      for (int i = 0; i < SUMS; i++) sums[i] += fresh[i];
    } else {
      multiply_stage(sums, stage, consumer, step > 0);
      await_multiplies<1>();
      if (step > 0) release(shared, previous);
      previous = cursor.stage;
    }
  }
  if constexpr (!PROMOTE) {
    await_multiplies<0>();
    pin(sums);
    release(shared, previous);
  }
}

#if SLOTS
#define OUT_MAP_PARAMETER , const __grid_constant__ TensorMap out_map
#define OUT_MAP , out_map
#else
#define OUT_MAP_PARAMETER
#define OUT_MAP
#endif
#if CONVOLUTION
#define SHIFTS_PARAMETER
#endif

extern "C" __global__ void __launch_bounds__(THREADS, 1)
#if CLUSTER * SPLIT > 1
__cluster_dims__(TOGETHER, 1, 1)
#endif
wgmma(OUTPUT_PARAMETERS, const __grid_constant__ TensorMap a,
      const __grid_constant__ TensorMap b OUT_MAP_PARAMETER SHIFTS_PARAMETER) {
  extern __shared__ __align__(1024) char memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  // The shuffle shows the compiler that the value is uniform, which keeps the descriptors in uniform registers.
  const int group = __shfl_sync(~0u, threadIdx.x / WARPGROUP, 0);

  if (threadIdx.x == 0) {
    for (int stage = 0; stage < STAGES; stage++) {
      shared.full[stage].init(1);
      shared.empty[stage].init(CLUSTER * BM / SLOT_ROWS);
    }
    publish_shared();
  }
  if constexpr (TOGETHER > 1) cluster_sync();
  else __syncthreads();

  if (group == CONSUMERS) {
    if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == CONSUMERS * WARPGROUP) produce(shared, a, b);
    __syncwarp();
    if constexpr (SPLIT > 1) await_inputs(), cluster_meet();
  } else {
    if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    PREFETCHES
#if SLOTS
    if (threadIdx.x == 0) prefetch_map(out_map);
#endif
    await_inputs();
    const Output output{OUTPUT_ARGUMENTS};
    Cursor cursor;
    int slot = 0;
    for_tiles([&](Corner corner) {
      f32 sums[SUMS];
      multiply_tile(sums, shared, cursor, group);
#if SCALED
      unscale(sums, shifts, corner);
#endif
      write_tile(sums, shared.staging, output, corner, slot OUT_MAP);
    });
    if constexpr (SLOTS > 0) await_stores<0>();
  }
}
