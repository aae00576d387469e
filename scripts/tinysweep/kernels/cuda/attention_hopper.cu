// Attention in float16 or bfloat16 on Hopper, where one thread feeds BM / 64 warpgroups with bulk tensor copies.
//
// Blocks stay resident, so the next tile's copies overlap this one's end.
//
//   STAGES      tiles of keys in their ring, and of values in theirs
//   QUERY_AXES  the two places in a `Place` that its tensor map's batch axes follow. Likewise for KEY and VALUE
//   REGISTERS   of a thread that multiplies. The warpgroup that copies gives its own away
#include "attention_warp.cuh"

constexpr int CONSUMERS = BM / BOX, THREADS = (CONSUMERS + 1) * WARPGROUP, BLOCKS = BATCH_P * BATCH_Q * BATCH_R * TILES;

struct Shared {
  Queries queries;
  Keys keys[STAGES];
  Values values[STAGES];
  Ring<1, BM / PIECE> query_ring;
  Ring<STAGES, BM / PIECE> key_ring, value_ring;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

// Calls `visit(number, round)` for this block's tiles. Every other round runs backwards, which evens out causal ones.
template <class Visit> INLINE void for_tiles(Visit visit) {
#pragma unroll 1
  for (unsigned round = 0;; round++) {
    const unsigned number = round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (number >= BLOCKS) return;
    visit(number, round);
  }
}

INLINE int steps_of(const Block& block) { return most(ceil_div(block.seen_keys(), BN), 1); }

// The boxes of a factor whose lines are the queries or the keys from `line` on.
template <int OFFSET, int Q_AXIS, int P_AXIS, class Factor>
INLINE void load_boxes(Factor& to, const TensorMap& map, Barrier& landed, const Block& block, int line) {
#pragma unroll
  for (int i = 0; i < sizeof(Factor) / BOX_BYTES; i++) {
    const int term = i / Factor::ROW_BOXES * BOX, row = i % Factor::ROW_BOXES * BOX;
    const Box box{OFFSET + (Factor::K_MAJOR ? term : row), line + (Factor::K_MAJOR ? row : term), block.first.at[Q_AXIS],
                  block.first.at[P_AXIS]};
    load_box<1>(shared_address(&to) + i * BOX_BYTES, map, landed, box);
  }
}

// `first` is the number of its first keys and values in their rings.
INLINE void attend(Shared& shared, const Block& block, unsigned round, unsigned first) {
  const unsigned last = first + steps_of(block) - 1;
  Warp warp;
  warp.top = __shfl_sync(~0u, threadIdx.x / WARP, 0) * PIECE;  // the shuffle shows the compiler that it is uniform
  clear(warp.sums);
  const auto weigh = [&](unsigned number) {
    shared.key_ring.release(number);
    if (number == last) shared.query_ring.release(round);
    warp.weigh(block, (number - first) * BN);
  };
  shared.query_ring.await(round);
  shared.key_ring.await(first);
  warp.start_scores(shared.queries, shared.keys[first % STAGES]);
  warp.await_products<0>(warp.scores);
  weigh(first);
  warp.keep_weights();
#pragma unroll 1
  for (unsigned number = first; number < last; number++) {
    shared.key_ring.await(number + 1);
    warp.start_scores(shared.queries, shared.keys[(number + 1) % STAGES]);
    shared.value_ring.await(number);
    warp.start_sums(shared.values[number % STAGES]);
    warp.await_products<1>(warp.scores);
    weigh(number + 1);
    warp.fade();
    shared.value_ring.release(number);
    warp.keep_weights();
  }
  shared.value_ring.await(last);
  warp.start_sums(shared.values[last % STAGES]);
  warp.await_products<0>(warp.sums);
  shared.value_ring.release(last);
  warp.write(block);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
attention_hopper(OUTPUT_PARAMETERS, const __grid_constant__ TensorMap query, const __grid_constant__ TensorMap key,
                 const __grid_constant__ TensorMap value MASKS(MASK_PARAMETER)) {
  extern __shared__ __align__(1024) char memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const int group = __shfl_sync(~0u, threadIdx.x / WARPGROUP, 0);
  if (threadIdx.x == 0) {
    prefetch_map(query), prefetch_map(key), prefetch_map(value);
    shared.query_ring.init(), shared.key_ring.init(), shared.value_ring.init();
    publish_shared();
  }
  __syncthreads();
  await_inputs();

  unsigned count = 0;
  if (group == CONSUMERS) {
    if constexpr (CONSUMERS > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    if (threadIdx.x != CONSUMERS * WARPGROUP) return;
    for_tiles([&](unsigned number, unsigned round) {
      const Block block = BLOCK_OF(number);
#pragma unroll 1
      for (int step = 0; step < steps_of(block); step++, count++) {
        Barrier& keys_landed = shared.key_ring.open(count, sizeof(Keys));
        load_boxes<KEY_OFFSET, KEY_AXES>(shared.keys[count % STAGES], key, keys_landed, block, step * BN);
        if (step == 0) {
          Barrier& landed = shared.query_ring.open(round, sizeof(Queries));
          load_boxes<QUERY_OFFSET, QUERY_AXES>(shared.queries, query, landed, block, block.top());
        }
        Barrier& values_landed = shared.value_ring.open(count, sizeof(Values));
        load_boxes<VALUE_OFFSET, VALUE_AXES>(shared.values[count % STAGES], value, values_landed, block, step * BN);
      }
    });
  } else {
    if constexpr (CONSUMERS > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
    for_tiles([&](unsigned number, unsigned round) {
      const Block block = BLOCK_OF(number);
      attend(shared, block, round, count);
      count += steps_of(block);
    });
  }
}
