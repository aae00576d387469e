// A matmul or a convolution, seen as BATCHES products of an M x K matrix A and an N x K matrix B.
//
// A source says where its elements are: the element (row, k) lies at the sum of the offsets of `row(batch, row)` and
// `depth(k)`, and is zero unless those two are `inside`. So a convolution's image is never unfolded in memory.
// Unless a source is GATHERED, those offsets grow evenly with the row and with k.
//
//   CONVOLUTION      0: a matmul. 1: a convolution, where a batch is a group and k runs over channels and taps
//   PIXELS_ARE_M     convolutions: A is the image and B the weight, which suits NHWC output. 0: the reverse
//   CHANNELS_INNER   convolutions: k counts (tap, channel), which suits NHWC input. 0: (channel, tap)
//   WEIGHT_DENSE     convolutions: the weight's offset along k is k itself
//   PATCH_Y, _X      convolutions, if defined: each 64 rows start with a patch of so many pixels, and M counts them all
#include "output.cuh"

struct Position { int offset, y, x; };

#if !CONVOLUTION

template <class Type, int OFFSET, int P_STRIDE, int Q_STRIDE, int ROW_COUNT, int ROW_STRIDE, int K_STRIDE>
struct Matrix {
  using Element = Type;
  static constexpr int ROWS = ROW_COUNT, NEXT_ROW = ROW_STRIDE;
  static constexpr bool GATHERED = false;
  static INLINE Position row(int batch, int row) {
    return {OFFSET + batch / BATCH_Q * P_STRIDE + batch % BATCH_Q * Q_STRIDE + row * ROW_STRIDE};
  }
  static INLINE Position depth(int k) { return {k * K_STRIDE}; }
  static INLINE bool inside(Position, Position) { return true; }
};

using SourceA = Matrix<A_TYPE, A_OFFSET, A_P, A_Q, M, A_M, A_K>;
using SourceB = Matrix<B_TYPE, B_OFFSET, B_P, B_Q, N, B_N, B_K>;

INLINE Place place_of(int batch, int m, int n) { return {batch / BATCH_Q, batch % BATCH_Q, m, n}; }

#else

struct Pixel {
  int n, y, x;
#ifdef PATCH_X
  INLINE Pixel(unsigned index) {
    constexpr unsigned ACROSS = ceil_div(OUT_WIDTH, PATCH_X), DOWN = ceil_div(OUT_HEIGHT, PATCH_Y);
    const unsigned patch = index / 64, place = index % 64;
    n = patch / (DOWN * ACROSS);
    y = patch / ACROSS % DOWN * PATCH_Y + place / PATCH_X;
    x = patch % ACROSS * PATCH_X + place % PATCH_X;
  }
#else
  INLINE Pixel(unsigned index)
      : n(index / (OUT_HEIGHT * OUT_WIDTH)), y(index / OUT_WIDTH % OUT_HEIGHT), x(index % OUT_WIDTH) {}
#endif
};

struct Tap {
  int c, i, j;
  INLINE Tap(unsigned k) {
    const unsigned tap = CHANNELS_INNER ? k / IN_CHANNELS : k % (WINDOW_Y * WINDOW_X);
    c = CHANNELS_INNER ? k % IN_CHANNELS : k / (WINDOW_Y * WINDOW_X);
    i = tap / WINDOW_X;
    j = tap % WINDOW_X;
  }
};

struct Image {
  using Element = IMAGE_TYPE;
  static constexpr int ROWS = PIXELS_ARE_M ? M : N;
  static constexpr bool GATHERED = true;
  static constexpr bool PADDED_Y =
      PAD_Y > 0 || (OUT_HEIGHT - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y - PAD_Y >= IN_HEIGHT;
  static constexpr bool PADDED_X =
      PAD_X > 0 || (OUT_WIDTH - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X - PAD_X >= IN_WIDTH;

  static INLINE Position row(int group, int row) {
    const Pixel pixel(row);
    const int y = pixel.y * STRIDE_Y - PAD_Y, x = pixel.x * STRIDE_X - PAD_X;
    return {IMAGE_OFFSET + pixel.n * IMAGE_N + group * IMAGE_G + y * IMAGE_Y + x * IMAGE_X, y, x};
  }
  static INLINE Position depth(int k) {
    const Tap tap(k);
    const int y = tap.i * DILATION_Y, x = tap.j * DILATION_X;
    return {tap.c * IMAGE_C + y * IMAGE_Y + x * IMAGE_X, y, x};
  }
  static INLINE bool inside(Position row, Position depth) {
    return (!PADDED_Y || unsigned(row.y + depth.y) < IN_HEIGHT) & (!PADDED_X || unsigned(row.x + depth.x) < IN_WIDTH);
  }
};

struct Weight {
  using Element = WEIGHT_TYPE;
  static constexpr int ROWS = PIXELS_ARE_M ? N : M, NEXT_ROW = WEIGHT_O;
  static constexpr bool GATHERED = !WEIGHT_DENSE;
  static INLINE Position row(int group, int row) { return {WEIGHT_OFFSET + group * WEIGHT_G + row * WEIGHT_O}; }
  static INLINE Position depth(int k) {
    const Tap tap(k);
    return {WEIGHT_DENSE ? k : tap.c * WEIGHT_C + tap.i * WEIGHT_Y + tap.j * WEIGHT_X};
  }
  static INLINE bool inside(Position, Position) { return true; }
};

#if PIXELS_ARE_M
using SourceA = Image;
using SourceB = Weight;
#else
using SourceA = Weight;
using SourceB = Image;
#endif

INLINE Place place_of(int group, int m, int n) {
  const Pixel pixel(PIXELS_ARE_M ? m : n);
  return {pixel.n, group, PIXELS_ARE_M ? n : m, pixel.y, pixel.x};
}

#endif

// The first element of a tile of the result.
struct Corner { int batch, m, n; };

// Tiles are numbered down bands of BAND rows, so that those in flight together share their operands in the L2 cache.
template <int TILE_M, int TILE_N> INLINE Corner corner_of(unsigned tile) {
  constexpr unsigned DOWN = ceil_div(M, TILE_M), ACROSS = ceil_div(N, TILE_N), BAND = least(8, DOWN);
  const unsigned batch = BATCHES == 1 ? 0 : tile / (DOWN * ACROSS), rest = tile - batch * (DOWN * ACROSS);
  const unsigned top = DOWN == BAND ? 0 : rest / (BAND * ACROSS) * BAND, index = rest - top * ACROSS;
  const unsigned height = DOWN % BAND == 0 ? BAND : least(BAND, DOWN - top);
  return {int(batch), int(top + index % height) * TILE_M, int(index / height) * TILE_N};
}

// Finishes and stores the sums of (m, n) to (m, n + COUNT - 1) in a tile of BM x BN, as far as the result reaches.
template <int COUNT> INLINE void write_sums(const Output& output, int batch, int m, int n, const f32* sums) {
  if (!within<M, BM>(m)) return;
  output.write<COUNT>(sums, N % BN == 0 ? COUNT : N - n, [&](int i) { return place_of(batch, m, n + i); });
}
