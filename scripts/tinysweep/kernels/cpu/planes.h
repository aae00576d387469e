// A chain's depthwise links, for one band of rows, one channel at a time.
//
// Each link slides its window (window.h) over a plane in L1 that is padded with zeros. The first of two links writes
// straight into the second's plane, and also computes the rows around the band that the second needs.
//
//   TILE_Y, TILE_X   the register tile, in rows and vectors; no band is lower than a tile
//   MARGIN           zeros between two rows of a plane
//   PLANE_FLOATS     the size of a plane
//   BAND_FLOATS      the size of one channel of the last link's results, if pointwise links follow

#include "link.h"
#include "window.h"

enum { PITCH = MARGIN + ROUND_UP(WIDTH, LANES), TILE_WIDTH = TILE_X * LANES, LAST_PLANE = DEPTHWISE_LINKS - 1 };

typedef struct {
  long batch, top, bottom;
  f32 *planes;
  f32 *results;  // [channel][pixel of the band]
} band;

// The rows that a link computes are [rows_from, rows_to), and its plane starts `pad_y` above them.
INLINE long rows_from(arguments given, const int n, band b) {
  return n == LAST_PLANE ? b.top : MAX(b.top - link_of(given, LAST_PLANE).pad_y, 0);
}

INLINE long rows_to(arguments given, const int n, band b) {
  const link last = link_of(given, LAST_PLANE);
  return n == LAST_PLANE ? b.bottom : MIN(b.bottom + last.window_y - 1 - last.pad_y, HEIGHT);
}

INLINE f32 *plane_row(arguments given, const int n, band b, long y) {
  return b.planes + n * PLANE_FLOATS + MARGIN + (y - rows_from(given, n, b) + link_of(given, n).pad_y) * PITCH;
}

INLINE void fill_first_plane(arguments given, band b, long channel) {
  const link l = link_of(given, 0);
  const long end = MIN(rows_to(given, 0, b) + l.window_y - 1 - l.pad_y, HEIGHT);
  ROLLED for (long y = MAX(rows_from(given, 0, b) - l.pad_y, 0); y < end; y++) {
    UNROLLED_BY(8) for (long x = 0; x < WIDTH; x += LANES) {
      const pointer from = find(l.input, (spot){b.batch, channel, y, x});
      write(plane_row(given, 0, b, y) + x, load(from, l.input.strides[X_AXIS], x + LANES > WIDTH ? WIDTH % LANES : LANES));
    }
  }
}

INLINE void convolve_tile(arguments given, const int n, band b, spot corner, const int columns) {
  const link l = link_of(given, n);
  const int vectors = CEIL_DIV(columns, LANES);
  const f32 *const image = plane_row(given, n, b, corner.y - l.pad_y) + corner.x - l.pad_x;
  vec acc[TILE_Y][TILE_X];
  UNROLLED for (int r = 0; r < TILE_Y; r++) UNROLLED for (int v = 0; v < vectors; v++) acc[r][v] = ZEROS;
  ROLLED for (long j = 0; j < l.window_x; j++) {
    vec weights[TALLEST_WINDOW];
    UNROLLED for (long i = 0; i < l.window_y; i++) weights[i] = load(find(l.weight, (spot){corner.channel, 0, i, j}), 0, 1);
    slide_column(acc, TILE_Y, vectors, weights, (column){l.window_y, 1, 1}, image + j, PITCH, LANES);
  }
  UNROLLED for (int r = 0; r < TILE_Y; r++) UNROLLED for (int v = 0; v < vectors; v++) {
    const spot at = {b.batch, corner.channel, corner.y + r, corner.x + v * LANES};
    const int count = columns - v * LANES;
    const vec value = link_epilogue(given, n, at, count, acc[r][v]);
    if (l.is_stored && (n == LAST_PLANE || BANDS == 1 || (at.y >= b.top && at.y < b.bottom)))
      store(find(l.out, at), l.out.strides[X_AXIS], count, value);
    if (n < LAST_PLANE) {
      write(plane_row(given, n + 1, b, at.y) + at.x, blend(lane_numbers() < count, as_stored(l, value), ZEROS));
    } else if (POINTWISE_LINKS) {
      f32 *const to = b.results + at.channel * BAND_FLOATS + (at.y - b.top) * WIDTH + at.x;
      store(POINTER(f32, to), 1, count, as_stored(l, value));
    }
  }
}

// The last tile of a column is moved up to end with the rows, and so computes some of them again.
INLINE void convolve_plane(arguments given, const int n, band b, long channel) {
  const long end = rows_to(given, n, b);
  ROLLED for (long y = rows_from(given, n, b); y < end; y += TILE_Y) {
    spot corner = {b.batch, channel, MIN(y, end - TILE_Y), 0};
    ROLLED for (; corner.x + TILE_WIDTH <= WIDTH; corner.x += TILE_WIDTH) convolve_tile(given, n, b, corner, TILE_WIDTH);
    if (WIDTH % TILE_WIDTH) convolve_tile(given, n, b, corner, WIDTH % TILE_WIDTH);
  }
}

NOINLINE void convolve_band(const arguments *shared, band b, long first, long end) {
  const arguments given = *shared;  // a copy, which the stores cannot alias
  for (long i = 0; i < DEPTHWISE_LINKS * PLANE_FLOATS; i += LANES) write(b.planes + i, ZEROS);
  ROLLED for (long channel = first; channel < end; channel++) {
    fill_first_plane(given, b, channel);
    convolve_plane(given, 0, b, channel);
    if (DEPTHWISE_LINKS == 2) convolve_plane(given, 1, b, channel);
  }
}
