// Pointwise layers in one launch, after at most one depthwise layer. A block takes a strip of pixels through them all.
//
// Every link's weights are copied to shared memory at the start, as [channel][depth], and what passes from link to
// link stays there, as [channel][pixel]. Where the weights are too many for one block, SPLIT blocks share a strip:
// each has a part of the channels of every link that reads the strip's input. A link that reads such a part GATHERS:
// it sums over its own part, and the blocks, which are then a cluster, add up each other's sums.
//
//   STRIP      pixels
//   SHAPE_n    for each pointwise link, the parameters of `Product`
//   INPUT_AT, PARTIALS_AT   where the strip's input and the partial sums start in shared memory
//   EARLY      the weights are constants, so they are fetched while the kernel before this one still runs
#include "cluster.cuh"
#include "copies.cuh"
#include "overlap.cuh"
#include "window.cuh"

constexpr int PIXELS = HEIGHT * WIDTH, STRIPS = ceil_div(PIXELS, STRIP), RUNS = STRIP / RUN;
constexpr int LINK_COUNT = DEPTHWISE_LINKS + POINTWISE_LINKS;

struct Block {
  Arguments given;
  f32* shared;
  int batch, pixel, rank;
  INLINE int room(int run) const { return PIXELS % STRIP ? PIXELS - pixel - run * RUN : RUN; }
};

// A thread holds TM channels by TP pixels, and sums over one of SLICES parts of the depth.
template <int NUMBER, int TM, int TP, int SLICES, bool GATHERS, int SOURCE_AT, int WEIGHTS_AT, int RESULTS_AT> struct Product {
  using L = Link<NUMBER>;
  static constexpr int ROWS = L::CHANNELS / (GATHERS ? 1 : SPLIT), DEPTH = L::DEPTH / (GATHERS ? SPLIT : 1);
  static constexpr int STEPS = ceil_div(DEPTH, RUN), PITCH = (STEPS | 1) * RUN;  // an odd pitch spreads rows over the banks
  static constexpr int THREADS_M = ceil_div(ROWS, 2 * TM) * 2, THREADS_P = STRIP / TP;
  static constexpr int SLICE_FLOATS = THREADS_M * TM * PARTIAL_PITCH;
  static constexpr int OWN_ROWS = L::CHANNELS / SPLIT;  // that this block finishes
  static_assert(STEPS % SLICES == 0 && THREADS_M * THREADS_P * SLICES <= THREADS);

  static INLINE void copy_weights(const Block& b) {
    using Weight = typename L::Weight;
    const auto* from = Weight::find(b.given, {GATHERS ? 0 : b.rank * ROWS, GATHERS ? b.rank * DEPTH : 0});
    f32* const to = b.shared + WEIGHTS_AT;
    constexpr bool ALIGNED = Weight::STEP_1 == 1 && (Weight::START | Weight::STEP_0 | DEPTH) % RUN == 0;
    if constexpr (HAS_ASYNC_COPY && ALIGNED && sizeof(*from) == sizeof(f32)) {
      for_share<ROWS * STEPS>([&](unsigned index, int) {
        const int row = index / STEPS, k = index % STEPS * RUN;
        copy_once(to + row * PITCH + k, from + row * Weight::STEP_0 + k);
      });
    } else {
      constexpr bool ALONG_K = Weight::STEP_1 <= Weight::STEP_0;
#pragma unroll 16
      for (unsigned index = threadIdx.x; index < ROWS * STEPS * RUN; index += THREADS) {
        const int row = ALONG_K ? index / (STEPS * RUN) : index % ROWS, k = ALONG_K ? index % (STEPS * RUN) : index / ROWS;
        to[row * PITCH + k] = load<1>(from + row * Weight::STEP_0 + k * Weight::STEP_1, within<DEPTH, RUN>(k))[0];
      }
    }
    commit_copies();
    // Depths past the end must add nothing, whatever shared memory held.
    for_share<(STEPS * RUN - DEPTH) * STRIP>([&](int index, int) { b.shared[SOURCE_AT + DEPTH * STRIP + index] = 0.0f; });
  }

  // Lanes i and i ^ 1 share their pixels, and lanes i and i ^ 2 their channels, which halves the cost of a read.
  static INLINE void multiply(const Block& b) {
    const unsigned pair = threadIdx.x / 2, slice = threadIdx.x / (THREADS_M * THREADS_P);
    if (slice >= SLICES) return;
    const int row = pair / THREADS_P % (THREADS_M / 2) * 2 + threadIdx.x % 2, column = pair % THREADS_P * RUN;
    const f32* weights = b.shared + WEIGHTS_AT + row * PITCH + slice * (STEPS / SLICES * RUN);
    const f32* source = b.shared + SOURCE_AT + slice * (STEPS / SLICES * RUN * STRIP) + column;
    f32 sums[TM][TP];
    clear(sums);
#pragma unroll 4
    for (int k = 0; k < STEPS / SLICES * RUN; k += RUN) {
      f32 w[TM][RUN], x[RUN][TP];
#pragma unroll
      for (int i = 0; i < TM; i++) unpack(w[i], load<RUN>(weights + i * THREADS_M * PITCH + k));
#pragma unroll
      for (int d = 0; d < RUN; d++) {
#pragma unroll
        for (int j = 0; j < TP; j += RUN) unpack(x[d] + j, load<RUN>(source + (k + d) * STRIP + j * THREADS_P));
#pragma unroll
        for (int term = 0; term < TM * TP; term++)
          sums[term / TP][term % TP] = fmaf(w[term / TP][d], x[d][term % TP], sums[term / TP][term % TP]);
      }
    }
    f32* const partials = b.shared + PARTIALS_AT + slice * SLICE_FLOATS + row * PARTIAL_PITCH + column;
#pragma unroll
    for (int i = 0; i < TM; i++) {
#pragma unroll
      for (int j = 0; j < TP; j += RUN) store<RUN>(partials + i * THREADS_M * PARTIAL_PITCH + j * THREADS_P, sums[i] + j);
    }
  }

  // Neighbouring threads take neighbouring channels if that is how the results lie in memory.
  static constexpr bool BY_CHANNEL = L::IS_STORED && L::Out::STEP_1 == 1;
  static INLINE int row_of(unsigned index) { return BY_CHANNEL ? index % OWN_ROWS : index / RUNS; }
  static INLINE int run_of(unsigned index) { return BY_CHANNEL ? index / OWN_ROWS : index % RUNS; }
  static INLINE Spot spot_of(const Block& b, int index) {
    return {b.batch, b.rank * OWN_ROWS + row_of(index), 0, b.pixel + run_of(index) * RUN};
  }

  static INLINE void run(const Block& b) {
    await_copies<LINK_COUNT - 1 - NUMBER>();
    typename L::Extras extras[ceil_div(OWN_ROWS * RUNS, THREADS)];
    for_share<OWN_ROWS * RUNS>([&](int index, int pass) { extras[pass] = L::fetch(b.given, spot_of(b, index), b.room(run_of(index))); });
    multiply(b);
    if constexpr (GATHERS) cluster_sync();
    else __syncthreads();
    for_share<OWN_ROWS * RUNS>([&](int index, int pass) {
      const int row = row_of(index), column = run_of(index) * RUN;
      f32* partials = b.shared + PARTIALS_AT + (row + (GATHERS ? b.rank * OWN_ROWS : 0)) * PARTIAL_PITCH + column;
      f32 sums[RUN];
      clear(sums);
#pragma unroll
      for (int term = 0; term < SLICES * (GATHERS ? SPLIT : 1); term++) {
        const auto part = load<RUN>((GATHERS ? in_block(partials, term / SLICES) : partials) + term % SLICES * SLICE_FLOATS);
#pragma unroll
        for (int i = 0; i < RUN; i++) sums[i] += part[i];
      }
      finish_run<L>(sums, extras[pass], b.given, spot_of(b, index), b.room(run_of(index)));
      if (L::IS_READ) store<RUN>(b.shared + RESULTS_AT + row * STRIP + column, sums);
    });
    if constexpr (GATHERS) cluster_meet();  // a block's shared memory goes when it ends
  }
};

