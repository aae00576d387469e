// Two depthwise layers in one launch. A block takes a band of rows of a few channels.
//
// The first link reads from memory, and leaves the band and the rows around it in shared memory, between zeros.
// The second link reads them there.
//
//   PLANES, BAND    the block's channels and rows
//   TY_0, TY_1      rows of a thread's tile, in each link
//   EARLY           the weights are constants, so they are fetched while the kernel before this one still runs
#include "overlap.cuh"
#include "window.cuh"

using First = Link<0>;
using Second = Link<1>;

constexpr int RUNS = ceil_div(WIDTH, RUN), BANDS = ceil_div(HEIGHT, BAND), GROUPS = ceil_div(First::CHANNELS, PLANES);
constexpr int PITCH = (RUNS + Window<Second>::RUNS - 1) * RUN, PLANE_ROWS = BAND + Second::WINDOW_Y - 1;
constexpr int PLANE_FLOATS = PLANES * PLANE_ROWS * PITCH;
static_assert(BAND % TY_1 == 0);
static_assert(4 * (PLANE_FLOATS + PLANES * (Window<First>::SIZE + Window<Second>::SIZE)) <= SHARED_BYTES);

// Calls `visit(plane, at)` for this thread's tiles among ROWS rows from `corner`.
template <int ROWS, int TY, class Visit> INLINE void for_tiles(Spot corner, Visit visit) {
  constexpr unsigned DOWN = ceil_div(ROWS, TY), TILES = PLANES * DOWN * RUNS;
#pragma unroll 1
  for (unsigned tile = threadIdx.x; tile < TILES; tile += THREADS) {
    const int plane = tile / (DOWN * RUNS), y = corner.y + tile / RUNS % DOWN * TY, x = tile % RUNS * RUN;
    if (within<First::CHANNELS, PLANES>(corner.channel + plane)) visit(plane, Spot{corner.batch, corner.channel + plane, y, x});
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) planes(CHAIN_PARAMETERS) {
  extern __shared__ __align__(16) f32 shared[];
  f32 *const first_weights = shared + PLANE_FLOATS, *const second_weights = first_weights + PLANES * Window<First>::SIZE;
  const Arguments given = CHAIN_ARGUMENTS;
  const int top = blockIdx.x % BANDS * BAND, channel = blockIdx.x / BANDS % GROUPS * PLANES;
  const int batch = BATCH == 1 ? 0 : blockIdx.x / (BANDS * GROUPS);
  const int above = top - Second::PAD_Y, first_row = most(above, 0), end_row = least(above + PLANE_ROWS, HEIGHT);
  const auto in_plane = [&](int plane, int y, int x) {
    return shared + (plane * PLANE_ROWS + y - above) * PITCH + Window<Second>::LEFT + x;
  };

  if (!EARLY) await_inputs();
  Window<First>::stage<PLANES>(first_weights, given, channel);
  Window<Second>::stage<PLANES>(second_weights, given, channel);
  const f32 zeros[RUN] = {};
  for_share<PLANE_FLOATS / RUN>([&](int run, int) { store<RUN>(shared + run * RUN, zeros); });
  __syncthreads();
  if (EARLY) await_inputs();

  for_tiles<least(PLANE_ROWS, HEIGHT), TY_0>({batch, channel, first_row}, [&](int plane, Spot at) {
    const auto room = [&](int r) { return at.y + r < end_row ? WIDTH - at.x : 0; };
    First::Extras extras[TY_0];
    f32 sums[TY_0][RUN];
#pragma unroll
    for (int r = 0; r < TY_0; r++) extras[r] = First::fetch(given, {batch, at.channel, at.y + r, at.x}, room(r));
    Window<First>::slide_input(sums, first_weights + plane * Window<First>::SIZE, given, at);
#pragma unroll
    for (int r = 0; r < TY_0; r++) {
      if (!room(r)) break;
      finish_run<First>(sums[r], extras[r], given, {batch, at.channel, at.y + r, at.x}, room(r), unsigned(at.y + r - top) < BAND);
#pragma unroll
      for (int x = 0; x < RUN; x++) sums[r][x] = within<WIDTH, RUN>(at.x + x) ? sums[r][x] : 0.0f;
      store<RUN>(in_plane(plane, at.y + r, at.x), sums[r]);
    }
  });
  __syncthreads();

  for_tiles<BAND, TY_1>({batch, channel, top}, [&](int plane, Spot at) {
    const auto room = [&](int r) { return within<HEIGHT, BAND>(at.y + r) ? WIDTH - at.x : 0; };
    Second::Extras extras[TY_1];
    f32 sums[TY_1][RUN];
#pragma unroll
    for (int r = 0; r < TY_1; r++) extras[r] = Second::fetch(given, {batch, at.channel, at.y + r, at.x}, room(r));
    Window<Second>::slide(sums, second_weights + plane * Window<Second>::SIZE, [&](f32* values, int down, int along) {
      unpack(values, load<RUN>(in_plane(plane, at.y, at.x) + down * PITCH + along));
    });
#pragma unroll
    for (int r = 0; r < TY_1; r++) finish_run<Second>(sums[r], extras[r], given, {batch, at.channel, at.y + r, at.x}, room(r));
  });
}
