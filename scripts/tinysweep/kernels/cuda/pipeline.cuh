// Streams BK-deep tiles of A and B through a ring of shared-memory stages, while a kernel multiplies them.
//
//   STAGED_TYPE      the element type in shared memory
//   STAGES           tiles in the ring; all but one are in flight
//   A_WIDTH          elements per copy; likewise for B below
//   A_READ_ALONG_K   neighbouring threads copy neighbouring k. 0: neighbouring rows
//   A_K_MAJOR        a stage holds [row][k]. 0: [k][row]
//   A_PITCH          elements from one line of a stage to the next, padded against bank conflicts
//   A_EARLY          it is a weight, so its first tiles need not wait for the launch before
#include "copies.cuh"
#include "product.cuh"

using Staged = STAGED_TYPE;

constexpr int TILES = ceil_div(ceil_div(K, BK), SPLIT);  // that one block multiplies
constexpr int BUFFERS = least(STAGES, TILES);

// One thread's part in copying ROWS x BK tiles of a source. Copies that must convert or transpose a vector, and all
// copies on cards before Ampere, wait in registers between `start` and `finish`.
template <class Source, int ROWS, int WIDTH, bool READ_ALONG_K, bool K_MAJOR, int PITCH> struct Copier {
  using Element = typename Source::Element;
  static constexpr int SIZE = (K_MAJOR ? ROWS : BK) * PITCH;
  static constexpr int BYTES = WIDTH * sizeof(Element);
  static constexpr bool CONTIGUOUS = WIDTH == 1 || READ_ALONG_K == K_MAJOR;
  static constexpr bool VERBATIM = CONTIGUOUS && sizeof(Element) == sizeof(Staged);
  static constexpr bool ASYNC = HAS_ASYNC_COPY && VERBATIM && BYTES >= 4;

  // Threads form a grid of LANES along the axis that is read, by LINES. Few lanes mean few distinct k per thread,
  // which makes gathers cheap, and they spread a transposing store over the banks.
  static constexpr int ALONG = (READ_ALONG_K ? BK : ROWS) / WIDTH, ACROSS = READ_ALONG_K ? ROWS : BK;
  static constexpr int FEWEST_LANES = READ_ALONG_K != K_MAJOR || (Source::GATHERED && !READ_ALONG_K) ? 8 : WARP;
  static constexpr int LANES = least(even_part(ALONG), most(FEWEST_LANES, THREADS / even_part(ACROSS)));
  static constexpr int LINES = THREADS / LANES;
  static constexpr int ROW_STEP = READ_ALONG_K ? LINES : LANES * WIDTH, ROW_PASSES = ceil_div(ROWS, ROW_STEP);
  static constexpr int K_STEP = READ_ALONG_K ? LANES * WIDTH : LINES, K_PASSES = ceil_div(BK, K_STEP);
  static constexpr int COPIES = ROW_PASSES * K_PASSES;

  const Element* origin;
  int first_row, first_k, rows_left;
  Position rows[ROW_PASSES];  // only gathers use these: an even source's offsets end up inside its instructions
  Vector<Element, WIDTH> held[COPIES];

  static INLINE constexpr int index(int row, int k) { return K_MAJOR ? row * PITCH + k : k * PITCH + row; }

  INLINE Copier(const Element* data, int batch, int top) : origin(data) {
    const int along = threadIdx.x % LANES * WIDTH, across = threadIdx.x / LANES;
    first_row = READ_ALONG_K ? across : along;
    first_k = READ_ALONG_K ? along : across;
    rows_left = Source::ROWS - top - first_row;
#pragma unroll
    for (int pass = 0; pass < ROW_PASSES; pass++) rows[pass] = Source::row(batch, top + first_row + pass * ROW_STEP);
    if (!Source::GATHERED) origin += rows[0].offset + Source::depth(first_k).offset;
  }

  // How far a copy lies from this thread's first.
  static INLINE constexpr int row_of(int copy) { return copy % ROW_PASSES * ROW_STEP; }
  static INLINE constexpr int k_of(int copy) { return copy / ROW_PASSES * K_STEP; }

  INLINE bool has(int copy) const {
    return within<ROWS, ROW_STEP>(first_row + row_of(copy)) && within<BK, K_STEP>(first_k + k_of(copy));
  }

  INLINE Staged* target(Staged* stage, int copy) const {
    return stage + index(first_row, first_k) + index(row_of(copy), k_of(copy));
  }

  // Starts share `turn` of TURNS of the tile that begins at `k`. Past its last row and from `end` on, the source counts
  // as zero.
  template <int TURNS> INLINE void start(Staged* stage, int k, int end, int turn) {
#pragma unroll
    for (int copy = 0; copy < COPIES; copy++) {
      if ((ASYNC ? copy * TURNS / COPIES : 0) != turn || !has(copy)) continue;
      const Position row = rows[copy % ROW_PASSES], depth = Source::depth(k + first_k + k_of(copy));
      const bool valid = (K % BK == 0 ? k < end : k_of(copy) < end - k - first_k) &
                         (Source::ROWS % ROWS == 0 || row_of(copy) < rows_left) & Source::inside(row, depth);
      const Element* from = origin;
      if constexpr (Source::GATHERED) from += row.offset + depth.offset;
      else from = from + Source::depth(k).offset + (row_of(copy) * Source::NEXT_ROW + Source::depth(k_of(copy)).offset);
      if constexpr (ASYNC) copy_async<BYTES>(target(stage, copy), from, valid);
      else held[copy] = load<WIDTH>(from, valid);
    }
  }

  INLINE void finish(Staged* stage) const {
    if constexpr (!ASYNC) {
#pragma unroll
      for (int copy = 0; copy < COPIES; copy++) {
        if (!has(copy)) continue;
        Staged* to = target(stage, copy);
        f32 values[WIDTH];
        unpack(values, held[copy]);
        if constexpr (VERBATIM) *reinterpret_cast<Vector<Element, WIDTH>*>(to) = held[copy];
        else if constexpr (CONTIGUOUS) store<WIDTH>(to, values);
        else {
#pragma unroll
          for (int i = 0; i < WIDTH; i++) store<1>(to + i * PITCH, values + i);
        }
      }
    }
  }
};

