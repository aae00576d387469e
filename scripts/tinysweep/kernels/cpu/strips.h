// A chain's pointwise links, for one strip of pixels at a time.
//
// The vector lanes run along the pixels, and the weights are broadcast. A strip is PANELS panels of [channel][NR].
// Only its input is packed: each link writes its results as the panels that the next one reads.
//
//   MR, NV     the register tile: channels, by vectors of pixels
//   PANELS     in a strip; they share each tile of the weights
//   PACK       0 reads the weights in place. Otherwise `pack` has laid them out as [tile][depth][MR]
//   PANELS_AT, WEIGHTS_AT   for each link: where its results start in a workspace, and its packed weights in theirs

#include "link.h"
#include "outer.h"
#include "pack.h"

enum { NR = NV * LANES, STRIP = PANELS * NR };
// So many weights come from beyond L2, faster than the hardware fetches them across pages.
enum { FAR_WEIGHTS = 1 << 15, WEIGHTS_AHEAD = 1024 };

static const long panels_at[] = {PANELS_AT}, weights_at[] = {WEIGHTS_AT};

typedef struct {
  long batch, pixel, count;
  f32 *panels;  // the input's come first
  const f32 *weights;
} strip;

INLINE long panel_size(long channels) { return channels * NR + LINE_FLOATS; }
INLINE long weight_tile_size(link l) { return l.depth * MR + LANES; }  // packing spills up to a vector
INLINE factor matrix(pointer data, long step, long depth_step) { return (factor){data, step, depth_step, .taps = 1}; }

// `count` is a constant, but in the last panel of a band.
INLINE void emit_tile(arguments given, const int n, f32 *panel, spot corner, const int rows, long count, vec acc[MR][NV]) {
  const link l = link_of(given, n);
  UNROLLED for (int r = 0; r < rows; r += 4) UNROLLED for (int v = 0; v < NV; v++) {
    if (v * LANES >= count) continue;
    const spot at = {corner.batch, corner.channel + r, 0, corner.x + v * LANES};
    vec four[4] = {0};
    UNROLLED for (int i = 0; i < MIN(4, rows - r); i++) {
      four[i] = link_epilogue(given, n, (spot){at.batch, at.channel + i, 0, at.x}, count - v * LANES, acc[r + i][v]);
      if (l.is_read) write(panel + (at.channel + i) * NR + v * LANES, as_stored(l, four[i]));
    }
    if (l.is_stored)
      store_four(find(l.out, at), l.out.strides[X_AXIS], count - v * LANES, l.out.strides[CHANNEL_AXIS], rows - r, four);
  }
}

// The same, one vector at a time, which keeps the code for a count that varies small.
INLINE void emit_edge(arguments given, const int n, f32 *panel, spot corner, const int rows, long count, const vec *acc) {
  const link l = link_of(given, n);
  ROLLED for (long i = 0; i < rows * NV; i++) {
    const spot at = {corner.batch, corner.channel + i / NV, 0, corner.x + i % NV * LANES};
    const long left = count - i % NV * LANES;
    if (left <= 0) continue;
    const vec value = link_epilogue(given, n, at, left, acc[i]);
    if (l.is_read) write(panel + at.channel * NR + i % NV * LANES, as_stored(l, value));
    if (l.is_stored) store(find(l.out, at), l.out.strides[X_AXIS], left, value);
  }
}

INLINE void multiply_rows(arguments given, const int n, strip s, long channel, const int rows) {
  const link l = link_of(given, n);
  const f32 *const tile = PACK ? s.weights + weights_at[n] + channel / MR * weight_tile_size(l)
                               : (f32 *)find(l.weight, (spot){channel}).bytes;
  const f32 *a[MR];
  UNROLLED for (int r = 0; r < rows; r++) a[r] = tile + r * (PACK ? 1 : l.weight.strides[0]);
  ROLLED for (long done = 0; done < s.count; done += NR) {
    const f32 *b = s.panels + (l.source == FRONT ? 0 : panels_at[l.source]) + done / NR * panel_size(l.depth);
    const spot corner = {s.batch, channel, 0, s.pixel + done};
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int x = 0; x < NR; x += LINE_FLOATS)
      prefetch_link(given, n, (spot){s.batch, channel + r, 0, corner.x + x});
    vec acc[MR][NV];
    UNROLLED for (int r = 0; r < MR; r++) UNROLLED for (int v = 0; v < NV; v++) acc[r][v] = ZEROS;
    UNROLLED_BY(4) for (long k = 0; k < l.depth; k++, b += NR) {
      if (PACK && l.channels * l.depth >= FAR_WEIGHTS) __builtin_prefetch(tile + k * MR + WEIGHTS_AHEAD);
      vec across[NV];
      UNROLLED for (int v = 0; v < NV; v++) across[v] = read(b + v * LANES);
      add_outer_product(acc, a, k * (PACK ? MR : l.weight.strides[1]), across, rows, NV);
    }
    f32 *const panel = s.panels + panels_at[n] + done / NR * panel_size(l.channels);
    if (WHOLE_PANELS || done + NR <= s.count) {
      emit_tile(given, n, panel, corner, rows, NR, acc);
    } else {
      vec copy[MR * NV];
      UNROLLED for (int i = 0; i < rows * NV; i++) copy[i] = acc[i / NV][i % NV];
      emit_edge(given, n, panel, corner, rows, s.count - done, copy);
    }
  }
}

#define DEFINE_MULTIPLY(n)                                                                                      \
  NOINLINE void multiply_##n(const arguments *shared, strip s) {                                                \
    const arguments given = *shared;                                                                            \
    const long channels = n < DEPTHWISE_LINKS ? 0 : link_of(given, n).channels;                                 \
    ROLLED for (long channel = 0; channel + MR <= channels; channel += MR) multiply_rows(given, n, s, channel, MR); \
    if (channels % MR) multiply_rows(given, n, s, channels / MR * MR, channels % MR);                           \
  }
LINKS(DEFINE_MULTIPLY)

// `input` starts at pixel `s.pixel`.
INLINE void multiply_strips(const arguments *given, strip s, factor input) {
  const long depth = link_of(*given, DEPTHWISE_LINKS).depth, count = s.count;
  ROLLED for (long done = 0; done < count; done += STRIP, s.pixel += STRIP) {
    s.count = MIN(STRIP, count - done);
    if (s.count == STRIP) pack_panels(s.panels, input, (region){done, STRIP, 0, depth, NR, panel_size(depth)});
    else pack_panels(s.panels, input, (region){done, s.count, 0, depth, NR, panel_size(depth)});
#define MULTIPLY(n) if (n >= DEPTHWISE_LINKS) multiply_##n(given, s);
    LINKS(MULTIPLY)
  }
}

INLINE void pack_weights(f32 *to, link l, int thread, int threads) {
  const long tiles = CEIL_DIV(l.channels, MR), first = share(tiles, thread, threads);
  const long count = MIN(share(tiles, thread + 1, threads) * MR, l.channels) - first * MR;
  const region own = {first * MR, count, 0, l.depth, MR, weight_tile_size(l)};
  pack_panels(to + first * own.panel_size, matrix(l.weight.data, l.weight.strides[0], l.weight.strides[1]), own);
}
