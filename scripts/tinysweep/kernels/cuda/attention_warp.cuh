// One warp's 16 queries of attention on the tensor cores. Their scores never leave its registers.
//
// Step t multiplies the keys of step t and the values of step t - 1, so that the one's softmax overlaps the other's product.
//
//   WARPGROUPS   0 multiplies with mma.sync, and 1 with Hopper's wgmma
#include "attention.cuh"
#include "hopper.cuh"
#include "pieces.cuh"

using Half = STAGED_TYPE;
constexpr int PADDED_DEPTH = (DEPTH + PIECE - 1) / PIECE * PIECE;
constexpr int COLUMN_UNIT = WARPGROUPS ? BOX : PIECE;
constexpr int PADDED_WIDTH = (WIDTH + COLUMN_UNIT - 1) / COLUMN_UNIT * COLUMN_UNIT;

// One factor of a product: ROWS by TERMS elements, in hopper.cuh's swizzled boxes. Lines run as they do in memory.
template <int ROWS, int TERMS, int ROW_STEP, int TERM_STEP> struct alignas(1024) Boxes {
  static constexpr bool K_MAJOR = TERM_STEP == 1 || ROW_STEP != 1;
  static constexpr int ROW_BOXES = (ROWS + BOX - 1) / BOX;
  char bytes[(TERMS + BOX - 1) / BOX][ROW_BOXES][BOX_BYTES];

  INLINE char* at(unsigned row, unsigned term) {
    const unsigned line = (K_MAJOR ? row : term) % BOX, along = (K_MAJOR ? term : row) % BOX;
    return bytes[term / BOX][row / BOX] + line * LINE_BYTES + (along * 2 ^ line % 8 * 16);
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

using Queries = Boxes<BM, PADDED_DEPTH, QUERY_I, QUERY_K>;
using Keys = Boxes<BN, PADDED_DEPTH, KEY_I, KEY_K>;
using Values = Boxes<PADDED_WIDTH, BN, VALUE_K, VALUE_I>;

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

  // Waits for the sums, and scales them to the new largest scores.
  INLINE void fade() {
    // The largest scores seldom change after the first steps. The branch also keeps the wait below the softmax.
    if constexpr (WARPGROUPS) pin(scores);
    if (__any_sync(~0u, fading[0] * fading[1] != 1.0f)) {
      await_products<0>(sums);
      unrolled<PADDED_WIDTH / 2>([&](int i) { sums[i] *= fading[i / 2 % 2]; });
    }
    await_products<0>(sums);
  }

  // Neighbouring lanes swap two columns, so that each row's stores fill 32 bytes.
  INLINE void write(const Block& block) {
    unrolled<2>([&](int half) { softmax[half].finish<4>(); });
    await_products<0>(sums);
    const bool is_odd = threadIdx.x % 2;
    unrolled<PADDED_WIDTH / 8>([&](int i) {
      const f32* pair = sums + i / 2 * 8 + i % 2 * 2;
      f32 four[4];
      unrolled<2>([&](int e) {
        const f32 other = __shfl_xor_sync(~0u, is_odd ? pair[e] : pair[4 + e], 1);
        four[e] = is_odd ? other : pair[e], four[2 + e] = is_odd ? pair[4 + e] : other;
      });
      block.write<4>(four, softmax[i % 2].total, row(i % 2), i / 2 * PIECE + is_odd * 8 + threadIdx.x % 4 / 2 * 4);
    });
  }
};