using CopierA = Copier<SourceA, BM, A_WIDTH, A_READ_ALONG_K, A_K_MAJOR, A_PITCH>;
using CopierB = Copier<SourceB, BN, B_WIDTH, B_READ_ALONG_K, B_K_MAJOR, B_PITCH>;

constexpr int STAGE_SIZE = CopierA::SIZE + CopierB::SIZE;
static_assert(BUFFERS * STAGE_SIZE * sizeof(Staged) <= SHARED_BYTES);

// Runs `math` over share `part` of K. A tile takes Math::STEPS steps, and the registers for one step are read (`fetch`)
// before the step ahead of it is multiplied, then made current (`advance`).
template <class Math>
INLINE void multiply_tiles(Math& math, Staged* ring, const SourceA::Element* a_data, const SourceB::Element* b_data,
                           Corner corner, int part) {
  constexpr int STEPS = Math::STEPS, TURNS = most(1, STEPS - 1), AHEAD = STAGES - 1;
  constexpr bool REFILLS = TILES > AHEAD;
  CopierA a(a_data, corner.batch, corner.m);
  CopierB b(b_data, corner.batch, corner.n);
  const int begin = part * (TILES * BK), end = SPLIT == 1 ? K : least(K, begin + TILES * BK);
  constexpr bool EARLY_A = A_EARLY && CopierA::ASYNC, EARLY_B = B_EARLY && CopierB::ASYNC;
#pragma unroll
  for (int tile = 0; tile < least(AHEAD, TILES); tile++) {
    if (EARLY_A) a.start<1>(ring + tile * STAGE_SIZE, begin + tile * BK, end, 0);
    if (EARLY_B) b.start<1>(ring + tile * STAGE_SIZE + CopierA::SIZE, begin + tile * BK, end, 0);
  }
  await_inputs();

#pragma unroll
  for (int tile = 0; tile < AHEAD; tile++) {
    if (tile < TILES) {
      Staged* stage = ring + tile * STAGE_SIZE;
      if (!EARLY_A) a.start<1>(stage, begin + tile * BK, end, 0);
      if (!EARLY_B) b.start<1>(stage + CopierA::SIZE, begin + tile * BK, end, 0);
      a.finish(stage);
      b.finish(stage + CopierA::SIZE);
    }
    commit_copies();
  }
  await_copies<AHEAD - 1>();

  int reading = 0, writing = AHEAD * STAGE_SIZE;
  math.fetch(ring, ring + CopierA::SIZE, 0);
  math.advance(0);
#pragma unroll 1
  for (int k = begin; k < end; k += BK) {
    unrolled<STEPS>([&](int step) __attribute__((always_inline)) {
      // Copies are spread over the steps, so that they never hold up the multiplies for long.
      if (REFILLS && step < TURNS) {
        a.start<TURNS>(ring + writing, k + AHEAD * BK, end, step);
        b.start<TURNS>(ring + writing + CopierA::SIZE, k + AHEAD * BK, end, step);
      }
      if (step == STEPS - 1) {
        if (REFILLS) {
          a.finish(ring + writing);
          b.finish(ring + writing + CopierA::SIZE);
        }
        commit_copies();
        await_copies<AHEAD - 1>();
        writing = reading;
        reading = reading == (BUFFERS - 1) * STAGE_SIZE ? 0 : reading + STAGE_SIZE;
      }
      math.fetch(ring + reading, ring + reading + CopierA::SIZE, (step + 1) % STEPS);
      math.multiply(step);
      math.advance((step + 1) % STEPS);
    });
  }
}
