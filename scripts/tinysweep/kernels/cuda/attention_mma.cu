// Attention in float16 or bfloat16 on the tensor cores, from Ampere on. Its warps copy the next tiles as they multiply.
//
//   QUERY_WIDTH, KEY_WIDTH, VALUE_WIDTH   elements that one copy can move
//   RESIDENT                              blocks that should fit a multiprocessor's registers
#include "attention_warp.cuh"
#include "copies.cuh"

constexpr int THREADS = BM / PIECE * WARP;

struct Shared {
  Queries queries;
  Keys keys[2];
  Values values[2];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// With zeros from `rows` and from `terms` on.
template <int COUNT, int ROWS, int TERMS, int ROW_STEP, int TERM_STEP>
INLINE void copy(Boxes<ROWS, TERMS, ROW_STEP, TERM_STEP>& to, const Half* from, int rows, int terms) {
  constexpr bool K_MAJOR = Boxes<ROWS, TERMS, ROW_STEP, TERM_STEP>::K_MAJOR;
  constexpr int LINES = K_MAJOR ? ROWS : TERMS, CHUNKS = (K_MAJOR ? TERMS : ROWS) / COUNT;
  constexpr int ALONG = least(even_part(CHUNKS), THREADS), DOWN = THREADS / ALONG;
  const int first_line = threadIdx.x / ALONG, first_chunk = threadIdx.x % ALONG;
#pragma unroll 16
  for (int turn = 0; turn < ceil_div(LINES, DOWN) * (CHUNKS / ALONG); turn++) {
    const int line = first_line + turn / (CHUNKS / ALONG) * DOWN;
    const int along = (first_chunk + turn % (CHUNKS / ALONG) * ALONG) * COUNT;
    const int row = K_MAJOR ? line : along, term = K_MAJOR ? along : line;
    const bool valid = (rows >= ROWS || row < rows) && (terms >= TERMS || term < terms);
    const Half* source = valid ? from + row * ROW_STEP + term * TERM_STEP : from;
    if (!within<LINES, DOWN>(line)) break;
    if constexpr (COUNT > 1) copy_async<2 * COUNT, COUNT < 8>(to.at(row, term), source, valid);
    else *reinterpret_cast<Half*>(to.at(row, term)) = valid ? *source : Half{};
  }
}

INLINE void await_tiles() {
  commit_copies();
  await_own_copies<0>();
  if constexpr (WARPGROUPS) publish_shared();
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) attention_mma(ATTENTION_PARAMETERS) {
  extern __shared__ __align__(1024) char memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Block block = BLOCK_OF(blockIdx.x);
  const int steps = most(ceil_div(block.seen_keys(), BN), 1);
  Warp warp;
  warp.top = __shfl_sync(~0u, threadIdx.x / WARP, 0) * PIECE;  // the shuffle shows the compiler that it is uniform
  clear(warp.sums);

  const auto count = [](int step) { return KEYS % BN ? KEYS - step * BN : BN; };
  const auto copy_keys = [&](int step) {
    if (step < steps) copy<KEY_WIDTH>(shared.keys[step % 2], key + HEAD_OF(KEY, block) + step * BN * KEY_I, count(step), DEPTH);
  };
  const auto copy_values = [&](int step) {
    copy<VALUE_WIDTH>(shared.values[step % 2], value + HEAD_OF(VALUE, block) + step * BN * VALUE_I, WIDTH, count(step));
  };
  const int queries = QUERIES % BM ? QUERIES - block.top() : BM;
  await_inputs();
  copy<QUERY_WIDTH>(shared.queries, query + HEAD_OF(QUERY, block) + block.top() * QUERY_I, queries, DEPTH);
  copy_keys(0);
  await_tiles();
  copy_keys(1);
  copy_values(0);
  warp.start_scores(shared.queries, shared.keys[0]);
  warp.await_products<0>(warp.scores);
  warp.weigh(block, 0);
  warp.keep_weights();

#pragma unroll 1
  for (int step = 1; step < steps; step++) {
    await_tiles();
    warp.start_scores(shared.queries, shared.keys[step % 2]);
    warp.start_sums(shared.values[(step - 1) % 2]);
    copy_keys(step + 1);
    copy_values(step);
    warp.await_products<1>(warp.scores);
    warp.weigh(block, step * BN);
    warp.fade();
    warp.keep_weights();
  }

  await_tiles();
  warp.start_sums(shared.values[(steps - 1) % 2]);
  warp.write(block);
}
