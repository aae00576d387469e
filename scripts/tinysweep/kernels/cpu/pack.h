// Copies part of one factor of a product into float32 panels, in the order that a register tile reads them.
//
// A factor has an index i (a row or a column of the product) and a depth k. Its element is at
//   i / line * pitch + i % line * step  +  k / taps * depth_step + tap_offsets[k % taps]
// A matrix has one line and one tap. A convolution's image has a line per output row and a tap per window position.

#include "vector.h"

typedef struct {
  pointer data;
  long step, depth_step;
  long line, pitch;  // 0 for a matrix; an image is packed only from its staged copy, whose step is 1
  long taps;
  const long *tap_offsets;
  int summed;  // if set, each element is data[at] + sign * data[at + other]
  long other;
  f32 sign;
} factor;

INLINE int is_matrix(factor f) { return !f.line && f.taps == 1; }

INLINE long depth_offset(factor f, unsigned long k) {
  return f.taps == 1 ? k * f.depth_step : k / f.taps * f.depth_step + f.tap_offsets[k % f.taps];
}

INLINE long index_offset(factor f, unsigned long i) {
  return f.line ? i / f.line * f.pitch + i % f.line * f.step : i * f.step;
}

INLINE pointer element(factor f, long i, long k) { return advance(f.data, index_offset(f, i) + depth_offset(f, k)); }

INLINE vec load_factor(factor f, pointer p, long stride, long count) {
  vec v = load(p, stride, count);
  return f.summed ? v + f.sign * load(advance(p, f.other), stride, count) : v;
}

// `count` indices from i, by `depth` depths from k. Panels are `width` indices wide and `panel_size` floats apart.
// Where the width is not whole vectors, a write spills into the next depth, so depths are written in rising order.
typedef struct {
  long i, count, k, depth;
  long width, panel_size;
} region;

// One depth at a time, which reads whole cache lines when the step is 1.
INLINE void pack_by_depth(f32 *to, factor f, region r) {
  const long reach = ROUND_UP(r.width, LANES);
  ROLLED for (long k = 0; k < r.depth; k++) {
    pointer from = element(f, r.i, r.k + k);
    f32 *panel = to + k * r.width;
    long done = 0;
    ROLLED for (; done + reach <= r.count; done += r.width, panel += r.panel_size)
      UNROLLED for (int l = 0; l < r.width; l += LANES)
        write(panel + l, load_factor(f, advance(from, (done + l) * f.step), f.step, LANES));
    ROLLED for (; done < r.count; done += r.width, panel += r.panel_size)
      ROLLED for (int l = 0; l < MIN(r.width, r.count - done); l += LANES)
        write(panel + l, load_factor(f, advance(from, (done + l) * f.step), f.step, r.count - done - l));
  }
}

// One vector of indices, four depths at a time, from a matrix whose depth is contiguous.
INLINE void pack_transposed(f32 *to, factor f, long i, long count, region r) {
  pointer from = element(f, i, r.k);
  long k = 0;
  ROLLED for (; k + 4 <= r.depth; k += 4) {
    vec v[4], other[4];
    load_transposed(advance(from, k), f.step, count, v);
    if (f.summed) load_transposed(advance(from, k + f.other), f.step, count, other);
    UNROLLED for (int j = 0; j < 4; j++) write(to + (k + j) * r.width, f.summed ? v[j] + f.sign * other[j] : v[j]);
  }
  ROLLED for (; k < r.depth; k++) write(to + k * r.width, load_factor(f, advance(from, k), f.step, count));
}

// One vector of indices from an image. It may span several lines, so it is blended from one load for each.
INLINE void pack_lines(f32 *to, factor f, long i, region r) {
  const int spans = f.line % LANES == 0 && r.width % LANES == 0 ? 1 : 1 + CEIL_DIV(LANES - 1, f.line);
  const mask along = lane_numbers() + (int)(i % f.line);
  pointer channel = element(f, i, r.k);
  ROLLED for (long k = 0; k < r.depth; k += f.taps, channel = advance(channel, f.depth_step)) {
    UNROLLED_BY(9) for (int tap = 0; tap < f.taps; tap++) {
      pointer from = advance(channel, f.tap_offsets[tap]);
      vec v = load_vec(from);
      UNROLLED for (int s = 1; s < spans; s++)
        v = blend(along >= (int)(s * f.line), load_vec(advance(from, s * (f.pitch - f.line))), v);
      write(to + (k + tap) * r.width, v);
    }
  }
}

// Panels laid out as [depth][width]. The region of an image starts and ends at whole channels.
INLINE void pack_panels(f32 *to, factor f, region r) {
  if (!f.line && !(is_matrix(f) && f.depth_step == 1 && f.step > 1)) return pack_by_depth(to, f, r);
  ROLLED for (long done = 0; done < r.count; done += r.width, to += r.panel_size) {
    // The last vector goes first, since it is the one that can spill over the others.
    ROLLED for (long l = (MIN(r.width, r.count - done) - 1) / LANES * LANES; l >= 0; l -= LANES) {
      const long i = r.i + done + l, left = r.count - done - l;
      if (f.line) pack_lines(to + l, f, i, r);
      else if (left >= LANES) pack_transposed(to + l, f, i, LANES, r);
      else pack_transposed(to + l, f, i, left, r);
    }
  }
}

// Rows of `row_size` floats, from a matrix whose depth is contiguous.
INLINE void pack_rows(f32 *to, factor f, region r, long row_size) {
  ROLLED for (long i = 0; i < r.count; i++, to += row_size) {
    pointer from = element(f, r.i + i, r.k);
    long k = 0;
    for (; k + LANES <= r.depth; k += LANES) write(to + k, load_factor(f, advance(from, k), 1, LANES));
    if (k < r.depth) write(to + k, load_factor(f, advance(from, k), 1, r.depth - k));
  }
}
