// Attention on the float32 units, for any float type and any card. attention.cuh has the other parameters.
//
// Each warp takes ROWS queries. For the scores its lanes run along the keys, and for the sums along a value.
// The weights pass from one to the other through shared memory.
//
//   QUERY_WIDTH, KEY_WIDTH, VALUE_WIDTH   elements along a row that one instruction can load
#include "attention.cuh"

constexpr int ROWS = BM / (THREADS / WARP), KEY_RUNS = BN / WARP, VALUE_RUNS = (WIDTH + WARP - 1) / WARP;
constexpr int QUAD = 4, PADDED_DEPTH = (DEPTH + QUAD - 1) / QUAD * QUAD;
constexpr int KEY_PITCH = PADDED_DEPTH | QUAD, VALUE_PITCH = VALUE_RUNS * WARP;  // odd quads spread over the banks

struct Shared {
  f32 queries[BM][PADDED_DEPTH], keys[BN][KEY_PITCH], values[BN][VALUE_PITCH], weights[BM][BN];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// LINES rows of SIZE elements, with zeros from row `count` and from element LENGTH on. They wait in registers.
template <int LINES, int LENGTH, int SIZE, int COUNT, int LINE_STEP, int STEP, class Element> struct Rows {
  static constexpr int CHUNKS = SIZE / COUNT, TURNS = (LINES * CHUNKS + THREADS - 1) / THREADS;
  Vector<Element, COUNT> held[TURNS];

  template <class Visit> INLINE static void for_chunks(Visit visit) {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const unsigned chunk = turn * THREADS + threadIdx.x;
      const bool down = LINE_STEP == 1;  // neighbouring threads load neighbouring elements
      if (within<LINES * CHUNKS, THREADS>(chunk))
        visit(turn, down ? chunk % LINES : chunk / CHUNKS, (down ? chunk / LINES : chunk % CHUNKS) * COUNT);
    }
  }
  INLINE void fetch(const Element* from, int count) {
    for_chunks([&](int turn, int line, int i) {
      held[turn] = load<COUNT>(from + line * LINE_STEP + i * STEP, line < count && (SIZE == LENGTH || i < LENGTH));
    });
  }
  template <int PITCH> INLINE void stage(f32 (&to)[LINES][PITCH]) const {
    for_chunks([&](int turn, int line, int i) {
      f32 values[COUNT];
      unpack(values, held[turn]);
      store<COUNT>(&to[line][i], values);
    });
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) attention_fma(ATTENTION_PARAMETERS) {
  extern __shared__ __align__(16) f32 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Block block = BLOCK_OF(blockIdx.x);
  const int lane = threadIdx.x % WARP, top = threadIdx.x / WARP * ROWS;
  Rows<BM, DEPTH, PADDED_DEPTH, QUERY_WIDTH, QUERY_I, QUERY_K, QUERY_TYPE> queries;
  Rows<BN, DEPTH, PADDED_DEPTH, KEY_WIDTH, KEY_I, KEY_K, KEY_TYPE> keys;
  Rows<BN, WIDTH, VALUE_PITCH, VALUE_WIDTH, VALUE_I, VALUE_K, VALUE_TYPE> values;
  Softmax softmax[ROWS];
  f32 sums[ROWS][VALUE_RUNS];
  clear(sums);
  const auto fetch = [&](int first) {
    keys.fetch(key + HEAD_OF(KEY, block) + first * KEY_I, KEYS - first);
    values.fetch(value + HEAD_OF(VALUE, block) + first * VALUE_I, KEYS - first);
  };
  await_inputs();
  queries.fetch(query + HEAD_OF(QUERY, block) + block.top() * QUERY_I, QUERIES - block.top());
  fetch(0);
  queries.stage(shared.queries);

#pragma unroll 1
  for (int first = 0; first < block.seen_keys(); first += BN) {
    if (first) __syncthreads();
    keys.stage(shared.keys);
    values.stage(shared.values);
    __syncthreads();
    if (first + BN < block.seen_keys()) fetch(first + BN);

    f32 scores[ROWS][KEY_RUNS];
    clear(scores);
#pragma unroll 8
    for (int d = 0; d < PADDED_DEPTH; d += QUAD)
      unrolled<KEY_RUNS>([&](int run) {
        const auto k = load<QUAD>(&shared.keys[run * WARP + lane][d]);
        unrolled<ROWS>([&](int r) {
          const auto q = load<QUAD>(&shared.queries[top + r][d]);
          unrolled<QUAD>([&](int i) { scores[r][run] = fmaf(q[i], k[i], scores[r][run]); });
        });
      });

    unrolled<ROWS>([&](int r) {
      f32 largest = -OP_INFINITY;
      unrolled<KEY_RUNS>([&](int run) {
        const int j = first + run * WARP + lane;
        scores[r][run] = block.sees(top + r, j) ? block.score(scores[r][run], top + r, j) : -OP_INFINITY;
        largest = fmaxf(largest, scores[r][run]);
      });
      const f32 fading = softmax[r].meet<WARP>(largest);
      unrolled<VALUE_RUNS>([&](int run) { sums[r][run] *= fading; });
      unrolled<KEY_RUNS>([&](int run) {
        shared.weights[top + r][run * WARP + lane] = softmax[r].weigh(scores[r][run]);
      });
    });
    __syncwarp();

#pragma unroll 8
    for (int j = 0; j < BN; j += QUAD)
      unrolled<ROWS>([&](int r) {
        const auto weights = load<QUAD>(&shared.weights[top + r][j]);
        unrolled<VALUE_RUNS>([&](int run) {
          unrolled<QUAD>([&](int i) { sums[r][run] += weights[i] * shared.values[j + i][run * WARP + lane]; });
        });
      });
  }

  unrolled<ROWS>([&](int r) {
    softmax[r].finish<WARP>();
    unrolled<VALUE_RUNS>([&](int run) { block.write<1>(&sums[r][run], softmax[r].total, top + r, run * WARP + lane); });
  });
}
