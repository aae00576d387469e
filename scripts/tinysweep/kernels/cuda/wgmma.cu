// Matmul on Hopper's tensor cores: 16-bit floats as they are, or float32 split into PARTS of them. Sums are float32.
//
// Blocks stay resident and take BM x BN tiles in turn. In each, one thread streams 64-deep tiles of A and B through a
// ring of stages with bulk tensor copies, and BM / 64 warpgroups multiply 64 rows each. The copies run ahead into the
// next tile during the epilogue, whose stores drain during the next tile's multiplies.
//
//   BM, BN      the block's tile: 64 or 128, by 64, 128, 192 or 256
//   STAGES      tiles in the ring
//   CLUSTER     blocks, one above the other, that each fetch a share of B for all of them
//   SLOTS       boxes of 16 x 128 bytes through which each warp's results leave. 0: straight from registers
//   A_K_MAJOR   A's contiguous axis is k. Likewise for B
//   PARTS       1: as they are. 2: scaled float16, in three products. 3: bfloat16, in six products
//   BFLOAT      what is multiplied is bfloat16, and not float16
//   PROMOTE     add each 64 terms to the sum outside the tensor core, whose own additions round toward zero
#include "hopper.cuh"
#include "pack.cuh"

constexpr int WARPGROUP = 128, CONSUMERS = BM / BOX, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int A_BYTES = BM / BOX * BOX_BYTES, B_BYTES = BN / BOX * BOX_BYTES, STAGE_BYTES = PARTS * (A_BYTES + B_BYTES);
constexpr int SLOT_ROWS = 16, SLOT_BYTES = SLOT_ROWS * LINE_BYTES, SLOT_COLUMNS = LINE_BYTES / sizeof(OUT_TYPE);
constexpr int TILES = BATCHES * ceil_div(M, CLUSTER * BM) * ceil_div(N, BN), DEPTH = ceil_div(K, BOX);
constexpr int SUMS = BN / 2;  // per thread
// Three warpgroups get 168 registers a thread, unless the one that copies gives its own away.
constexpr bool TRADES_REGISTERS = CONSUMERS == 2 && SUMS * (1 + PROMOTE) >= 128;

struct Shared {
  char stages[STAGES][STAGE_BYTES];
  char slots[SLOTS ? BM / SLOT_ROWS * SLOTS * SLOT_BYTES : 16];
  Barrier full[STAGES], empty[STAGES];
};
static_assert(sizeof(Shared) <= SHARED_BYTES && BN / BOX % CLUSTER == 0);

