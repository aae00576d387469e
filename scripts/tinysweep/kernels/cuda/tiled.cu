// Any matmul or convolution with float32 multiply-adds, tiled in shared memory and in registers.
//
// A block computes a BM x BN tile of the result, BK terms at a time, and each thread holds TM x TN sums. Where there
// are too few tiles to fill the card, K is shared out too: among SLICES groups of threads, and among SPLIT blocks.
//
//   BM, BN, BK        the block's tile
//   TM, TN            the thread's tile, in multiples of 4
//   TRANSPOSE         an operand that is contiguous along k stays so (0), or is turned by element (1) or by vector (2)
//   RESIDENT          blocks that should fit one multiprocessor, which caps the registers
//   STORES_DIRECTLY   results leave from the registers. 0: by way of reduce.cuh, which also coalesces odd rows
//
// pipeline.cuh has the parameters of the copies, and reduce.cuh those of the shared-out sum.
#include "pipeline.cuh"
#include "reduce.cuh"

constexpr int THREADS_M = BM / TM, THREADS_N = BN / TN;
constexpr int SLICE_K = BK / SLICES;
static_assert(THREADS == THREADS_M * THREADS_N * SLICES && THREADS_M % 2 == 0);

// One thread's COUNT rows of an operand. Each read takes 16 bytes: four rows at one k, or one row at four k.
template <class Tile, bool K_MAJOR, int COUNT, int SPREAD> struct Fragment {
  static constexpr int DEPTH = K_MAJOR ? 4 : 1;
  static constexpr int RUN = K_MAJOR ? 1 : 4;  // neighbouring rows that belong to one thread
  static_assert(SLICE_K % DEPTH == 0);
  int thread, first_k;
  Vector<f32, 4> now[COUNT / RUN], next[COUNT / RUN];

  INLINE int row(int i) const { return (i / RUN * SPREAD + thread) * RUN + i % RUN; }
  INLINE f32 at(int i, int step) const { return K_MAJOR ? now[i][step % 4] : now[i / 4][i % 4]; }

  INLINE void fetch(const f32* stage, int step) {
    if (step % DEPTH) return;
    stage += Tile::index(row(0), first_k);
#pragma unroll
    for (int i = 0; i < COUNT / RUN; i++) next[i] = load<4>(stage + Tile::index(i * SPREAD * RUN, step));
  }

  INLINE void advance(int step) {
    if (step % DEPTH) return;
#pragma unroll
    for (int i = 0; i < COUNT / RUN; i++) now[i] = next[i];
  }
};

struct OuterProducts {
  static constexpr int STEPS = SLICE_K;
  Fragment<CopierA, A_K_MAJOR, TM, THREADS_M> a;
  Fragment<CopierB, B_K_MAJOR, TN, THREADS_N> b;
  int slice;
  f32 sums[TM][TN];

  // Lanes i and i ^ 1 share their columns, and lanes i and i ^ 2 their rows. Shared memory serves a 16-byte read of
  // such a warp in two cycles instead of four.
  INLINE OuterProducts() {
    constexpr unsigned LANES_N = least(8, THREADS_N), PAIRS_M = THREADS_M / 2;
    const unsigned thread = threadIdx.x % (THREADS_M * THREADS_N), patch = thread / (2 * LANES_N);
    slice = SLICES == 1 ? 0 : threadIdx.x / (THREADS_M * THREADS_N);
    a.thread = patch % PAIRS_M * 2 + thread % 2;
    b.thread = patch / PAIRS_M * LANES_N + thread / 2 % LANES_N;
    a.first_k = b.first_k = slice * SLICE_K;
    clear(sums);
  }

  INLINE void fetch(const f32* a_stage, const f32* b_stage, int step) {
    a.fetch(a_stage, step);
    b.fetch(b_stage, step);
  }

  INLINE void advance(int step) {
    a.advance(step);
    b.advance(step);
  }

  // Back and forth, so that each multiply-add reuses an operand of the one before it.
  INLINE void multiply(int step) {
#pragma unroll
    for (int i = 0; i < TM; i++) {
#pragma unroll
      for (int turn = 0; turn < TN; turn++) {
        const int j = i % 2 ? TN - 1 - turn : turn;
        sums[i][j] = fmaf(a.at(i, step), b.at(j, step), sums[i][j]);
      }
    }
  }
};

SPLIT_KERNEL(THREADS, RESIDENT) tiled(OUTPUT_PARAMETERS, const SourceA::Element* __restrict__ a,
                                      const SourceB::Element* __restrict__ b SCRATCH_PARAMETER) {
  extern __shared__ __align__(16) f32 shared[];
  const Output output{OUTPUT_ARGUMENTS};
  const Corner corner = corner_of<BM, BN>((blockIdx.x - FIRST_BLOCK) / SPLIT);
  const int part = blockIdx.x % SPLIT;

  PREFETCHES
  OuterProducts math;
  multiply_tiles(math, shared, a, b, corner, part);

  constexpr int RUN = decltype(math.b)::RUN;
  if (!STORES_DIRECTLY) await_copies<0>();  // the partial sums take the ring's place
#pragma unroll
  for (int i = 0; i < TM; i++) {
#pragma unroll
    for (int j = 0; j < TN; j += RUN) {
      const int m = math.a.row(i), n = math.b.row(j);
      const f32* run = &math.sums[i][j];
      if constexpr (STORES_DIRECTLY) write_sums<RUN>(output, corner.batch, corner.m + m, corner.n + n, run);
      else store<RUN>(shared + (math.slice * BM + m) * PARTIAL_PITCH + n, run);
    }
  }
  if constexpr (!STORES_DIRECTLY) reduce_tile(shared, output, scratch, corner, part);
}
