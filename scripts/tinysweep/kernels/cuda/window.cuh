// A depthwise link's window, slid over a thread's tile of ROWS runs. Each row under it is read once, into registers.
#include "link.cuh"

template <class L> struct Window {
  static constexpr int TAPS = L::WINDOW_Y * L::WINDOW_X, SIZE = ceil_div(TAPS, RUN) * RUN;
  // Reads start so far left of the tile, where they are aligned, and take so many runs.
  static constexpr int LEFT = ceil_div(L::PAD_X, RUN) * RUN, RUNS = ceil_div(LEFT - L::PAD_X + L::WINDOW_X - 1, RUN) + 1;

  // Copies the weights of COUNT channels to shared memory.
  template <int COUNT> static INLINE void stage(f32* to, const Arguments& given, int first) {
    for_share<COUNT * SIZE>([&](int index, int) {
      const int channel = first + index / SIZE, tap = index % SIZE;
      const auto* from = L::Weight::find(given, {channel, 0, tap / L::WINDOW_X, tap % L::WINDOW_X});
      to[index] = load<1>(from, tap < TAPS && within<L::CHANNELS, COUNT>(channel))[0];
    });
  }

  // `read(values, y, x)` gives the run at that distance from the tile's corner.
  template <int ROWS, class Read> static INLINE void slide(f32 (&sums)[ROWS][RUN], const f32* staged, Read read) {
    f32 weights[SIZE];
#pragma unroll
    for (int tap = 0; tap < SIZE; tap += RUN) unpack(weights + tap, load<RUN>(staged + tap));
    clear(sums);
#pragma unroll
    for (int r = 0; r < ROWS + L::WINDOW_Y - 1; r++) {
      f32 row[RUNS * RUN];
#pragma unroll
      for (int x = 0; x < RUNS * RUN; x += RUN) read(row + x, r - L::PAD_Y, x - LEFT);
#pragma unroll
      for (int y = most(0, r - L::WINDOW_Y + 1); y < least(ROWS, r + 1); y++) {
#pragma unroll
        for (int term = 0; term < L::WINDOW_X * RUN; term++) {
          const int j = term / RUN, x = term % RUN;
          sums[y][x] = fmaf(row[LEFT - L::PAD_X + x + j], weights[(r - y) * L::WINDOW_X + j], sums[y][x]);
        }
      }
    }
  }

  // The same over the link's input in memory, whose overlaps are left to the L1 cache.
  template <int ROWS> static INLINE void slide_input(f32 (&sums)[ROWS][RUN], const f32* staged, const Arguments& given, Spot at) {
    slide(sums, staged, [&](f32* values, int down, int along) {
      const int y = at.y + down, x = at.x + along;
      L::Input::read(values, given, {at.batch, at.channel, y, x}, unsigned(y) < HEIGHT && x >= 0 ? WIDTH - x : 0);
    });
  }
};
