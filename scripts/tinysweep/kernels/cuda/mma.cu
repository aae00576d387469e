// Any matmul or convolution on the tensor cores, with float32 sums: float16 from Turing on, bfloat16 from Ampere on.
//
// A block computes a BM x BN tile of the result, BK terms at a time. Each warp holds WM x WN sums, and multiplies
// 16 x 16 pieces that `ldmatrix` reads, transposed where need be.
//
//   BM, BN, BK        the block's tile
//   WM, WN            the warp's tile, in multiples of 16
//   PROMOTE           add each 16 terms to the sum outside the tensor core, whose own additions round toward zero
//   STORES_DIRECTLY   results leave from the registers. 0: by way of reduce.cuh, which coalesces them
//
// pipeline.cuh has the parameters of the copies, and reduce.cuh those of the shared-out sum.
#include "pieces.cuh"
#include "pipeline.cuh"
#include "reduce.cuh"

constexpr int PIECES_M = WM / PIECE, PIECES_N = WN / PIECE;
static_assert(THREADS == BM / WM * (BN / WN) * WARP && SLICES == 1);

template <class Tile, bool K_MAJOR> INLINE Piece read_piece(const Staged* stage, int top, int piece, int step) {
  const int line = threadIdx.x % 8, quarter = threadIdx.x % WARP / 8;
  stage += Tile::index(top + quarter % 2 * 8 + (K_MAJOR ? line : 0), quarter / 2 * 8 + (K_MAJOR ? 0 : line));
  return load_piece<K_MAJOR>(shared_address(stage + Tile::index(piece * PIECE, step * PIECE)));
}

struct WarpProducts {
  static constexpr int STEPS = BK / PIECE;
  struct { Piece a[PIECES_M], b[PIECES_N]; } now, next;
  int top, left;
  f32 sums[PIECES_M][WN / 8][4];

  INLINE WarpProducts() : top(threadIdx.x / WARP / (BN / WN) * WM), left(threadIdx.x / WARP % (BN / WN) * WN) {
    clear(sums);
  }

  INLINE void fetch(const Staged* a_stage, const Staged* b_stage, int step) {
#pragma unroll
    for (int i = 0; i < PIECES_M; i++) next.a[i] = read_piece<CopierA, A_K_MAJOR>(a_stage, top, i, step);
#pragma unroll
    for (int j = 0; j < PIECES_N; j++) next.b[j] = read_piece<CopierB, B_K_MAJOR>(b_stage, left, j, step);
  }

  INLINE void advance(int) { now = next; }

  INLINE void multiply(int) {
#pragma unroll
    for (int i = 0; i < PIECES_M; i++) {
#pragma unroll
      for (int j = 0; j < WN / 8; j++) {
        f32 fresh[4];
        clear(fresh);
        multiply_piece(PROMOTE ? fresh : sums[i][j], now.a[i], now.b[j / 2], j % 2);
#pragma unroll
        for (int e = 0; PROMOTE && e < 4; e++) sums[i][j][e] += fresh[e];
      }
    }
  }
};

SPLIT_KERNEL(THREADS) mma(OUTPUT_PARAMETERS, const Staged* __restrict__ a,
                          const Staged* __restrict__ b SCRATCH_PARAMETER) {
  extern __shared__ __align__(16) f32 shared[];
  const Output output{OUTPUT_ARGUMENTS};
  const Corner corner = corner_of<BM, BN>((blockIdx.x - FIRST_BLOCK) / SPLIT);
  const int part = blockIdx.x % SPLIT, lane = threadIdx.x % WARP;

  PREFETCHES
  WarpProducts math;
  multiply_tiles(math, reinterpret_cast<Staged*>(shared), a, b, corner, part);

  if (!STORES_DIRECTLY) await_copies<0>();  // the partial sums take the ring's place
#pragma unroll
  for (int i = 0; i < WM / 8; i++) {
#pragma unroll
    for (int j = 0; j < WN / 8; j++) {
      const int m = math.top + i * 8 + lane / 4, n = math.left + j * 8 + lane % 4 * 2;
      const f32* pair = &math.sums[i / 2][j][i % 2 * 2];
      if constexpr (STORES_DIRECTLY) write_sums<2>(output, corner.batch, corner.m + m, corner.n + n, pair);
      else store<2>(shared + m * PARTIAL_PITCH + n, pair);
    }
  }
  if constexpr (!STORES_DIRECTLY) reduce_tile(shared, output, scratch, corner, part);
}