struct Cursor {
  int stage = 0, parity = 0;
  INLINE void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

// Calls `visit(corner)` for each of this block's tiles.
template <class Visit> INLINE void for_tiles(Visit visit) {
#pragma unroll 1
  for (unsigned tile = blockIdx.x / CLUSTER; tile < TILES; tile += gridDim.x / CLUSTER) {
    Corner corner = corner_of<CLUSTER * BM, BN>(tile);
    corner.m += blockIdx.x % CLUSTER * BM;
    visit(corner);
  }
}

// This block's share of the ROWS x 64 tile at (top, k), for each of BLOCKS blocks.
template <class Layout, bool K_MAJOR, int ROWS, int BLOCKS>
INLINE void load_tile(unsigned to, const TensorMap& map, Barrier& full, int batch, int top, int k) {
  constexpr int BOXES = ROWS / BOX, SHARE = BOXES / BLOCKS;
#pragma unroll
  for (int i = 0; i < PARTS * SHARE; i++) {
    const int part = i / SHARE, box = blockIdx.x % BLOCKS * SHARE + i % SHARE, row = top + box * BOX;
    load_box<BLOCKS>(to + (part * BOXES + box) * BOX_BYTES, map, full, K_MAJOR ? k : row, K_MAJOR ? row : k,
                     Layout::q_of(batch), part * Layout::COUNT_P + Layout::p_of(batch));
  }
}

INLINE void produce(Shared& shared, const TensorMap& a, const TensorMap& b) {
  Cursor cursor;
  for_tiles([&](Corner corner) {
#pragma unroll 1
    for (int k = 0; k < K; k += BOX, cursor.advance()) {
      const unsigned stage = shared_address(shared.stages[cursor.stage]);
      Barrier& full = shared.full[cursor.stage];
      shared.empty[cursor.stage].wait(cursor.parity ^ 1);
      full.arrive_expecting(STAGE_BYTES);
      load_tile<PackerA, A_K_MAJOR, BM, 1>(stage, a, full, corner.batch, corner.m, k);
      load_tile<PackerB, B_K_MAJOR, BN, CLUSTER>(stage + PARTS * A_BYTES, b, full, corner.batch, corner.n, k);
    }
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
  for (int step = 0; step < DEPTH; step++, cursor.advance()) {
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

// A warp holds 16 rows. In each 8 columns, a thread has two neighbours of row `lane / 4` and of the row 8 below.
INLINE void write_tile(const f32 (&sums)[SUMS], Shared& shared, const Output& output, const TensorMap* out_map,
                       const int* shifts, Corner corner, int warp, int& slot) {
  const int lane = threadIdx.x % WARP, top = corner.m + warp * SLOT_ROWS;
#pragma unroll
  for (int left = 0; left < BN; left += SLOT_COLUMNS) {
    char* box = shared.slots + (warp * SLOTS + slot) * SLOT_BYTES;
    if constexpr (SLOTS > 0) {
      if (lane == 0) await_stores<most(SLOTS - 1, 0)>();
      __syncwarp();
    }
#pragma unroll
    for (int i = 0; i < SLOT_COLUMNS / 2; i += 2) {
      const int row = i % 4 * 4 + lane / 4, column = i / 4 * 8 + lane % 4 * 2;
      const int m = top + row, n = corner.n + left + column;
      f32 pair[2];
#pragma unroll
      for (int e = 0; e < 2; e++) {
        // What lies past the edge is never stored, but must not read past the edge either.
        const int near_m = M % (CLUSTER * BM) ? least(m, M - 1) : m, near_n = N % BN ? least(n + e, N - 1) : n + e;
        pair[e] = sums[left / 2 + i + e];
        if constexpr (SCALED)
          pair[e] = ldexpf(pair[e], -shifts[PackerA::matrix_of(corner.batch) * M + near_m] -
                                        shifts[B_SHIFTS + PackerB::matrix_of(corner.batch) * N + near_n]);
        if constexpr (SLOTS > 0) pair[e] = output.epilogue(pair[e], place_of(corner.batch, near_m, near_n));
      }
      const int swizzled = row * LINE_BYTES + (column * sizeof(OUT_TYPE) ^ row % 8 * 16);
      if constexpr (SLOTS > 0) store<2>(reinterpret_cast<OUT_TYPE*>(box + swizzled), pair);
      else if (within<M, CLUSTER * BM>(m)) write_sums<2>(output, corner.batch, m, n, pair);
    }
    if constexpr (SLOTS > 0) {
      publish_shared();
      __syncwarp();
      if (lane == 0)
        store_box(*out_map, shared_address(box), corner.n + left, top, corner.batch % BATCH_Q, corner.batch / BATCH_Q);
      if (++slot == SLOTS) slot = 0;
    }
  }
}

#if SLOTS
#define OUT_MAP_PARAMETER , const __grid_constant__ TensorMap out_map
#define OUT_MAP &out_map
#else
#define OUT_MAP_PARAMETER
#define OUT_MAP nullptr
#endif

extern "C" __global__ void __launch_bounds__(THREADS, 1)
#if CLUSTER > 1
__cluster_dims__(CLUSTER, 1, 1)
#endif
wgmma(OUTPUT_PARAMETERS, const __grid_constant__ TensorMap a,
      const __grid_constant__ TensorMap b OUT_MAP_PARAMETER SHIFTS_PARAMETER) {
  extern __shared__ __align__(1024) char memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  // The shuffle shows the compiler that the value is uniform, which keeps the descriptors in uniform registers.
  const int warp = __shfl_sync(~0u, threadIdx.x / WARP, 0), group = warp / (WARPGROUP / WARP);

  if (threadIdx.x == 0) {
    for (int stage = 0; stage < STAGES; stage++) {
      shared.full[stage].init(1);
      shared.empty[stage].init(CLUSTER * BM / SLOT_ROWS);
    }
    publish_shared();
  }
  if constexpr (CLUSTER > 1) cluster_sync();
  else __syncthreads();
  await_inputs();

  if (group == CONSUMERS) {
    if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == CONSUMERS * WARPGROUP) produce(shared, a, b);
  } else {
    if constexpr (TRADES_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    const Output output{OUTPUT_ARGUMENTS};
    Cursor cursor;
    int slot = 0;
    for_tiles([&](Corner corner) {
      f32 sums[SUMS];
      multiply_tile(sums, shared, cursor, group);
      write_tile(sums, shared, output, OUT_MAP, shifts, corner, warp, slot);
    });
    if constexpr (SLOTS > 0) await_stores<0>();
  }
}
