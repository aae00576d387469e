// Depthwise and pointwise layers in one launch. A task takes one band of the pixels through all of them, so that
// what lies between two layers never leaves its core's caches.
//
//   BANDS              in an image: of rows if there is a depthwise link, and of panels otherwise
//   CHANNEL_PARTS      tasks that share a band, where all links are depthwise
//   WORKSPACE_FLOATS   for each thread: the planes (planes.h), their results, and a strip's panels (strips.h)

#include "link.h"
#if DEPTHWISE_LINKS
#include "planes.h"
#endif
#if POINTWISE_LINKS
#include "strips.h"
#endif

#define AS_PARAMETER(n) void *argument##n,
#define AS_VALUE(n) argument##n,

FULL_WIDTH void chain(ARGUMENTS(AS_PARAMETER) f32 *workspaces, const f32 *weights, int thread, int threads) {
  const arguments given = {{ARGUMENTS(AS_VALUE)}};
  const link first = link_of(given, 0);
  f32 *const workspace = workspaces + (long)thread * WORKSPACE_FLOATS;
  const long tasks = (long)BATCH * BANDS * CHANNEL_PARTS, end = share(tasks, thread + 1, threads);
  ROLLED for (long task = share(tasks, thread, threads); task < end; task++) {
    const long batch = task / CHANNEL_PARTS / BANDS, number = task / CHANNEL_PARTS % BANDS, part = task % CHANNEL_PARTS;
#if DEPTHWISE_LINKS
    const long top = share(HEIGHT, number, BANDS), bottom = share(HEIGHT, number + 1, BANDS);
    const band b = {batch, top, bottom, workspace, workspace + DEPTHWISE_LINKS * PLANE_FLOATS};
    convolve_band(&given, b, share(first.channels, part, CHANNEL_PARTS), share(first.channels, part + 1, CHANNEL_PARTS));
#if POINTWISE_LINKS
    const strip s = {batch, top * WIDTH, (bottom - top) * WIDTH, b.results + first.channels * BAND_FLOATS, weights};
    multiply_strips(&given, s, matrix(POINTER(f32, b.results), 1, BAND_FLOATS));
#endif
#else
    const long panels = CEIL_DIV(WIDTH, NR), pixel = share(panels, number, BANDS) * NR;
    const strip s = {batch, pixel, MIN(share(panels, number + 1, BANDS) * NR, WIDTH) - pixel, workspace, weights};
    const pointer input = find(first.input, (spot){batch, 0, 0, pixel});
    multiply_strips(&given, s, matrix(input, first.input.strides[X_AXIS], first.input.strides[CHANNEL_AXIS]));
#endif
  }
}

#if PACK
FULL_WIDTH void pack(WEIGHT_ARGUMENTS(AS_PARAMETER) f32 *weights, int thread, int threads) {
  arguments given = {0};
#define TAKE(n) given.at[n] = argument##n;
  WEIGHT_ARGUMENTS(TAKE)
#define PACK_LINK(n) if (n >= DEPTHWISE_LINKS) pack_weights(weights + weights_at[n], link_of(given, n), thread, threads);
  LINKS(PACK_LINK)
}
#endif
