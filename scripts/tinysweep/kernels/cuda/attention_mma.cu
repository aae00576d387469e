// Attention in float16 or bfloat16 on the tensor cores, from Ampere on. attention.cuh has the other parameters.
//
// Each warp takes 16 queries, and their scores never leave its registers. Step t multiplies the keys of step t and
// the values of step t - 1, so that the one's softmax overlaps the other's product. Meanwhile the next are copied.
//
//   WARPGROUPS                            0 multiplies with mma.sync, and 1 with Hopper's wgmma
//   QUERY_WIDTH, KEY_WIDTH, VALUE_WIDTH   elements that one copy can move
//   RESIDENT                              blocks that should fit a multiprocessor's registers
#include "attention.cuh"
#include "copies.cuh"
#include "hopper.cuh"
#include "pieces.cuh"

using Half = STAGED_TYPE;
constexpr int THREADS = BM / PIECE * WARP;
constexpr int PADDED_DEPTH = (DEPTH + PIECE - 1) / PIECE * PIECE;
constexpr int COLUMN_UNIT = WARPGROUPS ? BOX : PIECE;
constexpr int PADDED_WIDTH = (WIDTH + COLUMN_UNIT - 1) / COLUMN_UNIT * COLUMN_UNIT;

// One factor of a product: ROWS by TERMS elements, in hopper.cuh's swizzled boxes. Lines run as they do in memory.
template <int ROWS, int TERMS, int ROW_STEP, int TERM_STEP, int COUNT> struct alignas(1024) Boxes {
  static constexpr bool K_MAJOR = TERM_STEP == 1 || ROW_STEP != 1;
  static constexpr int ROW_BOXES = (ROWS + BOX - 1) / BOX;
  char bytes[(TERMS + BOX - 1) / BOX][ROW_BOXES][BOX_BYTES];

  INLINE char* at(unsigned row, unsigned term) {
    const unsigned line = (K_MAJOR ? row : term) % BOX, along = (K_MAJOR ? term : row) % BOX;
    return bytes[term / BOX][row / BOX] + line * LINE_BYTES + (along * 2 ^ line % 8 * 16);
  }

  // With zeros from `rows` and from `terms` on.
  INLINE void copy(const Half* from, int rows, int terms) {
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
      if constexpr (COUNT > 1) copy_async<2 * COUNT, COUNT < 8>(at(row, term), source, valid);
      else *reinterpret_cast<Half*>(at(row, term)) = valid ? *source : Half{};
    }
  }

  INLINE Piece piece(int row, int term) {
    const int line = threadIdx.x % 8, quarter = threadIdx.x % WARP / 8;
    const char* start = at(row + quarter % 2 * 8 + (K_MAJOR ? line : 0), term + quarter / 2 * 8 + (K_MAJOR ? 0 : line));
    return load_piece<K_MAJOR>(shared_address(start));
  }

  INLINE unsigned long long described(int row, int term) {
    return describe<K_MAJOR>(shared_address(bytes[term / BOX][row / BOX]), term % BOX);
  }
};

using Queries = Boxes<BM, PADDED_DEPTH, QUERY_I, QUERY_K, QUERY_WIDTH>;
using Keys = Boxes<BN, PADDED_DEPTH, KEY_I, KEY_K, KEY_WIDTH>;
using Values = Boxes<PADDED_WIDTH, BN, VALUE_K, VALUE_I, VALUE_WIDTH>;

struct Shared {
  Queries queries;
  Keys keys[2];
  Values values[2];
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// In each 8 columns of its sums, a thread has two neighbours of row `lane / 4` and of the row 8 below.
struct Warp {
  int top;  // its first query
  f32 scores[BN / 2], sums[PADDED_WIDTH / 2], fading[2];
  Piece weights[BN / PIECE];
  Softmax softmax[2];

