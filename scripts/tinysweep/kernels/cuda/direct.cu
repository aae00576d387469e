// Convolutions with few channels per group, depthwise ones above all. No shared memory and no barriers.
//
// A thread computes TY x TX pixels of TO output channels. It reads each row of their window once, into registers,
// and leaves the overlap with its neighbours to the L1 cache.
//
//   TO, TY, TX       the thread's tile
//   IMAGE_WIDTH      pixels per load
//   CHANNEL_LANES    so many neighbouring threads take neighbouring channels: 1 for NCHW, more for NHWC
//   OUT_ALONG_X      STORE_WIDTH counts pixels. 0: output channels
//   UNROLL_C         input channels that are unrolled
//   UNROLL_Y         rows of the window that are unrolled
//   RESIDENT         blocks that should fit one multiprocessor; spare registers let loads start early
#include "output.cuh"

constexpr int TILES_O = ceil_div(OUT_CHANNELS, TO);
constexpr int TILES_Y = ceil_div(OUT_HEIGHT, TY), TILES_X = ceil_div(OUT_WIDTH, TX);
constexpr int BANDS = ceil_div(GROUPS * TILES_O, CHANNEL_LANES);
constexpr int TILES = BATCH * BANDS * TILES_Y * TILES_X * CHANNEL_LANES;

// Loads start LEAD pixels left of the window, where they are aligned.
constexpr int LEAD = (IMAGE_WIDTH - PAD_X % IMAGE_WIDTH) % IMAGE_WIDTH;
constexpr int LOADS = ceil_div(LEAD + (TX - 1) * STRIDE_X + (WINDOW_X - 1) * DILATION_X + 1, IMAGE_WIDTH);
constexpr int ROWS = (TY - 1) * STRIDE_Y + (WINDOW_Y - 1) * DILATION_Y + 1;
constexpr int CHANNELS_AT_ONCE = UNROLL_C, ROWS_AT_ONCE = UNROLL_Y;  // pragmas do not expand macros

// Takes the next digit of a number in mixed radix.
template <unsigned RADIX> INLINE int take(unsigned& number) {
  const unsigned digit = number % RADIX;
  number /= RADIX;
  return digit;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
direct(OUTPUT_PARAMETERS, const IMAGE_TYPE* __restrict__ image, const WEIGHT_TYPE* __restrict__ weight) {
  PREFETCHES
  unsigned tile = blockIdx.x * THREADS + threadIdx.x;
  if (!within<TILES, THREADS>(tile)) return;
  unsigned channel = take<CHANNEL_LANES>(tile);
  const int left = take<TILES_X>(tile) * TX, top = take<TILES_Y>(tile) * TY;
  channel += take<BANDS>(tile) * CHANNEL_LANES;
  if (!within<GROUPS * TILES_O, CHANNEL_LANES>(channel)) return;
  const int first_o = take<TILES_O>(channel) * TO, g = channel, n = BATCH == 1 ? 0 : tile;

  const int first_y = top * STRIDE_Y - PAD_Y, first_x = left * STRIDE_X - PAD_X - LEAD;
  image += IMAGE_OFFSET + n * IMAGE_N + g * IMAGE_G + first_y * IMAGE_Y + first_x * IMAGE_X;
  weight += WEIGHT_OFFSET + g * WEIGHT_G + first_o * WEIGHT_O;

  f32 sums[TY][TO][TX];
  clear(sums);
  await_inputs();
#pragma unroll CHANNELS_AT_ONCE
  for (int c = 0; c < IN_CHANNELS; c++) {
#pragma unroll ROWS_AT_ONCE
    for (int r = 0; r < ROWS; r++) {
      f32 row[LOADS * IMAGE_WIDTH];
#pragma unroll
      for (int x = 0; x < LOADS * IMAGE_WIDTH; x += IMAGE_WIDTH) {
        const bool inside = (unsigned(first_y + r) < IN_HEIGHT) & (unsigned(first_x + x) < IN_WIDTH);
        unpack(row + x, load<IMAGE_WIDTH>(image + c * IMAGE_C + r * IMAGE_Y + x * IMAGE_X, inside));
      }
#pragma unroll
      for (int y = 0; y < TY; y++) {
        const int reach = r - y * STRIDE_Y, i = reach / DILATION_Y;
        if (reach < 0 || reach % DILATION_Y || i >= WINDOW_Y) continue;
#pragma unroll
        for (int tap = 0; tap < TO * WINDOW_X; tap++) {
          const int o = tap / WINDOW_X, j = tap % WINDOW_X;
          const f32 w = widen(weight[o * WEIGHT_O + c * WEIGHT_C + i * WEIGHT_Y + j * WEIGHT_X]);
#pragma unroll
          for (int x = 0; x < TX; x++)
            sums[y][o][x] = fmaf(row[LEAD + x * STRIDE_X + j * DILATION_X], w, sums[y][o][x]);
        }
      }
    }
  }

  static_assert(OUT_CHANNELS % TO == 0);
  const Output output{OUTPUT_ARGUMENTS};
#pragma unroll
  for (int y = 0; y < TY; y++) {
    if (!within<OUT_HEIGHT, TY>(top + y)) break;
    if constexpr (OUT_ALONG_X) {
#pragma unroll
      for (int o = 0; o < TO; o++)
        output.write<TX>(sums[y][o], OUT_WIDTH % TX == 0 ? TX : OUT_WIDTH - left,
                         [&](int x) { return Place{n, g, first_o + o, top + y, left + x}; });
    } else {
#pragma unroll
      for (int x = 0; x < TX; x++) {
        if (!within<OUT_WIDTH, TX>(left + x)) break;
        f32 channels[TO];
#pragma unroll
        for (int o = 0; o < TO; o++) channels[o] = sums[y][o][x];
        output.write<TO>(channels, TO, [&](int o) { return Place{n, g, first_o + o, top + y, left + x}; });
      }
    }
  }
}