template <class L> INLINE void fill_input(const Block& b) {
  constexpr int CHANNELS = DEPTHWISE_LINKS ? L::CHANNELS : L::DEPTH;
  if constexpr (DEPTHWISE_LINKS) {
    __syncthreads();
#pragma unroll 1
    for (unsigned index = threadIdx.x; index < CHANNELS * RUNS; index += THREADS) {
      const unsigned pixel = b.pixel + index % RUNS * RUN;
      const Spot at = {b.batch, int(index / RUNS), int(pixel / WIDTH), int(pixel % WIDTH)};
      const auto extras = L::fetch(b.given, at, b.room(index % RUNS));
      f32 sums[1][RUN];
      Window<L>::slide_input(sums, b.shared + at.channel * Window<L>::SIZE, b.given, at);
      finish_run<L>(sums[0], extras, b.given, at, b.room(index % RUNS));
      store<RUN>(b.shared + INPUT_AT + index * RUN, sums[0]);
    }
  } else {
    for_share<CHANNELS * RUNS>([&](unsigned index, int) {
      constexpr bool BY_CHANNEL = L::Input::STEP_1 == 1;
      const int channel = BY_CHANNEL ? index % CHANNELS : index / RUNS, run = BY_CHANNEL ? index / CHANNELS : index % RUNS;
      f32 values[RUN];
      L::Input::read(values, b.given, {b.batch, channel, 0, b.pixel + run * RUN}, b.room(run));
      store<RUN>(b.shared + INPUT_AT + channel * STRIP + run * RUN, values);
    });
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
#if CLUSTER
__cluster_dims__(SPLIT, 1, 1)
#endif
strips(CHAIN_PARAMETERS) {
  extern __shared__ __align__(16) f32 shared[];
  const unsigned strip = blockIdx.x / SPLIT;
  const Block b = {CHAIN_ARGUMENTS, shared, int(BATCH == 1 ? 0 : strip / STRIPS), int(strip % STRIPS * STRIP), int(blockIdx.x % SPLIT)};
  if (!EARLY) await_inputs();
  if constexpr (DEPTHWISE_LINKS) Window<Link<0>>::stage<Link<0>::CHANNELS>(shared, b.given, 0);
#define COPY_WEIGHTS(n) Product<n, SHAPE_##n>::copy_weights(b);
  PRODUCTS(COPY_WEIGHTS)
  if (EARLY) await_inputs();
  fill_input<Link<0>>(b);
#define RUN_PRODUCT(n) Product<n, SHAPE_##n>::run(b);
  PRODUCTS(RUN_PRODUCT)
}