  INLINE int row(int half) const { return top + threadIdx.x % WARP / 4 + half * 8; }
  INLINE static int column(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  template <int COUNT, class Factor>
  INLINE static void add_products(f32 (&to)[COUNT], const Piece& a, Factor& b, int term) {
#pragma unroll
    for (int n = 0; n < 2 * COUNT; n += PIECE) {
      const Piece across = b.piece(n, term);
      for (int side = 0; side < 2; side++) multiply_piece(to + n / 2 + side * 4, a, across, side);
    }
  }

  INLINE void start_scores(Queries& queries, Keys& keys) {
    if constexpr (WARPGROUPS) pin(sums), begin_multiplies();
    else clear(scores);
#pragma unroll
    for (int d = 0; d < PADDED_DEPTH; d += PIECE) {
      if constexpr (WARPGROUPS)
        multiply_async<Queries::K_MAJOR, Keys::K_MAJOR>(scores, queries.described(top, d), keys.described(0, d), d > 0);
      else add_products(scores, queries.piece(top, d), keys, d);
    }
    if constexpr (WARPGROUPS) commit_multiplies();
  }

  INLINE void start_sums(Values& values) {
    if constexpr (WARPGROUPS) begin_multiplies();
#pragma unroll
    for (int j = 0; j < BN; j += PIECE) {
      if constexpr (WARPGROUPS)
        multiply_registers<Values::K_MAJOR>(sums, weights[j / PIECE].quarters, values.described(0, j));
      else add_products(sums, weights[j / PIECE], values, j);
    }
    if constexpr (WARPGROUPS) commit_multiplies();
  }

  template <int PENDING, int COUNT> INLINE static void await_products(f32 (&results)[COUNT]) {
    if constexpr (WARPGROUPS) await_multiplies<PENDING>(), pin(results);
  }

  INLINE void weigh(const Block& block, int first) {
    unrolled<BN / 2>([&](int i) { scores[i] = block.score(scores[i], row(i / 2 % 2), first + column(i)); });
    if (!block.sees(0, first + BN - 1))
      unrolled<BN / 2>([&](int i) {
        scores[i] = block.sees(row(i / 2 % 2), first + column(i)) ? scores[i] : -OP_INFINITY;
      });
    f32 largest[2] = {scores[0], scores[2]};
    unrolled<BN / 2>([&](int i) { largest[i / 2 % 2] = fmaxf(largest[i / 2 % 2], scores[i]); });
    unrolled<2>([&](int half) { fading[half] = softmax[half].meet<4>(largest[half]); });
    unrolled<BN / 2>([&](int i) { scores[i] = softmax[i / 2 % 2].weigh(scores[i]); });
  }

  // The sums of one product lie just as the next one wants its first factor.
  INLINE void keep_weights() {
    unrolled<BN / 4>([&](int i) {
      weights[i / 4].quarters[i % 4] = narrow_pair<Half>(scores[2 * i], scores[2 * i + 1]);
    });
  }
};

INLINE void await_tiles() {
  commit_copies();
  await_own_copies<0>();
  if constexpr (WARPGROUPS) publish_shared();
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) attention_mma(ATTENTION_PARAMETERS) {
  extern __shared__ __align__(1024) char memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Block block = THIS_BLOCK;
  const int steps = most(ceil_div(block.seen_keys(), BN), 1);
  Warp warp;
  warp.top = __shfl_sync(~0u, threadIdx.x / WARP, 0) * PIECE;  // the shuffle shows the compiler that it is uniform
  clear(warp.sums);

  const auto count = [](int step) { return KEYS % BN ? KEYS - step * BN : BN; };
  const auto copy_keys = [&](int step) {
    if (step < steps) shared.keys[step % 2].copy(key + HEAD_OF(KEY, block) + step * BN * KEY_I, count(step), DEPTH);
  };
  const auto copy_values = [&](int step) {
    shared.values[step % 2].copy(value + HEAD_OF(VALUE, block) + step * BN * VALUE_I, WIDTH, count(step));
  };
  const int queries = QUERIES % BM ? QUERIES - block.top() : BM;
  await_inputs();
  shared.queries.copy(query + HEAD_OF(QUERY, block) + block.top() * QUERY_I, queries, DEPTH);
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
    // The largest scores seldom change after the first steps. The branch also keeps the wait below the softmax.
    if constexpr (WARPGROUPS) pin(warp.scores);
    if (__any_sync(~0u, warp.fading[0] * warp.fading[1] != 1.0f)) {
      warp.await_products<0>(warp.sums);
      unrolled<PADDED_WIDTH / 2>([&](int i) { warp.sums[i] *= warp.fading[i / 2 % 2]; });
    }
    warp.await_products<0>(warp.sums);
    warp.keep_weights();
  }

  await_tiles();
  warp.start_sums(shared.values[(steps - 1) % 2]);
  unrolled<2>([&](int half) { warp.softmax[half].finish<4>(); });
  warp.await_products<0>(warp.sums);
  unrolled<PADDED_WIDTH / 4>([&](int i) {
    block.write<2>(warp.sums + 2 * i, warp.softmax[i % 2].total, warp.row(i % 2), warp.column(2 * i));
  });
}
